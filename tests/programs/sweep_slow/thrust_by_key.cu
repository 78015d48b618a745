// Thrust's algorithms with values, stencils and items that are narrow or wide, on sizes around those of their tiles.
#include <thrust/copy.h>
#include <thrust/device_ptr.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/merge.h>
#include <thrust/mismatch.h>
#include <thrust/partition.h>
#include <thrust/reduce.h>
#include <thrust/remove.h>
#include <thrust/scan.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/transform_scan.h>
#include <thrust/unique.h>

#include "vectors.h"

using Host = std::vector<int>;
using thrust::device;
constexpr int SIZES[] = {1, 33, 2048, N};

CASE(differences_of_sets) {
    for (int size : SIZES) {
        Host a = sorted(scattered(size, size)), b = sorted(scattered(size, size / 2 + 1, 2)), only, either;
        Buffer<int> left(a), right(b), out(2 * N), values(2 * N);
        std::set_difference(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(only));
        thrust::set_difference_by_key(device, left.data, left.data + size, right.data, right.data + b.size(), left.data,
                                      right.data, out.data, values.data);
        expect_all(values.data, only);
        std::set_symmetric_difference(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(either));
        thrust::set_symmetric_difference(device, left.data, left.data + size, right.data, right.data + b.size(), out.data);
        expect_all(out.data, either);
    }
}
CASE(merge_by_key) {
    for (int size : SIZES) {
        auto host = sorted(scattered<double>(size, size)), twice = host;
        twice.insert(twice.end(), host.begin(), host.end());
        Buffer<double> in(host), keys(2 * size), values(2 * size);
        thrust::merge_by_key(device, in.data, in.data + size, in.data, in.data + size, in.data, in.data, keys.data, values.data);
        expect_all(values.data, sorted(twice));
    }
}
struct IsPositive {
    __host__ __device__ bool operator()(char value) const { return value > 0; }
};
CASE(bytes_in_place) {
    for (int size : {33, 3 * N}) {
        auto host = scattered<char>(100, size);
        Buffer<char> values(host), others(host);
        thrust::remove(device, values.data, values.data + size, 0);
        expect_all(values.data, those(host, IsPositive()));
        thrust::unique(device, others.data, others.data + size);
        expect_all(others.data, without_repeats(host));
    }
}
CASE(partition_by_stencil) {
    for (int size : SIZES) {
        Host host = scattered(100, size);
        Buffer<int> in(host), odd, even;
        thrust::partition_copy(device, in.data, in.data + size, in.data, odd.data, even.data, IsOdd());
        expect_all(even.data, those(host, IsEven()));
        expect(thrust::mismatch(device, in.data, in.data + size, in.data).first - in.data, size);
    }
}
// It is too wide to share a word with the status of its tile.
struct Moments {
    double count, sum, mean;
};
struct OfOne {
    __host__ __device__ Moments operator()(int value) const { return {1, double(value), double(value)}; }
};
// Thrust also calls it on the items that fill up a tile, whose counts are anything.
struct Pooled {
    __host__ __device__ Moments operator()(const Moments &a, const Moments &b) const {
        return {a.count + b.count, a.sum + b.sum, (a.sum + b.sum) / fmax(a.count + b.count, 1.)};
    }
};
CASE(scan_of_wide_items) {
    for (int size : SIZES) {
        Host host = scattered(100, size);
        Buffer<int> in(host);
        Buffer<Moments> out(size);
        thrust::transform_inclusive_scan(device, in.data, in.data + size, out.data, OfOne(), Pooled());
        expect_all(&out.data[size - 1].sum, {double(running_sums(host).back())});
    }
}
CASE(reduce_wide_items_by_key) {
    for (int size : SIZES) {
        Host host = sorted(scattered(7, size));
        Buffer<int> in(host), keys(7);
        Buffer<Moments> out(7);
        thrust::reduce_by_key(device, in.data, in.data + size, thrust::make_transform_iterator(in.data, OfOne()), keys.data,
                              out.data, cuda::std::equal_to<int>(), Pooled());
        expect_all(&out.data->mean, {double(host[0])});
    }
}
struct NearerToZero {
    __host__ __device__ bool operator()(float a, float b) const {
        if (sqrtf(a) < sqrtf(b)) return true;
        return false;
    }
};
CASE(sort_with_comparator) {
    for (int size : {1, 33, 5000}) {
        auto host = scattered<float>(1000, size);
        Buffer<float> keys(host), values(host);
        thrust::stable_sort_by_key(device, keys.data, keys.data + size, values.data, NearerToZero());
        expect_all(values.data, sorted(host));
    }
}

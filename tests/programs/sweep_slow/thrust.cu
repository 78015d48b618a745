// Thrust's algorithms, each compared with the standard library's.
#include <thrust/adjacent_difference.h>
#include <thrust/binary_search.h>
#include <thrust/complex.h>
#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/equal.h>
#include <thrust/extrema.h>
#include <thrust/find.h>
#include <thrust/gather.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/logical.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/random.h>
#include <thrust/remove.h>
#include <thrust/replace.h>
#include <thrust/reverse.h>
#include <thrust/scan.h>
#include <thrust/scatter.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/shuffle.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <thrust/transform_reduce.h>
#include <thrust/transform_scan.h>
#include <thrust/unique.h>

#include "vectors.h"

#define ALL(values) (values).begin(), (values).end()
using Ints = thrust::device_vector<int>;
using Host = std::vector<int>;

template <class T> void expect_all(const thrust::device_vector<T> &found, const std::vector<T> &wanted) {
    expect_all(found.data().get(), wanted);
}
static Host counting(int size = N) {
    Host values(size);
    std::iota(ALL(values), 0);
    return values;
}
struct Twice {
    __host__ __device__ int operator()(int value) const { return 2 * value; }
};

CASE(fill_and_transform) {
    Ints a(N), b(N, 1);
    thrust::sequence(ALL(a));
    expect_all(a, counting());
    thrust::tabulate(ALL(b), Twice());
    thrust::transform(ALL(b), a.begin(), b.begin(), cuda::std::minus<int>());
    expect_all(b, counting());
    thrust::replace_if(ALL(b), IsOdd(), 0);
    thrust::swap_ranges(ALL(a), b.begin());
    expect(a[7] + a[8] + b[7], 15);
}
CASE(gather_scatter_reverse) {
    Host host = scattered(1000);
    Ints values(host), map(counting()), out(N);
    thrust::reverse(ALL(map));
    thrust::gather(ALL(map), values.begin(), out.begin());
    expect_all(out, Host(host.rbegin(), host.rend()));
    thrust::scatter(ALL(values), map.begin(), out.begin());
    expect_all(out, Host(host.rbegin(), host.rend()));
}
CASE(reductions) {
    Host host = scattered(100);
    Ints values(host);
    expect(thrust::reduce(ALL(values)), std::accumulate(ALL(host), 0));
    expect(thrust::reduce(values.begin(), values.begin() + 7), std::accumulate(&host[0], &host[7], 0));
    expect(thrust::count_if(ALL(values), IsOdd()), std::count_if(ALL(host), IsOdd()));
    expect(thrust::inner_product(ALL(values), values.begin(), 0), std::inner_product(ALL(host), host.begin(), 0));
}
CASE(extrema) {
    auto host = scattered<float>(100000);
    thrust::device_vector<float> values(host);
    expect(thrust::max_element(ALL(values)) - values.begin(), std::max_element(ALL(host)) - host.begin());
    expect(*thrust::minmax_element(ALL(values)).first, *std::min_element(ALL(host)));
}
CASE(searches) {
    Ints values(counting()), other(counting());
    expect(thrust::find(ALL(values), 9000) - values.begin(), 9000);
    expect(thrust::any_of(ALL(values), IsOdd()), true);
    expect(thrust::equal(ALL(values), other.begin()), true);
    expect(thrust::is_sorted(ALL(values)), true);
}
CASE(binary_searches) {
    Host host = scattered(N);
    Ints values(counting()), wanted(host), out(N);
    thrust::lower_bound(ALL(values), ALL(wanted), out.begin());
    expect_all(out, host);
    expect(thrust::binary_search(ALL(values), 77), true);
}
CASE(scans_in_place) {
    Host host = scattered(10);
    Ints values(host);
    thrust::inclusive_scan(ALL(values), values.begin());
    expect_all(values, running_sums(host));
    thrust::adjacent_difference(ALL(values), values.begin());
    expect_all(values, host);
    thrust::exclusive_scan(ALL(values), values.begin(), 5);
    expect(values[N - 1], std::accumulate(ALL(host), 5) - host.back());
}
CASE(scans_by_key) {
    Host host = sorted(scattered(50));
    Ints keys(host), values(N, 1);
    thrust::inclusive_scan_by_key(ALL(keys), values.begin(), values.begin());
    expect(values[N - 1], std::count(ALL(host), 49));
    thrust::exclusive_scan_by_key(ALL(keys), thrust::make_constant_iterator(1), keys.begin());
    expect(keys[N - 1], std::count(ALL(host), 49) - 1);
}
CASE(reduce_by_key) {
    Host host = sorted(scattered(50));
    Ints keys(host), distinct(50);
    thrust::device_vector<double> values(N, 0.5), sums(50);
    thrust::reduce_by_key(ALL(keys), values.begin(), distinct.begin(), sums.begin());
    expect_all(distinct, counting(50));
    expect(sums[20], 0.5 * std::count(ALL(host), 20));
}
CASE(copy_if_and_remove) {
    Host host = scattered(1000), odd = those(host, IsOdd());
    Ints values(host), out(N);
    expect(thrust::copy_if(ALL(values), out.begin(), IsOdd()) - out.begin(), odd.size());
    expect_all(out, odd);
    expect(thrust::remove_if(ALL(values), IsEven()) - values.begin(), odd.size());
    expect_all(values, odd);
}
CASE(unique) {
    for (Host host : {counting(), scattered(3), sorted(scattered(40))}) {
        Ints values(host);
        expect(thrust::unique(ALL(values)) - values.begin(), without_repeats(host).size());
        expect_all(values, without_repeats(host));
    }
}
CASE(unique_by_key) {
    for (Host host : {counting(), scattered(3), sorted(scattered(40))}) {
        Ints keys(host), values(host);
        thrust::unique_by_key(ALL(keys), values.begin());
        expect_all(values, without_repeats(host));
    }
}
CASE(partition) {
    Host host = scattered(1000);
    Ints values(host);
    thrust::stable_partition(ALL(values), IsOdd());
    std::stable_partition(ALL(host), IsOdd());
    expect_all(values, host);
}
CASE(radix_sorts) {
    Host host = scattered(1 << 20);
    Ints keys(host);
    thrust::sort(ALL(keys));
    expect_all(keys, sorted(host));
    thrust::device_vector<float> weights(ALL(host));
    Ints values(host);
    thrust::sort_by_key(ALL(weights), values.begin());
    expect_all(values, sorted(host));
}
struct MakeRecord {
    __host__ __device__ Record operator()(int value) const {
        Record record;
        record.key = value * 37 % 101;
        record.weight = value;
        return record;
    }
};
CASE(padded_records) {
    Host indices = counting(3001);
    std::vector<Record> host(3001);
    std::transform(ALL(indices), host.begin(), MakeRecord());
    Buffer<Record> buffer(3001);
    thrust::device_ptr<Record> records(buffer.data);
    thrust::tabulate(records, records + 3001, MakeRecord());
    thrust::stable_sort(records, records + 3001);
    std::stable_sort(ALL(host));
    expect_all(buffer.data, host);
    expect(thrust::reduce(records, records + 3001, host[0], Heavier()).weight, 3000);
    thrust::inclusive_scan(records, records + 3001, records, Heavier());
    std::partial_sum(ALL(host), host.begin(), Heavier());
    expect_all(buffer.data, host);
}
CASE(merge_and_sets) {
    Host a = sorted(scattered(9000)), b = sorted(scattered(9000, 4000, 2)), merged, joined, common;
    Ints left(a), right(b), out(N + 4000);
    std::merge(ALL(a), ALL(b), std::back_inserter(merged));
    thrust::merge(ALL(left), ALL(right), out.begin());
    expect_all(out, merged);
    std::set_union(ALL(a), ALL(b), std::back_inserter(joined));
    thrust::set_union(ALL(left), ALL(right), out.begin());
    expect_all(out, joined);
    std::set_intersection(ALL(a), ALL(b), std::back_inserter(common));
    thrust::set_intersection(ALL(left), ALL(right), out.begin());
    expect_all(out, common);
}
CASE(shuffle) {
    Ints values(counting());
    thrust::shuffle(ALL(values), thrust::default_random_engine(3));
    thrust::sort(ALL(values));
    expect_all(values, counting());
}
struct RoundTrip {
    __device__ int operator()(int value) const {
        thrust::complex<float> z(value % 5, value % 3), root = thrust::sqrt(z);
        return thrust::abs(root * root - z) < 1e-4f && thrust::arg(z) >= 0;
    }
};
CASE(complex_numbers) {
    Ints values(counting(100));
    thrust::transform(ALL(values), values.begin(), RoundTrip());
    expect_all(values, Host(100, 1));
}

// Mistakes in calls, which the leeway for Thrust's own code must not hide.
CASE(overlapping_copy) { // @overlapping_copy: race, in library
    Ints values(N, 7);
    thrust::transform(values.begin() + 1, values.end(), values.begin(), Twice());
}
CASE(overlapping_scan) { // @overlapping_scan: race, in library
    Ints values(N, 1);
    thrust::inclusive_scan(values.begin(), values.end() - 5000, values.begin() + 5000);
}
CASE(unwritten_input) { // @unwritten_input: uninitialized, in library
    Buffer<int> buffer;
    thrust::device_ptr<int> values(buffer.data);
    thrust::fill(values, values + N - 1, 1);
    thrust::reduce(values, values + N);
}
struct ClampByTable {
    __device__ void operator()(int &value) const {
        int limits[4];
        limits[value & 1] = value;
        if (limits[value >> 1 & 3] > 3) value = 1; // @functor_local: uninitialized
    }
};
CASE(functor_local) {
    Ints values(counting(100));
    thrust::for_each(ALL(values), ClampByTable());
}

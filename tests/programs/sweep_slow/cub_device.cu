// CUB's device-wide algorithms. Their scratch space and their outputs start unwritten.
#include <cub/cub.cuh>

#include "vectors.h"

#define WITH_SCRATCH(algorithm, ...)                                   \
    do {                                                               \
        size_t bytes = 0;                                              \
        algorithm(nullptr, bytes, __VA_ARGS__);                        \
        Buffer<char> scratch(bytes);                                   \
        expect(algorithm(scratch.data, bytes, __VA_ARGS__), cudaSuccess); \
        cudaDeviceSynchronize();                                       \
    } while (false)

using Host = std::vector<int>;
static const Host OFFSETS = {0, 0, 3, 40, 300, 1500, N};

CASE(reduce) {
    auto host = scattered<float>(100);
    Buffer<float> in(host), out(1);
    WITH_SCRATCH(cub::DeviceReduce::Sum, in.data, out.data, N);
    expect_all(out.data, {running_sums(host).back()});
    Buffer<long> index(1);
    WITH_SCRATCH(cub::DeviceReduce::ArgMax, in.data, out.data, index.data, N);
    expect_all(index.data, {std::max_element(host.begin(), host.end()) - host.begin()});
}
CASE(scan_of_doubles) {
    auto host = scattered<double>(100);
    Buffer<double> in(host), out;
    WITH_SCRATCH(cub::DeviceScan::InclusiveSum, in.data, out.data, N);
    expect_all(out.data, running_sums(host));
}
CASE(select) {
    Host host = scattered(4);
    Buffer<int> in(host), out, count(1);
    WITH_SCRATCH(cub::DeviceSelect::Unique, in.data, out.data, count.data, N);
    expect_all(out.data, without_repeats(host));
    WITH_SCRATCH(cub::DeviceSelect::If, in.data, count.data, N, IsOdd());
    expect_all(in.data, those(host, IsOdd()));
}
struct IsSmall {
    __host__ __device__ bool operator()(int value) const { return value % 2 == 0 && value < 50; }
};
CASE(three_way_partition) {
    Host host = scattered(100);
    Buffer<int> in(host), odd, small, rest, counts(2);
    WITH_SCRATCH(cub::DevicePartition::If, in.data, odd.data, small.data, rest.data, counts.data, N, IsOdd(), IsSmall());
    expect_all(odd.data, those(host, IsOdd()));
    expect_all(small.data, those(host, IsSmall()));
}
CASE(run_lengths) {
    Host host = sorted(scattered(30)), lengths(30);
    for (int value : host) lengths[value]++;
    Buffer<int> in(host), values, counts, runs(1), offsets, long_counts;
    WITH_SCRATCH(cub::DeviceRunLengthEncode::Encode, in.data, values.data, counts.data, runs.data, N);
    expect_all(counts.data, lengths);
    WITH_SCRATCH(cub::DeviceRunLengthEncode::NonTrivialRuns, in.data, offsets.data, long_counts.data, runs.data, N);
    expect_all(long_counts.data, lengths);
}
CASE(histogram) {
    auto host = scattered<float>(64);
    Host wanted(16);
    for (float value : host) wanted[value / 4]++;
    Buffer<float> in(host);
    Buffer<int> bins(16);
    WITH_SCRATCH(cub::DeviceHistogram::HistogramEven, in.data, bins.data, 17, 0.f, 64.f, N);
    expect_all(bins.data, wanted);
}
CASE(radix_sort_of_shorts) {
    for (int size : {100, N}) {
        auto host = scattered<short>(30000, size);
        Buffer<short> in(host), out;
        WITH_SCRATCH(cub::DeviceRadixSort::SortKeys, in.data, out.data, size);
        expect_all(out.data, sorted(host));
    }
}
CASE(merge_sort_of_pairs) {
    Host host = scattered(100000);
    Buffer<int> keys(host), values(host);
    WITH_SCRATCH(cub::DeviceMergeSort::SortPairs, keys.data, values.data, N, Less());
    expect_all(values.data, sorted(host));
}
CASE(segmented_reduce) {
    Buffer<int> in(Host(N, 1)), offsets(OFFSETS), out(6);
    WITH_SCRATCH(cub::DeviceSegmentedReduce::Sum, in.data, out.data, 6, offsets.data, offsets.data + 1);
    expect_all(out.data, {0, 3, 37, 260, 1200, N - 1500});
}
CASE(segmented_sort) {
    Host host = scattered(100000);
    Buffer<int> in(host), offsets(OFFSETS), out;
    WITH_SCRATCH(cub::DeviceSegmentedSort::SortKeys, in.data, out.data, N, 6, offsets.data, offsets.data + 1);
    for (int i = 0; i < 6; i++) std::sort(host.begin() + OFFSETS[i], host.begin() + OFFSETS[i + 1]);
    expect_all(out.data, host);
}
CASE(batched_copy) {
    auto host = scattered<char>(100);
    Buffer<char> in(host), out;
    std::vector<char *> from, to;
    Host sizes;
    for (int i = 0; i < 6; i++) {
        from.push_back(in.data + OFFSETS[i]);
        to.push_back(out.data + OFFSETS[i]);
        sizes.push_back(OFFSETS[i + 1] - OFFSETS[i]);
    }
    Buffer<char *> sources(from), targets(to);
    Buffer<int> lengths(sizes);
    WITH_SCRATCH(cub::DeviceMemcpy::Batched, sources.data, targets.data, lengths.data, 6);
    expect_all(out.data, host);
}
CASE(transform) {
    Buffer<int> a(Host(N, 2)), b(Host(N, 3)), out;
    cub::DeviceTransform::Transform(cuda::std::make_tuple(a.data, b.data), out.data, N, cuda::std::plus<int>());
    expect_all(out.data, Host(N, 5));
}

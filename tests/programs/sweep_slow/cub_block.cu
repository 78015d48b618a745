// CUB's algorithms for blocks and warps, on whole and on partly filled tiles.
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_run_length_decode.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_shuffle.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_exchange.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "vectors.h"

constexpr int THREADS = 96, ITEMS = 4, TILE = THREADS * ITEMS, PART = 301;
using Host = std::vector<int>;
static const Host INPUT = scattered(64, TILE), SOME(INPUT.begin(), INPUT.begin() + PART);

static void run(void (*kernel)(const int *, int *), const Host &wanted, int threads = THREADS) {
    Buffer<int> in(INPUT), out(TILE);
    kernel<<<1, threads>>>(in.data, out.data);
    expect_all(out.data, wanted);
}

template <cub::BlockLoadAlgorithm LOAD, cub::BlockStoreAlgorithm STORE> __global__ void copy_part(const int *in, int *out) {
    int items[ITEMS];
    cub::BlockLoad<int, THREADS, ITEMS, LOAD>().Load(in, items, PART);
    __syncthreads();
    cub::BlockStore<int, THREADS, ITEMS, STORE>().Store(out, items, PART);
}
CASE(load_and_store) {
    run(copy_part<cub::BLOCK_LOAD_VECTORIZE, cub::BLOCK_STORE_TRANSPOSE>, SOME);
    run(copy_part<cub::BLOCK_LOAD_TRANSPOSE, cub::BLOCK_STORE_WARP_TRANSPOSE>, SOME);
    run(copy_part<cub::BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED, cub::BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED>, SOME);
}

template <cub::BlockReduceAlgorithm ALGORITHM> __global__ void reduce(const int *in, int *out) {
    using Reduce = cub::BlockReduce<float, THREADS, ALGORITHM>;
    __shared__ typename Reduce::TempStorage storage;
    float value, whole = Reduce(storage).Sum(in[threadIdx.x]);
    if (threadIdx.x < 41) value = in[threadIdx.x];
    __syncthreads();
    float part = Reduce(storage).Sum(value, 41);
    if (threadIdx.x == 0) out[0] = whole, out[1] = part;
}
CASE(block_reduce) {
    Host wanted = {running_sums(INPUT)[THREADS - 1], running_sums(INPUT)[40]};
    run(reduce<cub::BLOCK_REDUCE_RAKING>, wanted);
    run(reduce<cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>, wanted);
    run(reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>, wanted);
}

struct Larger {
    __host__ __device__ int operator()(int a, int b) const {
        if (a > b) return a;
        return b;
    }
};
template <cub::BlockScanAlgorithm ALGORITHM, class Operator> __global__ void scan(const int *in, int *out) {
    int items[ITEMS];
    cub::LoadDirectBlocked(threadIdx.x, in, items);
    cub::BlockScan<int, THREADS, ALGORITHM>().InclusiveScan(items, items, Operator());
    cub::StoreDirectBlocked(threadIdx.x, out, items);
}
CASE(block_scan) {
    Host largest(TILE);
    std::partial_sum(INPUT.begin(), INPUT.end(), largest.begin(), Larger());
    run(scan<cub::BLOCK_SCAN_RAKING, Larger>, largest);
    run(scan<cub::BLOCK_SCAN_RAKING_MEMOIZE, cuda::std::plus<int>>, running_sums(INPUT));
    run(scan<cub::BLOCK_SCAN_WARP_SCANS, Larger>, largest);
}

__global__ void radix_sort(const int *in, int *out) {
    int keys[ITEMS], values[ITEMS];
    cub::LoadDirectBlocked(threadIdx.x, in, keys);
    cub::LoadDirectBlocked(threadIdx.x, in, values);
    cub::BlockRadixSort<int, THREADS, ITEMS, int>().SortBlockedToStriped(keys, values);
    cub::StoreDirectStriped<THREADS>(threadIdx.x, out, values);
}
__global__ void merge_sort(const int *in, int *out) {
    int keys[ITEMS];
    cub::LoadDirectBlocked(threadIdx.x, in, keys, 201);
    cub::BlockMergeSort<int, 64, ITEMS>().Sort(keys, Less(), 201, 1000);
    cub::StoreDirectBlocked(threadIdx.x, out, keys, 201);
}
CASE(block_sorts) {
    run(radix_sort, sorted(INPUT));
    run(merge_sort, sorted(Host(&INPUT[0], &INPUT[201])), 64);
}

template <cub::BlockHistogramAlgorithm ALGORITHM> __global__ void histogram(const int *in, int *out) {
    __shared__ int bins[64];
    int items[ITEMS];
    cub::LoadDirectBlocked(threadIdx.x, in, items);
    cub::BlockHistogram<int, THREADS, ITEMS, 64, ALGORITHM>().Histogram(items, bins);
    __syncthreads();
    if (threadIdx.x < 64) out[threadIdx.x] = bins[threadIdx.x];
}
CASE(block_histogram) {
    Host wanted(64);
    for (int value : INPUT) wanted[value]++;
    run(histogram<cub::BLOCK_HISTO_ATOMIC>, wanted);
    run(histogram<cub::BLOCK_HISTO_SORT>, wanted);
}

__global__ void differences(const int *in, int *out) {
    int items[ITEMS], results[ITEMS];
    cub::LoadDirectBlocked(threadIdx.x, in, items);
    cub::BlockAdjacentDifference<int, THREADS>().SubtractLeft(items, results, cuda::std::minus<int>());
    cub::StoreDirectBlocked(threadIdx.x, out, results);
}
__global__ void heads(const int *in, int *out) {
    int items[ITEMS], flags[ITEMS];
    cub::LoadDirectBlocked(threadIdx.x, in, items);
    cub::BlockDiscontinuity<int, THREADS>().FlagHeads(flags, items, cuda::std::not_equal_to<int>());
    cub::StoreDirectBlocked(threadIdx.x, out, flags);
}
__global__ void rotate(const int *in, int *out) { cub::BlockShuffle<int, THREADS>().Rotate(in[threadIdx.x], out[threadIdx.x]); }
CASE(neighbours) {
    Host wanted(TILE), rotated(&INPUT[1], &INPUT[THREADS]);
    std::adjacent_difference(INPUT.begin(), INPUT.end(), wanted.begin());
    run(differences, wanted);
    for (int i = 0; i < TILE; i++) wanted[i] = i == 0 || wanted[i];
    run(heads, wanted);
    run(rotate, rotated);
}

__global__ void decode(const int *in, int *out) {
    using Decode = cub::BlockRunLengthDecode<int, THREADS, 1, ITEMS>;
    __shared__ Decode::TempStorage storage;
    int values[] = {in[threadIdx.x]}, lengths[] = {3}, items[ITEMS], size;
    Decode(storage, values, lengths, size).RunLengthDecode(items);
    cub::StoreDirectBlocked(threadIdx.x, out, items, size);
}
CASE(run_length_decode) {
    Host wanted;
    for (int i = 0; i < 3 * THREADS; i++) wanted.push_back(INPUT[i / 3]);
    run(decode, wanted);
}

// A width that is no power of two goes through shared memory, and the others through shuffles.
template <int WIDTH> __global__ void in_warp(const int *in, int *out) {
    __shared__ typename cub::WarpReduce<int, WIDTH>::TempStorage for_sum, for_segments;
    __shared__ typename cub::WarpScan<int, WIDTH>::TempStorage for_scan;
    int t = threadIdx.x, sum = cub::WarpReduce<int, WIDTH>(for_sum).Sum(in[t], 5);
    int segment = cub::WarpReduce<int, WIDTH>(for_segments).HeadSegmentedSum(in[t], t % 4 == 0);
    if (t == 0) out[0] = sum, out[1] = segment;
    cub::WarpScan<int, WIDTH>(for_scan).InclusiveSum(in[t], out[2 + t]);
}
CASE(warp_reduce_and_scan) {
    Host sums = running_sums(INPUT), wanted = {sums[4], sums[3]};
    wanted.insert(wanted.end(), &sums[0], &sums[7]);
    run(in_warp<7>, wanted, 7);
    run(in_warp<16>, wanted, 16);
    run(in_warp<32>, wanted, 32);
}

__global__ void warp_sort(const int *in, int *out) {
    __shared__ cub::WarpMergeSort<int, ITEMS, 16>::TempStorage for_sort[2];
    __shared__ cub::WarpExchange<int, ITEMS, 16>::TempStorage for_exchange[2];
    int keys[ITEMS], half = threadIdx.x / 16;
    cub::LoadDirectBlocked(threadIdx.x, in, keys);
    cub::WarpMergeSort<int, ITEMS, 16>(for_sort[half]).Sort(keys, Less());
    cub::WarpExchange<int, ITEMS, 16>(for_exchange[half]).BlockedToStriped(keys, keys);
    cub::StoreDirectStriped<16>(threadIdx.x % 16, out + 64 * half, keys);
}
CASE(warp_sort_and_exchange) { run(warp_sort, sorted(Host(&INPUT[0], &INPUT[64])), 32); }

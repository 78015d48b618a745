// Compresses the posting lists of a search index with CUB: sort each list, take the gaps, and place their bytes.
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_store.cuh>
#include <cub/device/device_scan.cuh>

#include "work.h"

constexpr int THREADS = 128, ITEMS = 4, LISTS = 24, COUNT = LISTS * THREADS * ITEMS;

struct Minus {
    __device__ int operator()(int a, int b) const { return a - b; }
};

__global__ void measure_gaps(const int *documents, int *lengths, int *list_bytes) {
    using Load = cub::BlockLoad<int, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<int, THREADS, ITEMS>;
    using Gaps = cub::BlockAdjacentDifference<int, THREADS>;
    using Sum = cub::BlockReduce<int, THREADS>;
    __shared__ union {
        Load::TempStorage load;
        Sort::TempStorage sort;
        Gaps::TempStorage gaps;
        Sum::TempStorage sum;
    } storage;

    int items[ITEMS], gaps[ITEMS], start = blockIdx.x * THREADS * ITEMS;
    Load(storage.load).Load(documents + start, items);
    __syncthreads();
    Sort(storage.sort).Sort(items, 0, 18);
    __syncthreads();
    Gaps(storage.gaps).SubtractLeft(items, gaps, Minus());
    __syncthreads();
    for (int &gap : gaps) gap = (38 - __clz(gap | 1)) / 7;
    cub::StoreDirectBlocked(threadIdx.x, lengths + start, gaps);
    int total = Sum(storage.sum).Sum(gaps);
    if (threadIdx.x == 0) list_bytes[blockIdx.x] = total;
}

int main() {
    DeviceBuffer<int> documents(Random().integers(COUNT, 1 << 18)), lengths(COUNT), offsets(COUNT), list_bytes(LISTS);
    measure_gaps<<<LISTS, THREADS>>>(documents, lengths, list_bytes);

    size_t size = 0;
    CHECK(cub::DeviceScan::ExclusiveSum(nullptr, size, lengths.data, offsets.data, COUNT));
    DeviceBuffer<char> scratch(size);
    CHECK(cub::DeviceScan::ExclusiveSum(scratch.data, size, lengths.data, offsets.data, COUNT));

    for (int bytes : list_bytes.read()) printf("%d ", bytes);
    printf("\nlast offset %d, checksum %08x\n", offsets.read().back(), checksum(offsets.read()));
}

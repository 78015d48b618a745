// CUB, cooperative groups and libcu++, whose synchronisation the checks must follow.
#include <cooperative_groups.h>
#include <cub/block/block_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>

#include "cases.h"

__global__ void block_total(const int *in, int n, int *total) {
    using Reduce = cub::BlockReduce<int, 96>;
    __shared__ Reduce::TempStorage storage;
    int sum = Reduce(storage).Sum(threadIdx.x < n ? in[threadIdx.x] : 0, n);
    if (threadIdx.x == 0) *total = sum;
}
CASE(cub_block_reduce) {
    Array<int> total(1);
    block_total<<<1, 96>>>(Array<int>(50, 1), 50, total);
    expect(total.at(0), 50);
}

CASE(cub_device_scan) {
    Array<int> in(20000, 1), out(20000);
    void *scratch = nullptr;
    size_t bytes;
    cub::DeviceScan::InclusiveSum(scratch, bytes, in.data, out.data, in.size);
    cudaMalloc(&scratch, bytes);
    cub::DeviceScan::InclusiveSum(scratch, bytes, in.data, out.data, in.size);
    expect(out.at(19999), 20000);
    cudaFree(scratch);
}

__global__ void mirror_grid(int *values) {
    auto grid = cooperative_groups::this_grid();
    int other = values[grid.size() - 1 - grid.thread_rank()];
    grid.sync();
    values[grid.thread_rank()] = other;
}
CASE(grid_sync) {
    Array<int> values(256, 0, 1);
    void *arguments[] = {&values.data};
    cudaLaunchCooperativeKernel((void *)mirror_grid, 4, 64, arguments);
    expect(values.at(0), 255);
}

__global__ void release_message(int *message, int *flag, int *out) {
    cuda::atomic_ref<int, cuda::thread_scope_device> is_ready(*flag);
    if (blockIdx.x == 1) {
        *message = 42;
        is_ready.store(1, cuda::memory_order_release);
        return;
    }
    for (int tries = 0; tries < 1 << 22 && !is_ready.load(cuda::memory_order_acquire); tries++) {}
    *out = *message;
}
CASE(acquire_and_release) {
    Array<int> out(1);
    release_message<<<2, 1>>>(Array<int>(1), Array<int>(1), out);
    expect(out.at(0), 42);
}

__global__ void mirror_block(int *values) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ int staged[64];
    int t = threadIdx.x;
    if (t == 0) init(&barrier, 64);
    __syncthreads();
    cuda::memcpy_async(&staged[t], &values[t], sizeof(int), barrier);
    barrier.arrive_and_wait();
    values[t] = staged[63 - t];
}
CASE(mbarrier_and_async_copy) {
    Array<int> values(64, 0, 1);
    mirror_block<<<1, 64>>>(values);
    expect(values.at(0), 63);
}

// Cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "vectors.h"

namespace cg = cooperative_groups;

template <class Wanted> void run(void (*kernel)(int *), Wanted wanted) {
    std::vector<int> host(512);
    std::iota(host.begin(), host.end(), 0);
    Buffer<int> values(host);
    void *arguments[] = {&values.data};
    cudaLaunchCooperativeKernel((void *)kernel, 2, 256, arguments);
    std::transform(host.begin(), host.end(), host.begin(), wanted);
    expect_all(values.data, host);
}

template <int SIZE> __global__ void in_tiles(int *values) {
    __shared__ int staged[256];
    auto tile = cg::tiled_partition<SIZE>(cg::this_thread_block());
    int &own = values[cg::this_grid().thread_rank()];
    staged[threadIdx.x] = own;
    tile.sync();
    own = staged[threadIdx.x ^ (SIZE - 1)] + tile.shfl(own, 1);
    own += cg::reduce(tile, 1, cg::plus<int>()) + cg::exclusive_scan(tile, 1) + tile.any(tile.thread_rank() == 2);
}
template <int SIZE> void tiles() {
    run(in_tiles<SIZE>, [](int i) { return (i ^ (SIZE - 1)) + i + SIZE + 2; });
}
CASE(tiles_within_warps) {
    tiles<4>();
    tiles<32>();
}
CASE(tiles_of_several_warps) {
    tiles<64>();
    tiles<128>();
}

__global__ void across_tiles(int *values) {
    __shared__ int staged[256];
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    staged[threadIdx.x] = threadIdx.x; // @beyond_the_tile: race
    tile.sync();
    values[threadIdx.x] = staged[threadIdx.x ^ 64]; // @beyond_the_tile: race
}
CASE(beyond_the_tile) { across_tiles<<<1, 256>>>(Array<int>(256)); }

__global__ void in_partitions(int *values) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    int &own = values[cg::this_grid().thread_rank()];
    auto quarter = cg::labeled_partition(warp, own % 4), half = cg::binary_partition(warp, own % 2);
    own = cg::reduce(quarter, 1.f, cg::plus<float>()) + cg::inclusive_scan(half, 1);
}
CASE(labeled_and_binary_partitions) {
    run(in_partitions, [](int i) { return 8 + i % 32 / 2 + 1; });
}

__global__ void take_tickets(int *values) {
    __shared__ int next, taken[256];
    if (threadIdx.x == 0) next = 0;
    __syncthreads();
    if (threadIdx.x % 3 == 0) {
        auto active = cg::coalesced_threads();
        int first = cg::invoke_one_broadcast(active, [&] { return atomicAdd(&next, active.size()); });
        taken[first + active.thread_rank()] = 1;
    }
    __syncthreads();
    values[cg::this_grid().thread_rank()] = next + taken[threadIdx.x % next];
}
CASE(coalesced_threads) {
    run(take_tickets, [](int) { return 87; });
}

__global__ void in_grid(int *values) {
    auto grid = cg::this_grid();
    for (int round = 0; round < 3; round++) {
        int other = values[511 - grid.thread_rank()];
        grid.barrier_wait(grid.barrier_arrive());
        values[grid.thread_rank()] = other + 1;
        grid.sync();
    }
}
CASE(grid_barriers) {
    run(in_grid, [](int i) { return 514 - i; });
}

__global__ void stage(int *values) {
    __shared__ alignas(16) int staged[2][128];
    auto block = cg::this_thread_block();
    int *own = values + 256 * blockIdx.x, t = threadIdx.x;
    cg::memcpy_async(block, staged[0], own, sizeof staged[0]);
    cg::memcpy_async(block, staged[1], own + 128, sizeof staged[1]);
    cg::wait_prior<1>(block);
    int first = staged[0][127 - t % 128];
    cg::wait(block);
    own[t] = staged[1][t % 128] + first;
}
CASE(memcpy_async) {
    run(stage, [](int i) { return i / 256 * 512 + 255; });
}

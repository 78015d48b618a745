// Data races. Both accesses are marked, and either may be found first.
#include "cases.h"

__global__ void reverse(int *values) {
    __shared__ int staged[64];
    int t = threadIdx.x;
    staged[t] = 0;
    __syncthreads();
    staged[t] = values[t];      // @missing_barrier: race, block 0, thread 0-63
    values[t] = staged[63 - t]; // @missing_barrier: race, block 0, thread 0-63
}
CASE(missing_barrier) { reverse<<<1, 64>>>(Array<int>(64, 1, 1)); }

__global__ void sum_tiles(const int *in, int *out, int tiles) {
    __shared__ int tile[64];
    int t = threadIdx.x, sum = 0;
    for (int k = 0; k < tiles; k++) {
        tile[t] = in[k * 64 + t]; // @tile_reused: race, block 0, thread 0-63
        __syncthreads();
        sum += tile[63 - t]; // @tile_reused: race, block 0, thread 0-63
    }
    out[t] = sum;
}
CASE(tile_reused) { sum_tiles<<<1, 64>>>(Array<int>(128, 1, 1), Array<int>(64), 2); }

__global__ void scan_warp(int *values) {
    __shared__ int sums[32];
    int t = threadIdx.x;
    sums[t] = values[t];
    __syncwarp();
    for (int step = 1; step < 32; step *= 2) {
        int before = t >= step ? sums[t - step] : 0; // @warp_lockstep: race, block 0, thread 1-31
        sums[t] += before;                           // @warp_lockstep: race, block 0, thread 0-31
        __syncwarp();
    }
    values[t] = sums[t];
}
CASE(warp_lockstep) { scan_warp<<<1, 32>>>(Array<int>(32, 1)); }

__global__ void broadcast_scale(float *values) {
    __shared__ float scale;
    if (threadIdx.x == 0) scale = 1;
    __syncthreads();
    if (threadIdx.x == 0) scale = values[0]; // @warp_barrier_for_block: race, block 0, thread 0
    __syncwarp();
    values[threadIdx.x] *= scale; // @warp_barrier_for_block: race, block 0, thread 32-63
}
CASE(warp_barrier_for_block) { broadcast_scale<<<1, 64>>>(Array<float>(64, 2)); }

__global__ void shared_histogram(const int *values, int *out) {
    __shared__ int bins[32];
    int t = threadIdx.x;
    if (t < 32) bins[t] = 0;
    __syncthreads();
    bins[values[t] % 32] += t; // @histogram_without_atomics: race, block 0, thread 0-63
    __syncthreads();
    if (t < 32) out[t] = bins[t];
}
CASE(histogram_without_atomics) { shared_histogram<<<1, 64>>>(Array<int>(64, 0, 1), Array<int>(32)); }

__global__ void add_block_sums(const int *sums, int *total) {
    if (threadIdx.x == 0) *total += sums[blockIdx.x]; // @total_between_blocks: race, block 0-3, thread 0
}
CASE(total_between_blocks) { add_block_sums<<<4, 32>>>(Array<int>(4, 1, 1), Array<int>(1)); }

__global__ void shift_in_place(int *values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int next = values[i + 1]; // @shift_in_place: race, block 0, thread 31
    __syncthreads();
    values[i] = next; // @shift_in_place: race, block 1, thread 0
}
CASE(shift_in_place) { shift_in_place<<<2, 32>>>(Array<int>(65, 0, 1)); }

__global__ void scatter(const int *targets, int *out) {
    out[targets[threadIdx.x] % 31] = threadIdx.x + 1; // @scatter_collision: race, block 0, thread 0-31
}
CASE(scatter_collision) { scatter<<<1, 32>>>(Array<int>(32, 0, 1), Array<int>(31)); }

__global__ void last_block_sums(int *partial, unsigned *done, int *total) {
    partial[blockIdx.x] = blockIdx.x + 1; // @missing_fence: race, block 0-3, thread 0
    if (atomicAdd(done, 1) != gridDim.x - 1) return;
    int sum = 0;
    for (int k = 0; k < gridDim.x; k++) sum += partial[k]; // @missing_fence: race, block 0-3, thread 0
    *total = sum;
}
CASE(missing_fence) { last_block_sums<<<4, 1>>>(Array<int>(4), Array<unsigned>(1), Array<int>(1)); }

__global__ void publish(int *message, int *is_ready, int *out) {
    if (blockIdx.x == 0) {
        *message = 42; // @fence_too_narrow: race, block 0, thread 0
        __threadfence_block();
        atomicExch(is_ready, 1);
        return;
    }
    for (int tries = 0; tries < 1 << 20 && !atomicAdd(is_ready, 0); tries++) {}
    __threadfence_block();
    *out = *message; // @fence_too_narrow: race, block 1, thread 0
}
CASE(fence_too_narrow) { publish<<<2, 1>>>(Array<int>(1), Array<int>(1), Array<int>(1)); }

__global__ void reset_and_count(int *count) {
    if (blockIdx.x == 0) *count = 0; // @reset_beside_atomic: race, block 0, thread 0
    atomicAdd(count, 1);             // @reset_beside_atomic: race, block 1, thread 0
}
CASE(reset_beside_atomic) { reset_and_count<<<2, 1>>>(Array<int>(1, 5)); }

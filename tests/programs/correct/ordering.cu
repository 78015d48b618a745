// Threads that share memory correctly, in ways that look like races.
#include "cases.h"

// Waits are bounded, so that a mistake here cannot hang a GPU.
constexpr int PATIENCE = 1 << 22;

__global__ void locked_add(int *lock, int *total) {
    for (int tries = 0; tries < PATIENCE; tries++) {
        if (atomicCAS(lock, 0, 1) != 0) continue;
        __threadfence();
        *total += 1;
        __threadfence();
        atomicExch(lock, 0);
        return;
    }
}
CASE(lock_between_blocks) {
    Array<int> total(1);
    locked_add<<<6, 1>>>(Array<int>(1), total);
    expect(total.at(0), 6);
}
CASE(lock_within_warps) {
    Array<int> total(1);
    locked_add<<<2, 40>>>(Array<int>(1), total);
    expect(total.at(0), 80);
}

__device__ int block_sum(int value) {
    __shared__ int sums[64];
    int t = threadIdx.x;
    sums[t] = value;
    __syncthreads();
    for (int half = 32; half > 0; half /= 2) {
        if (t < half) sums[t] += sums[t + half];
        __syncthreads();
    }
    int sum = sums[0];
    __syncthreads();
    return sum;
}
__global__ void sum_in_one_launch(const int *in, int *partial, unsigned *done, int *total) {
    __shared__ bool is_last;
    int t = threadIdx.x, sum = block_sum(in[blockIdx.x * 64 + t]);
    if (t == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        is_last = atomicInc(done, gridDim.x) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    sum = block_sum(t < gridDim.x ? partial[t] : 0);
    if (t == 0) *total = sum, *done = 0;
}
CASE(last_block_reduction) {
    Array<int> total(1);
    sum_in_one_launch<<<5, 64>>>(Array<int>(320, 1), Array<int>(5), Array<unsigned>(1), total);
    expect(total.at(0), 320);
}

// The usual form has no fence on the reading side, and volatile partial sums.
__global__ void sum_with_one_fence(volatile int *partial, unsigned *done, int *total) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = blockIdx.x;
        __threadfence();
        is_last = atomicAdd(done, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) atomicAdd(total, partial[threadIdx.x]);
}
CASE(last_block_with_one_fence) {
    Array<int> total(1);
    sum_with_one_fence<<<5, 64>>>(Array<int>(5), Array<unsigned>(1), total);
    expect(total.at(0), 10);
}

__global__ void warp_sums(int *values) {
    __shared__ int sums[64];
    int t = threadIdx.x;
    sums[t] = values[t];
    __syncwarp();
    for (int step = 16; step > 0; step /= 2) {
        int other = sums[t ^ step];
        __syncwarp();
        sums[t] += other;
        __syncwarp();
    }
    values[t] = sums[t];
}
CASE(warp_synchronous) {
    Array<int> values(64, 1);
    warp_sums<<<1, 64>>>(values);
    expect(values.at(40), 32);
}

__global__ void swap_in_halves(int *values) {
    __shared__ int staged[32];
    int t = threadIdx.x;
    staged[t] = values[t];
    __syncwarp(t < 16 ? 0xffff : 0xffff0000);
    values[t] = staged[t ^ 15];
}
CASE(half_warp_masks) {
    Array<int> values(32, 0, 1);
    swap_in_halves<<<1, 32>>>(values);
    expect(values.at(16), 31);
}

__global__ void add_neighbour(int *values, int n) {
    int t = threadIdx.x;
    unsigned mask = __ballot_sync(0xffffffff, t < n);
    if (t < n) values[t] += __shfl_xor_sync(mask, values[t], 1);
}
CASE(mask_from_ballot) {
    Array<int> values(32, 1);
    add_neighbour<<<1, 32>>>(values, 20);
    expect(values.at(19), 2);
}

__global__ void pass_message(int *message, volatile int *is_ready, int *out) {
    if (blockIdx.x == 1) {
        *message = 42;
        __threadfence();
        *is_ready = 1;
        return;
    }
    for (int tries = 0; tries < PATIENCE && !*is_ready; tries++) {}
    __threadfence();
    *out = *message;
}
CASE(volatile_flag) {
    Array<int> out(1);
    pass_message<<<2, 1>>>(Array<int>(1), Array<int>(1), out);
    expect(out.at(0), 42);
}

__global__ void any_odd(const int *values, int *found) {
    __shared__ int found_here;
    found_here = 0;
    __syncthreads();
    if (values[blockIdx.x * blockDim.x + threadIdx.x] % 2) found_here = 1;
    __syncthreads();
    if (found_here) *found = 1;
}
CASE(same_value_writes) {
    Array<int> found(1);
    any_odd<<<3, 64>>>(Array<int>(192, 0, 1), found);
    expect(found.at(0), 1);
}

__global__ void reverse_some(int *values, int n) {
    __shared__ int staged[96];
    int t = threadIdx.x;
    if (t >= n) return;
    staged[t] = values[t];
    __syncthreads();
    values[t] = staged[n - 1 - t];
}
CASE(return_before_barrier) {
    Array<int> values(64, 0, 1);
    reverse_some<<<1, 96>>>(values, 64);
    expect(values.at(0), 63);
}

__global__ void produce_and_consume(int *out) {
    __shared__ int slots[32];
    int lane = threadIdx.x % 32;
    if (threadIdx.x < 32) {
        slots[lane] = lane;
        asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else {
        asm volatile("bar.sync 1, 64;" ::: "memory");
        out[lane] = slots[31 - lane];
    }
}
CASE(named_barrier) {
    Array<int> out(32);
    produce_and_consume<<<1, 64>>>(out);
    expect(out.at(1), 30);
}

__global__ void mark_bytes(char *marks) { marks[threadIdx.x * gridDim.x + blockIdx.x] = blockIdx.x + 1; }
CASE(neighbouring_bytes) {
    Array<char> marks(256);
    mark_bytes<<<4, 64>>>(marks);
    expect(marks.at(7), 4);
}

__global__ void rotate(const int *in, int *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[(i + 40) % 128];
}
CASE(ordered_by_launches) {
    Array<int> front(128, 0, 1), back(128);
    rotate<<<4, 32>>>(front, back);
    rotate<<<4, 32>>>(back, front);
    expect(front.at(0), 80);
}

__global__ void largest(const float *values, float *most) {
    float value = values[blockIdx.x * blockDim.x + threadIdx.x];
    int seen = *(volatile int *)most;
    for (int tries = 0; tries < PATIENCE && __int_as_float(seen) < value; tries++)
        seen = atomicCAS((int *)most, seen, __float_as_int(value));
}
CASE(compare_and_swap_loop) {
    Array<float> most(1);
    largest<<<2, 32>>>(Array<float>(64, 0, 1), most);
    expect(most.at(0), 63);
}

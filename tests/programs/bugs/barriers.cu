// Barriers that some threads skip, wrong masks, and waits that never end.
#include "cases.h"

__global__ void guarded_barrier(int *values, int n) {
    int t = threadIdx.x;
    if (t < n) {
        values[t] += 1;
        __syncthreads(); // @barrier_in_guard: barrier, block 0, thread 0-63
    }
    values[t] *= 2;
}
CASE(barrier_in_guard) { guarded_barrier<<<1, 64>>>(Array<int>(64), 32); }

__global__ void two_roles(int *values) {
    int t = threadIdx.x;
    if (t < 32) {
        values[t] = 1;
        __syncthreads(); // @barrier_in_each_branch: barrier, block 0, thread 0-31
    } else {
        __syncthreads(); // @barrier_in_each_branch: barrier, block 0, thread 32-63
        values[t] = t * t;
    }
}
CASE(barrier_in_each_branch) { two_roles<<<1, 64>>>(Array<int>(64)); }

__global__ void strided_loop(const int *in, int n, int *out) {
    int sum = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        sum += in[i];
        __syncthreads(); // @uneven_loop: barrier, block 0, thread 0-63
    }
    out[threadIdx.x] = sum;
}
CASE(uneven_loop) { strided_loop<<<1, 64>>>(Array<int>(96, 1), 96, Array<int>(64)); }

__global__ void vote_in_half(int *out) {
    int t = threadIdx.x;
    if (t <= 16) out[t] = __ballot_sync(0xffff, t & 1); // @mask_lacks_caller: barrier, block 0, thread 16
}
CASE(mask_lacks_caller) { vote_in_half<<<1, 32>>>(Array<int>(32)); }

__global__ void shuffle_in_half(int *values) {
    int t = threadIdx.x;
    if (t < 16) values[t] += __shfl_xor_sync(0xffff, t, 16); // @source_outside_mask: barrier, block 0, thread 0-15
}
CASE(source_outside_mask) { shuffle_in_half<<<1, 32>>>(Array<int>(32)); }

__global__ void full_mask_in_branch(int *values, int n) {
    int t = threadIdx.x, value = values[t];
    if (t < n) value += __shfl_xor_sync(0xffffffff, value, 1); // @mask_too_wide: barrier, block 0, thread 0-19, may hang
    values[t] = value;
}
CASE(mask_too_wide) { full_mask_in_branch<<<1, 32>>>(Array<int>(32, 1), 20); }

__global__ void deposit(int *lock, int *balance) {
    while (atomicCAS(lock, 0, 1) != 0) {} // @lock_never_released: deadlock, block 0-1, thread 0, may hang
    atomicAdd(balance, 1);
}
CASE(lock_never_released) { deposit<<<2, 1>>>(Array<int>(1), Array<int>(1)); }

__global__ void await_flag(volatile int *flags) {
    if (blockIdx.x == 0) flags[0] = 1;
    while (!flags[blockIdx.x]) {} // @wrong_flag: deadlock, block 1, thread 0, may hang
}
CASE(wrong_flag) { await_flag<<<2, 1>>>(Array<int>(2)); }

__global__ void hand_over() {
    if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;"); // @crossed_barriers: deadlock, block 0, thread 0-31, may hang
    else asm volatile("bar.sync 2, 64;");                  // @crossed_barriers: deadlock, block 0, thread 32-63, may hang
}
CASE(crossed_barriers) { hand_over<<<1, 64>>>(); }

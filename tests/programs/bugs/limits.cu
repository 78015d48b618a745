// Failed assertions, and calls that overflow the stack.
#include <cassert>

#include "cases.h"

__global__ void embed(const int *tokens, int vocabulary, int *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    assert(tokens[i] < vocabulary); // @token_out_of_range: assert, block 1, thread 31
    out[i] = tokens[i];
}
CASE(token_out_of_range) { embed<<<2, 32>>>(Array<int>(64, 0, 1), 63, Array<int>(64)); }

__device__ float checked_root(float value) {
    assert(value >= 0); // @assert_in_callee: assert, block 0, thread 0
    return sqrtf(value);
}
__global__ void roots(float *values) { values[threadIdx.x] = checked_root(values[threadIdx.x]); }
CASE(assert_in_callee) { roots<<<1, 32>>>(Array<float>(32, -1, 1)); }

template <int WIDTH> __global__ void fixed_width() {
    assert(blockDim.x == WIDTH); // @wrong_block_size: assert, block 0-1, thread 0-3
}
CASE(wrong_block_size) { fixed_width<8><<<2, 4>>>(); }

__device__ __noinline__ int depth_of(const int *parents, int node) { // @deep_tree: stack-overflow, block 0, thread 1
    if (node == 0) return 0;
    return depth_of(parents, parents[node]) * 3 ^ node; // @deep_tree: stack-overflow, block 0, thread 1
}
__global__ void depths(const int *parents, int *out) { out[threadIdx.x] = depth_of(parents, threadIdx.x * 49999); }
CASE(deep_tree) { depths<<<1, 2>>>(Array<int>(50000, -1, 1), Array<int>(2)); }

__device__ __noinline__ int merge(const int *keys, int level) { // @large_frames: stack-overflow, block 0, thread 0
    int scratch[256];
    for (int k = 0; k < 256; k++) scratch[k] = k * level;
    int below = level ? merge(keys, level - 1) : 0; // @large_frames: stack-overflow, block 0, thread 0
    return scratch[(below + keys[0]) & 255];
}
__global__ void merge_all(int *keys, int levels) { keys[0] = merge(keys, levels); }
CASE(large_frames) { merge_all<<<1, 1>>>(Array<int>(1), 600); }

__device__ __noinline__ int descend(int n) { // @missed_base_case: stack-overflow, block 0, thread 1
    if (n == 0 || n < -100000) return 1;
    return descend(n - 2) * 5 ^ n; // @missed_base_case: stack-overflow, block 0, thread 1
}
__global__ void descend_all(int *out) { out[threadIdx.x] = descend(4 + threadIdx.x); }
CASE(missed_base_case) { descend_all<<<1, 2>>>(Array<int>(2)); }

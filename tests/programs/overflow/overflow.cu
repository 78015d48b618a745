// Prints the error that endless recursion leaves.
#include <cstdio>

__device__ __noinline__ int descend(int depth, volatile int *index) {
    volatile int padding[8];
    padding[depth & 7] = depth;
    return depth == 0 ? 0 : descend(depth - 1, index) + padding[*index];
}

__global__ void overflow(int depth, int *index) { *index = descend(depth, index); }

int main() {
    int *index;
    cudaMalloc(&index, sizeof *index);
    cudaMemset(index, 0, sizeof *index);
    overflow<<<1, 1>>>(1000000, index);
    printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}

// Built without PTX, so that the emulator must take the copy inside the cubin.
#include <cstdio>

__device__ int bias = 7;

__device__ __forceinline__ int look_up(const int *table, int index) {
    return table[index]; // @load
}

__global__ void gather(const int *table, int *out, int stride) {
    __shared__ int doubled[32];
    int index = threadIdx.x * stride, neighbours[] = {index - 1, index + 1};
    doubled[index] = 2 * index;
    __syncthreads();
    int value = look_up(table, index); // @call
    out[threadIdx.x] = value + index + neighbours[1] + doubled[1]; // @store
}

int main() {
    int *table, *out;
    cudaMallocManaged(&table, 32 * sizeof(int));
    cudaMallocManaged(&out, 32 * sizeof(int));
    for (int index = 0; index < 32; index++) table[index] = 100 * index;
    gather<<<1, 32>>>(table, out, 1);
    cudaDeviceSynchronize();
    printf("%d\n", out[3]);
}

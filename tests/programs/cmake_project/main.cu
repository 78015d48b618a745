// The kernel calls a function that is compiled apart, into a static library.
#include <cstdio>

__device__ int clamp_to(int value, int limit);

__global__ void triple(int *values, int limit) {
    values[threadIdx.x] = clamp_to(3 * threadIdx.x, limit);  // @call
}

int main() {
    int host[16], *values;
    cudaMalloc(&values, sizeof host);
    triple<<<1, 16>>>(values, 20);
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);
    printf("%d %d %d\n", host[0], host[6], host[15]);
}

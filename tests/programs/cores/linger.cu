// An out-of-bounds write in a nested, inlined call. The warp lingers at a barrier, so it is still there at the fault.
#include <cstdio>

__device__ void store(int *out, long index, int value) {
    out[index] = value; // @store
}

__device__ void scatter(int *out, int me, long far) {
    store(out, me == 37 && blockIdx.x == 1 ? far : me, me * 2);
}

__global__ void wild(int *out, long far) {
    scatter(out, threadIdx.x, far);
    __threadfence();
    __syncthreads();
    out[64 + threadIdx.x] = out[63 - threadIdx.x];
}

int main() {
    int *out;
    cudaMalloc(&out, 512);
    wild<<<2, 64>>>(out, 1L << 40);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

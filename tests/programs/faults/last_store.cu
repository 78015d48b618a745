// The bad store is the kernel's last instruction, so its warp has exited when the GPU notices.
#include <cstdio>

__global__ void last(int *out, long offset) { out[offset + threadIdx.x] = 1; } // @last_store

int main() {
    int *out;
    cudaMalloc(&out, 4096);
    last<<<1, 32>>>(out, 1L << 32);
    cudaDeviceSynchronize();
    // The first wait may succeed, since the fault is raised after the kernel has ended.
    last<<<1, 32>>>(out, 0);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

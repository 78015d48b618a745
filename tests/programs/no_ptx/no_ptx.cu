// Built with machine code alone, which the emulator cannot run.
#include <cstdio>

__global__ void idle() {}

int main() {
    idle<<<1, 1>>>();
    cudaError_t status = cudaGetLastError();
    if (status == cudaSuccess) return cudaDeviceSynchronize();
    printf("launch failed: %s\n", cudaGetErrorName(status));
    return 1;
}

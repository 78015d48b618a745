// The program's own headers are in folders with the names of CUDA's.
#include <cub/add.cuh>
#include <cuda/put.cuh>

__global__ void kernel(int *out, bool adds) {
    adds ? add(out) : __put(out);
    // A GPU under a debugger can lose the fault of a warp that has exited.
    __threadfence_system();
}

int main(int count, char **) {
    kernel<<<1, 1>>>(nullptr, count > 1);
    cudaDeviceSynchronize();
}

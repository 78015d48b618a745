// A kernel that calls a function of another file. With an argument, it runs the one in that cubin.
#include "shared.cuh"
#include <cstdio>

extern __device__ int weigh(const int *data, int at);

extern "C" __global__ void apply(const int *data, int *out) {
    int at = clamp_to(int(threadIdx.x), 31);
    out[at] = weigh(data, at); // @call
}

int main(int count, char **arguments) {
    int *data, *out;
    cudaMallocManaged(&data, 128);
    cudaMallocManaged(&out, 128);
    for (int i = 0; i < 32; i++) data[i] = i;
    cudaKernel_t kernel = nullptr;
    if (count > 1) {
        cudaLibrary_t library;
        cudaLibraryLoadFromFile(&library, arguments[1], nullptr, nullptr, 0, nullptr, nullptr, 0);
        cudaLibraryGetKernel(&kernel, library, "apply");
    }
    void *parameters[] = {&data, &out};
    cudaLaunchKernel(kernel ? (void *)kernel : (void *)apply, 1, 32, parameters);
    cudaDeviceSynchronize();
    printf("%d\n", out[6]);
}

// usage: late_join FAULT STEPS. Launches so many kernels that work, and then one that faults.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void count(int *total) { ++*total; }

__global__ void load(int *total, long offset) {
    total[1] = total[offset + threadIdx.x]; // @load
}

__global__ void refuse(int *total) {
    assert(*total < 0); // @assert
}

__global__ void give_up(int *total) {
    if (*total >= 0) __trap(); // @trap
}

__attribute__((noinline)) void prepared(int *total) {
    printf("%s\n", cudaGetErrorName(cudaSetDevice(99))); // @prepared
}

int main(int, char **words) {
    setvbuf(stdout, nullptr, _IONBF, 0);
    auto is = [&](const char *fault) { return !strcmp(words[1], fault); };
    int *total;
    cudaMalloc(&total, 256);
    cudaMemset(total, 0, 256);
    count<<<1, 1>>>(total);
    cudaDeviceSynchronize();
    prepared(total);
    for (int step = atoi(words[2]); step > 1; step--) count<<<1, 1>>>(total);
    if (is("load")) load<<<1, 32>>>(total, 1L << 32); // @launch
    if (is("assert")) refuse<<<200, 128>>>(total);
    if (is("trap")) give_up<<<1, 32>>>(total);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

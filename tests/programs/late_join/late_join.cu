// usage: late_join FAULT STEPS [CALL CYCLES]. Launches so many kernels that work, and then one that
// faults. With a CALL, that one first runs for so many cycles, while the host waits in the call.
// The FAULT "reset" is none, but resets the device at the end and uses it again.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void count(int *total) { ++*total; }

__global__ void load(int *total, long offset) {
    total[1] = total[offset + threadIdx.x]; // @load
}

// The host has long been waiting when it faults.
__global__ void load_late(int *total, long offset, long delay) {
    for (long start = clock64(); clock64() - start < delay;) {}
    total[1] = total[offset + threadIdx.x]; // @late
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
    if (words[3]) {
        auto waits_in = [&](const char *call) { return !strcmp(words[3], call); };
        static char copy[1 << 24];
        char *large;
        cudaMalloc(&large, sizeof copy);
        load_late<<<1, 32>>>(total, 1L << 32, atol(words[4]));
        for (int step = 0; waits_in("launch") && step < 5000; step++) count<<<1, 1>>>(total + 2);
        if (waits_in("copy")) cudaMemcpy(copy, large, sizeof copy, cudaMemcpyDeviceToHost);
        if (waits_in("upload")) cudaMemcpy(large, copy, sizeof copy, cudaMemcpyHostToDevice);
        if (waits_in("free")) cudaFree(large);
        if (waits_in("load")) give_up<<<1, 1>>>(total);
        if (waits_in("reset")) printf("reset: %s\n", cudaGetErrorName(cudaDeviceReset()));
    }
    if (is("assert")) refuse<<<200, 128>>>(total);
    if (is("trap")) give_up<<<1, 32>>>(total);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
    if (is("reset")) {
        cudaDeviceReset();
        cudaMalloc(&total, 256);
        prepared(total);
    }
}

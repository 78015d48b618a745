// Faults in the way that its argument names, and prints the errors of the wait and of two later calls.
#include <cassert>
#include <cstdio>
#include <cstring>

__device__ void linger() {
    for (int round = 0; round < 200; round++) __nanosleep(1000000);
}

__global__ void store(int *to) {
    *to = 1; // @store
    linger();
}

__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void store_late(int *to) {
    for (unsigned long long deadline = nanoseconds() + 2000000000; nanoseconds() < deadline;) {}
    *to = 1;
    linger();
}

// The first warp exits before its store faults.
__global__ void store_and_exit(int *to) {
    if (threadIdx.x == 0) *to = 1; // @last_store
    if (threadIdx.x >= 32) linger();
}

__global__ void give_up(int *data, int value) {
    if (value == 1) __trap(); // @trap
    if (value == 2) __brkpt(); // @brkpt
    *data = value;
}

__device__ __noinline__ int descend(int depth) {
    volatile int frame[64];
    frame[depth % 64] = depth;
    return depth ? descend(depth - 1) + frame[1] : 0;
}

__global__ void overflow(int *data) { *data = descend(100000); }

__global__ void insist(int value) { assert(value == 0); }

int main(int, char **argv) {
    auto wants = [&](const char *mode) { return !strcmp(argv[1], mode); };
    char *data;
    cudaMalloc(&data, 64);
    int *wild = (int *)(data + (1L << 36));
    if (wants("wild")) store<<<1, 1>>>(wild);
    if (wants("misaligned")) store<<<1, 1>>>((int *)(data + 1));
    if (wants("exited")) store_and_exit<<<1, 64>>>(wild);
    if (wants("late")) store_late<<<1, 1>>>(wild);
    if (wants("trap")) give_up<<<1, 1>>>((int *)data, 1);
    if (wants("brkpt")) give_up<<<1, 1>>>((int *)data, 2);
    if (wants("overflow")) overflow<<<1, 1>>>((int *)data);
    if (wants("assert")) insist<<<1, 1>>>(1);
    printf("launched\n");
    fflush(stdout);
    printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
    printf("%s\n", cudaGetErrorName(cudaMalloc(&data, 64)));
    printf("%s\n", cudaGetErrorName(cudaGetLastError()));
}

// Every thread polls a flag that nobody sets, through a call, for the number of seconds in argv[1].
#include <cstdio>
#include <cstdlib>

__device__ unsigned long long seconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now / 1000000000;
}

__global__ void poll(volatile int *flag, int patience) {
    unsigned long long deadline = seconds() + patience;
    while (!*flag && seconds() < deadline) { // @poll
        __nanosleep(100);
    }
}

int main(int, char **argv) {
    int *flag;
    cudaMalloc(&flag, sizeof *flag);
    cudaMemset(flag, 0, sizeof *flag);
    poll<<<1, dim3(8, 8)>>>(flag, atoi(argv[1]));
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

// The kernel spins until a debugger sets `released`. It gives up after two minutes, so that it cannot wedge a GPU.
#include <cstdio>

__device__ volatile int released;

__global__ void spin(volatile int *started) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    *started = 1;
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (!released && now - start < 120e9);  // @spin
}

int main() {
    volatile int *started;
    cudaMallocHost((void **)&started, sizeof *started);
    *started = 0;
    spin<<<1, 32>>>(started);
    while (!*started && cudaStreamQuery(0) == cudaErrorNotReady) {}
    puts("spinning");
    fflush(stdout);
    cudaDeviceSynchronize();
    int was_released = 0;
    cudaMemcpyFromSymbol(&was_released, released, sizeof was_released);
    puts(was_released ? "released" : "gave up");
}

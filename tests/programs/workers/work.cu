// A kernel whose first thread spins for some seconds while the others wait for it.
__global__ void spin(int *out, int seconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    if (threadIdx.x == 0)
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < seconds * 1000000000ull); // @spin
    __syncthreads(); // @barrier
    atomicAdd(out, 1);
}

static int *out;

extern "C" void launch(int seconds) {
    cudaMalloc(&out, sizeof *out);
    cudaMemset(out, 0, sizeof *out);
    spin<<<1, 64>>>(out, seconds);
}

extern "C" int finish() {
    int count = 0;
    cudaMemcpy(&count, out, sizeof count, cudaMemcpyDeviceToHost);
    return count;
}

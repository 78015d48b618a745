// Runs the kernel that its first argument names, and prints the sum of its results. Every loop is bounded.
#include <cassert>
#include <cstdio>
#include <cstring>

__device__ int bias = 1000;
__constant__ int scale = 3;

__device__ __noinline__ int triple(int value) {
    int sum = 0;
    for (int round = 0; round < scale; round++) sum += value;
    return sum; // @triple_return
}

extern "C" __global__ void diverge(int *out, int offset) {
    __shared__ int tile[64];
    int me = threadIdx.x; // @diverge_start
    int own[2] = {me, offset};
    if (me % 2) // @branch
        tile[me] = triple(own[0]); // @odd
    else
        tile[me] = own[me & 1] + own[1]; // @even
    __syncthreads(); // @barrier
    out[blockIdx.x * 64 + me] = tile[63 - me] + bias; // @after_barrier
} // @diverge_end

extern "C" __global__ void second(int *out) {
    out[threadIdx.x] += 1; // @second
}

__device__ __noinline__ void store(int *out, long index, int value) {
    out[index] = value; // @store
}

__device__ __noinline__ void scatter(int *out, int me) {
    long index = me == 37 && blockIdx.x == 1 ? 1L << 40 : me;
    store(out, index, me * 2);
}

extern "C" __global__ void wild(int *out) { scatter(out, threadIdx.x), __threadfence(), __syncthreads(); }

extern "C" __global__ void misaligned(char *out) { *(int *)(out + (threadIdx.x == 9 ? 2 : 0)) = 1; }

extern "C" __global__ void asserts(int *out) {
    int me = threadIdx.x;
    assert(me != 37 || blockIdx.x != 1); // @assert
    out[me] = me;
}

__device__ __noinline__ void wait_seconds(int seconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < seconds * 1000000000ull);
}

extern "C" __global__ void slow(int *out, int seconds) {
    if (threadIdx.x < 32) // @slow_start
        wait_seconds(seconds); // @wait
    __syncthreads(); // @slow_barrier
    out[blockIdx.x * 64 + threadIdx.x] = 1;
}

extern "C" __global__ void prints(int *out) {
    if (threadIdx.x == 0) printf("block %d\n", blockIdx.x); // @printf
    out[blockIdx.x * 64 + threadIdx.x] = 2; // @after_printf
}

int main(int count, char **words) {
    auto is = [&](const char *name) { return count > 1 && !strcmp(words[1], name); };
    int results[128], *out, sum = 0;
    cudaMalloc(&out, sizeof results);
    cudaMemset(out, 0, sizeof results);
    if (is("diverge")) diverge<<<2, 64>>>(out, 7), cudaDeviceSynchronize(), second<<<1, 32>>>(out);
    if (is("wild")) wild<<<2, 64>>>(out);
    if (is("asserts")) asserts<<<2, 64>>>(out);
    if (is("misaligned")) misaligned<<<1, 32>>>((char *)out);
    if (is("slow")) {
        slow<<<2, 64>>>(out, 4);
        fputs("launched\n", stderr);
        cudaDeviceSynchronize();
        second<<<1, 32>>>(out);
    }
    if (is("prints")) prints<<<2, 64>>>(out);
    cudaError_t status = cudaMemcpy(results, out, sizeof results, cudaMemcpyDeviceToHost);
    for (int result : results) sum += status ? 0 : result;
    printf("%d %s\n", sum, cudaGetErrorName(status));
    return status;
}

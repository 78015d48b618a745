// nvcc leaves no trace of `forgotten`, even with -G.
#include <cstdio>

__device__ int odd(int half) {
    int forgotten;
    int doubled = half * 2;
    return doubled + 1;  // @return
}

__global__ void store_odd(int *out, int half) { *out = odd(half); }

int main() {
    int answer = 0, *out;
    cudaMalloc(&out, sizeof answer);
    store_odd<<<1, 1>>>(out, 20);
    cudaMemcpy(&answer, out, sizeof answer, cudaMemcpyDeviceToHost);
    printf("%d\n", answer);
}

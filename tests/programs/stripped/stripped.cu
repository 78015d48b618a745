// Mentions the names of the functions that it calls, as error handling often does.
#include <cstdio>

__managed__ int total;

__global__ void add(int amount) { atomicAdd(&total, amount); }

static void check(cudaError_t status, const char *name) {
    if (status != cudaSuccess) printf("%s failed\n", name);
}

static void synchronize() { check(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }

int main() {
    add<<<2, 32>>>(3);
    synchronize();
    printf("total %d\n", total);
    return 0;
}

// Device code in two objects.
#include "check.h"

__device__ int shifted(int value);
__device__ int result;

__global__ void compute(int value) { result = shifted(value); }

int main() {
    int found;
    compute<<<1, 1>>>(2);
    OK(cudaMemcpyFromSymbol(&found, result, sizeof found));
    EQUAL(found, 42);
    puts("passed");
}

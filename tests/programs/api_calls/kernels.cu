#include <cstdio>

__device__ int counter = 5;

extern "C" __global__ void add(int *data, char small, long long large) { data[threadIdx.x] += small + large + counter; }
extern "C" __global__ void greet(int number) { printf("hello %d\n", number); }
extern "C" __global__ void fetch(cudaTextureObject_t texture, float *out) { *out = tex2D<float>(texture, 1.5f, 1.5f); }

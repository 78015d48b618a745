#include "shared.cuh"

extern __device__ int weights[4];

__device__ __noinline__ int weigh(const int *data, int at) {
    int raw = data[at]; // @load
    int scaled = raw * weights[at % 4];
    return clamp_to(scaled, 1000); // @scaled
}

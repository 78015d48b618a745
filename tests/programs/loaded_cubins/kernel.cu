// A kernel that is linked with helper.cu.
#include "twice.h"

extern __device__ int offset;
__device__ float shifted(float value);

extern "C" __global__ void scale(float *values, int count, float factor) {
    float scaled = twice(values[count - 1]) * factor;
    values[0] = shifted(scaled) + offset; // @call
}

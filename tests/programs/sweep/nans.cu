// NaNs that reach the user's code, beside others that math functions make and drop.
#include <cuda_fp16.h>

#include "cases.h"

static void run(void (*kernel)(float *)) { kernel<<<1, 32>>>(Array<float>(64, 0, 1)); }

__global__ void beside_angle(float *values) {
    float x = values[threadIdx.x];
    float angle = atan2f(x, x) + hypotf(x, x);
    float ratio = x / values[2 * threadIdx.x]; // @beside_math_function: nan, thread 0
    values[32 + threadIdx.x] = angle + ratio;
}
CASE(beside_math_function) { beside_angle<<<1, 16>>>(Array<float>(64, 0, 1)); }

__global__ void used_later(float *values) {
    float angle = acosf(values[threadIdx.x] / 30); // @used_after_barrier: nan, thread 31
    __syncthreads();
    values[threadIdx.x] = __shfl_xor_sync(~0u, 2 * angle, 1);
}
CASE(used_after_barrier) { run(used_later); }

__global__ void clamp_root(float *values) {
    float root = sqrtf(30 - values[threadIdx.x]); // @lost_in_maximum: nan, thread 31
    values[threadIdx.x] = fmaxf(root, 1);
}
CASE(lost_in_maximum) { run(clamp_root); }

__global__ void compare_ratio(float *values) {
    if (values[threadIdx.x] / values[0] > 2) values[32 + threadIdx.x] = 1; // @lost_in_comparison: nan, thread 0
}
CASE(lost_in_comparison) { run(compare_ratio); }

__global__ void print_power(float *values) {
    double power = pow(30.0 - values[threadIdx.x], values[1] / 2.0); // @printed: nan, thread 31
    if (threadIdx.x == 31) printf("%g\n", power);
}
CASE(printed) { run(print_power); }

__global__ void add_logarithms(float *values) {
    float sum = 0;
    for (int i = 0; i < 5000; i++) sum += logf(values[i % 32] + 30.5f - threadIdx.x); // @summed_in_long_loop: nan, thread 31
    values[32 + threadIdx.x] = sum;
}
CASE(summed_in_long_loop) { run(add_logarithms); }

__global__ void halve_root(float *values) {
    __half root = hsqrt(__float2half(30 - values[threadIdx.x])); // @from_header: nan, thread 31
    values[threadIdx.x] = __half2float(root) / 2;
}
CASE(from_header) { run(halve_root); }

__global__ void keep_angles(float *values) {
    float x = values[threadIdx.x];
    double sum = atan2f(x, x) + pow(double(x), values[2] / 3.0);
    __syncthreads();
    for (int i = 0; i < 3; i++) sum += __shfl_xor_sync(~0u, hypot(double(x), double(x)), 1 << i);
    if (asinf(x / 31) > 1) values[threadIdx.x] = sum;
}
CASE(dropped_before_barrier) { run(keep_angles); }

__global__ void mark_missing(float *values) {
    float x = values[threadIdx.x];
    values[threadIdx.x] = x == 0 ? NAN : 1 / x;
    if (x != 0) values[32 + threadIdx.x] = sinf(x) / x;
}
CASE(guarded_and_deliberate) { run(mark_missing); }

// Quantises weights to fp8 and to int8 by rows, and measures what a matrix-vector product loses.
#include <cuda_fp8.h>

#include "work.h"

constexpr int ROWS = 8, COLUMNS = 128;

__device__ float warp_sum(float value) {
    for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

__device__ char4 to_bytes(float4 v, float scale) {
    return make_char4(__float2int_rn(v.x * scale), __float2int_rn(v.y * scale), __float2int_rn(v.z * scale),
                      __float2int_rn(v.w * scale));
}

__device__ float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

__global__ void multiply(const float4 *__restrict__ weights, const float4 *__restrict__ vector, float4 *products) {
    float4 w = weights[threadIdx.y * 32 + threadIdx.x], v = vector[threadIdx.x];
    float largest = fmaxf(fmaxf(fabsf(w.x), fabsf(w.y)), fmaxf(fabsf(w.z), fabsf(w.w)));
    float scale = 127 / __uint_as_float(__reduce_max_sync(~0u, __float_as_uint(largest)));
    int whole = __reduce_add_sync(~0u, __dp4a(to_bytes(w, scale), to_bytes(v, 127), 0));
    float exact = warp_sum(dot(w, v));
    float e4m3 = warp_sum(dot(float4(__nv_fp8x4_e4m3(w)), v)), e5m2 = warp_sum(dot(float4(__nv_fp8x4_e5m2(w)), v));
    if (threadIdx.x == 0) products[threadIdx.y] = {exact, whole / scale / 127, e4m3, e5m2};
}

int main() {
    Random random;
    DeviceBuffer<float> weights(random.reals(ROWS * COLUMNS)), vector(random.reals(COLUMNS));
    DeviceBuffer<float4> products(ROWS);
    multiply<<<1, dim3(32, ROWS)>>>((float4 *)weights.data, (float4 *)vector.data, products);
    for (float4 p : products.read()) printf("f32 %7.3f  int8 %7.3f  e4m3 %7.3f  e5m2 %7.3f\n", p.x, p.y, p.z, p.w);
}

// Packed arithmetic on the tail of an array, where one element is unwritten and its result is dropped.
#include <cuda_fp16.h>

#include "cases.h"

__global__ void square_over_double(__half2 *pair, float *out) {
    pair->x = 6;
    __threadfence();
    __half2 both = __ldcv(pair);
    *out = __low2float(__h2div(__hmul2(both, both), __hadd2(both, both)));
}
CASE(half_of_a_pair) {
    __half2 *pair;
    cudaMalloc(&pair, sizeof *pair);
    Array<float> out(1);
    square_over_double<<<1, 1>>>(pair, out);
    expect(out.at(0), 3);
    cudaFree(pair);
}

__global__ void brighten(const unsigned *pixel, int *out) {
    *out = __vabsdiffu4(__vaddus4(*pixel, 0x10101010), 0x01010101) >> 8 & 0xff;
}
CASE(byte_of_a_word) {
    char *pixel;
    cudaMalloc(&pixel, 4);
    cudaMemset(pixel + 1, 5, 1);
    Array<int> out(1);
    brighten<<<1, 1>>>((unsigned *)pixel, out);
    expect(out.at(0), 20);
    cudaFree(pixel);
}

// Accesses at addresses that are no multiple of their size.
#include "cases.h"

__global__ void read_lengths(const char *packets, int stride, int *lengths) {
    const char *packet = packets + threadIdx.x * stride;
    lengths[threadIdx.x] = *(const int *)packet; // @packed_header: misaligned, block 0, thread 1
}
CASE(packed_header) { read_lengths<<<1, 2>>>(Array<char>(64), 6, Array<int>(2)); }

__global__ void copy_rows(const float *in, float4 *out, int width) {
    const float *row = in + blockIdx.x * width;
    out[blockIdx.x] = *(const float4 *)row; // @vector_row: misaligned, block 1, thread 0
}
CASE(vector_row) {
    Array<float> out(8);
    copy_rows<<<2, 1>>>(Array<float>(20), (float4 *)out.data, 10);
}

__global__ void carve_shared(double *out, int n) {
    extern __shared__ int counts[];
    double *sums = (double *)(counts + n);
    sums[threadIdx.x] = threadIdx.x; // @carved_shared: misaligned, block 0, thread 0-2
    __syncthreads();
    if (n > 3) out[threadIdx.x] = sums[0];
}
CASE(carved_shared) { carve_shared<<<1, 3, 64>>>(Array<double>(3), 3); }

__global__ void count_bytes(int *header) {
    auto *total = (unsigned long long *)(header + 1);
    if (threadIdx.x == 5) atomicAdd(total, 512); // @wide_atomic: misaligned, block 0, thread 5
}
CASE(wide_atomic) { count_bytes<<<1, 32>>>(Array<int>(4)); }

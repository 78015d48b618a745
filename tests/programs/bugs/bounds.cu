// Accesses outside an allocation, an array or a variable.
#include "cases.h"

__global__ void saxpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) y[i] = a * x[i]; // @guard_off_by_one: out-of-bounds, block 3, thread 232
}
CASE(guard_off_by_one) { saxpy<<<4, 256>>>(2, Array<float>(1024, 1), Array<float>(1000), 1000); }

__global__ void difference(const float *in, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] - in[i - 1]; // @before_the_start: out-of-bounds, block 0, thread 0
}
CASE(before_the_start) { difference<<<2, 64>>>(Array<float>(100, 0, 1), Array<float>(100), 100); }

__global__ void terminate_text(char *text, int length) {
    int i = threadIdx.x;
    if (i <= length) text[i] = i < length ? 'a' + i : 0; // @one_byte_over: out-of-bounds, block 0, thread 13
}
CASE(one_byte_over) { terminate_text<<<1, 32>>>(Array<char>(13), 13); }

__global__ void sum_quads(const float4 *in, float *out) {
    float4 quad = in[threadIdx.x]; // @vector_tail: out-of-bounds, block 0, thread 7
    out[threadIdx.x] = quad.x + quad.y + quad.z + quad.w;
}
CASE(vector_tail) {
    Array<float> in(30, 1);
    sum_quads<<<1, 8>>>((const float4 *)in.data, Array<float>(8));
}

__global__ void count_values(const int *values, int *bins) {
    atomicAdd(&bins[values[threadIdx.x]], 1); // @atomic_bin: out-of-bounds, block 0, thread 63
}
CASE(atomic_bin) { count_values<<<1, 64>>>(Array<int>(64, 1, 1), Array<int>(64)); }

__global__ void blur_rows(const float *image, float *out) {
    int x = threadIdx.x, y = threadIdx.y, width = blockDim.x;
    float below = image[(y + 1) * width + x]; // @last_row: out-of-bounds, block 0, thread 0-15 7
    out[y * width + x] = (image[y * width + x] + below) / 2;
}
CASE(last_row) { blur_rows<<<1, dim3(16, 8)>>>(Array<float>(128, 1), Array<float>(128)); }

__global__ void stage_pairs(int *out) {
    __shared__ int keys[64], values[64];
    int t = threadIdx.x;
    values[t] = 2 * t;
    keys[t] = 0;
    __syncthreads();
    keys[t + 1] = t; // @shared_neighbour: out-of-bounds, block 0, thread 63
    __syncthreads();
    out[t] = keys[63 - t] + values[63 - t];
}
CASE(shared_neighbour) { stage_pairs<<<1, 64>>>(Array<int>(64)); }

__global__ void stage_doubles(const double *in, double *out) {
    extern __shared__ double staged[];
    int t = threadIdx.x;
    staged[t] = in[t]; // @dynamic_shared_size: out-of-bounds, block 0, thread 32-63
    __syncthreads();
    out[t] = staged[t % 32];
}
CASE(dynamic_shared_size) { stage_doubles<<<1, 64, 64 * sizeof(float)>>>(Array<double>(64), Array<double>(64)); }

__global__ void pick_power(const int *exponents, int *out) {
    int powers[8];
    for (int k = 0; k < 8; k++) powers[k] = threadIdx.x << k;
    out[threadIdx.x] = powers[exponents[threadIdx.x]]; // @local_array: out-of-bounds, block 0, thread 8
}
CASE(local_array) { pick_power<<<1, 9>>>(Array<int>(9, 0, 1), Array<int>(9)); }

__global__ void tally_digits(const int *digits, int *out) {
    int tally[4] = {}, weights[4] = {1, 2, 3, 4}, t = threadIdx.x;
    tally[digits[t]] = 1; // @local_neighbour: out-of-bounds, block 0, thread 4, needs -G
    out[t] = tally[t % 4] * weights[t % 4];
}
CASE(local_neighbour) { tally_digits<<<1, 5>>>(Array<int>(5, 0, 1), Array<int>(5)); }

__constant__ float taps[5] = {1, 4, 6, 4, 1};
__constant__ float gains[4] = {1, 2, 3, 4};
__global__ void weigh(float *out) {
    float tap = taps[threadIdx.x]; // @constant_table: out-of-bounds, block 0, thread 5
    out[threadIdx.x] = tap * gains[threadIdx.x % 4];
}
CASE(constant_table) { weigh<<<1, 6>>>(Array<float>(6)); }

__device__ int block_marks[4];
__global__ void mark_block() {
    if (threadIdx.x == 0) block_marks[blockIdx.x] = 1; // @device_variable: out-of-bounds, block 4, thread 0
}
CASE(device_variable) { mark_block<<<5, 32>>>(); }

__global__ void fill_scratch(int *out, int n) {
    int *scratch = (int *)malloc(n * sizeof(int));
    for (int k = 0; k <= n; k++) scratch[k] = k; // @device_heap: out-of-bounds, block 0, thread 0
    *out = scratch[*out];
    free(scratch);
}
CASE(device_heap) { fill_scratch<<<1, 1>>>(Array<int>(1), 6); }

__global__ void add_bias(float *values, const float *bias) {
    values[threadIdx.x] += *bias; // @null_pointer: out-of-bounds, block 0, thread 0-31
}
CASE(null_pointer) { add_bias<<<1, 32>>>(Array<float>(32), nullptr); }

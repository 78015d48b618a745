// Memory that is used before anything is written to it.
#include "cases.h"

template <class T> T *unwritten(int size) {
    T *memory;
    cudaMalloc(&memory, size * sizeof(T));
    return memory;
}

__global__ void accumulate(const float *in, float *sums) {
    sums[threadIdx.x] += in[threadIdx.x]; // @no_memset: uninitialized, block 0, thread 0-31
}
CASE(no_memset) { accumulate<<<1, 32>>>(Array<float>(32, 1), unwritten<float>(32)); }

__global__ void square(const int *in, int *out) {
    int value = in[threadIdx.x]; // @short_copy: uninitialized, block 0, thread 16-63
    out[threadIdx.x] = value * value;
}
CASE(short_copy) {
    int host[64] = {}, *in = unwritten<int>(64);
    cudaMemcpy(in, host, 64, cudaMemcpyHostToDevice);
    square<<<1, 64>>>(in, Array<int>(64));
}

__global__ void keep_flagged(const int *flags, int *count) {
    if (flags[threadIdx.x]) // @branch_on_flag: uninitialized, block 0, thread 31
        atomicAdd(count, 1);
}
CASE(branch_on_flag) {
    int *flags = unwritten<int>(32);
    cudaMemset(flags, 0, 31 * sizeof(int));
    keep_flagged<<<1, 32>>>(flags, Array<int>(1));
}

__global__ void make_order(int *order, int n) {
    if (threadIdx.x < n - 1) order[threadIdx.x] = n - 1 - threadIdx.x;
}
__global__ void gather(const int *order, const float *in, float *out) {
    int from = order[threadIdx.x]; // @index_as_address: uninitialized, block 0, thread 31
    out[threadIdx.x] = in[from & 31];
}
CASE(index_as_address) {
    int *order = unwritten<int>(32);
    make_order<<<1, 32>>>(order, 32);
    gather<<<1, 32>>>(order, Array<float>(32), Array<float>(32));
}

__global__ void count_positive(const int *values, int *count) {
    if (values[threadIdx.x] > 0) atomicAdd(count, 1); // @atomic_counter: uninitialized, block 0, thread 1-31
}
CASE(atomic_counter) { count_positive<<<1, 32>>>(Array<int>(32, 0, 1), unwritten<int>(1)); }

__global__ void smooth(const float *in, float *out) {
    __shared__ float tile[66];
    int t = threadIdx.x;
    tile[t + 1] = in[t];
    if (t == 0) tile[0] = 0;
    __syncthreads();
    float left = tile[t];
    float right = tile[t + 2]; // @missing_halo: uninitialized, block 0, thread 63
    out[t] = (left + right) / 2;
}
CASE(missing_halo) { smooth<<<1, 64>>>(Array<float>(64, 1), Array<float>(64)); }

__global__ void sum_partial_block(const int *in, int n, int *total) {
    __shared__ int staged[32];
    int i = blockIdx.x * 32 + threadIdx.x;
    if (i < n) staged[threadIdx.x] = in[i];
    __syncthreads();
    if (threadIdx.x != 0) return;
    int sum = 0;
    for (int k = 0; k < 32; k++) sum += staged[k]; // @partial_block: uninitialized, block 1, thread 0
    total[blockIdx.x] = sum;
}
CASE(partial_block) { sum_partial_block<<<2, 32>>>(Array<int>(50, 1), 50, Array<int>(2)); }

__global__ void look_up_square(const int *keys, int filled, int *out) {
    int squares[16];
    for (int k = 0; k < filled; k++) squares[k] = k * k;
    out[threadIdx.x] = squares[keys[threadIdx.x]] + 1; // @local_table: uninitialized, block 0, thread 15
}
CASE(local_table) { look_up_square<<<1, 16>>>(Array<int>(16, 0, 1), 15, Array<int>(16)); }

struct Particle {
    float position, speed;
};
__global__ void place(Particle *particles) { particles[threadIdx.x].position = threadIdx.x; }
__global__ void advance(Particle *particles) {
    Particle &particle = particles[threadIdx.x];
    particle.position += particle.speed; // @forgotten_field: uninitialized, block 0, thread 0-7
}
CASE(forgotten_field) {
    Particle *particles = unwritten<Particle>(8);
    place<<<1, 8>>>(particles);
    advance<<<1, 8>>>(particles);
}

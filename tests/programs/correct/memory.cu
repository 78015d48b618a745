// Correct uses of memory that look like reads of unwritten bytes, or like stray addresses.
#include "cases.h"

struct alignas(16) Record {
    char tag;
    int count;
    short flags;
};
__global__ void make_records(Record *records) {
    Record &record = records[threadIdx.x];
    record.tag = 1, record.count = threadIdx.x, record.flags = 2;
}
__global__ void mirror_records(const Record *in, Record *out) {
    __shared__ Record staged[32];
    staged[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = staged[31 - threadIdx.x];
}
__global__ void add_fields(const Record *records, int *out) {
    Record record = records[threadIdx.x];
    out[threadIdx.x] = record.tag + record.count + record.flags;
}
CASE(struct_padding) {
    Record *records;
    cudaMalloc(&records, 96 * sizeof(Record));
    Array<int> out(32);
    make_records<<<1, 32>>>(records);
    mirror_records<<<1, 32>>>(records, records + 32);
    cudaMemcpy(records + 64, records + 32, 32 * sizeof(Record), cudaMemcpyDeviceToDevice);
    add_fields<<<1, 32>>>(records + 64, out);
    expect(out.at(0), 34);
    cudaFree(records);
}

__global__ void double_valid(const int *in, int n, int *out) {
    __shared__ int staged[32];
    int t = threadIdx.x;
    if (t < n) staged[t] = in[t];
    __syncthreads();
    int doubled = 2 * staged[31 - t];
    out[t] = 31 - t < n ? doubled : 0;
}
CASE(read_but_discarded) {
    Array<int> out(32);
    double_valid<<<1, 32>>>(Array<int>(20, 3), 20, out);
    expect(out.at(31), 6);
}

struct Bits {
    unsigned low : 4, high : 28;
};
__global__ void set_low(Bits *bits) { bits[threadIdx.x].low = threadIdx.x; }
__global__ void get_low(const Bits *bits, int *out) { out[threadIdx.x] = bits[threadIdx.x].low + 1; }
CASE(bit_fields) {
    Bits *bits;
    cudaMalloc(&bits, 8 * sizeof(Bits));
    Array<int> out(8);
    set_low<<<1, 8>>>(bits);
    get_low<<<1, 8>>>(bits, out);
    expect(out.at(7), 8);
    cudaFree(bits);
}

__device__ __noinline__ int sum_range(const int *begin, const int *end) {
    int sum = 0;
    while (end != begin) sum += *--end;
    return sum;
}
__global__ void sum_each_space(const int *in, int *out) {
    __shared__ int first[8], second[8];
    int t = threadIdx.x, own[4], more[4];
    for (int k = 0; k < 4; k++) own[k] = 1, more[k] = 2;
    first[t] = 1, second[t] = 2;
    __syncthreads();
    const int *chosen = t % 2 ? first : second;
    out[t] = sum_range(chosen, chosen + 8) + sum_range(own, own + 4) + sum_range(more, more + 4) + sum_range(in, in + 8);
}
CASE(pointers_past_the_end) {
    Array<int> out(8);
    sum_each_space<<<1, 8>>>(Array<int>(8, 1), out);
    expect(out.at(0), 36);
}

__global__ void count_from_one(int *out) {
    __shared__ int before[32], values[32];
    int *from_one = values - 1, t = threadIdx.x;
    before[t] = 1;
    from_one[t + 1] = t;
    __syncthreads();
    out[t] = from_one[32 - t] + before[31 - t];
}
CASE(base_before_the_array) {
    Array<int> out(32);
    count_from_one<<<1, 32>>>(out);
    expect(out.at(0), 32);
}

__global__ void carve(double *out) {
    extern __shared__ double sums[];
    int *counts = (int *)(sums + blockDim.x), t = threadIdx.x;
    sums[t] = t, counts[t] = 2;
    __syncthreads();
    out[t] = sums[31 - t] * counts[31 - t];
}
CASE(dynamic_shared_parts) {
    Array<double> out(32);
    carve<<<1, 32, 32 * (sizeof(double) + sizeof(int))>>>(out);
    expect(out.at(0), 62);
}

__global__ void use_heap(int *out) {
    int *scratch = (int *)malloc(4 * sizeof(int));
    memset(scratch, 0, 4 * sizeof(int));
    scratch[threadIdx.x % 4] = 5;
    out[threadIdx.x] = scratch[0] + scratch[3];
    free(scratch);
}
CASE(heap_reused) {
    Array<int> out(8);
    for (int round = 0; round < 2; round++) use_heap<<<1, 8>>>(out);
    expect(out.at(3), 5);
}

__device__ int starts_as_zero[4];
__global__ void add_sources(const int *managed, const int *mapped, int *out) {
    out[threadIdx.x] = managed[threadIdx.x] + mapped[threadIdx.x] + starts_as_zero[threadIdx.x];
}
CASE(written_by_the_host) {
    int *managed, *mapped;
    cudaMallocManaged(&managed, 16);
    cudaHostAlloc(&mapped, 16, cudaHostAllocMapped);
    for (int i = 0; i < 4; i++) managed[i] = i, mapped[i] = 0;
    Array<int> out(4);
    add_sources<<<1, 4>>>(managed, mapped, out);
    expect(out.at(3), 3);
    cudaFree(managed);
    cudaFreeHost(mapped);
}

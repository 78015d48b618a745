// Memory that is used after it is freed, freed twice, or never freed.
#include "cases.h"

__global__ void halve(float *values) {
    values[threadIdx.x] = 0.5f; // @freed_early: use-after-free, block 0, thread 0-31
}
CASE(freed_early) {
    float *values;
    cudaMalloc(&values, 32 * sizeof(float));
    cudaFree(values);
    halve<<<1, 32>>>(values);
}

__global__ void first_of_each(int *const *rows, int *out) {
    const int *row = rows[threadIdx.x];
    out[threadIdx.x] = row[0]; // @stale_table: use-after-free, block 0, thread 2
}
CASE(stale_table) {
    int *rows[4], **table;
    for (int *&row : rows) cudaMalloc(&row, 64), cudaMemset(row, 0, 64);
    cudaMalloc(&table, sizeof rows);
    cudaMemcpy(table, rows, sizeof rows, cudaMemcpyHostToDevice);
    cudaFree(rows[2]);
    cudaMalloc(&rows[2], 64);
    first_of_each<<<1, 4>>>(table, Array<int>(4));
}

__global__ void number(int *out) {
    out[threadIdx.x] = threadIdx.x; // @freed_in_stream: use-after-free, block 0, thread 0-31
}
CASE(freed_in_stream) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    int *scratch;
    cudaMallocAsync(&scratch, 32 * sizeof(int), stream);
    cudaFreeAsync(scratch, stream);
    number<<<1, 32, 0, stream>>>(scratch);
}

struct Node {
    Node *next;
    int value;
};
__global__ void pop_node(int *out) {
    Node *node = (Node *)malloc(sizeof(Node));
    *node = {nullptr, 7};
    free(node);
    *out = node->value; // @freed_node: use-after-free, block 0, thread 0
}
CASE(freed_node) { pop_node<<<1, 1>>>(Array<int>(1)); }

CASE(swapped_buffers) {
    float *front, *back;
    cudaMalloc(&front, 256);
    back = front;
    cudaFree(front);
    cudaFree(back); // @swapped_buffers: double-free
}

struct Owner {
    void *memory;
    Owner() { cudaMallocManaged(&memory, 128); }
    ~Owner() { cudaFree(memory); } // @copied_owner: double-free
};
CASE(copied_owner) {
    Owner first;
    Owner second = first;
}

__global__ void share_scratch() {
    __shared__ void *scratch;
    if (threadIdx.x == 0) scratch = malloc(64);
    __syncthreads();
    if (threadIdx.x == 0) free(scratch);
    __syncthreads();
    if (threadIdx.x == 32) free(scratch); // @freed_by_two_threads: double-free, block 0, thread 32
}
CASE(freed_by_two_threads) { share_scratch<<<1, 64>>>(); }

CASE(leak_in_loop) {
    float *workspace;
    for (int step = 0; step < 3; step++) cudaMalloc(&workspace, 1024); // @leak_in_loop: leak
    cudaFree(workspace);
}

CASE(leak_on_early_return) {
    int *flags;
    cudaMallocManaged(&flags, 64); // @leak_on_early_return: leak
    flags[0] = 0;
    if (!flags[0]) return;
    cudaFree(flags);
}

CASE(leaked_image) {
    void *image;
    size_t pitch;
    cudaMallocPitch(&image, &pitch, 100, 10); // @leaked_image: leak
}

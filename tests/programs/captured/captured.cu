// Launches to save and to replay. The argument "far" adds some whose pointers lie outside their arrays.
// Any other argument, or a second, ends the program with one that crashes.
#include <cstdio>

struct Node {
    int value;
    Node *next;
};

__constant__ float offset;
__device__ int calls;
__device__ Node *head;
__device__ int (*weigh)(int);

__device__ int twice(int x) { return 2 * x; }

__global__ void scale(float *values, int n, float factor) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0) calls++;
    if (i < n) values[i] = values[i] * factor + offset;
    __syncthreads();  // @scaled
}

__global__ void build(int n) {
    weigh = twice;
    for (int i = 1; i <= n; i++) head = new Node{i, head};
}

__global__ void drain() {
    int sum = 0;
    while (Node *node = head) {
        sum += weigh(node->value);
        head = node->next;
        delete node;
    }
    printf("sum %d\n", sum);
}

__global__ void from_one(float *before, long first) { before[first] += 1; }

__global__ void leak() { *(volatile int *)malloc(3 << 20) = 1; }

void step(float *values, int n) {
    scale<<<2, 32>>>(values, n, 2);
}

int main(int argc, char **argv) {
    float start[48], *values, half = 0.5f;
    for (int i = 0; i < 48; i++) start[i] = i;
    cudaMalloc(&values, sizeof start);
    cudaMemcpy(values, start, sizeof start, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(offset, &half, sizeof half);
    for (int i = 0; i < 3; i++) step(values, 48);
    build<<<1, 1>>>(4);
    drain<<<1, 1>>>();
    if (argc > 1 && *argv[1] == 'f') {
        from_one<<<1, 1>>>(values - 1, 1);
        from_one<<<1, 1>>>(values - 100000, 100000);
        for (int i = 0; i < 3 && argc > 2; i++) leak<<<1, 1>>>();
    } else if (argc > 1) {
        step(values, 49);
        step(values, 48);
    }
    return cudaDeviceSynchronize() != cudaSuccess;
}

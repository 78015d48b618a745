// Does what argv[1] names, and prints the error that the program sees and the sum of its data.
#include <cassert>
#include <cstdio>
#include <cstring>

template <typename T> __device__ __forceinline__ void put(T *place, T value) {
    *place = value; // @put
}

template <int Factor> __device__ __forceinline__ void put_scaled(int *place, int value) {
    put(place, value * Factor); // @scale
}

__global__ void fill(int *data, long stride) {
    put_scaled<3>(data + threadIdx.x * stride, threadIdx.x); // @fill
    __threadfence_system();
}

__global__ void add(int *data, int amount) {
    int before = data[threadIdx.x];
    data[threadIdx.x] = before + amount; // @add
}

__global__ void check(int limit) {
    assert(threadIdx.x < limit); // @assert
}

static void replay_graph(int *data) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int amount = 1; amount <= 2; amount++) add<<<1, 4, 0, stream>>>(data, amount);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph, 0);
    for (int round = 0; round < 2; round++) cudaGraphLaunch(ready, stream);
}

int main(int, char **argv) {
    auto is = [&](const char *name) { return strcmp(argv[1], name) == 0; };
    int *data, host[4] = {};
    if (is("reset")) {
        cudaMalloc(&data, sizeof host);
        fill<<<1, 4>>>(data, 1);
        cudaDeviceReset();
    }
    cudaMalloc(&data, sizeof host); // @allocate
    fill<<<1, 4>>>(data, is("wild") ? 1l << 40 : 1);
    if (is("assert")) check<<<1, 4>>>(3);
    if (is("graph")) replay_graph(data);
    cudaError_t first = cudaDeviceSynchronize();
    cudaError_t second = cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost);
    printf("%s %s %d\n", cudaGetErrorName(first), cudaGetErrorName(second), host[0] + host[1] + host[2] + host[3]);
}

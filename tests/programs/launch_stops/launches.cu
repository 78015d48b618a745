// Launches "fill, twice, twice" directly or, with the argument "graph", as a graph that runs two times.
// A second argument gives the number of blocks.
#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void fill(int *data, int value) {
    int index = blockIdx.x * blockDim.x + threadIdx.x; // @fill
    data[index] = value;
}

__global__ void twice(int *data, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x; // @twice
    if (index < count) data[index] *= 2;
}

int main(int argc, char **argv) {
    bool uses_graph = argc > 1 && !strcmp(argv[1], "graph");
    int blocks = argc > 2 ? atoi(argv[2]) : 2, count = blocks * 64, first, *data;
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaMalloc(&data, count * sizeof(int));
    if (uses_graph) cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    fill<<<blocks, 64, 0, stream>>>(data, 7);
    twice<<<blocks, 64, 0, stream>>>(data, count);
    twice<<<blocks, 64, 0, stream>>>(data, 1);
    if (uses_graph) {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&executable, graph, 0);
        for (int round = 0; round < 2; round++) cudaGraphLaunch(executable, stream);
    }
    cudaMemcpy(&first, data, sizeof first, cudaMemcpyDeviceToHost);
    printf("%d\n", first);
}

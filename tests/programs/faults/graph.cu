// After a harmless graph, the third of another's four kernels reads through a null pointer.
#include <cstdio>

__global__ void first(int *data) { data[threadIdx.x] = threadIdx.x; }

__global__ void second(int *data) { data[threadIdx.x] *= 2; }

__global__ void third(int *data, const int *offsets) {
    data[threadIdx.x] += offsets[threadIdx.x]; // @third
}

__global__ void fourth(int *data) { data[threadIdx.x] -= 1; }

int main() {
    int *data;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaMalloc(&data, 32 * sizeof(int));
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    first<<<1, 32, 0, stream>>>(data);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph, 0);
    cudaGraphLaunch(ready, stream);
    cudaStreamSynchronize(stream);

    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    first<<<1, 32, 0, stream>>>(data);
    second<<<1, 32, 0, stream>>>(data);
    third<<<1, 32, 0, stream>>>(data, nullptr);
    fourth<<<1, 32, 0, stream>>>(data);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph, 0);
    cudaGraphLaunch(ready, stream); // @replay
    puts(cudaGetErrorName(cudaStreamSynchronize(stream)));
}

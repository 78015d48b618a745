// usage: graphs [fault]. It launches a kernel beside a capture, and one graph in two streams.
#include <cstdio>

__global__ void fold(unsigned *value, unsigned digit) {
    unsigned before = *(volatile unsigned *)value;
    for (int i = 0; i < 2000; i++) __nanosleep(1);
    *value = before * 10 + digit;
}

__global__ void peek(unsigned *value, long index) { value[1] = value[index]; }

int main(int count, char **) {
    unsigned *value, result;
    cudaStream_t one, other;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaMalloc(&value, 8);
    cudaMemset(value, 0, 8);
    peek<<<1, 1>>>(value, 0);
    fold<<<1, 1>>>(value, 0);
    cudaDeviceSynchronize();
    cudaStreamCreateWithFlags(&one, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal);
    fold<<<1, 1, 0, one>>>(value, 1);
    fold<<<1, 1, 0, other>>>(value, 7);
    fold<<<1, 1, 0, one>>>(value, 2);
    peek<<<1, 1, 0, one>>>(value, count > 1 ? 1L << 36 : 0);
    cudaStreamEndCapture(one, &graph);
    cudaGraphInstantiate(&instance, graph);
    cudaDeviceSynchronize();
    for (cudaStream_t stream : {one, other, one}) cudaGraphLaunch(instance, stream);
    cudaError_t error = cudaDeviceSynchronize();
    cudaMemcpy(&result, value, sizeof result, cudaMemcpyDeviceToHost);
    error ? printf("%s\n", cudaGetErrorName(error)) : printf("%u\n", result);
}

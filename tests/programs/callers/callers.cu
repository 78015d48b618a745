// Makes CUDA calls in the way that its first argument names.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace image {
template <typename T> __global__ void fill(T *values, T value) { values[threadIdx.x] = value; }
}

__global__ void negate(int *values) {
    values[threadIdx.x] = -values[threadIdx.x];  // @negate
}

static void drain(int times) {
    for (int i = 0; i < times; i++) cudaStreamSynchronize(0);  // @drain
}

static void in_threads() {
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++) threads.emplace_back(drain, 50);
    for (auto &thread : threads) thread.join();
}

static void in_workers() {
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) return drain(5), exit(0);
    }
    while (wait(nullptr) > 0) {}
    drain(1);
}

static void launches() {
    int host[8], *values;
    cudaMalloc(&values, sizeof host);                               // @allocate
    image::fill<<<1, 8>>>(values, 7);                               // @fill
    negate<<<dim3(1, 1, 1), dim3(8, 1, 1), 16>>>(values);           // @launch
    cudaMemcpyAsync(host, values, sizeof host, cudaMemcpyDeviceToHost);  // @queue
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);  // @copy
    cudaFree(values);                                               // @free
    printf("%d\n", host[7]);
}

static void failures() {
    for (int i = 0; i < 3; i++) cudaSetDevice(1000);  // @fail
}

static void until_interrupted() {
    drain(2);
    puts("waiting");
    fflush(stdout);
    while (true) pause();
}

int main(int argc, char **argv) {
    std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "threads") in_threads();
    if (mode == "workers") in_workers();
    if (mode == "launches") launches();  // @main
    if (mode == "failures") failures();
    if (mode == "checked") failures(), cudaPeekAtLastError(), cudaGetLastError();
    if (mode == "interrupted") until_interrupted();
    if (mode == "exec") drain(3), execl(argv[0], argv[0], "repeat", "2", nullptr);
    if (mode == "repeat") drain(atoi(argv[2]));
    puts("done");
    return mode == "failures" ? 3 : 0;
}

extern "C" void synchronize(int times) { drain(times); }

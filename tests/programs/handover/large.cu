// Holds 40 GB, and launches a kernel that touches 1 MB of it. It prints the time of the launch as a benchmark's mark.
#include <chrono>
#include <cstdio>

__global__ void touch(int *data) {
    data[blockIdx.x * blockDim.x + threadIdx.x] += 1; // @touch
}

int main() {
    int *data, last = 0;
    if (cudaMalloc(&data, 40'000'000'000)) return 1;
    int *middle = data + 5'000'000'000;
    cudaMemset(middle, 0, 1 << 20);
    cudaDeviceSynchronize();
    printf("mark=%ld\n", std::chrono::system_clock::now().time_since_epoch().count());
    fflush(stdout);
    touch<<<1024, 256>>>(middle);
    cudaMemcpy(&last, middle + (1 << 18) - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("last: %d\n", last);
}

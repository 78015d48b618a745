// Threads that diverge and exit early, and arrays of many shapes and types on the host and the device.
#include <cmath>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <array>
#include <vector>

struct Particle { float mass; int cell; };

__device__ int twice(int value) {
    return 2 * value;  // @callee
}

__global__ void diverge(float *out, int n) {
    __shared__ float tile[4][10];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int group = threadIdx.x / 8;
    tile[threadIdx.x / 10][threadIdx.x % 10] = threadIdx.x;
    __syncthreads();
    if (i >= n) return;  // @guard
    float value = tile[0][group];
    if (group == 1) {
        int doubled = twice(i);  // @branch
        value += doubled;
    }
    out[i] = value;  // @store
}

int main() {
    const int n = 68;
    float image[4][8];
    for (int i = 0; i < 32; i++) image[i / 8][i % 8] = i;
    image[1][2] = NAN;
    image[2][5] = INFINITY;
    image[3][0] = -INFINITY;
    __half halves[3] = {0.5f, 1.5f, -2.0f};
    __nv_bfloat16 brains[2] = {1.5f, -2.0f};
    float4 points[2] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
    Particle particles[2] = {{1, 2}, {3, 4}};
    std::array<short, 3> shorts = {-1, 0, 1};
    std::vector<bool> flags = {true, false, true};
    std::vector<std::vector<int>> rows = {{1, 2, 3}, {4, 5, 6}}, ragged = {{1, 2}, {3}};
    std::vector<double> nothing;
    float *out;
    cudaMalloc(&out, n * sizeof *out);
    diverge<<<2, 40>>>(out, n);
    cudaDeviceSynchronize();
    float last = 0;
    cudaMemcpy(&last, out + n - 1, sizeof last, cudaMemcpyDeviceToHost);  // @host
    printf("last %g\n", last);
    return image[0][0] + particles[0].cell + points[0].x + shorts[0] + float(halves[0]) + float(brains[0]) != 4;
}

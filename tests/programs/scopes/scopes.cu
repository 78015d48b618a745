// Names that several variables have: globals, locals of the host and the device, and locals of inner blocks.
#include <cstdio>
#include <cstring>

int count = 1000;
__device__ int limit = 11, spare = 14;
namespace tuning {
__device__ int limit = 12;
__constant__ int rate = 13;
struct Tally {
    static int total() { return 1; }
};
__global__ void inside(int *out) {
    out[0] = limit + rate + ::limit + spare; // @inside
}
} // namespace tuning

__global__ void shadows(int *out, float scale) {
    __shared__ int tile[2];
    int sum = 1, limit = out[4];
    tile[threadIdx.x] = out[0] = sum + limit; // @outer
    for (int i = 0; i < 2; i++) {
        int sum = 50 + i;
        out[1 + i] = sum; // @inner
    }
    sum += out[0];
    out[3] = sum * scale + tile[out[5]]; // @after
    {
        int spare, sum;
        out[6] = 1; // @dropped
    }
}

__global__ void fill(int *out, int value) {
    out[0] = value; // @fill
}

// Waits for the host to get to a later call.
__global__ void late(int *out, volatile int *is_ready) {
    while (!*is_ready) {}
    out[0] = 1; // @late
}

void pass(int *out, int round) {
    int count = 10 + round;
    fill<<<1, 1>>>(out, count); // @pass
    cudaDeviceSynchronize();
    printf("pass %d\n", count);
}

void in_stream(int *out, cudaStream_t stream, int round) {
    int count = 20 + round;
    fill<<<1, 1, 0, stream>>>(out, count);
    cudaStreamSynchronize(stream);
}

void overlapped(int *out, int *is_ready, int round) {
    int count = 30 + round;
    if (round == 0) {
        late<<<1, 1>>>(out, is_ready);
    } else {
        *is_ready = 1;
        cudaDeviceSynchronize();
    }
}

void copies(int *out, int *is_ready, cudaStream_t unordered, int round) {
    int count = 50 + round, copy;
    if (round == 0) late<<<1, 1, 0, unordered>>>(out, is_ready);
    *is_ready = round;
    cudaMemcpy(&copy, out, sizeof copy, cudaMemcpyDeviceToHost);
    if (round == 1) cudaDeviceSynchronize();
}

void start(int *out, int *is_ready) {
    int count = 40;
    late<<<1, 1>>>(out, is_ready + count - 40);
}

int main(int, char **argv) {
    int *out, *is_ready;
    cudaMalloc(&out, 32);
    cudaMemset(out, 0, 32);
    cudaMallocHost(&is_ready, 4);
    *is_ready = 0;
    cudaStream_t stream, unordered;
    cudaStreamCreate(&stream);
    cudaStreamCreateWithFlags(&unordered, cudaStreamNonBlocking);
    const char *mode = argv[1];
    for (int turn = 0; turn < 2; turn++) {
        if (!strcmp(mode, "pass")) pass(out, turn);
        if (!strcmp(mode, "stream")) in_stream(out, stream, turn);
        if (!strcmp(mode, "overlapped")) overlapped(out, is_ready, turn);
        if (!strcmp(mode, "copies")) copies(out, is_ready, unordered, turn);
    }
    if (!strcmp(mode, "returned")) {
        start(out, is_ready);
        *is_ready = 1;
    }
    if (!strcmp(mode, "kernels")) {
        tuning::inside<<<1, 1>>>(out);
        shadows<<<1, 1>>>(out, 1.5f);
    }
    cudaDeviceSynchronize();
    return count + tuning::Tally::total() - 1001; // @end
}

// One long kernel, as force-inlined template libraries make, and a recursion whose depth differs between lanes.
// REPEATS(X) sets the kernel's length, which is 1,024 inlined calls for each X.
#include <cstdlib>

struct Pair {
    unsigned left, right;
};

__device__ __forceinline__ unsigned mix(unsigned a, unsigned b) {
#ifndef WITHOUT_STRUCTS
    Pair pair = {a, b};
    b = pair.right;
#endif
    return a * 3 ^ b; // @mix
}

#define X1 a = mix(a, b); b = mix(b, c); c = mix(c, d); d = mix(d, a);
#define X4 X1 X1 X1 X1
#define X16 X4 X4 X4 X4
#define X64 X16 X16 X16 X16
#define X256 X64 X64 X64 X64
#ifndef REPEATS
#define REPEATS(X) X
#endif

__global__ void chain(unsigned *out) {
    unsigned local[2] = {1, 2};
    unsigned a = threadIdx.x, b = 1, c = 2, d = 3;
    REPEATS(X256) // @calls
    out[threadIdx.x] = a + b + c + d + local[a & 1]; // @store
}

__device__ int descend(int left) {
    if (left == 0)
        return 0; // @bottom
    if (threadIdx.x % 2)
        return descend(left - 1) + left;
    return descend(left - 1) - left;
}

__global__ void deep(int *out, int depth) { out[threadIdx.x] = descend(depth + threadIdx.x); }

int main(int count, char **arguments) {
    void *out;
    cudaMalloc(&out, 32 * sizeof(int));
    if (count > 2) {
        cudaDeviceSetLimit(cudaLimitStackSize, 1 << 19);
        deep<<<1, atoi(arguments[1])>>>((int *)out, atoi(arguments[2]));
    } else {
        chain<<<1, 32>>>((unsigned *)out);
    }
    return cudaDeviceSynchronize();
}

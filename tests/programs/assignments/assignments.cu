// Variables of which the compiler keeps several copies, and copies that are other variables.
#include <cstdio>

__device__ __forceinline__ int twice(int value) {
    value = value + value; // @twice
    return value;
}

__device__ __forceinline__ long long widened(long long value, int more) {
    return value + more;
}

struct Flags {
    int low : 3, high : 3;
};

__global__ void copies(int *out, int n, signed char small) {
    out += 8 * threadIdx.x;
    int base = n + 1;
    int copy = base;
    Flags flags;
    out[0] = n + small; // @parameter
    out[1] = twice(base); // @inlined
    out[2] = widened(base, n); // @converted
    int sum = 0;
    for (int i = 0; i < 2; i++) {
        int before = sum;
        sum += before + 1; // @loop
    }
    if (n > 100) sum = -1; // @branch
    out[3] = sum;
    out[4] = copy;
    flags.low = flags.high = 1;
    out[5] = flags.low;
}

int main() {
    int *out;
    cudaMallocManaged(&out, 64);
    copies<<<1, 2>>>(out, 3, 1);
    cudaDeviceSynchronize();
    int width = 640, height = 480;
    for (int *row : {out, out + 8}) printf("%d %d %d %d %d\n", row[0], row[1], row[2], row[3], row[4]); // @print
    printf("%d %d\n", width, height);
}

// Prints a report from the device, in every format that its printf has.
#include <math_constants.h>

#include "work.h"

__device__ const char *const UNITS[] = {"metre", "kilogram", ""};

__global__ void report_integers(int n, long long big) {
    printf("[%d] [%i] [%u] [%o] [%x] [%X] [%c] [%%]\n", -n, n, -n, n, -n, n * 1000, n + 23);
    printf("[%6d] [%-6d] [%06d] [%+d] [% d] [%.4d] [%8.4d] [%-+6d] [%.0d]\n", n, n, -n, n, n, n, -n, n, 0);
    printf("[%#x] [%#o] [%#X] [%#010x] [%#x] [%3c] [%-3c]\n", n, n, n, n, 0, 'a', 'b');
    printf("[%hd] [%hu] [%hx] [%ld] [%lu] [%lld] [%llu] [%llx] [%20lld]\n", n * 1000, -n, -n, -big, big, big, -big,
           -big, big);
    printf("[%p] [%p] [%18p]\n", (void *)0x1234, nullptr, (void *)big);
}

__global__ void report_reals(double x, float y) {
    printf("[%f] [%e] [%g] [%E] [%G] [%a] [%A] [%lf]\n", x, x, x, x, x, x, y, y);
    printf("[%.0f] [%#.0f] [%12.3f] [%-12.1e] [%+012.2f] [% .10g] [%#g] [%.2a] [%.0e]\n", x, x, x, x, y, x, y, x, y);
}

__global__ void report_text() {
    for (const char *unit : UNITS) printf("[%s] [%10s] [%-10s] [%.3s] [%6.2s]\n", unit, unit, unit, unit, unit);
    printf("[%*d] [%-*d] [%.*f]\n", 5, 1, 4, 2, 3, 0.5);
    printf("[%s]\n", (const char *)nullptr);
    int none = printf("no arguments, ");
    int two = printf("%d and %s, ", 1, UNITS[0]);
    printf("which returned %d and %d\n", none, two);
}

__global__ void report_lanes() {
    for (int turn = 0; turn < blockDim.x; turn += 13) {
        if (threadIdx.x == turn) printf("thread %2u of %u\n", threadIdx.x, blockDim.x);
        __syncthreads();
    }
}

int main() {
    report_integers<<<1, 1>>>(42, 81985529216486895);
    for (double x : {3.14159265358979, -0.000012345, 2.5, 1e21, 999999.5, -0.0, 5e-324, 1 / 0.0})
        report_reals<<<1, 1>>>(x, x);
    report_reals<<<1, 1>>>(__builtin_nan(""), 1);
    report_text<<<1, 1>>>();
    report_lanes<<<1, 64>>>();
    CHECK(cudaDeviceSynchronize());
    puts("from the host");
}

// The last two threads fail an assertion.
#include <cassert>
#include <cstdio>

__global__ void check(int limit) {
    int me = threadIdx.x;
    assert(me < limit); // @assert
}

int main() {
    check<<<1, 32>>>(30); // @launch_check
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

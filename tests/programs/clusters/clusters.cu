#include <stdio.h>

__global__ void __cluster_dims__(2) paired() {}

int main() {
    paired<<<2, 1>>>();
    puts(cudaGetErrorName(cudaGetLastError()));
}

// A kernel that launches two others.
#include <cstdio>

__global__ void child(int *sum, int amount) {
    atomicAdd(sum, amount); // @child
}

__global__ void parent(int *sum) {
    child<<<1, 4>>>(sum, 10); // @parent
    child<<<1, 2>>>(sum, 100);
}

int main() {
    int *sum;
    cudaMallocManaged(&sum, sizeof *sum);
    *sum = 0;
    parent<<<1, 1>>>(sum); // @launch
    cudaDeviceSynchronize();
    printf("%d\n", *sum);
}

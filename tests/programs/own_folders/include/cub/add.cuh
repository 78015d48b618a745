__device__ void add(int *out) {
    atomicAdd(out + 100000, 1);
}

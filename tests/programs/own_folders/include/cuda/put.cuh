__device__ void __put(int *out) {
    out[100000] = 1;
}

__device__ int offset = 40;

__device__ int shifted(int value) { return value + offset; }

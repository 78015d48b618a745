__device__ int weights[4] = {3, 5, 7, 11};

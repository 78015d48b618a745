__device__ int clamp_to(int value, int limit) {
    return value < limit ? value : limit;  // @clamp
}

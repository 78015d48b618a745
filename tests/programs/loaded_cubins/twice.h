#ifdef __CUDACC__
__host__ __device__
#endif
inline float twice(float value) {
    return value * 2; // @twice
}

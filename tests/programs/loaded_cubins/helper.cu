// The second of two linked objects.
__device__ int offset = 5;

__device__ float shifted(float value) {
    float result = value + 1;
    return result; // @shifted
}

// Makes nvcc use many forms of PTX syntax, and is packed into each kind of fatbin.
extern "C" __device__ int printf(const char *, ...);

struct __attribute__((packed)) Tagged {
    char tag;
    int *target;
};

__device__ int table[4] = {1, 2, 3, 4};
__device__ int *third = table + 2;
__device__ Tagged tagged = {7, table};
__managed__ float scale = 1.5f;

__device__ __noinline__ int twice(int value) { return 2 * value; }
__device__ int (*operation)(int) = twice;

__device__ __forceinline__ int inner(int value) { return table[value & 3]; }
__device__ __forceinline__ int outer(int value) { return inner(value) * value; }

extern "C" __global__ void __launch_bounds__(64) forms(int *out, cudaTextureObject_t texture) {
    __shared__ int tile[64];
    int value = outer(threadIdx.x);  // @outer
    asm volatile("{ .reg .pred p; again: sub.s32 %0, %0, 1; setp.gt.s32 p, %0, 9; @p bra again; }" : "+r"(value));
    asm volatile("{ .reg .pred p; again: add.s32 %0, %0, 2; setp.lt.s32 p, %0, 9; @p bra again; }" : "+r"(value));
    tile[threadIdx.x] = operation(value) + tex2D<int>(texture, scale, 0);
    __syncthreads();
    *out = __shfl_down_sync(~0u, tile[*third], 1) + *tagged.target;
    printf("%d\n", value);
}

// Kernels that compile as CUDA and as OpenCL. Each runs n threads in blocks of 256; n is a multiple of WIDTH.
#ifdef __CUDACC__
#define KERNEL __global__ void
#define GLOBAL
#define SHARED __shared__
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define BARRIER() __syncthreads()
#define ATOMIC_ADD atomicAdd
#else
#define KERNEL kernel void
#define GLOBAL global
#define SHARED local
#define THREAD get_local_id(0)
#define BLOCK get_group_id(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define ATOMIC_ADD atomic_add
#endif

#define WIDTH 1024

KERNEL stencil(GLOBAL const int *in, GLOBAL int *out, int n) {
    int i = BLOCK * 256 + THREAD, x = i % WIDTH;
    if (x == 0 || x == WIDTH - 1 || i < WIDTH || i >= n - WIDTH) return;
    float around = (float)in[i - 1] + (float)in[i + 1] + (float)in[i - WIDTH] + (float)in[i + WIDTH];
    out[i] = (int)(0.5f * in[i] + 0.125f * around);
}

KERNEL reduction(GLOBAL const int *in, GLOBAL int *out, int n) {
    SHARED int sums[256];
    int t = THREAD;
    sums[t] = in[BLOCK * 256 + t];
    BARRIER();
    for (int step = 128; step > 0; step /= 2) {
        if (t < step) sums[t] += sums[t + step];
        BARRIER();
    }
    if (t == 0) out[BLOCK] = sums[0];
}

KERNEL histogram(GLOBAL const int *in, GLOBAL int *out, int n) {
    SHARED int bins[64];
    int t = THREAD;
    if (t < 64) bins[t] = 0;
    BARRIER();
    ATOMIC_ADD(&bins[in[BLOCK * 256 + t] % 64], 1);
    BARRIER();
    if (t < 64) ATOMIC_ADD(&out[t], bins[t]);
}

// The length of a Collatz sequence, which differs from lane to lane.
KERNEL divergent(GLOBAL const int *in, GLOBAL int *out, int n) {
    int i = BLOCK * 256 + THREAD, steps = 0;
    for (unsigned value = in[i] + 1; value != 1; steps++) {
        if (value % 2) value = 3 * value + 1;
        else value /= 2;
    }
    out[i] = steps;
}

// A hash whose rounds are unrolled into thousands of registers.
KERNEL unrolled(GLOBAL const int *in, GLOBAL int *out, int n) {
    int i = BLOCK * 256 + THREAD;
    unsigned a = in[i], b = i;
#pragma unroll
    for (unsigned round = 0; round < 1000; round++) {
        a += b * 2654435761u;
        b ^= (a >> 7) + round;
    }
    out[i] = a & 0xffff;
}

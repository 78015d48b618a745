// Spins for some seconds, so that it can never wedge a GPU: with the argument "table" in a loop that passes through a
// jump table, and otherwise in a function that two branches of a warp call.
#include <cstring>

__device__ __forceinline__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void dispatch(volatile int *opcode, unsigned long long duration) {
    unsigned long long deadline = nanoseconds() + duration;
    asm volatile(R"({
        .reg .u32 index;
        .reg .u64 now;
        .reg .pred early;
        TABLE: .branchtargets DONE, WAIT, SKIP;
        FETCH: ld.volatile.u32 index, [%0];
        brx.idx index, TABLE;
        SKIP: st.volatile.u32 [%0], 0;
        bra DONE;
        WAIT: mov.u64 now, %%globaltimer;
        setp.lt.u64 early, now, %1;
        @early bra FETCH;
        DONE:
    })" ::"l"(opcode), "l"(deadline));
}

__device__ __noinline__ void meet() {
    __syncthreads();
}

__global__ void two_callers(volatile int *opcode, unsigned long long duration) {
    if (threadIdx.x >= 32) {
        for (unsigned long long deadline = nanoseconds() + duration; nanoseconds() < deadline;) {}
        meet();
    } else if (threadIdx.x < 8) {
        meet(); // @first_caller
        *opcode = 2;
    } else {
        meet(); // @second_caller
    }
}

int main(int, char **argv) {
    int one = 1, *opcode;
    cudaMalloc(&opcode, sizeof one);
    cudaMemcpy(opcode, &one, sizeof one, cudaMemcpyHostToDevice);
    if (!strcmp(argv[1], "table")) dispatch<<<1, 1>>>(opcode, 30e9);
    else two_callers<<<1, 64>>>(opcode, 30e9);
    cudaDeviceSynchronize();
}

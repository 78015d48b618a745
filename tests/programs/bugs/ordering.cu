// Synchronisation that is too weak, and waits that nothing can end.
#include <pthread.h>
#include <unistd.h>

#include "cases.h"
#include "mbarriers.h"

__global__ void count_past_the_cache(int *total) {
    __stcg(total, __ldcg(total) + 1); // @cache_operators: race
}
CASE(cache_operators) { count_past_the_cache<<<4, 1>>>(Array<int>(1)); }

__global__ void post_after_acquire(int *data, int *flag) {
    if (blockIdx.x == 0) {
        data[0] = 1; // @acquiring_fence: race
        PTX("fence.acquire.gpu;");
        atomicExch(flag, 1);
    } else {
        for (int tries = 0; tries < 1 << 20 && !atomicAdd(flag, 0); tries++) {}
        data[1] = data[0]; // @acquiring_fence: race
    }
}
CASE(acquiring_fence) { post_after_acquire<<<2, 1>>>(Array<int>(2), Array<int>(1)); }

__global__ void post_two_flags(int *data, int *flags) {
    if (blockIdx.x == 0) {
        data[0] = 1; // @release_of_another_flag: race
        PTX("st.release.gpu.u32 [%0], 1;", "l"(flags + 1));
        atomicExch(flags, 1);
    } else {
        for (int tries = 0; tries < 1 << 20 && !atomicAdd(flags, 0); tries++) {}
        data[1] = data[0]; // @release_of_another_flag: race
    }
}
CASE(release_of_another_flag) { post_two_flags<<<2, 1>>>(Array<int>(2), Array<int>(2)); }

__global__ void arrive_relaxed(int *out) {
    __shared__ Mbarrier ready;
    __shared__ int message;
    if (threadIdx.x == 0) INIT(&ready, 1);
    __syncthreads();
    if (threadIdx.x == 0) {
        message = *out; // @relaxed_arrival: race
        ARRIVE(&ready, "relaxed");
    } else if (threadIdx.x == 32) {
        WAIT(&ready, 0);
        out[1] = message; // @relaxed_arrival: race
    }
}
CASE(relaxed_arrival) { arrive_relaxed<<<1, 64>>>(Array<int>(2)); }

__global__ void only_arrive(int *out) {
    __shared__ Mbarrier ready;
    __shared__ int message;
    if (threadIdx.x == 0) INIT(&ready, 64);
    __syncthreads();
    if (threadIdx.x == 0) message = *out; // @arrival_without_wait: race
    ARRIVE(&ready, "release");
    if (threadIdx.x == 32) out[1] = message; // @arrival_without_wait: race
}
CASE(arrival_without_wait) { only_arrive<<<1, 64>>>(Array<int>(2)); }

__global__ void load_tile(const int *in, int *out) {
    __shared__ alignas(16) int tile[64];
    __shared__ Mbarrier full;
    if (threadIdx.x == 0) {
        INIT(&full, 1);
        LOAD(tile, in, &full); // @bulk_load_not_awaited: race
    }
    __syncthreads();
    out[threadIdx.x] = tile[threadIdx.x]; // @bulk_load_not_awaited: race
}
CASE(bulk_load_not_awaited) { load_tile<<<1, 64>>>(Array<int>(64), Array<int>(64)); }

__global__ void load_two_tiles(const int *in, int *out) {
    __shared__ alignas(16) int tiles[2][64];
    __shared__ Mbarrier full[2];
    if (threadIdx.x == 0) {
        INIT(&full[0], 1);
        INIT(&full[1], 1);
        LOAD(tiles[0], in, &full[0]); // @wait_for_other_tile: race
        LOAD(tiles[1], in, &full[1]);
    }
    __syncthreads();
    WAIT(&full[1], 0);
    out[threadIdx.x] = tiles[0][threadIdx.x]; // @wait_for_other_tile: race
}
CASE(wait_for_other_tile) { load_two_tiles<<<1, 64>>>(Array<int>(64), Array<int>(64)); }

__global__ void store_tiles(int *out) {
    __shared__ alignas(16) int tile[64];
    for (int k = 0; k < 2; k++) {
        tile[threadIdx.x] = k; // @refill_during_bulk_store: race
        PTX("fence.proxy.async;");
        __syncthreads();
        if (threadIdx.x == 0) STORE(out + 64 * k, tile); // @refill_during_bulk_store: race
        __syncthreads();
    }
    PTX("cp.async.bulk.wait_group 0;");
}
CASE(refill_during_bulk_store) { store_tiles<<<1, 64>>>(Array<int>(128)); }

__global__ void store_unfenced(int *out) {
    __shared__ alignas(16) int tile[64];
    tile[threadIdx.x] = 1; // @no_proxy_fence: race
    __syncthreads();
    if (threadIdx.x == 0) STORE(out, tile); // @no_proxy_fence: race
    PTX("cp.async.bulk.wait_group 0;");
}
CASE(no_proxy_fence) { store_unfenced<<<1, 64>>>(Array<int>(64)); }

__global__ void read_back_early(int *out) {
    __shared__ alignas(16) int tile[64];
    for (int i = 0; i < 64; i++) tile[i] = i;
    PTX("fence.proxy.async;");
    STORE(out, tile); // @wait_only_for_reads: race
    PTX("cp.async.bulk.wait_group.read 0;");
    out[64] = out[5]; // @wait_only_for_reads: race
}
CASE(wait_only_for_reads) { read_back_early<<<1, 1>>>(Array<int>(65)); }

__global__ void gather_bits(int *out) {
    __shared__ unsigned bits;
    atomicOr(&bits, 1 << threadIdx.x); // @bits_never_cleared: uninitialized
    __syncthreads();
    if (threadIdx.x == 0) *out = bits;
}
CASE(bits_never_cleared) { gather_bits<<<1, 8>>>(Array<int>(1)); }

__global__ void set_flag(volatile int *flag) { *flag = 1; }

__global__ void consume_first(volatile int *flag) {
    while (!*flag) {} // @producer_in_same_stream: deadlock, may hang
}
CASE(producer_in_same_stream) {
    Array<int> flag(1);
    consume_first<<<1, 1>>>(flag);
    set_flag<<<1, 1>>>(flag);
}

__global__ void await_host(volatile int *flag) {
    while (!*flag) {} // @flag_set_after_the_wait: deadlock, may hang
}
CASE(flag_set_after_the_wait) {
    int *flag;
    cudaMallocHost(&flag, sizeof(int));
    *flag = 0;
    await_host<<<1, 1>>>(flag);
    cudaDeviceSynchronize();
    *flag = 1;
}

__global__ void after_you(volatile int *own, volatile int *other) {
    while (!*other) {} // @each_waits_for_the_other: deadlock, may hang
    *own = 1;
}
CASE(each_waits_for_the_other) {
    Array<int> flags(2);
    cudaStream_t streams[2];
    for (int i = 0; i < 2; i++) {
        cudaStreamCreate(&streams[i]);
        after_you<<<1, 1, 0, streams[i]>>>(flags + i, flags + 1 - i);
    }
}

__global__ void await_in_thread(volatile int *flag) {
    while (!*flag) {} // @joined_thread_waits: deadlock, may hang
}
CASE(joined_thread_waits) {
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void *) -> void * { return await_in_thread<<<1, 1>>>(Array<int>(1)), nullptr; }, nullptr);
    pthread_join(thread, nullptr);
}

__global__ void outlive_the_host(volatile int *flag) {
    while (!*flag) {} // @host_exits: deadlock, may hang
}
CASE(host_exits) {
    Array<int> flag(1);
    outlive_the_host<<<1, 1>>>(flag);
    exit(0);
}

// The host could still act, but it cannot reach shared memory.
__global__ void await_absentee() {
    __shared__ Mbarrier ready;
    INIT(&ready, 1);
    WAIT(&ready, 0); // @host_polls: deadlock, may hang
}
CASE(host_polls) {
    await_absentee<<<1, 1>>>();
    while (cudaStreamQuery(0) == cudaErrorNotReady) usleep(1000);
}

__global__ void mirror_after_shuffle(int *values) {
    __shared__ int staged[32];
    int t = threadIdx.x;
    staged[t] = values[t]; // @shuffle_for_barrier: race, block 0, thread 0-31
    int first = __shfl_sync(~0u, t, 0);
    values[t] = staged[31 - t] + first; // @shuffle_for_barrier: race, block 0, thread 0-31
}
CASE(shuffle_for_barrier) { mirror_after_shuffle<<<1, 32>>>(Array<int>(32, 1, 1)); }

// Kernels that wait for asynchronous copies, and for a host that takes its time.
#include <csignal>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"
#include "mbarriers.h"

// One warp loads tiles as the other frees them, and the other stores what it makes of them.
__global__ void stream_tiles(const int *in, int *out, int count) {
    __shared__ alignas(16) int tiles[2][64], results[64];
    __shared__ Mbarrier full[2], empty[2];
    int t = threadIdx.x;
    if (t < 2) {
        INIT(&full[t], 1);
        INIT(&empty[t], 32);
    }
    __syncthreads();
    for (int k = 0; k < count; k++) {
        if (t == 32) {
            WAIT(&empty[k % 2], k / 2 % 2 ^ 1);
            LOAD(tiles[k % 2], in + 64 * k, &full[k % 2]);
        } else if (t < 32) {
            WAIT(&full[k % 2], k / 2 % 2);
            for (int i = t; i < 64; i += 32) results[i] = tiles[k % 2][63 - i];
            ARRIVE(&empty[k % 2], "release");
            PTX("fence.proxy.async.shared::cta;");
            __syncwarp();
            if (t == 0) STORE(out + 64 * k, results);
            PTX("cp.async.bulk.wait_group.read 0;");
            __syncwarp();
        }
    }
    if (t != 0) return;
    PTX("cp.async.bulk.wait_group 0;");
    out[0] += out[64];
}
CASE(bulk_pipeline) {
    Array<int> out(64 * 7);
    stream_tiles<<<1, 64>>>(Array<int>(64 * 7, 0, 1), out, 7);
    expect(out.at(0), 63 + 127);
}

__global__ void fence_in_issuer(int *out) {
    __shared__ alignas(16) int tile[64];
    tile[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x != 0) return;
    PTX("fence.proxy.async;");
    STORE(out, tile);
    PTX("cp.async.bulk.wait_group 0;");
}
CASE(proxy_fence_after_barrier) {
    Array<int> out(64);
    fence_in_issuer<<<1, 64>>>(out);
    expect(out.at(40), 40);
}

__global__ void pass_past_the_cache(int *data, int *flag) {
    if (blockIdx.x == 0) {
        __stcg(data, 42);
        __threadfence();
        atomicExch(flag, 1);
    } else {
        for (int tries = 0; tries < 1 << 22 && !atomicAdd(flag, 0); tries++) {}
        __threadfence();
        __stwt(data + 1, __ldcv(data));
    }
}
CASE(ordered_cache_operators) {
    Array<int> data(2);
    pass_past_the_cache<<<2, 1>>>(data, Array<int>(1));
    expect(data.at(1), 42);
}

__global__ void use_own_bits(int *out) {
    __shared__ unsigned bits;
    atomicAnd(&bits, ~(1 << threadIdx.x));
    if (threadIdx.x % 2) atomicOr(&bits, 1 << threadIdx.x);
    __syncthreads();
    if (threadIdx.x == 0) *out = ~bits & 0xff;
}
CASE(bits_cleared_one_by_one) {
    Array<int> out(1);
    use_own_bits<<<1, 8>>>(out);
    expect(out.at(0), 0x55);
}

__global__ void consume(volatile int *flag, int *out) {
    while (!*flag) {}
    *out = 42;
}
__global__ void produce(volatile int *flag) { *flag = 1; }

// Loading a kernel can wait for those that run, so the producer runs once beforehand.
static void consume_until(int *flag, void (*release)(int *)) {
    Array<int> out(1);
    produce<<<1, 1>>>(out);
    cudaDeviceSynchronize();
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    consume<<<1, 1, 0, stream>>>(flag, out);
    release(flag);
    expect(cudaDeviceSynchronize(), cudaSuccess);
    expect(out.at(0), 42);
}
static void *produce_late(void *flag) {
    usleep(2500000);
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    produce<<<1, 1, 0, stream>>>((int *)flag);
    return nullptr;
}
CASE(late_producer) {
    consume_until(Array<int>(1), [](int *flag) { produce_late(flag); });
}
CASE(producer_from_another_thread) {
    static pthread_t thread;
    consume_until(Array<int>(1), [](int *flag) { pthread_create(&thread, nullptr, produce_late, flag); });
    pthread_join(thread, nullptr);
}
CASE(flag_set_before_the_wait) {
    int *flag;
    cudaMallocHost(&flag, sizeof(int));
    *flag = 0;
    consume_until(flag, [](int *flag) {
        usleep(300000);
        *(volatile int *)flag = 1;
    });
    cudaFreeHost(flag);
}

static volatile int *pinned_flag;
static void consume_until_pinned(void (*release)(int *)) {
    cudaMallocHost((int **)&pinned_flag, sizeof(int));
    *pinned_flag = 0;
    consume_until((int *)pinned_flag, release);
    cudaFreeHost((int *)pinned_flag);
}
CASE(flag_set_by_a_handler) {
    signal(SIGALRM, [](int) { *pinned_flag = 1; });
    consume_until_pinned([](int *) { alarm(2); });
    signal(SIGALRM, SIG_DFL);
}
static void *set_when_posted(void *semaphore) {
    sem_wait((sem_t *)semaphore);
    *pinned_flag = 1;
    return nullptr;
}
CASE(flag_set_for_another_process) {
    static pthread_t thread;
    static auto *shared = (sem_t *)mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(shared, true, 0);
    if (fork() == 0) {
        sleep(2);
        _exit(sem_post(shared));
    }
    consume_until_pinned([](int *) { pthread_create(&thread, nullptr, set_when_posted, shared); });
    pthread_join(thread, nullptr);
}

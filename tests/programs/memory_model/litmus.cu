// Litmus tests of PTX's memory model. Each role is a block that repeats its part many times with growing values, so
// that the roles overlap without meeting in each round. Usage: litmus TEST [managed|pinned|registered]
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

using u32 = uint32_t;
using u64 = unsigned long long;

constexpr u32 ROUNDS = 300000;
constexpr int LANES = 32;

struct Arena {
    uint4 slots[3 * LANES];
    alignas(128) u32 x;
    alignas(128) u32 y;
    alignas(128) u32 arrived;
    u32 finished;
    u32 forbidden;
    u32 seen[4][ROUNDS + 1];
};

static Arena *arena;
// A system call for each access makes registered memory slow on the emulator.
static u32 rounds = ROUNDS;

#define LOADER(name, form)                                                                                             \
    __device__ u32 name(u32 *at) {                                                                                     \
        u32 value;                                                                                                     \
        asm volatile(form ".u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");                                        \
        return value;                                                                                                  \
    }
LOADER(relaxed, "ld.relaxed.gpu")
LOADER(acquire, "ld.acquire.sys")

#define STORE(form, at, v) asm volatile(form ".u32 [%0], %1;" ::"l"(at), "r"(v) : "memory")
#define FENCE(form) asm volatile(form ";" ::: "memory")
#define EACH_ROUND for (u32 i = 1; i <= rounds; i++)

// The busy start outlasts what the emulator runs before it starts another host thread.
__device__ void meet(Arena *a) {
    if (threadIdx.x == 0) {
        for (int i = 0; i < 20000; i++) clock();
        atomicAdd(&a->arrived, 1);
        while (acquire(&a->arrived) < gridDim.x) {}
    }
    __syncthreads();
}

__device__ void count(Arena *a, u32 forbidden) { atomicAdd(&a->forbidden, forbidden); }

// An access writes one number to all its parts, and says whether it reads different ones.
#define PARTS(name, load, store, declare, vector, gather, spread)                                                      \
    struct name {                                                                                                      \
        static __device__ void write(void *at, u32 i) {                                                                \
            asm volatile("{" declare spread store " [%0], " vector ";}" ::"l"(at), "r"(i) : "memory");                 \
        }                                                                                                              \
        static __device__ bool is_torn(void *at) {                                                                     \
            u32 first, last;                                                                                           \
            asm volatile("{" declare load " " vector ", [%2];" gather "}" : "=r"(first), "=r"(last) : "l"(at) : "memory"); \
            return first != last;                                                                                      \
        }                                                                                                              \
    };
#define V2_U16(name, load, store)                                                                                      \
    PARTS(name, load ".v2.u16", store ".v2.u16", ".reg .b16 a, b;", "{a, b}", "cvt.u32.u16 %0, a; cvt.u32.u16 %1, b;", \
          "cvt.u16.u32 a, %1; mov.b16 b, a;")
#define U64(name, load, store)                                                                                         \
    PARTS(name, load ".u64", store ".u64", ".reg .b64 a;", "a", "mov.b64 {%0, %1}, a;", "mov.b64 a, {%1, %1};")
#define V4_U32(name, load, store)                                                                                      \
    PARTS(name, load ".v4.u32", store ".v4.u32", ".reg .b32 a, b, c, d;", "{a, b, c, d}",                              \
          "mov.b32 %0, a; mov.b32 %1, d;", "mov.b32 a, %1; mov.b32 b, a; mov.b32 c, a; mov.b32 d, a;")
#define B128(name, load, store)                                                                                        \
    PARTS(name, load ".b128", store, ".reg .b128 a, old; .reg .b64 b, c;", "a",                                        \
          "mov.b128 {b, c}, a; cvt.u32.u64 %0, b; cvt.u32.u64 %1, c;", "cvt.u64.u32 b, %1; mov.b128 a, {b, b};")

V2_U16(Halves, "ld.volatile", "st.volatile")
U64(Relaxed, "ld.relaxed.gpu.global", "st.relaxed.gpu.global")
U64(Ordered, "ld.acquire.sys", "st.release.sys")
U64(Mmio, "ld.mmio.relaxed.sys.global", "st.mmio.relaxed.sys.global")
U64(Cached, "ld.global.cg", "st.global.cg")
U64(Weak, "ld", "st")
V4_U32(Volatile, "ld.volatile.global", "st.volatile.global")
V4_U32(Uncached, "ld.global.cv", "st.global.wt")
B128(Whole, "ld.relaxed.gpu", "st.relaxed.gpu.b128")
B128(Exchanged, "ld.relaxed.gpu", "atom.exch.b128 old,")

// With a stride of 0 all the lanes share a slot, with `size` they are adjacent, and with more they are scattered.
template <class Access> __global__ void tear(Arena *a, u32 rounds, u32 stride, u32 zero) {
    meet(a);
    char *at = (char *)a->slots + threadIdx.x * stride;
    u32 torn = 0;
    EACH_ROUND {
        // The compiler cannot tell that the address stays, so it keeps every weak access.
        if (blockIdx.x == 0) Access::write(at + i * zero, i);
        else torn += Access::is_torn(at + i * zero);
    }
    count(a, torn);
}

__device__ volatile u64 variable;

__global__ void tear_variable(Arena *a, u32 rounds) {
    meet(a);
    u32 torn = 0;
    EACH_ROUND {
        if (blockIdx.x == 0) variable = i * 0x100000001ull;
        u64 both = variable;
        torn += u32(both) != both >> 32;
    }
    count(a, torn);
}

// Lanes that load one address together see one value.
__global__ void warp_agreement(Arena *a, u32 rounds) {
    meet(a);
    u32 split = 0;
    EACH_ROUND {
        if (blockIdx.x == 0) STORE("st.relaxed.gpu", &a->x, i);
        __syncwarp();
        u32 seen = relaxed(&a->x);
        split += seen != __shfl_sync(~0u, seen, 0);
    }
    count(a, split);
}

// Each block keeps to every other element, and must find there what it wrote last.
template <class T> __global__ void neighbours(Arena *a, u32 rounds) {
    meet(a);
    volatile T *own = (T *)a->slots + threadIdx.x;
    u32 lost = 0;
    if (threadIdx.x % 2 == blockIdx.x) EACH_ROUND {
        lost += *own != T(i - 1);
        if (sizeof(T) == 2 && blockIdx.x == 0) atomicCAS((unsigned short *)own, (unsigned short)(i - 1), (unsigned short)i);
        else *own = T(i);
    }
    count(a, lost);
}

// Both halves of a 16-byte counter go up by compare-and-swap, while an 8-byte atomic adds to one of them.
__global__ void mixed_atomics(Arena *a, u32 rounds) {
    meet(a);
    u64 *halves = (u64 *)a->slots, low = 0, high = 0;
    EACH_ROUND {
        if (blockIdx.x == 0) atomicAdd(halves, 1ull);
        for (bool is_done = blockIdx.x == 0; !is_done;) {
            u64 old_low = low, old_high = high;
            asm volatile("{.reg .b128 a, b; mov.b128 a, {%0, %1}; mov.b128 b, {%3, %4};"
                         "atom.cas.b128 a, [%2], a, b; mov.b128 {%0, %1}, a;}"
                         : "+l"(low), "+l"(high) : "l"(halves), "l"(low + 1), "l"(high + 1) : "memory");
            is_done = low == old_low && high == old_high;
        }
    }
    __threadfence();
    if (atomicAdd(&a->finished, 1) == 1) count(a, 2 * rounds - atomicAdd(halves, 0ull));
}

__global__ void spin_lock(Arena *a, u32 rounds) {
    meet(a);
    EACH_ROUND {
        while (atomicCAS(&a->x, 0, 1) != 0) {}
        __threadfence();
        a->y++;
        __threadfence();
        atomicExch(&a->x, 0);
    }
    __threadfence();
    if (atomicAdd(&a->finished, 1) == 1) count(a, 2 * rounds - atomicAdd(&a->y, 0));
}

// Whoever sees a flag sees the data that was written before it.
__global__ void message_passing(Arena *a, u32 rounds) {
    meet(a);
    u32 stale = 0;
    EACH_ROUND {
        if (blockIdx.x == 0) {
            a->seen[0][i] = i;
            if (i % 2) {
                STORE("st.release.gpu", &a->x, i);
            } else {
                FENCE("fence.acq_rel.gpu");
                STORE("red.relaxed.gpu.max", &a->x, i);
            }
        } else {
            u32 flag = acquire(&a->x);
            stale += a->seen[0][flag] != flag;
        }
    }
    count(a, stale);
}

// A later load of one place never sees an earlier value.
__global__ void coherence(Arena *a, u32 rounds) {
    meet(a);
    u32 backwards = 0, latest = 0;
    EACH_ROUND {
        if (blockIdx.x == 0) STORE("st.relaxed.gpu", &a->x, i);
        u32 seen = relaxed(&a->x);
        backwards += seen < latest;
        latest = seen;
    }
    count(a, backwards);
}

__global__ void store_buffering(Arena *a, u32 rounds) {
    meet(a);
    u32 *own = blockIdx.x ? &a->y : &a->x, *other = blockIdx.x ? &a->x : &a->y;
    EACH_ROUND {
        STORE("st.relaxed.gpu", own, i);
        FENCE("fence.sc.gpu");
        a->seen[blockIdx.x][i] = relaxed(other);
    }
}

__global__ void load_buffering(Arena *a, u32 rounds) {
    meet(a);
    u32 *own = blockIdx.x ? &a->y : &a->x, *other = blockIdx.x ? &a->x : &a->y;
    EACH_ROUND {
        a->seen[blockIdx.x][i] = acquire(other);
        STORE("st.release.gpu", own, i);
    }
}

// Independent reads of independent writes: blocks 0 and 1 read in opposite orders what blocks 2 and 3 write.
__global__ void iriw(Arena *a, u32 rounds) {
    meet(a);
    u32 *first = blockIdx.x % 2 ? &a->y : &a->x, *second = blockIdx.x % 2 ? &a->x : &a->y;
    EACH_ROUND {
        if (blockIdx.x >= 2) {
            STORE("st.relaxed.gpu", first, relaxed(first) + 1);
            continue;
        }
        a->seen[2 * blockIdx.x][i] = relaxed(first);
        FENCE("fence.sc.gpu");
        a->seen[2 * blockIdx.x + 1][i] = relaxed(second);
    }
}

// The kernel and the host each write 8 bytes that the other reads.
__global__ void beside_host(Arena *a, u32 rounds) {
    u32 torn = 0;
    while (acquire(&a->x) == 0) {}
    EACH_ROUND {
        torn += Ordered::is_torn(a->slots);
        Ordered::write(a->slots + 1, i);
    }
    count(a, torn);
    STORE("st.release.sys", &a->finished, 1u);
}

static Arena results;

// Waits for a test, and makes the arena ready for another.
static u32 collect() {
    cudaMemcpy(&results, arena, sizeof results, cudaMemcpyDefault);
    if (cudaError_t error = cudaGetLastError()) {
        printf("%s\n", cudaGetErrorName(error));
        exit(1);
    }
    cudaMemset(arena, 0, sizeof results);
    return results.forbidden;
}

static u32 run(void (*kernel)(Arena *, u32), int blocks = 2, int threads = 1) {
    kernel<<<blocks, threads>>>(arena, rounds);
    return collect();
}

template <class Access, u32 SIZE> u32 tearing() {
    u32 torn = 0;
    for (u32 stride : {0u, SIZE, 3 * SIZE}) {
        tear<Access><<<2, LANES>>>(arena, rounds / 2, stride, 0);
        torn += collect();
    }
    return torn;
}

template <class Outcome> u32 rounds_with(Outcome is_forbidden) {
    u32 forbidden = 0;
    EACH_ROUND forbidden += is_forbidden(i, results.seen);
    return forbidden;
}

static u32 against_host() {
    auto *written = (std::atomic<u64> *)arena->slots, *read = (std::atomic<u64> *)(arena->slots + 1);
    beside_host<<<1, 1>>>(arena, rounds);
    cudaStreamQuery(0);
    *(std::atomic<u32> *)&arena->x = 1;
    u32 torn = 0;
    for (u32 i = 0; !*(std::atomic<u32> *)&arena->finished; i++) {
        written->store(i * 0x100000001ull, std::memory_order_relaxed);
        u64 both = *read;
        torn += u32(both) != both >> 32;
    }
    return torn + collect();
}

static const std::map<std::string, u32 (*)()> TESTS = {
    {"halves", tearing<Halves, 4>},
    {"relaxed", tearing<Relaxed, 8>},
    {"ordered", tearing<Ordered, 8>},
    {"mmio", tearing<Mmio, 8>},
    {"cached", tearing<Cached, 8>},
    {"weak", tearing<Weak, 8>},
    {"volatile", tearing<Volatile, 16>},
    {"uncached", tearing<Uncached, 16>},
    {"b128", tearing<Whole, 16>},
    {"exchange", tearing<Exchanged, 16>},
    {"variable", [] { return run(tear_variable); }},
    {"warp_agreement", [] { return run(warp_agreement, 2, LANES); }},
    {"neighbours", [] { return run(neighbours<char>, 2, LANES) + run(neighbours<short>, 2, LANES); }},
    {"mixed_atomics", [] { return run(mixed_atomics); }},
    {"spin_lock", [] { return run(spin_lock); }},
    {"message_passing", [] { return run(message_passing); }},
    {"coherence", [] { return run(coherence); }},
    {"against_host", against_host},
    // Two rounds may not both miss the other's store.
    {"store_buffering", [] {
         run(store_buffering);
         return rounds_with([](u32 i, auto seen) { return seen[0][i] < rounds && seen[1][seen[0][i] + 1] < i; });
     }},
    // Two rounds may not both see the other's store.
    {"load_buffering", [] {
         run(load_buffering);
         return rounds_with([](u32 i, auto seen) { return seen[1][seen[0][i]] >= i; });
     }},
    // One reader may not see a write to x before one to y if the other sees them the other way round.
    {"iriw", [] {
         run(iriw, 4);
         return rounds_with([](u32 i, auto seen) {
             u32 later = std::upper_bound(seen[2] + 1, seen[2] + rounds + 1, seen[1][i]) - seen[2];
             return later <= rounds && seen[3][later] < seen[0][i];
         });
     }},
};

int main(int count, char **arguments) {
    std::string memory = count > 2 ? arguments[2] : "device";
    if (memory == "managed") {
        cudaMallocManaged(&arena, sizeof *arena);
    } else if (memory == "pinned") {
        cudaHostAlloc(&arena, sizeof *arena, cudaHostAllocMapped);
    } else if (memory == "registered") {
        arena = new Arena;
        cudaHostRegister(arena, sizeof *arena, cudaHostRegisterMapped);
        rounds /= 100;
    } else {
        cudaMalloc(&arena, sizeof *arena);
    }
    collect();
    cudaDeviceSynchronize();
    printf("%u forbidden outcomes\n", TESTS.at(arguments[1])());
}

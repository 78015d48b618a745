// The atomics, barriers, latches, semaphores, pipelines and asynchronous copies of libcu++.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/pipeline>
#include <cuda/ptx>
#include <cuda/semaphore>

#include "vectors.h"

namespace cg = cooperative_groups;
using BlockBarrier = cuda::barrier<cuda::thread_scope_block>;
template <class T> using DeviceRef = cuda::atomic_ref<T, cuda::thread_scope_device>;

struct Counters {
    int sum, largest;
    float weight;
    unsigned char small[4];
    double product;
};
__global__ void count(Counters *counters) {
    DeviceRef<int>(counters->sum).fetch_add(1, cuda::memory_order_relaxed);
    DeviceRef<int>(counters->largest).fetch_max(threadIdx.x);
    DeviceRef<float>(counters->weight).fetch_add(0.5f);
    DeviceRef<unsigned char>(counters->small[threadIdx.x % 2]).fetch_add(1);
    if (threadIdx.x == 0) counters->small[2 + blockIdx.x] = 9;
    DeviceRef<double> product(counters->product);
    for (double seen = product.load(); !product.compare_exchange_weak(seen, seen + 2);) {}
}
CASE(atomics) {
    Buffer<Counters> counters(std::vector<Counters>(1));
    count<<<2, 40>>>(counters.data);
    expect_all(&counters.data->sum, {80, 39});
    expect_all(&counters.data->weight, {40.f});
    expect_all(counters.data->small, {40, 40, 9, 9});
    expect_all(&counters.data->product, {160.});
}

__global__ void reset_and_count(unsigned char *counts) {
    if (blockIdx.x == 0) counts[1] = 5; // @plain_and_atomic_byte: race
    else DeviceRef<unsigned char>(counts[1]).fetch_add(1); // @plain_and_atomic_byte: race
}
CASE(plain_and_atomic_byte) { reset_and_count<<<2, 1>>>(Array<unsigned char>(4)); }

__global__ void relay(int *turn, int *total) {
    DeviceRef<int> own(*turn);
    for (int seen; (seen = own.load(cuda::memory_order_relaxed)) != blockIdx.x;) own.wait(seen, cuda::memory_order_relaxed);
    cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
    *total = *total * 2 + 1;
    if (blockIdx.x % 2) {
        own.store(blockIdx.x + 1);
    } else {
        cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_device);
        own.store(blockIdx.x + 1, cuda::memory_order_relaxed);
    }
    own.notify_all();
}
CASE(wait_and_fences) {
    Array<int> total(1);
    relay<<<5, 1>>>(Array<int>(1), total);
    expect(total.at(0), 31);
}

struct Shared {
    cuda::binary_semaphore<cuda::thread_scope_device> mutex{1};
    cuda::counting_semaphore<cuda::thread_scope_device, 8> filled{0};
    cuda::latch<cuda::thread_scope_device> written{128};
    cuda::barrier<cuda::thread_scope_device> everyone{128};
};
__global__ void prepare(Shared *shared) { new (shared) Shared; }

__global__ void take_turns(Shared *shared, int *totals) {
    shared->mutex.acquire();
    totals[0]++;
    shared->mutex.release();
    if (threadIdx.x != 0) return;
    if (blockIdx.x == 2) {
        totals[1] = 7;
        shared->filled.release(2);
    } else {
        shared->filled.acquire();
        totals[2 + blockIdx.x] = totals[1];
    }
}
CASE(semaphores) {
    Array<int> totals(4);
    Buffer<Shared> shared(1);
    prepare<<<1, 1>>>(shared.data);
    take_turns<<<3, 4>>>(shared.data, totals);
    expect_all(totals.data, {12, 7, 7, 7});
}

__global__ void mirror_twice(Shared *shared, int *values) {
    int i = blockIdx.x * 64 + threadIdx.x;
    values[i] = i;
    shared->written.arrive_and_wait();
    for (int round = 0; round < 2; round++) {
        int other = values[127 - i];
        shared->everyone.arrive_and_wait();
        values[i] = other + 1;
        shared->everyone.wait(shared->everyone.arrive());
    }
}
CASE(latch_and_device_barrier) {
    Array<int> values(128);
    Buffer<Shared> shared(1);
    prepare<<<1, 1>>>(shared.data);
    mirror_twice<<<2, 64>>>(shared.data, values);
    expect(values.at(5), 7);
}

struct AddUp {
    int *parts, *total;
    __device__ void operator()() noexcept {
        for (int i = 0; i < 64; i++) *total += parts[i];
    }
};
__global__ void complete_phases(int *total) {
    using Barrier = cuda::barrier<cuda::thread_scope_block, AddUp>;
    __shared__ alignas(Barrier) char storage[sizeof(Barrier)];
    __shared__ int parts[64];
    if (threadIdx.x == 0) new (storage) Barrier(64, AddUp{parts, total});
    __syncthreads();
    for (int round = 1; round <= 3; round++) {
        parts[threadIdx.x] = round;
        reinterpret_cast<Barrier *>(storage)->arrive_and_wait();
    }
}
CASE(barrier_with_completion) {
    Array<int> total(1);
    complete_phases<<<1, 64>>>(total);
    expect(total.at(0), 384);
}

// Each kernel below adds up six tiles of 64 numbers, back to front, through two buffers.
constexpr int TILES = 6;
static void run(void (*kernel)(const int *, int *), int threads = 64) {
    Array<int> in(64 * TILES, 0, 1), out(64);
    kernel<<<1, threads>>>(in, out);
    expect(out.at(3), TILES * 60 + 64 * 15);
}

template <class Size> __global__ void with_barrier(const int *in, int *out) {
    __shared__ alignas(16) int tiles[2][64];
    __shared__ BlockBarrier barrier;
    if (threadIdx.x == 0) init(&barrier, 64);
    __syncthreads();
    for (int k = 0; k < TILES; k++) {
        cuda::memcpy_async(cg::this_thread_block(), tiles[k % 2], in + 64 * k, Size(256), barrier);
        barrier.arrive_and_wait();
        out[threadIdx.x] += tiles[k % 2][63 - threadIdx.x];
    }
}
CASE(memcpy_async_with_barrier) {
    run(with_barrier<size_t>);
    run(with_barrier<cuda::aligned_size_t<4>>);
    run(with_barrier<cuda::aligned_size_t<16>>);
}

__global__ void without_waiting(const int *in, int *out) {
    __shared__ int tile[64];
    __shared__ BlockBarrier barrier;
    int t = threadIdx.x;
    if (t == 0) init(&barrier, 64);
    __syncthreads();
    cuda::memcpy_async(&tile[t], &in[t], sizeof(int), barrier); // @barrier_not_awaited: race
    __syncthreads();
    out[t] = tile[63 - t]; // @barrier_not_awaited: race
}
CASE(barrier_not_awaited) { without_waiting<<<1, 64>>>(Array<int>(64), Array<int>(64)); }

__global__ void with_own_pipeline(const int *in, int *out) {
    __shared__ int tiles[2][64];
    auto pipeline = cuda::make_pipeline();
    for (int k = 0, fetched = 0, t = threadIdx.x; k < TILES; k++) {
        for (; fetched < k + 2; fetched++) {
            pipeline.producer_acquire();
            if (fetched < TILES) cuda::memcpy_async(&tiles[fetched % 2][t], &in[64 * fetched + t], 4, pipeline);
            pipeline.producer_commit();
        }
        cuda::pipeline_consumer_wait_prior<1>(pipeline);
        __syncthreads();
        out[t] += tiles[k % 2][63 - t];
        __syncthreads();
        pipeline.consumer_release();
    }
}
__global__ void with_shared_pipeline(const int *in, int *out) {
    __shared__ alignas(16) int tiles[2][64];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int k = 0, fetched = 0; k < TILES; k++) {
        for (; fetched < min(k + 2, TILES); fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, tiles[fetched % 2], in + 64 * fetched, 256, pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        out[threadIdx.x] += tiles[k % 2][63 - threadIdx.x];
        pipeline.consumer_release();
    }
}
__global__ void with_roles(const int *in, int *out) {
    __shared__ int tiles[2][64];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    int t = threadIdx.x % 64;
    bool produces = threadIdx.x >= 64;
    auto role = produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
    auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, role);
    for (int k = 0; k < TILES; k++) {
        if (produces) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&tiles[k % 2][t], &in[64 * k + t], 4, pipeline);
            pipeline.producer_commit();
        } else {
            pipeline.consumer_wait();
            out[t] += tiles[k % 2][63 - t];
            pipeline.consumer_release();
        }
    }
}
CASE(pipelines) {
    run(with_own_pipeline);
    run(with_shared_pipeline);
    run(with_roles, 128);
}

__global__ void with_bulk_copies(const int *in, int *out) {
    namespace ptx = cuda::ptx;
    __shared__ alignas(16) int tiles[2][64], sums[64];
    __shared__ BlockBarrier full[2];
    int t = threadIdx.x, sum = 0;
    if (t < 2) init(&full[t], 64);
    ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    auto fetch = [&](int k) {
        if (t != 0 || k >= TILES) return;
        cuda::device::barrier_expect_tx(full[k % 2], 256);
        cuda::device::memcpy_async_tx(tiles[k % 2], in + 64 * k, cuda::aligned_size_t<16>(256), full[k % 2]);
    };
    fetch(0);
    for (int k = 0; k < TILES; k++) {
        fetch(k + 1);
        full[k % 2].arrive_and_wait();
        sum += tiles[k % 2][63 - t];
        __syncthreads();
    }
    sums[t] = sum;
    ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (t != 0) return;
    ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out, sums, 256);
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    sums[0] = 0;
}
CASE(bulk_copies) { run(with_bulk_copies); }

// Filters a signal in tiles that are copied ahead of their use, with cuda::pipeline and cuda::barrier.
#include <cooperative_groups.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "work.h"

constexpr int TILE = 128, TAPS = 16, TILES = 6, BLOCKS = 4, SAMPLES = TILE * TILES * BLOCKS;

__global__ void filter(const int *signal, const int *taps, int *filtered) {
    __shared__ alignas(16) int weights[TAPS], tiles[2][TILE + TAPS];
    __shared__ cuda::barrier<cuda::thread_scope_block> loaded;
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cooperative_groups::this_thread_block();
    if (block.thread_rank() == 0) init(&loaded, block.size());
    block.sync();
    cuda::memcpy_async(block, weights, taps, cuda::aligned_size_t<16>(sizeof weights), loaded);
    loaded.arrive_and_wait();

    auto pipeline = cuda::make_pipeline(block, &state);
    int start = blockIdx.x * TILES * TILE;
    for (int tile = 0, fetched = 0; tile < TILES; tile++) {
        for (; fetched < TILES && fetched < tile + 2; fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, tiles[fetched % 2], signal + start + fetched * TILE, sizeof tiles[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        int sum = 0;
        for (int tap = 0; tap < TAPS; tap++) sum += weights[tap] * tiles[tile % 2][threadIdx.x + tap];
        filtered[start + tile * TILE + threadIdx.x] = sum >> 6;
        pipeline.consumer_release();
    }
}

int main() {
    Random random;
    DeviceBuffer<int> signal(random.integers(SAMPLES + TAPS, 32768)), taps(random.integers(TAPS, 9)), filtered(SAMPLES);
    filter<<<BLOCKS, TILE>>>(signal, taps, filtered);
    std::vector<int> result = filtered.read();
    printf("%d %d ... %d, checksum %08x\n", result[0], result[1], result.back(), checksum(result));
}

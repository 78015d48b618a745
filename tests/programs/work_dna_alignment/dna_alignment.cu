// Scores reads against a genome: Smith-Waterman along a warp's diagonal, with DPX and SIMD intrinsics.
#include "work.h"

constexpr int READS = 12, GENOME = 400;

__global__ void align(const char *genome, const char *reads, int2 *scores) {
    int read = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x, score = 0, diagonal = 0, best = 0;
    char base = reads[read * 32 + lane];
    for (int step = 0; step < GENOME + 31; step++) {
        int above = __shfl_up_sync(~0u, score, 1), column = step - lane;
        if (lane == 0) above = 0;
        if (column >= 0 && column < GENOME)
            score = __vimax3_s32_relu(diagonal + (genome[column] == base ? 2 : -1), above - 2, score - 2);
        diagonal = above;
        best = __viaddmax_s32(score, 0, best);
    }
    unsigned four = lane < 8 ? reinterpret_cast<const unsigned *>(reads)[read * 8 + lane] : 0;
    int strong = __popc(__vcmpeq4(four, 0x47474747) | __vcmpeq4(four, 0x43434343)) / 8;
    int2 result = {__reduce_max_sync(~0u, best), __reduce_add_sync(~0u, strong)};
    if (lane == 0) scores[read] = result;
}

int main() {
    Random random;
    std::vector<char> bases, samples;
    for (int base : random.integers(GENOME, 4)) bases.push_back("ACGT"[base]);
    for (int read = 0; read < READS; read++) {
        for (int i = 0; i < 32; i++) samples.push_back(random.below(24) < read ? 'A' : bases[read * 30 + i]);
    }
    DeviceBuffer<char> genome(bases), reads(samples);
    DeviceBuffer<int2> scores(READS);
    align<<<READS / 4, dim3(32, 4)>>>(genome, reads, scores);
    for (int2 score : scores.read()) printf("score %d, %d of G and C\n", score.x, score.y);
}

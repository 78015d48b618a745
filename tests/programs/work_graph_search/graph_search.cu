// Breadth-first search, with frontier slots claimed once for each group of converged threads.
#include <cooperative_groups.h>
#include <cooperative_groups/scan.h>

#include "work.h"

namespace cg = cooperative_groups;

struct Graph {
    const int *starts, *targets;
};

__device__ int claim_slot(int *length) {
    cg::coalesced_group active = cg::coalesced_threads();
    int before = cg::exclusive_scan(active, 1), first = 0;
    if (active.thread_rank() == 0) first = atomicAdd(length, active.size());
    return active.shfl(first, 0) + before;
}

__global__ void expand(const __grid_constant__ Graph graph, const int *frontier, int size, int *next, int *length,
                       int *levels, int level) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= size) return;
    for (int edge = graph.starts[frontier[i]]; edge < graph.starts[frontier[i] + 1]; edge++) {
        int target = graph.targets[edge];
        if (atomicCAS(&levels[target], 0, level) == 0) next[claim_slot(length)] = target;
    }
}

int main() {
    const int NODES = 5000;
    Random random;
    std::vector<int> offsets = {0}, unseen(NODES);
    for (int degree : random.integers(NODES, 5)) offsets.push_back(offsets.back() + degree + 1);
    unseen[0] = 1;
    DeviceBuffer<int> starts(offsets), targets(random.integers(offsets.back(), NODES)), levels(unseen);
    DeviceBuffer<int> frontier(NODES), next(NODES), length(1);
    for (int size = 1, level = 2; size > 0 && level < 100; level++) {
        printf("%d ", size);
        CHECK(cudaMemset(length, 0, sizeof(int)));
        expand<<<blocks_for(size, 96), 96>>>({starts, targets}, frontier, size, next, length, levels, level);
        size = length.read()[0];
        std::swap(frontier.data, next.data);
    }
    printf("\nchecksum %08x\n", checksum(levels.read()));
}

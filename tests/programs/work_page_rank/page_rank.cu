// Ranks pages by repeated sparse products, with each step's vector from a stream-ordered pool.
#include "work.h"

constexpr int PAGES = 600, GROUP = 8;

// Eight lanes share a row.
__global__ void spread(const int *starts, const int *sources, const int *degrees, const double *ranks, double *next) {
    int page = (blockIdx.x * blockDim.x + threadIdx.x) / GROUP, lane = threadIdx.x % GROUP;
    unsigned members = __ballot_sync(~0u, page < PAGES);
    if (page >= PAGES) return;
    double sum = 0;
    for (int link = starts[page] + lane; link < starts[page + 1]; link += GROUP)
        sum += ranks[sources[link]] / degrees[sources[link]];
    for (int distance = GROUP / 2; distance; distance /= 2) sum += __shfl_down_sync(members, sum, distance, GROUP);
    if (lane == 0) next[page] = 0.15 / PAGES + 0.85 * sum;
}

int main() {
    Random random;
    std::vector<int> offsets = {0}, outgoing(PAGES);
    for (int count : random.integers(PAGES, 30)) offsets.push_back(offsets.back() + count);
    std::vector<int> links = random.integers(offsets.back(), PAGES);
    for (int source : links) outgoing[source]++;
    DeviceBuffer<int> starts(offsets), sources(links), degrees(outgoing);

    cudaStream_t stream;
    cudaMemPool_t pool;
    cudaEvent_t begun, ended;
    uint64_t keep = 1 << 20;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaEventCreate(&begun));
    CHECK(cudaEventCreate(&ended));
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));

    std::vector<double> result(PAGES, 1.0 / PAGES);
    double *ranks, *next;
    CHECK(cudaEventRecord(begun, stream));
    CHECK(cudaMallocAsync(&ranks, PAGES * sizeof(double), stream));
    CHECK(cudaMemcpyAsync(ranks, result.data(), PAGES * sizeof(double), cudaMemcpyHostToDevice, stream));
    for (int step = 0; step < 10; step++, ranks = next) {
        CHECK(cudaMallocFromPoolAsync(&next, PAGES * sizeof(double), pool, stream));
        spread<<<blocks_for(PAGES * GROUP, 256), 256, 0, stream>>>(starts, sources, degrees, ranks, next);
        CHECK(cudaFreeAsync(ranks, stream));
    }
    CHECK(cudaMemcpyAsync(result.data(), ranks, PAGES * sizeof(double), cudaMemcpyDeviceToHost, stream));
    CHECK(cudaFreeAsync(ranks, stream));
    CHECK(cudaEventRecord(ended, stream));
    CHECK(cudaEventSynchronize(ended));

    float milliseconds;
    CHECK(cudaEventElapsedTime(&milliseconds, begun, ended));
    printf("time %s\n", milliseconds > 0 ? "passed" : "stood still");
    for (int page = 0; page < PAGES; page += 100) printf("page %3d: %.12f\n", page, result[page]);
    for (cudaEvent_t event : {begun, ended}) CHECK(cudaEventDestroy(event));
    CHECK(cudaStreamDestroy(stream));
}

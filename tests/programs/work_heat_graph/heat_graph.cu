// Diffuses heat along a rod with graphs: one captured from two streams, one built by hand, and both updated.
#include "work.h"

constexpr int N = 1024;

__global__ void diffuse(const int *from, int *to, int first, int divisor) {
    int i = first + blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i] + (from[max(i - 1, 0)] - 2 * from[i] + from[min(i + 1, N - 1)]) / divisor;
}

__global__ void add_up(const int *values, int weight, unsigned long long *total) {
    atomicAdd(total, (unsigned long long)values[threadIdx.x] * (threadIdx.x % weight));
}

// The halves of the rod run side by side.
cudaGraph_t capture_step(cudaStream_t stream, int *rod, int *next, int divisor) {
    cudaStream_t side;
    cudaEvent_t forked, joined;
    CHECK(cudaStreamCreate(&side));
    CHECK(cudaEventCreate(&forked));
    CHECK(cudaEventCreate(&joined));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaEventRecord(forked, stream));
    CHECK(cudaStreamWaitEvent(side, forked));
    diffuse<<<4, N / 8, 0, stream>>>(rod, next, 0, divisor);
    diffuse<<<4, N / 8, 0, side>>>(rod, next, N / 2, divisor);
    CHECK(cudaEventRecord(joined, side));
    CHECK(cudaStreamWaitEvent(stream, joined));
    CHECK(cudaMemcpyAsync(rod, next, N * sizeof(int), cudaMemcpyDeviceToDevice, stream));
    cudaGraph_t graph;
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaEventDestroy(forked));
    CHECK(cudaEventDestroy(joined));
    CHECK(cudaStreamDestroy(side));
    return graph;
}

int main() {
    DeviceBuffer<int> rod(Random().integers(N, 100000)), next(N);
    DeviceBuffer<unsigned long long> total(1);
    unsigned long long *reported;
    cudaStream_t stream;
    CHECK(cudaMallocHost(&reported, sizeof *reported));
    CHECK(cudaStreamCreate(&stream));

    cudaGraph_t fast = capture_step(stream, rod, next, 3), slow = capture_step(stream, rod, next, 9), report;
    size_t nodes, edges;
    CHECK(cudaGraphGetNodes(fast, nullptr, &nodes));
    CHECK(cudaGraphGetEdges(fast, nullptr, nullptr, nullptr, &edges));
    printf("%zu nodes, %zu edges\n", nodes, edges);

    int weight = 7;
    void *arguments[] = {&rod.data, &weight, &total.data};
    cudaKernelNodeParams kernel = {(void *)add_up, dim3(1), dim3(N), 0, arguments};
    cudaMemsetParams clear = {total.data, 0, 0, 4, 2, 1};
    cudaHostNodeParams print = {[](void *sum) { printf("moment %llu\n", *(unsigned long long *)sum); }, reported};
    cudaGraphNode_t first[2], summed, copied, printed;
    CHECK(cudaGraphCreate(&report, 0));
    CHECK(cudaGraphAddChildGraphNode(&first[0], report, nullptr, 0, fast));
    CHECK(cudaGraphAddMemsetNode(&first[1], report, nullptr, 0, &clear));
    CHECK(cudaGraphAddKernelNode(&summed, report, first, 2, &kernel));
    CHECK(cudaGraphAddMemcpyNode1D(&copied, report, &summed, 1, reported, total, 8, cudaMemcpyDeviceToHost));
    CHECK(cudaGraphAddHostNode(&printed, report, &copied, 1, &print));

    cudaGraphExec_t stepping, reporting;
    cudaGraphExecUpdateResultInfo update;
    CHECK(cudaGraphInstantiate(&stepping, fast));
    CHECK(cudaGraphInstantiate(&reporting, report));
    for (int round = 0; round < 4; round++) {
        for (int step = 0; step < 5; step++) CHECK(cudaGraphLaunch(stepping, stream));
        CHECK(cudaGraphLaunch(reporting, stream));
        CHECK(cudaStreamSynchronize(stream));
        weight += 10;
        CHECK(cudaGraphExecKernelNodeSetParams(reporting, summed, &kernel));
        CHECK(cudaGraphExecUpdate(stepping, round % 2 ? fast : slow, &update));
    }
    printf("checksum %08x\n", checksum(rod.read()));

    for (cudaGraphExec_t executable : {stepping, reporting}) CHECK(cudaGraphExecDestroy(executable));
    for (cudaGraph_t graph : {fast, slow, report}) CHECK(cudaGraphDestroy(graph));
    CHECK(cudaStreamDestroy(stream));
    CHECK(cudaFreeHost(reported));
}

// Graphs, in a program built with per-thread default streams.
#include "check.h"
#include <cstring>
#include <unistd.h>

// Appends a decimal digit, so the result shows the order of the launches.
__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }

static int *new_number() {
    int *number;
    OK(cudaMallocHost(&number, sizeof *number));
    *number = 0;
    return number;
}

static int after_launch(cudaGraphExec_t executable, int *number) {
    OK(cudaGraphLaunch(executable, 0));
    OK(cudaStreamSynchronize(0));
    return *number;
}

static cudaGraph_t capture_fork(int *number, int digit) {
    cudaStream_t side;
    cudaEvent_t event;
    cudaGraph_t graph;
    OK(cudaStreamCreate(&side));
    OK(cudaEventCreate(&event));
    OK(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    OK(cudaMemsetAsync(number, 0, sizeof *number));
    OK(cudaEventRecord(event));
    OK(cudaStreamWaitEvent(side, event));
    append<<<1, 1, 0, side>>>(number, digit);
    OK(cudaEventRecord(event, side));
    OK(cudaStreamWaitEvent(0, event));
    append<<<1, 1>>>(number, 2);
    OK(cudaStreamEndCapture(0, &graph));
    return graph;
}

static void captured() {
    int *number = new_number();
    cudaGraphExec_t executable;
    cudaGraphExecUpdateResultInfo info;
    cudaGraph_t graph = capture_fork(number, 1);
    size_t count;
    OK(cudaGraphGetNodes(graph, nullptr, &count));
    EQUAL(count, 3);
    FILE *picture = tmpfile();
    char text[1024] = "";
    std::string path = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(fileno(picture));
    OK(cudaGraphDebugDotPrint(graph, path.c_str(), 0));
    EQUAL(fread(text, 1, sizeof text - 1, picture) && strstr(text, "append") && strstr(text, "->"), true);
    EQUAL(*number, 0);
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphDestroy(graph));
    EQUAL(after_launch(executable, number), 12);
    OK(cudaGraphExecUpdate(executable, capture_fork(number, 7), &info));
    EQUAL(after_launch(executable, number), 72);

    OK(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    EQUAL(cudaStreamSynchronize(0), cudaErrorStreamCaptureUnsupported);
    EQUAL(cudaStreamEndCapture(0, &graph), cudaErrorStreamCaptureInvalidated);
    OK(cudaGraphCreate(&graph, 0));
    EQUAL(cudaGraphExecUpdate(executable, graph, &info), cudaErrorGraphExecUpdateFailure);
    EQUAL(info.result, cudaGraphExecUpdateErrorTopologyChanged);
}

static void by_hand() {
    int *number = new_number(), digit = 4;
    cudaGraph_t graph, parent;
    cudaGraphNode_t kernel, host, child;
    cudaGraphExec_t executable;
    void *arguments[] = {&number, &digit};
    cudaKernelNodeParams launch = {(void *)append, 1, 1, 0, arguments}, read;
    cudaHostNodeParams function = {[](void *number) { *(int *)number = 9; }, number};
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
    OK(cudaGraphAddHostNode(&host, graph, nullptr, 0, &function));
    OK(cudaGraphAddDependencies(graph, &host, &kernel, nullptr, 1));
    OK(cudaGraphKernelNodeGetParams(kernel, &read));
    EQUAL(*(int *)read.kernelParams[1], 4);
    OK(cudaGraphInstantiate(&executable, graph));
    digit = 5;
    OK(cudaGraphExecKernelNodeSetParams(executable, kernel, &launch));
    EQUAL(after_launch(executable, number), 95);
    OK(cudaGraphNodeSetEnabled(executable, kernel, false));
    EQUAL(after_launch(executable, number), 9);

    OK(cudaGraphCreate(&parent, 0));
    OK(cudaGraphAddChildGraphNode(&child, parent, nullptr, 0, graph));
    OK(cudaGraphAddKernelNode(&kernel, parent, &child, 1, &launch));
    OK(cudaGraphInstantiate(&executable, parent));
    EQUAL(after_launch(executable, number), 945);

    int *copied = new_number();
    cudaGraphNode_t copy;
    cudaGraphNodeParams any = {cudaGraphNodeTypeMemcpy};
    OK(cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, copied, number, sizeof *number, cudaMemcpyDefault));
    OK(cudaGraphMemcpyNodeGetParams(copy, &any.memcpy.copyParams));
    OK(cudaGraphAddNode(&copy, parent, &kernel, nullptr, 1, &any));
    OK(cudaGraphInstantiate(&executable, parent));
    EQUAL(after_launch(executable, copied), 945);
}

int main(int, char **argv) { return run_scenario(argv[1], {{"captured", captured}, {"by_hand", by_hand}}); }

// What the runtime gives back of hints about managed memory and of graphs, and when it destroys user objects.
#include <atomic>

#include "probes.h"

static const char *status_name(cudaError_t status) { return cudaGetErrorName(status); }

__global__ void add(int *total, int amount) { *total += amount; }

static int range_attribute(int attribute, const char *start, size_t size) {
    int value = 77;
    cudaMemRangeGetAttribute(&value, sizeof value, cudaMemRangeAttribute(attribute), start, size);
    return value;
}

static void hints() {
    const size_t half = 1 << 20;
    const cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, cpu = {cudaMemLocationTypeHost, 0};
    char *data;
    int users[3];
    cudaMallocManaged(&data, 2 * half);
    for (int attribute : {1, 2, 4, 5, 7}) VALUE(range_attribute(attribute, data, half));
    SHOW(cudaMemAdvise(data, half, cudaMemAdviseSetReadMostly, gpu));
    VALUE(range_attribute(1, data + 5000, 10));
    VALUE(range_attribute(1, data, 2 * half));
    SHOW(cudaMemAdvise(data, half, cudaMemAdviseUnsetReadMostly, gpu));
    VALUE(range_attribute(1, data, half));
    SHOW(cudaMemAdvise(data, 2 * half, cudaMemAdviseSetPreferredLocation, gpu));
    SHOW(cudaMemAdvise(data + half, half, cudaMemAdviseSetPreferredLocation, cpu));
    for (int attribute : {2, 5, 6}) VALUE(range_attribute(attribute, data, half));
    for (int attribute : {2, 5}) VALUE(range_attribute(attribute, data + half, half));
    VALUE(range_attribute(2, data, 2 * half));
    SHOW(cudaMemAdvise(data, half, cudaMemAdviseSetAccessedBy, gpu));
    SHOW(cudaMemAdvise(data, half, cudaMemAdviseSetAccessedBy, cpu));
    SHOW(cudaMemRangeGetAttribute(users, sizeof users, cudaMemRangeAttributeAccessedBy, data, half));
    for (int user : users) VALUE(user);
    SHOW(cudaMemPrefetchAsync(data, half, gpu, 0));
    SHOW(cudaDeviceSynchronize());
    for (int attribute : {4, 7, 8}) VALUE(range_attribute(attribute, data, half));
    SHOW(cudaMemAdvise(data, half, cudaMemoryAdvise(9), gpu));
    SHOW(cudaMemAdvise(data, half, cudaMemAdviseSetPreferredLocation, {cudaMemLocationTypeDevice, 7}));
    SHOW(cudaMemPrefetchAsync(data, half, {cudaMemLocationTypeDevice, 7}, 0));
    SHOW(cudaMemRangeGetAttribute(users, 8, cudaMemRangeAttributeReadMostly, data, half));
    SHOW(cudaMemRangeGetAttribute(users, 4, cudaMemRangeAttributeReadMostly, users, 4));
}

static cudaGraphNode_t add_node(cudaGraph_t graph, int *total, int amount) {
    void *arguments[] = {&total, &amount};
    cudaKernelNodeParams launch = {(void *)add, 1, 1, 0, arguments};
    cudaGraphNode_t node;
    cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch);
    return node;
}

static void run(cudaGraph_t graph) {
    cudaGraphExec_t ready;
    SHOW(cudaGraphInstantiate(&ready, graph));
    cudaGraphLaunch(ready, 0);
    cudaDeviceSynchronize();
    cudaGraphExecDestroy(ready);
}

static void children() {
    int *total;
    cudaGraph_t parent, original, child, clone;
    cudaGraphNode_t holder, first;
    size_t count = 1;
    cudaMallocManaged(&total, sizeof *total);
    *total = 0;
    cudaGraphCreate(&parent, 0), cudaGraphCreate(&original, 0);
    add_node(original, total, 1);
    SHOW(cudaGraphAddChildGraphNode(&holder, parent, nullptr, 0, original));
    cudaGraphDestroy(original);
    cudaGraphClone(&clone, parent);
    SHOW(cudaGraphChildGraphNodeGetGraph(holder, &child));
    cudaGraphGetNodes(child, &first, &count);
    cudaGraphNode_t second = add_node(child, total, 10);
    cudaGraphAddDependencies(child, &first, &second, nullptr, 1);
    run(parent);
    VALUE(*total);
    cudaGraphDestroy(parent);
    run(clone);
    VALUE(*total);
}

static void nodes() {
    cudaGraph_t graph;
    cudaGraphNode_t allocation, release;
    cudaMemAllocNodeParams wanted = {}, found;
    cudaKernelNodeAttrValue value = {};
    void *freed;
    cudaGraphCreate(&graph, 0);
    wanted.poolProps.allocType = cudaMemAllocationTypePinned;
    wanted.poolProps.location.type = cudaMemLocationTypeDevice;
    wanted.bytesize = 4000;
    cudaGraphAddMemAllocNode(&allocation, graph, nullptr, 0, &wanted);
    cudaGraphAddMemFreeNode(&release, graph, &allocation, 1, wanted.dptr);
    SHOW(cudaGraphMemAllocNodeGetParams(allocation, &found));
    SHOW(cudaGraphMemFreeNodeGetParams(release, &freed));
    VALUE(found.bytesize);
    VALUE(found.dptr == wanted.dptr && freed == wanted.dptr && found.poolProps.location.type == cudaMemLocationTypeDevice);
    SHOW(cudaGraphMemFreeNodeGetParams(allocation, &freed));
    cudaGraphNode_t one = add_node(graph, nullptr, 0), other = add_node(graph, nullptr, 0);
    value.priority = -1;
    SHOW(cudaGraphKernelNodeSetAttribute(one, cudaKernelNodeAttributePriority, &value));
    SHOW(cudaGraphKernelNodeCopyAttributes(other, one));
    value = {};
    SHOW(cudaGraphKernelNodeGetAttribute(other, cudaKernelNodeAttributePriority, &value));
    VALUE(value.priority);
    SHOW(cudaGraphKernelNodeGetAttribute(release, cudaKernelNodeAttributePriority, &value));
}

static std::atomic<int> destroyed;

static void user_objects() {
    cudaUserObject_t object;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    auto destroy = [](void *) { destroyed++; };
    SHOW(cudaUserObjectCreate(&object, nullptr, destroy, 1, 0));
    SHOW(cudaUserObjectCreate(&object, &graph, destroy, 2, cudaUserObjectNoDestructorSync));
    cudaGraphCreate(&graph, 0);
    SHOW(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
    SHOW(cudaUserObjectRelease(object));
    cudaGraphInstantiate(&ready, graph);
    cudaGraphDestroy(graph);
    usleep(50000);
    VALUE(destroyed);
    cudaGraphExecDestroy(ready);
    for (int wait = 0; wait < 5000 && !destroyed; wait++) usleep(1000);
    VALUE(destroyed);
}

int main() {
    GROUP(hints());
    GROUP(children());
    GROUP(nodes());
    GROUP(user_objects());
}

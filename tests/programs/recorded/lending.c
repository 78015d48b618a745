// The parts of a driver that an emulated launch borrows from: memory, modules and graphs. Its GPU only says what it runs.
#include "driver.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { INVALID_HANDLE = 400, NOT_FOUND = 500, SIZE = 1 << 20, MAX_NODES = 8 };
enum { MEMORY_TYPE = 2, RANGE_START = 11, RANGE_SIZE = 12, MAPPING_SIZE = 18, MAPPING_START = 19 };
// The one allocation, and the one variable behind it.
#define DEVICE 0x600000000000
#define VARIABLE (DEVICE + SIZE + 512)
static char memory[SIZE + 1024];
static volatile int calls;
int graphs_destroyed;
#define SUCCEED { calls++; return 0; }

__attribute__((constructor)) static void reserve_addresses(void) {
    mmap((void *)DEVICE, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

static void *reach(unsigned long address) { return address - DEVICE < sizeof memory ? memory + (address - DEVICE) : (void *)address; }
int cuMemcpyAsync(unsigned long to, unsigned long from, size_t size, void *stream) { return memcpy(reach(to), reach(from), size), 0; }

int cuPointerGetAttributes(unsigned count, unsigned *keys, unsigned long **values, unsigned long address) {
    for (unsigned index = 0; index < count && address - DEVICE < SIZE; index++)
        *values[index] = keys[index] == MEMORY_TYPE ? 2 : keys[index] == RANGE_START || keys[index] == MAPPING_START ? DEVICE : SIZE;
    return 0;
}

int cuModuleLoadData(void **module, const void *image) { return *module = malloc(1), calls++, 0; }
int cuFuncGetModule(void **module, struct Kernel *kernel) { return *module = kernel->module, 0; }
int cuCtxGetLimit(size_t *value, int limit) { return *value = 1 << 20, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuStreamIsCapturing(void *stream, int *status) SUCCEED
int cuThreadExchangeStreamCaptureMode(int *mode) SUCCEED
int cuLaunchHostFunc(void *stream, void *function, void *data) SUCCEED
int cuStreamSynchronize(void *stream) SUCCEED
int cuStreamCreate(void **stream, unsigned flags) { return *stream = malloc(1), 0; }

int cuModuleGetGlobal_v2(unsigned long *address, size_t *size, void *module, const char *name) {
    return *address = VARIABLE, strcmp(name, "launches") ? NOT_FOUND : 0;
}

int cuLaunchKernel(struct Kernel *kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, void *stream, void **parameters, void **extra) {
    calls++;
    return printf("GPU: %s\n", kernel->name), 0;
}

// It refuses a grid of 13 blocks.
int cuLaunchKernelEx(struct LaunchConfig *config, struct Kernel *kernel, void **parameters, void **extra) { return calls++, config->grid[0] == 13; }

// A graph is a chain of kernels, and its own instance.
struct Node {
    struct KernelNode kernel;
    int is_there;
} typedef Graph[MAX_NODES];

int cuGraphClone(struct Node **clone, Graph graph) { return *clone = memcpy(malloc(sizeof(Graph)), graph, sizeof(Graph)), 0; }
int cuGraphInstantiateWithFlags(void **instance, void *graph, long flags) { return calls++, *instance = memcpy(malloc(sizeof(Graph)), graph, sizeof(Graph)), 0; }
int cuGraphDestroy(void *graph) { return graphs_destroyed += !!graph, 0; }
int cuGraphExecDestroy(void *instance) SUCCEED
int cuGraphExecKernelNodeSetParams_v2(void *instance, void *node, void *kernel) SUCCEED
int cuGraphNodeGetType(struct Node *node, int *type) { return *type = 0, 0; }
int cuGraphKernelNodeGetAttribute(struct Node *node, int attribute, void *value) SUCCEED
int cuGraphKernelNodeGetParams_v2(struct Node *node, struct KernelNode *kernel) { return *kernel = node->kernel, 0; }
int cuGraphDestroyNode(struct Node *node) { return node->is_there = 0, 0; }

void *chain(int count, struct KernelNode *kernels) {
    struct Node *graph = calloc(1, sizeof(Graph));
    for (int index = 0; index < count; index++) graph[index] = (struct Node){kernels[index], index + 1};
    return graph;
}

int cuGraphNodeFindInClone(struct Node **twin, struct Node *node, Graph clone) { return *twin = clone + node->is_there - 1, 0; }

// They come in the wrong order.
int cuGraphGetNodes(Graph graph, struct Node **nodes, size_t *count) {
    *count = 0;
    for (int index = MAX_NODES; index--;)
        if (graph[index].is_there && ++*count && nodes) *nodes++ = graph + index;
    return 0;
}

int cuGraphGetEdges_v2(Graph graph, struct Node **from, struct Node **to, void *data, size_t *count) {
    for (*count = 0; graph[*count + 1].is_there; ++*count)
        if (from) *from++ = graph + *count, *to++ = graph + *count + 1;
    return 0;
}

int cuGraphLaunch(void *instance, void *stream) {
    calls++;
    for (struct Node *node = instance; node < (struct Node *)instance + MAX_NODES; node++)
        if (node->is_there) printf("GPU: %s\n", node->kernel.kernel->name);
    return 0;
}

// The calls whose arguments or structs differ between versions of the runtime. It prints only what is wrong.
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime_api.h>

#define EXPECT(condition) \
    if (!(condition)) printf("CUDA %d, line %d: %s\n", CUDART_VERSION, __LINE__, #condition)
#define SUCCEEDS(call) EXPECT((call) == cudaSuccess)

// What CUDA 13 added to many calls.
#if CUDART_VERSION >= 13000
#define NO_EDGE_DATA nullptr,
#define DEVICE cudaMemLocation{cudaMemLocationTypeDevice, 0}
#define PREFETCH_FLAGS 0,
#else
#define NO_EDGE_DATA
#define DEVICE 0
#define PREFETCH_FLAGS
#endif

template <typename Value> struct Guarded {
    Value value;
    char after[512];

    Guarded() { memset(after, 'g', sizeof after); }
    bool is_intact() const { return after[0] == 'g' && memcmp(after, after + 1, sizeof after - 1) == 0; }
};

template <typename Function> static Function *from_driver(const char *name) {
    void *address = nullptr;
#if CUDART_VERSION >= 13000
    SUCCEEDS(cudaGetDriverEntryPointByVersion(name, &address, CUDART_VERSION, cudaEnableDefault, nullptr));
#elif CUDART_VERSION >= 12000
    SUCCEEDS(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, nullptr));
#else
    // CUDA 11 has no fourth argument, so its register may hold anything.
    Guarded<int> bystander;
    auto with_bystander = (cudaError_t(*)(const char *, void **, unsigned long long, void *))cudaGetDriverEntryPoint;
    SUCCEEDS(with_bystander(name, &address, cudaEnableDefault, bystander.after));
    EXPECT(bystander.is_intact());
#endif
    return (Function *)address;
}

static void describe_device() {
    Guarded<cudaDeviceProp> device;
    SUCCEEDS(cudaGetDeviceProperties(&device.value, 0));
    EXPECT(device.is_intact());
    EXPECT(device.value.major == 9 && device.value.multiProcessorCount == 32);
    EXPECT(device.value.reservedSharedMemPerBlock == 1024);
}

static void describe_kernel() {
    CUmodule module;
    CUfunction kernel;
    const char *text = ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }";
    SUCCEEDS(cudaFree(nullptr));
    EXPECT(from_driver<decltype(cuModuleLoadData)>("cuModuleLoadData")(&module, text) == CUDA_SUCCESS);
    EXPECT(from_driver<decltype(cuModuleGetFunction)>("cuModuleGetFunction")(&kernel, module, "empty") == CUDA_SUCCESS);
    Guarded<cudaFuncAttributes> attributes;
    SUCCEEDS(cudaFuncGetAttributes(&attributes.value, kernel));
    EXPECT(attributes.is_intact());
    EXPECT(attributes.value.maxThreadsPerBlock == 1024 && attributes.value.preferredShmemCarveout == -1);
}

static void advise(cudaStream_t stream) {
    void *managed;
    int location = -7;
    SUCCEEDS(cudaMallocManaged(&managed, 4096));
    SUCCEEDS(cudaMemAdvise(managed, 4096, cudaMemAdviseSetPreferredLocation, DEVICE));
    SUCCEEDS(cudaMemPrefetchAsync(managed, 4096, DEVICE, PREFETCH_FLAGS stream));
    SUCCEEDS(cudaMemRangeGetAttribute(&location, 4, cudaMemRangeAttributePreferredLocation, managed, 4096));
    EXPECT(location == 0);
}

static void update_graph() {
    cudaGraph_t graph;
    cudaGraphNode_t first, second, from, to;
    cudaGraphExec_t executable;
    size_t edges = 1;
    SUCCEEDS(cudaGraphCreate(&graph, 0));
    SUCCEEDS(cudaGraphAddEmptyNode(&first, graph, nullptr, 0));
    SUCCEEDS(cudaGraphAddEmptyNode(&second, graph, nullptr, 0));
    SUCCEEDS(cudaGraphAddDependencies(graph, &first, &second, NO_EDGE_DATA 1));
    SUCCEEDS(cudaGraphGetEdges(graph, &from, &to, NO_EDGE_DATA & edges));
    EXPECT(edges == 1 && from == first && to == second);
#if CUDART_VERSION >= 12000
    Guarded<cudaGraphExecUpdateResultInfo> outcome;
    SUCCEEDS(cudaGraphInstantiate(&executable, graph, 0));
    SUCCEEDS(cudaGraphExecUpdate(executable, graph, &outcome.value));
    EXPECT(outcome.is_intact() && outcome.value.result == cudaGraphExecUpdateSuccess);
#else
    Guarded<cudaGraphNode_t> culprit;
    char log[8] = "stale";
    cudaGraphExecUpdateResult result = cudaGraphExecUpdateError;
    SUCCEEDS(cudaGraphInstantiate(&executable, graph, &culprit.value, log, sizeof log));
    SUCCEEDS(cudaGraphExecUpdate(executable, graph, &culprit.value, &result));
    EXPECT(culprit.is_intact() && result == cudaGraphExecUpdateSuccess && log[0] == 0);
#endif
}

static void make_texture() {
    cudaResourceDesc resource = {};
    cudaTextureObject_t texture;
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear.desc = {32, 0, 0, 0, cudaChannelFormatKindFloat};
    resource.res.linear.sizeInBytes = 1024;
    SUCCEEDS(cudaMalloc(&resource.res.linear.devPtr, 1024));
#if CUDART_VERSION == 11080
    cudaTextureDesc_v2 sampler = {};
    SUCCEEDS(cudaCreateTextureObject_v2(&texture, &resource, &sampler, nullptr));
#else
    cudaTextureDesc sampler = {};
    SUCCEEDS(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
#endif
}

extern "C" void run() {
    int version = 0;
    cudaStream_t stream;
    SUCCEEDS(cudaRuntimeGetVersion(&version));
    EXPECT(version == CUDART_VERSION);
    if (cudaError_t error = cudaStreamCreate(&stream)) {
        printf("CUDA %d: %s\n", version, cudaGetErrorName(error));
        return;
    }
    describe_device();
    describe_kernel();
    advise(stream);
    update_graph();
    make_texture();
    printf("CUDA %d.%d is served\n", version / 1000, version % 1000 / 10);
}

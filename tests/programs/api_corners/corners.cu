// What programs count on without the manual's having promised much of it.
#include <stdint.h>

#include "probes.h"

static const char *status_name(cudaError_t status) { return cudaGetErrorName(status); }

__managed__ int shared_count = 5;
__device__ int device_count = 7, zeroed;

__global__ void count() { shared_count += ++device_count + zeroed++; }
__global__ void store(int *at, int value) { *at = value; }
__global__ void store_late(int *at) {
    for (int turn = 0; turn < 2000; turn++) __nanosleep(1000);
    *at = 1;
}
__global__ void architecture() {
#ifdef __CUDA_ARCH__
    shared_count = __CUDA_ARCH__;
#endif
}
__global__ void add_up(int **parts, int count, int *sum) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) atomicAdd(sum, *parts[index]);
}

static void chosen_text() {
    architecture<<<1, 1>>>();
    SHOW(cudaDeviceSynchronize());
    VALUE(shared_count);
}

static void reset() {
    int value;
    count<<<1, 1>>>();
    cudaDeviceSynchronize();
    VALUE(shared_count);
    SHOW(cudaDeviceReset());
    SHOW(cudaMemcpyFromSymbol(&value, device_count, sizeof value));
    VALUE(value);
    count<<<1, 1>>>();
    SHOW(cudaDeviceSynchronize());
    VALUE(shared_count);
}

static int *kept;
static cudaStream_t idle;
static cudaEvent_t event;

static void prepare_calls() { cudaMalloc(&kept, 4), cudaStreamCreate(&idle), cudaEventCreate(&event); }

// For the places where CUDA is not meant to be called.
static void try_calls() {
    int *data, value;
    SHOW(cudaGetDeviceCount(&value));
    SHOW(cudaGetDevice(&value));
    SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 0));
    SHOW(cudaSetDevice(0));
    SHOW(cudaMalloc(&data, 4));
    SHOW(cudaMemcpyAsync(&value, kept, 4, cudaMemcpyDeviceToHost, idle));
    SHOW(cudaStreamQuery(idle));
    SHOW(cudaEventRecord(event, idle));
    SHOW((store<<<1, 1, 0, idle>>>(kept, 1), cudaGetLastError()));
    SHOW(cudaFree(kept));
}

static void fork_after_use() {
    prepare_calls();
    GROUP(try_calls(), _exit(0));
    SHOW(cudaDeviceSynchronize());
}

static void call_in_host_function() {
    cudaStream_t stream;
    prepare_calls(), cudaStreamCreate(&stream);
    cudaLaunchHostFunc(stream, [](void *) { try_calls(), SHOW(cudaEventQuery(event)); }, nullptr);
    SHOW(cudaDeviceSynchronize());
}

static void blocking_launch() {
    int *flag;
    setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    cudaMallocHost(&flag, sizeof *flag);
    *flag = 0;
    store_late<<<1, 1>>>(flag);
    VALUE(*flag);
    cudaGetLastError();
    store<<<1, 1>>>(nullptr, 1);
    SHOW(cudaGetLastError());
}

// More than the mappings that Linux allows a process.
static void many_small_allocations() {
    const int count = 70000;
    int **parts, *sum, failures = 0, misaligned = 0;
    cudaMallocManaged(&parts, count * sizeof *parts);
    cudaMallocManaged(&sum, sizeof *sum);
    for (int index = 0; index < count; index++) {
        failures += cudaMallocManaged(&parts[index], 4 + index % 700) != cudaSuccess;
        misaligned += uintptr_t(parts[index]) % 256 != 0;
        *parts[index] = index % 10;
    }
    for (int index = 0; index < count; index += 2) failures += cudaFree(parts[index]) != cudaSuccess, parts[index] = parts[1];
    add_up<<<count / 256 + 1, 256>>>(parts, count, sum);
    SHOW(cudaDeviceSynchronize());
    VALUE(failures + misaligned);
    VALUE(*sum);
}

static void large_allocations() {
    char *small, *large;
    for (size_t size : {2 << 20, 3 << 20, 64 << 20}) {
        cudaMalloc(&small, 100), cudaMalloc(&large, size);
        VALUE(uintptr_t(large) % (2 << 20));
    }
}

static uint64_t of_pool(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
    uint64_t value = 77;
    cudaMemPoolGetAttribute(pool, attribute, &value);
    return value;
}

static void pools() {
    cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, absent = {cudaMemLocationTypeDevice, 7};
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, gpu};
    cudaMemPool_t first, made, current;
    cudaMemAccessFlags access;
    void *data;
    SHOW(cudaMemGetDefaultMemPool(&first, &gpu, cudaMemAllocationTypePinned));
    SHOW(cudaMemGetDefaultMemPool(&current, &absent, cudaMemAllocationTypePinned));
    SHOW(cudaMemPoolCreate(&made, &properties));
    SHOW(cudaMemSetMemPool(&gpu, cudaMemAllocationTypePinned, made));
    SHOW(cudaMemGetMemPool(&current, &gpu, cudaMemAllocationTypePinned));
    VALUE(current == made);
    SHOW(cudaMemPoolGetAccess(&access, made, &gpu));
    VALUE(access);
    SHOW(cudaMallocAsync(&data, 4096, 0));
    VALUE(of_pool(made, cudaMemPoolAttrUsedMemCurrent));
    VALUE(of_pool(first, cudaMemPoolAttrUsedMemCurrent));
    SHOW(cudaFreeAsync(data, 0));
    cudaDeviceSynchronize();
    VALUE(of_pool(made, cudaMemPoolAttrUsedMemCurrent));
    VALUE(of_pool(made, cudaMemPoolAttrUsedMemHigh));
    SHOW(cudaMemPoolDestroy(first));
    SHOW(cudaMemPoolDestroy(made));
    cudaDeviceGetMemPool(&current, 0);
    VALUE(current == first);
}

static uint64_t of_graphs(cudaGraphMemAttributeType attribute) {
    uint64_t value = 77;
    cudaDeviceGetGraphMemAttribute(0, attribute, &value);
    return value;
}

static void graph_memory() {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    int *data;
    uint64_t value;
    cudaStreamCreate(&stream);
    VALUE(of_graphs(cudaGraphMemAttrUsedMemCurrent));
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMallocAsync(&data, 1 << 20, stream);
    store<<<1, 1, 0, stream>>>(data, 1);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph);
    SHOW(cudaGraphLaunch(ready, stream));
    SHOW(cudaStreamSynchronize(stream));
    VALUE(of_graphs(cudaGraphMemAttrUsedMemCurrent) >= 1 << 20);
    VALUE(of_graphs(cudaGraphMemAttrReservedMemHigh) >= 1 << 20);
    SHOW(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttributeType(9), &value));
    SHOW(cudaDeviceGraphMemTrim(0));
}

int main() {
    GROUP(chosen_text());
    GROUP(reset());
    GROUP(fork_after_use());
    GROUP(blocking_launch());
    GROUP(call_in_host_function());
    GROUP(many_small_allocations());
    GROUP(large_allocations());
    GROUP(pools());
    GROUP(graph_memory());
}

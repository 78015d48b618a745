// What the runtime API answers to mistakes and corner cases.
#include <assert.h>

#include "probes.h"

static const char *status_name(cudaError_t status) { return cudaGetErrorName(status); }

#define LAUNCH(...) SHOW((cudaGetLastError(), __VA_ARGS__, cudaGetLastError()))

const auto IN = cudaMemcpyHostToDevice, OUT = cudaMemcpyDeviceToHost;
__device__ int table[4];
int host[1024], *device;
void *pointer;
size_t size;
int number;

__global__ void nothing() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void store(int *place) { *place = 1; }
__global__ void store_shared(int index) {
    __shared__ volatile int words[4];
    words[index] = 1;
}
__global__ void trap() { __trap(); }
__global__ void fail_assertion(int zero) { assert(zero); }
// Keeps a stream busy until the host says, or for some seconds.
__global__ void hold(volatile int *is_released) {
    for (int i = 0; i < 20000000 && !*is_released; i++) __nanosleep(200);
}

void devices() {
    SHOW(cudaSetDevice(1));
    SHOW(cudaSetDevice(-1));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaSetDevice(0));
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaGetDeviceCount(nullptr));
    SHOW(cudaGetDevice(nullptr));
    SHOW(cudaGetDeviceProperties(nullptr, 0));
    SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 5));
    SHOW(cudaDeviceGetAttribute(&number, cudaDeviceAttr(9999), 0));
    SHOW(cudaDeviceCanAccessPeer(&number, 0, 0));
    SHOW(cudaDeviceCanAccessPeer(&number, 0, 1));
    SHOW(cudaDeviceEnablePeerAccess(0, 0));
    SHOW(cudaDeviceDisablePeerAccess(0));
    SHOW(cudaDeviceGetLimit(&size, cudaLimit(99)));
    SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 30));
    SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 1001));
    VALUE((cudaDeviceGetLimit(&size, cudaLimitStackSize), size));
    SHOW(cudaSetDeviceFlags(0x7777));
    SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    SHOW(cudaDeviceSetCacheConfig(cudaFuncCache(9)));
    SHOW(cudaMalloc(&device, 16));
    SHOW(cudaDeviceReset());
    SHOW(cudaFree(device));
}

void memory() {
    SHOW(cudaMalloc(&pointer, size_t(1) << 50));
    SHOW(cudaMalloc(&pointer, ~size_t(0)));
    SHOW(cudaMalloc((void **)nullptr, 4));
    VALUE((pointer = host, cudaMalloc(&pointer, 0), pointer == nullptr));
    SHOW(cudaMallocManaged(&pointer, 0));
    SHOW(cudaMallocManaged(&pointer, 4, 77));
    SHOW(cudaMallocHost(&pointer, 0));
    SHOW(cudaHostAlloc(&pointer, 4, 0x100));
    SHOW(cudaMallocPitch(&pointer, &size, 0, 0));
    SHOW(cudaMalloc(&device, 1024));
    VALUE(size_t(device) % 256);
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(host));
    SHOW(cudaFree(device + 1));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFreeHost(host));
    SHOW(cudaFreeHost(nullptr));
    SHOW(cudaHostGetDevicePointer(&pointer, host, 0));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostRegister(host, 0, 0));
    SHOW(cudaHostRegister(nullptr, 64, 0));
    SHOW(cudaHostRegister(host, sizeof host, 0));
    SHOW(cudaHostRegister(host, sizeof host, 0));
    SHOW(cudaHostUnregister(host + 1));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaMemPrefetchAsync(device, 4, {cudaMemLocationTypeDevice, 0}, 0));
    SHOW(cudaMemAdvise(device, 4, cudaMemAdviseSetReadMostly, {cudaMemLocationTypeDevice, 0}));
    SHOW(cudaMallocHost(&pointer, 4));
    SHOW(cudaFree(pointer));
    void *managed;
    SHOW(cudaMallocManaged(&managed, 4));
    for (void *each : {(void *)host, (void *)(device + 3), pointer, managed, (void *)nullptr}) {
        cudaPointerAttributes a = {};
        SHOW(cudaPointerGetAttributes(&a, each));
        printf("type %d on %d, %d %d\n", a.type, a.device, a.devicePointer == each, a.hostPointer == each);
    }
    SHOW(cudaFree(device));
    SHOW(cudaFree(device));
    SHOW(cudaMallocAsync(&pointer, size_t(1) << 50, 0));
    SHOW(cudaFreeAsync(nullptr, 0));
}

void copies() {
    SHOW(cudaMalloc(&device, 1024));
    SHOW(cudaMemcpy(device, host, 1025, IN));
    SHOW(cudaMemcpy(host, device + 1, 1024, OUT));
    SHOW(cudaMemcpy(device, host, 4, cudaMemcpyKind(9)));
    SHOW(cudaMemcpy(host, device, 4, IN));
    SHOW(cudaMemcpy(device, host, 4, OUT));
    SHOW(cudaMemcpy(device, host, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(device, device + 8, 4, IN));
    SHOW(cudaMemcpy(host, host + 8, 4, IN));
    SHOW(cudaMemcpy(host, host + 8, 4, cudaMemcpyDefault));
    SHOW(cudaMemcpy(nullptr, host, 4, IN));
    SHOW(cudaMemcpy(device, nullptr, 4, IN));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, IN));
    SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 2, IN));
    SHOW(cudaMemcpy2D(device, 512, host, 16, 16, 3, IN));
    SHOW(cudaMemcpy2D(device, 16, host, 16, 0, 0, IN));
    SHOW(cudaMemcpy3D(nullptr));
    SHOW(cudaMemcpyPeer(device, 1, device, 0, 4));
    SHOW(cudaMemset(device, 0, 1025));
    SHOW(cudaMemset(host, 0, 4));
    SHOW(cudaMemset(nullptr, 0, 0));
    SHOW(cudaMemset2D(device, 8, 0, 16, 2));
    SHOW(cudaMemcpyToSymbol(host, host, 4));
    SHOW(cudaMemcpyToSymbol("table", host, 4));
    SHOW(cudaMemcpyToSymbol(table, host, 17));
    SHOW(cudaMemcpyToSymbol(table, host, 4, 16));
    SHOW(cudaMemcpyToSymbol(table, host, 4, 0, OUT));
    SHOW(cudaMemcpyFromSymbol(host, table, 4, 0, IN));
    SHOW(cudaGetSymbolAddress(&pointer, host));
    VALUE((cudaGetSymbolSize(&size, table), size));
    SHOW((cudaGetSymbolAddress(&pointer, table), cudaFree(pointer)));
}

void launches() {
    LAUNCH(nothing<<<0, 1>>>());
    LAUNCH(nothing<<<1, 0>>>());
    LAUNCH(nothing<<<1, 1025>>>());
    LAUNCH(nothing<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(nothing<<<1, dim3(33, 32)>>>());
    LAUNCH(nothing<<<dim3(1, 65536), 1>>>());
    LAUNCH(nothing<<<1, 1, 48 * 1024>>>());
    LAUNCH(nothing<<<1, 1, 48 * 1024 + 1>>>());
    LAUNCH(bounded<<<1, 65>>>());
    SHOW(cudaLaunchKernel((void *)host, 1, 1, nullptr));
    SHOW(cudaLaunchKernel((void *)nullptr, 1, 1, nullptr));
    SHOW(cudaLaunchKernel((void *)nothing, 1, 2000, nullptr));
    SHOW(cudaLaunchCooperativeKernel((void *)nothing, 100000, 1024, nullptr));
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 227 * 1024));
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 227 * 1024 + 1));
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttribute(99), 0));
    LAUNCH(nothing<<<1, 1, 227 * 1024>>>());
    cudaFuncAttributes a;
    SHOW(cudaFuncGetAttributes(&a, (void *)host));
    VALUE((cudaFuncGetAttributes(&a, bounded), a.maxThreadsPerBlock));
    VALUE((cudaFuncGetAttributes(&a, store_shared), a.sharedSizeBytes));
    printf("%d %d %d\n", a.maxDynamicSharedSizeBytes, a.ptxVersion, a.binaryVersion);
    for (int block : {0, 1, 96, 1024, 1025}) {
        for (int shared : {0, 20000, 300000}) {
            number = -1;
            cudaError_t status = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, nothing, block, shared);
            printf("occupancy of %d threads with %d bytes: %d, %s\n", block, shared, number, status_name(status));
        }
    }
    SHOW(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 1 << 21));
    SHOW(cudaDeviceSynchronize());
}

void streams() {
    cudaStream_t stream;
    cudaEvent_t first, second, untimed;
    float time;
    SHOW(cudaStreamCreateWithFlags(&stream, 8));
    SHOW(cudaStreamDestroy(0));
    SHOW(cudaStreamDestroy(cudaStreamPerThread));
    SHOW(cudaStreamCreateWithPriority(&stream, 0, -100));
    VALUE((cudaStreamGetPriority(stream, &number), number));
    SHOW(cudaEventCreateWithFlags(&first, 64));
    SHOW(cudaEventCreateWithFlags(&first, cudaEventInterprocess));
    cudaEventCreate(&first), cudaEventCreate(&second), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    SHOW(cudaEventRecord(nullptr));
    SHOW(cudaEventDestroy(nullptr));
    SHOW(cudaEventQuery(first));
    SHOW(cudaEventSynchronize(first));
    SHOW(cudaEventElapsedTime(&time, first, second));
    SHOW(cudaStreamWaitEvent(stream, first, 9));
    SHOW(cudaStreamWaitEvent(stream, nullptr));
    SHOW(cudaLaunchHostFunc(stream, nullptr, nullptr));
    volatile int *is_released;
    cudaMallocHost((void **)&is_released, 4);
    *is_released = 0;
    cudaEventRecord(first, stream);
    hold<<<1, 1, 0, stream>>>(is_released);
    cudaEventRecord(second, stream), cudaEventRecord(untimed, stream), cudaGetLastError();
    SHOW(cudaStreamQuery(stream));
    SHOW(cudaStreamQuery(0));
    SHOW(cudaEventQuery(second));
    SHOW(cudaEventElapsedTime(&time, first, second));
    SHOW(cudaGetLastError());
    *is_released = 1;
    SHOW(cudaStreamSynchronize(stream));
    SHOW(cudaEventElapsedTime(&time, first, untimed));
    SHOW(cudaEventElapsedTime(nullptr, first, second));
}

void graphs() {
    cudaStream_t stream, side;
    cudaEvent_t event;
    cudaGraph_t graph, other;
    cudaGraphExec_t executable;
    cudaStreamCaptureStatus state;
    cudaStreamCreate(&stream), cudaStreamCreate(&side), cudaEventCreate(&event), cudaMalloc(&device, 4);
    auto begin = [&] { return cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); };
#define WHILE_CAPTURING(...) begin(), SHOW(__VA_ARGS__), SHOW(cudaStreamEndCapture(stream, &graph))
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    WHILE_CAPTURING(begin());
    WHILE_CAPTURING(cudaStreamSynchronize(stream));
    WHILE_CAPTURING(cudaStreamQuery(stream));
    WHILE_CAPTURING(cudaDeviceSynchronize());
    WHILE_CAPTURING(cudaMalloc(&pointer, 4));
    WHILE_CAPTURING(cudaMemcpy(host, device, 4, OUT));
    WHILE_CAPTURING(cudaStreamIsCapturing(0, &state));
    WHILE_CAPTURING((cudaEventRecord(event, stream), cudaEventQuery(event)));
    WHILE_CAPTURING((cudaStreamQuery(stream), cudaMemsetAsync(device, 0, 4, stream)));
    WHILE_CAPTURING((cudaEventRecord(event, stream), cudaStreamWaitEvent(side, event), cudaMemsetAsync(device, 0, 4, side)));
    WHILE_CAPTURING((cudaMallocAsync(&pointer, 4, stream), cudaMemsetAsync(pointer, 0, 4, stream), cudaFreeAsync(pointer, stream)));
    VALUE((cudaGraphGetNodes(graph, nullptr, &size), size));
    SHOW(cudaGraphInstantiate(&executable, graph));
    SHOW(cudaGraphLaunch(executable, stream));

    cudaGraphNode_t a, b, c;
    cudaGraphExecUpdateResultInfo update;
    cudaKernelNodeParams kernel = {(void *)nothing, dim3(1), dim3(2000)};
    SHOW(cudaGraphCreate(&graph, 1));
    cudaGraphCreate(&graph, 0), cudaGraphCreate(&other, 0);
    cudaGraphAddEmptyNode(&a, graph, nullptr, 0), cudaGraphAddEmptyNode(&b, graph, &a, 1);
    SHOW(cudaGraphAddEmptyNode(&c, other, &a, 1));
    SHOW(cudaGraphAddKernelNode(&c, graph, nullptr, 0, &kernel));
    SHOW(cudaGraphKernelNodeGetParams(a, &kernel));
    SHOW(cudaGraphAddDependencies(graph, &a, &b, nullptr, 1));
    SHOW(cudaGraphRemoveDependencies(graph, &b, &a, nullptr, 1));
    SHOW(cudaGraphInstantiate(&executable, graph));
    SHOW(cudaGraphExecUpdate(executable, other, &update));
    VALUE(update.result);
    SHOW(cudaGraphAddDependencies(graph, &b, &a, nullptr, 1));
    SHOW(cudaGraphInstantiate(&executable, graph));
    SHOW(cudaGraphLaunch(nullptr, stream));
    SHOW(cudaGraphDestroy(nullptr));
}

void arrays() {
    cudaArray_t array;
    cudaChannelFormatDesc real = cudaCreateChannelDesc<float>(), whole = cudaCreateChannelDesc<int>();
    cudaChannelFormatDesc three = {32, 32, 32, 0, cudaChannelFormatKindFloat}, mixed = {8, 16, 0, 0, cudaChannelFormatKindSigned};
    SHOW(cudaMallocArray(&array, &three, 4, 4));
    SHOW(cudaMallocArray(&array, &mixed, 4, 4));
    SHOW(cudaMallocArray(&array, &real, 0, 4));
    SHOW(cudaMallocArray(&array, &real, 1 << 20, 4));
    SHOW(cudaMalloc3DArray(&array, &real, {4, 0, 4}));
    SHOW(cudaMalloc3DArray(&array, &real, {4, 5, 6}, cudaArrayCubemap));
    SHOW(cudaFreeArray(nullptr));
    SHOW(cudaMallocArray(&array, &whole, 4, 4));
    SHOW(cudaMemcpy2DToArray(array, 4, 0, host, 16, 16, 4, IN));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 16, 16, 4, OUT));
    int rows[2][32] = {{1, 2, 3, 4}};
    cudaMemcpy2DToArray(array, 0, 0, rows, 16, 16, 1, IN);
    cudaMemcpy3DParms copy = {array, {1}, {}, nullptr, {4}, {rows[1], sizeof rows[1], 32, 1}, {2, 1, 1}, OUT};
    SHOW(cudaMemcpy3D(&copy));
    printf("a position of 4 in bytes gives %d, and in elements %d\n", rows[1][1], rows[1][4]);
    cudaMipmappedArray_t mipmap;
    cudaArray_t level;
    cudaExtent extent;
    SHOW(cudaMallocMipmappedArray(&mipmap, &real, {20, 6, 0}, 99));
    SHOW(cudaGetMipmappedArrayLevel(&level, mipmap, 5));
    SHOW(cudaGetMipmappedArrayLevel(&level, mipmap, 3));
    VALUE((cudaArrayGetInfo(nullptr, &extent, nullptr, level), extent.width * 100 + extent.height));
    SHOW(cudaFreeMipmappedArray(mipmap));
    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = array;
    cudaTextureDesc plain = {}, filtered = {{}, cudaFilterModeLinear}, scaled = {{}, cudaFilterModePoint, cudaReadModeNormalizedFloat};
    cudaTextureObject_t texture;
    SHOW(cudaCreateTextureObject(&texture, &resource, &filtered, nullptr));
    SHOW(cudaCreateTextureObject(&texture, &resource, &scaled, nullptr));
    SHOW(cudaCreateTextureObject(&texture, &resource, nullptr, nullptr));
    SHOW(cudaCreateSurfaceObject(&texture, &resource));
    SHOW(cudaDestroyTextureObject(0));
    cudaMalloc(&device, 4096);
    resource.resType = cudaResourceTypeLinear;
    for (int words : {1, 4, 8, 64, 128}) {
        resource.res.linear = {device + words, real, 64};
        SHOW(cudaCreateTextureObject(&texture, &resource, &plain, nullptr));
    }
    resource.resType = cudaResourceTypePitch2D, resource.res.pitch2D = {device + 8, real, 4, 4, 32};
    SHOW(cudaCreateTextureObject(&texture, &resource, &plain, nullptr));
    resource.resType = cudaResourceTypePitch2D, resource.res.pitch2D = {device, real, 4, 4, 20};
    SHOW(cudaCreateTextureObject(&texture, &resource, &plain, nullptr));
}

// A fault stays with the process.
void after_fault() {
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&pointer, 4));
    SHOW(cudaGetDeviceCount(&number));
    SHOW(cudaStreamQuery(0));
    LAUNCH(nothing<<<1, 1>>>());
}

int main() {
    GROUP(devices());
    GROUP(memory());
    GROUP(copies());
    GROUP(launches());
    GROUP(streams());
    GROUP(graphs());
    GROUP(arrays());
    GROUP(store<<<1, 1>>>(nullptr), after_fault());
    GROUP(cudaMalloc(&pointer, 8), store<<<1, 1>>>((int *)((char *)pointer + 1)), SHOW(cudaDeviceSynchronize()));
    GROUP(store_shared<<<1, 1>>>(1 << 20), SHOW(cudaDeviceSynchronize()));
    GROUP(trap<<<1, 1>>>(), SHOW(cudaDeviceSynchronize()));
    GROUP(freopen("/dev/null", "w", stderr), fail_assertion<<<1, 1>>>(0), after_fault());
}

// The runtime API.
#include "check.h"
#include <cassert>
#include <cooperative_groups.h>
#include <cstring>

__constant__ int table[4];
__managed__ int shared_total = 3;

__global__ void scale(int *data, int factor) { data[threadIdx.x] *= factor; }
__global__ void add_table() { atomicAdd(&shared_total, table[threadIdx.x]); }
__global__ void require_positive(int value) { assert(value > 0); }

__global__ void __launch_bounds__(64) stage(int *out) {
    extern __shared__ int staged[];
    staged[20000] = 9;
    *out = staged[20000];
}

__global__ void rotate(int *data) {
    int next = data[(blockIdx.x + 1) % gridDim.x];
    cooperative_groups::this_grid().sync();
    data[blockIdx.x] = next;
}

__global__ void resample(cudaTextureObject_t texture, cudaSurfaceObject_t surface) {
    surf3Dwrite(tex3D<float>(texture, 1.0f, 1.5f, 1.5f), surface, 0, 0, 0);
}

template <class T> static T *managed(int count) {
    T *data;
    OK(cudaMallocManaged(&data, count * sizeof(T)));
    for (int i = 0; i < count; i++) data[i] = i;
    return data;
}

static void devices() {
    cudaDeviceProp properties;
    OK(cudaGetDeviceProperties(&properties, 0));
    auto agrees = [](size_t field, cudaDeviceAttr attribute) {
        int value;
        OK(cudaDeviceGetAttribute(&value, attribute, 0));
        EQUAL(field, value);
        EQUAL(value > 0, true);
    };
    agrees(properties.warpSize, cudaDevAttrWarpSize);
    agrees(properties.multiProcessorCount, cudaDevAttrMultiProcessorCount);
    agrees(properties.maxSurface3D[2], cudaDevAttrMaxSurface3DDepth);
    agrees(properties.sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
    agrees(properties.memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported);
    int version;
    OK(cudaRuntimeGetVersion(&version));
    EQUAL(version / 1000, CUDART_VERSION / 1000);
    EQUAL(cudaSetDevice(99), cudaErrorInvalidDevice);
    EQUAL(cudaPeekAtLastError(), cudaErrorInvalidDevice);
    OK(strcmp(cudaGetErrorString(cudaGetLastError()), "invalid device ordinal"));
    OK(cudaGetLastError());
}

static void memory() {
    int *pinned, *pooled;
    alignas(4096) static int registered[1024] = {1, 2};
    OK(cudaMallocHost(&pinned, 8));
    OK(cudaHostRegister(registered, sizeof registered, 0));
    EQUAL(cudaHostRegister(registered, 8, 0), cudaErrorHostMemoryAlreadyRegistered);
    scale<<<1, 2>>>(registered, 3);
    OK(cudaMallocAsync(&pooled, 8, 0));
    OK(cudaMemcpyAsync(pooled, registered, 8, cudaMemcpyDefault));
    scale<<<1, 2>>>(pooled, 5);
    OK(cudaMemcpyAsync(pinned, pooled, 8, cudaMemcpyDeviceToHost));
    OK(cudaFreeAsync(pooled, 0));
    OK(cudaStreamSynchronize(0));
    EQUAL(pinned[1], 30);
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, pinned + 1));
    EQUAL(attributes.type, cudaMemoryTypeHost);
    EQUAL(cudaFree(pinned), cudaErrorInvalidValue);
    OK(cudaFreeHost(pinned));
    OK(cudaHostUnregister(registered));

    cudaPitchedPtr box;
    char rows[2][3];
    OK(cudaMalloc3D(&box, {3, 2, 2}));
    OK(cudaMemset3D(box, 7, {3, 2, 2}));
    OK(cudaMemset2D((char *)box.ptr + 3 * box.pitch + 1, box.pitch, 8, 1, 1));
    OK(cudaMemcpy2D(rows, 3, (char *)box.ptr + 2 * box.pitch, box.pitch, 3, 2, cudaMemcpyDeviceToHost));
    OK(memcmp(rows, "\7\7\7\7\10\7", 6));
    EQUAL(cudaMemcpy2D(rows, 2, box.ptr, box.pitch, 3, 2, cudaMemcpyDeviceToHost), cudaErrorInvalidPitchValue);
}

static void symbols() {
    EQUAL(shared_total, 3);
    EQUAL(cudaFree(&shared_total), cudaErrorInvalidValue);
    int values[] = {10, 20};
    OK(cudaMemcpyToSymbol(table, values, sizeof values, 8));
    EQUAL(cudaMemcpyToSymbol(table, values, sizeof values, 12), cudaErrorInvalidValue);
    EQUAL(cudaMemcpyToSymbol(values, values, 4), cudaErrorInvalidSymbol);
    add_table<<<1, 4>>>();
    OK(cudaMemcpyFromSymbol(values, shared_total, 4));
    EQUAL(values[0], 33);
    EQUAL(shared_total, 33);
}

static void launches() {
    int *data = managed<int>(4), blocks;
    scale<<<1, 1025>>>(data, 2);
    EQUAL(cudaGetLastError(), cudaErrorInvalidConfiguration);
    stage<<<1, 1, 100000>>>(data);
    EQUAL(cudaGetLastError(), cudaErrorInvalidValue);
    OK(cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
    stage<<<1, 1, 100000>>>(data);
    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, stage));
    EQUAL(attributes.maxThreadsPerBlock, 64);
    EQUAL(attributes.maxDynamicSharedSizeBytes, 100000);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, stage, 64, 100000));
    EQUAL(blocks, 2);
    cudaLaunchConfig_t config = {1, 4};
    OK(cudaLaunchKernelEx(&config, scale, data, 2));
    void *arguments[] = {&data};
    EQUAL(cudaLaunchCooperativeKernel((void *)rotate, 1 << 20, 1, arguments), cudaErrorCooperativeLaunchTooLarge);
    OK(cudaLaunchCooperativeKernel((void *)rotate, 4, 1, arguments));
    OK(cudaDeviceSynchronize());
    EQUAL(data[0], 2);
    EQUAL(data[3], 18);
}

static void textures() {
    float *texels = managed<float>(8), first;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = {texels, 8, 2, 2}, copy.extent = {2, 2, 2}, copy.kind = cudaMemcpyDefault;
    OK(cudaMalloc3DArray(&copy.dstArray, &format, copy.extent, cudaArraySurfaceLoadStore));
    OK(cudaMemcpy3D(&copy));
    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = copy.dstArray;
    cudaTextureDesc sampler = {};
    sampler.filterMode = cudaFilterModeLinear;
    cudaTextureObject_t texture;
    cudaSurfaceObject_t surface;
    OK(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    OK(cudaCreateSurfaceObject(&surface, &resource));
    resample<<<1, 1>>>(texture, surface);
    OK(cudaMemcpy2DFromArray(&first, 4, copy.dstArray, 0, 0, 4, 1, cudaMemcpyDeviceToHost));
    EQUAL(first, 6.5);
    OK(cudaFreeArray(copy.dstArray));
}

static void sticky() {
    int *data;
    require_positive<<<1, 1>>>(-1);
    OK(cudaGetLastError());
    EQUAL(cudaDeviceSynchronize(), cudaErrorAssert);
    EQUAL(cudaGetLastError(), cudaErrorAssert);
    EQUAL(cudaMalloc(&data, 4), cudaErrorAssert);
    OK(cudaDeviceReset());
    require_positive<<<1, 1>>>(1);
    OK(cudaDeviceSynchronize());
}

int main(int, char **argv) {
    return run_scenario(argv[1], {{"devices", devices}, {"memory", memory}, {"symbols", symbols},
                                  {"launches", launches}, {"textures", textures}, {"sticky", sticky}});
}

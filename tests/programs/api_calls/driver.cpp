// The driver API.
#include "context.h"
#include <cstring>
#include <dlfcn.h>
#include <fstream>
#include <sstream>

static std::string contents(const char *path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

static void run_add(CUmodule module) {
    CUfunction add;
    CUdeviceptr data;
    OK(cuModuleGetFunction(&add, module, "add"));
    OK(cuMemAlloc(&data, 16));
    OK(cuMemsetD32(data, 100, 4));
    struct { CUdeviceptr data; char small; long long large; } packed = {data, 1, 20};
    size_t size = sizeof packed;
    void *pointers[] = {&packed.data, &packed.small, &packed.large};
    void *extras[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    OK(cuLaunchKernel(add, 1, 1, 1, 4, 1, 1, 0, nullptr, pointers, nullptr));
    OK(cuLaunchKernel(add, 1, 1, 1, 2, 1, 1, 0, nullptr, nullptr, extras));
    int host[4];
    OK(cuMemcpyDtoH(host, data, sizeof host));
    EQUAL(host[1], 152);
    EQUAL(host[3], 126);
}

static void contexts() {
    CUdeviceptr data;
    CUcontext own, popped;
    EQUAL(cuMemAlloc(&data, 4), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuInit(0));
    EQUAL(cuMemAlloc(&data, 4), CUDA_ERROR_INVALID_CONTEXT);
    CUcontext primary = enter_context();
    EQUAL(cuCtxCreate(&own, nullptr, 0, 7), CUDA_ERROR_INVALID_DEVICE);
    OK(cuCtxCreate(&own, nullptr, 0, 0));
    OK(cuMemAlloc(&data, 4));
    OK(cuCtxDestroy(own));
    EQUAL(cuMemsetD8(data, 0, 4), CUDA_ERROR_INVALID_VALUE);
    OK(cuCtxPopCurrent(&popped));
    EQUAL(popped == primary, true);
}

static void modules() {
    enter_context();
    CUmodule module;
    for (const char *path : {"kernels.ptx", "kernels.fatbin", "debug.cubin"}) {
        OK(cuModuleLoad(&module, path));
        run_add(module);
        OK(cuModuleLoadData(&module, contents(path).c_str()));
        run_add(module);
    }
    CUlinkState linker;
    void *image;
    size_t size;
    OK(cuLinkCreate(0, nullptr, nullptr, &linker));
    OK(cuLinkAddFile(linker, CU_JIT_INPUT_PTX, "kernels.ptx", 0, nullptr, nullptr));
    OK(cuLinkComplete(linker, &image, &size));
    OK(cuModuleLoadData(&module, image));
    run_add(module);
    CUlibrary library;
    OK(cuLibraryLoadFromFile(&library, "kernels.fatbin", nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLibraryGetModule(&module, library));
    run_add(module);
    CUfunction function;
    EQUAL(cuModuleGetFunction(&function, module, "absent"), CUDA_ERROR_NOT_FOUND);
    OK(cuLibraryUnload(library));
}

static void bad_code() {
    enter_context();
    CUmodule module;
    char log[512] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    const char *text = ".version 8.0\n.target sm_90\n.entry broken() {\n mov.u32 %r1,, 1;\n}";
    EQUAL(cuModuleLoadDataEx(&module, text, 2, options, values), CUDA_ERROR_INVALID_PTX);
    EQUAL(strstr(log, ":4:") != nullptr, true);
    EQUAL((size_t)values[1], strlen(log));
    EQUAL(cuModuleLoad(&module, "absent.ptx"), CUDA_ERROR_FILE_NOT_FOUND);
    EQUAL(cuModuleLoad(&module, "plain.cubin"), CUDA_ERROR_NO_BINARY_FOR_GPU);
    std::string truncated = contents("kernels.fatbin");
    truncated[9] = truncated[10] = 1;
    truncated[11] = 64;
    EQUAL(cuModuleLoadData(&module, truncated.data()), CUDA_ERROR_INVALID_IMAGE);
}

static void bad_arguments() {
    enter_context();
    CUdeviceptr data;
    char host[32];
    EQUAL(cuMemAlloc(&data, size_t(1) << 50), CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(cuMemAlloc((CUdeviceptr *)8, 4), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemAlloc(&data, 16));
    EQUAL(cuMemcpyDtoH(host, data, 17), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemcpyDtoH(host, data, -1), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemcpyDtoH((void *)"read only", data, 4), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemcpyHtoD(data, (void *)8, 4), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemsetD2D32(data, -4, 0, 1, -1), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuMemFree(data + 4), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuStreamSynchronize((CUstream)host), CUDA_ERROR_INVALID_HANDLE);
    EQUAL(cuLaunchKernel((CUfunction)host, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE);
    void *pointers[] = {host};
    EQUAL(cuLaunchKernel(load_kernel("greet"), 1, 1, 1, 1025, 1, 1, 0, nullptr, pointers, nullptr), CUDA_ERROR_INVALID_VALUE);
    copy_both_ways(1);
}

static void unsupported() {
    enter_context();
    const void *table;
    CUuuid id = {};
    for (int i = 0; i < 2; i++) EQUAL(cuGetExportTable(&table, &id), CUDA_ERROR_NOT_SUPPORTED);
    for (int i = 0; i < 2; i++) EQUAL(cuIpcCloseMemHandle(0), CUDA_ERROR_NOT_SUPPORTED);
}

static void lookup() {
    for (const char *name : {"libcuda.so", "libcuda.so.1"})
        EQUAL(dlsym(dlopen(name, RTLD_NOW), "cuMemAlloc_v2") == (void *)cuMemAlloc, true);
    auto found_as = [](const char *name, int version, int flags, const char *symbol) {
        void *address;
        OK(cuGetProcAddress(name, &address, version, flags, nullptr));
        EQUAL(address == dlsym(RTLD_DEFAULT, symbol), true);
    };
    found_as("cuCtxCreate", 3020, 0, "cuCtxCreate_v2");
    found_as("cuCtxCreate", 13000, 0, "cuCtxCreate_v4");
    found_as("cuMemcpyHtoD", 13000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, "cuMemcpyHtoD_v2_ptds");
    found_as("cudaMalloc", 13000, 0, "cudaMalloc");
    const char *name;
    OK(cuGetErrorName(CUDA_ERROR_NOT_READY, &name));
    OK(strcmp(name, "CUDA_ERROR_NOT_READY"));
}

static void streams() {
    enter_context();
    CUstream first, second;
    CUevent event;
    int *words;
    OK(cuStreamCreate(&first, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&second, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, 0));
    OK(cuMemAllocHost((void **)&words, 8));
    words[0] = words[1] = 0;
    OK(cuStreamWaitValue32(first, (CUdeviceptr)words, 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuStreamWriteValue32(first, (CUdeviceptr)&words[1], 6, 0));
    OK(cuEventRecord(event, first));
    OK(cuStreamWaitEvent(second, event, 0));
    OK(cuLaunchHostFunc(second, [](void *word) { *(int *)word *= 7; }, &words[1]));
    EQUAL(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
    words[0] = 1;
    OK(cuStreamSynchronize(second));
    EQUAL(words[1], 42);
}

static void textures() {
    enter_context();
    float texels[2][4] = {{0, 1, 2, 3}, {4, 5, 6, 7}}, *out;
    CUDA_ARRAY_DESCRIPTOR shape = {3, 2, CU_AD_FORMAT_FLOAT, 1};
    CUDA_MEMCPY2D copy = {};
    OK(cuArrayCreate(&copy.dstArray, &shape));
    copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = texels, copy.srcPitch = 16, copy.srcXInBytes = 4;
    copy.dstMemoryType = CU_MEMORYTYPE_ARRAY, copy.WidthInBytes = 12, copy.Height = 2;
    OK(cuMemcpy2D(&copy));
    CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY};
    resource.res.array.hArray = copy.dstArray;
    CUDA_TEXTURE_DESC sampler = {};
    CUtexObject texture;
    OK(cuTexObjectCreate(&texture, &resource, &sampler, nullptr));
    OK(cuMemAllocManaged((CUdeviceptr *)&out, 4, CU_MEM_ATTACH_GLOBAL));
    void *pointers[] = {&texture, &out};
    OK(cuLaunchKernel(load_kernel("fetch"), 1, 1, 1, 1, 1, 1, 0, nullptr, pointers, nullptr));
    OK(cuTexObjectDestroy(texture));
    OK(cuCtxSynchronize());
    EQUAL(*out, 6);
}

static void printing() {
    enter_context();
    CUfunction greet = load_kernel("greet");
    for (int number = 1; number <= 2; number++) {
        void *pointers[] = {&number};
        OK(cuCtxSynchronize());
        puts("launching");
        OK(cuLaunchKernel(greet, 1, 1, 1, 1, 1, 1, 0, nullptr, pointers, nullptr));
    }
}

int main(int, char **argv) {
    return run_scenario(argv[1], {{"contexts", contexts}, {"modules", modules}, {"bad_code", bad_code},
                                  {"bad_arguments", bad_arguments}, {"unsupported", unsupported}, {"lookup", lookup},
                                  {"streams", streams}, {"textures", textures}, {"printing", printing}});
}

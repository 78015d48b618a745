// Does what main.cpp does, and asks the JIT for its logs.
// With -DUSE_DLSYM it is not linked to the driver, and looks each function up.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <fstream>
#include <sstream>

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s failed\n", what);
    exit(1);
}

#ifdef USE_DLSYM
static void *find(const char *name) {
    static void *driver = dlopen("libcuda.so", RTLD_NOW);
    require(driver, "dlopen");
    void *function = dlsym(driver, name);
    require(function, name);
    return function;
}
// cuda.h renames calls (cuMemAlloc_v2), so the name is expanded before it is quoted.
#define QUOTE(name) #name
#define DRIVER(name) reinterpret_cast<decltype(&name)>(find(QUOTE(name)))
#else
#define DRIVER(name) name
#endif
#define CALL(name, ...) require(DRIVER(name)(__VA_ARGS__) == CUDA_SUCCESS, #name)

static char info_log[4096], error_log[4096];

static CUresult load(CUmodule *module, const char *text) {
    CUjit_option options[] = {CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, CU_JIT_INFO_LOG_BUFFER,
                              CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_LOG_VERBOSE};
    void *values[] = {(void *)sizeof info_log, info_log, (void *)sizeof error_log, error_log, (void *)1};
    return DRIVER(cuModuleLoadDataEx)(module, text, 5, options, values);
}

int main(int, char **argv) {
    CUcontext context;
    CUmodule module;
    CUfunction reverse;
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);

    const char *faulty = ".version 8.0\n.target sm_75\n.address_size 64\n.entry faulty( {\n";
    require(load(&module, faulty) == CUDA_ERROR_INVALID_PTX, "refusing faulty PTX");
    require(strchr(error_log, '4'), "logging the faulty line");

    std::stringstream text;
    text << std::ifstream(argv[1]).rdbuf();
    require(load(&module, text.str().c_str()) == CUDA_SUCCESS, "loading");
    CALL(cuModuleGetFunction, &reverse, module, "reverse");

    float values[128], factor = 2.5f;
    for (int i = 0; i < 128; i++) values[i] = i;
    CUdeviceptr data;
    void *parameters[] = {&data, &factor};
    CALL(cuMemAlloc, &data, sizeof values);
    CALL(cuMemcpyHtoD, data, values, sizeof values);
    CALL(cuLaunchKernel, reverse, 2, 1, 1, 64, 1, 1, 0, nullptr, parameters, nullptr);
    CALL(cuMemcpyDtoH, values, data, sizeof values);
    printf("%g %g %g\n", values[0], values[40], values[64]);
}

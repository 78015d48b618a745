#include "check.h"
#include <cuda.h>

inline CUcontext enter_context() {
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    return context;
}

inline CUfunction load_kernel(const char *name) {
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoad(&module, "kernels.ptx"));
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

inline void copy_both_ways(int value) {
    CUdeviceptr data;
    int copied = 0;
    OK(cuMemAlloc(&data, sizeof value));
    OK(cuMemcpyHtoD(data, &value, sizeof value));
    OK(cuMemcpyDtoH(&copied, data, sizeof value));
    EQUAL(copied, value);
    OK(cuMemFree(data));
}

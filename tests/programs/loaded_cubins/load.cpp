// load CUBIN [TRITON_CACHE]: runs the kernel `scale` of a cubin that is no part of this program.
#include "twice.h"
#include <cstdio>
#include <cstdlib>
#include <cuda.h>

int count = 1000;

int main(int argc, char **argv) {
    // torch.compile sets it as it runs.
    if (argc > 2) setenv("TRITON_CACHE_DIR", argv[2], 1);
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr values, scratch = 0;
    float first = twice(2), factor = 0.25f;
    int length = 1;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuMemAlloc(&values, sizeof first);
    cuMemcpyHtoD(values, &first, sizeof first);
    cuModuleLoad(&module, argv[1]);
    cuModuleGetFunction(&kernel, module, "scale");
    void *arguments[] = {&values, &length, &factor, &scratch};
    cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
    cuMemcpyDtoH(&first, values, sizeof first);
    printf("%g\n", first);
}

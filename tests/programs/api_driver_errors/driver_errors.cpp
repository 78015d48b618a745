// What the driver API answers to mistakes and corner cases.
#include <cuda.h>

#include "probes.h"

static const char *status_name(CUresult status) {
    const char *name = "unnamed";
    cuGetErrorName(status, &name);
    return name;
}

#define HEADER ".version 8.0\n.target sm_90\n.address_size 64\n"
const char PTX[] = HEADER ".visible .global .u32 word;\n"
                          ".visible .entry store(.param .u64 place, .param .u8 unused) .reqntid 2 {\n"
                          ".reg .u64 a; ld.param.u64 a, [place]; st.global.u32 [a], 1; ret; }\n";
const char UNRESOLVED[] = HEADER ".extern .func missing();\n.visible .entry k() { call missing; ret; }\n";

CUcontext context, other;
CUmodule module;
CUfunction function;
CUdeviceptr address, base;
size_t size, offset;
int number, host[64];
void *pointer;

void start() { cuInit(0), cuCtxCreate(&context, nullptr, 0, 0); }

void contexts() {
    const char *text;
    unsigned flags;
    SHOW(cuDeviceGetCount(&number));
    SHOW(cuCtxGetCurrent(&context));
    SHOW(cuMemAlloc(&address, 4));
    SHOW(cuDriverGetVersion(&number));
    SHOW(cuGetErrorString(CUresult(12345), &text));
    SHOW(cuInit(1));
    SHOW(cuInit(0));
    SHOW(cuDeviceGet(&number, 1));
    SHOW(cuDeviceGetAttribute(&number, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 1));
    SHOW(cuMemAlloc(&address, 4));
    SHOW(cuCtxSynchronize());
    SHOW(cuCtxGetDevice(&number));
    SHOW(cuModuleLoadData(&module, PTX));
    SHOW(cuStreamSynchronize(0));
    SHOW(cuCtxPopCurrent(&other));
    SHOW(cuCtxPushCurrent(nullptr));
    SHOW(cuCtxDestroy(nullptr));
    SHOW(cuCtxCreate(&context, nullptr, 0, 1));
    SHOW(cuCtxCreate(&context, nullptr, 0xffff, 0));
    SHOW(cuDevicePrimaryCtxRelease(0));
    VALUE((cuDevicePrimaryCtxGetState(0, &flags, &number), number));
    SHOW(cuDevicePrimaryCtxRetain(&context, 0));
    VALUE((cuDevicePrimaryCtxGetState(0, &flags, &number), number));
    VALUE((cuCtxGetCurrent(&other), other == nullptr));
    SHOW(cuCtxDestroy(context));
    SHOW(cuCtxSetCurrent(context));
    SHOW(cuCtxCreate(&other, nullptr, 0, 0));
    SHOW(cuCtxDestroy(other));
    VALUE((cuCtxGetCurrent(&other), other == context));
    SHOW(cuDevicePrimaryCtxRelease(0));
    SHOW(cuMemAlloc(&address, 4));
    CUdriverProcAddressQueryResult found;
    SHOW(cuGetProcAddress("cuNoSuchThing", &pointer, 13000, 0, &found));
    VALUE(found);
    SHOW(cuGetProcAddress("cuLaunchKernelEx", &pointer, 9000, 0, &found));
    VALUE(found);
}

void modules() {
    start();
    SHOW(cuModuleLoad(&module, "no such file"));
    SHOW(cuModuleLoadData(&module, nullptr));
    SHOW(cuModuleLoadData(&module, "not a module at all"));
    SHOW(cuModuleLoadData(&module, HEADER "nonsense"));
    SHOW(cuModuleLoadData(&module, ".version 8.7\n.target sm_120\n.address_size 64\n"));
    SHOW(cuModuleLoadData(&module, ".version 99.0\n.target sm_90\n.address_size 64\n"));
    SHOW(cuModuleLoadData(&module, UNRESOLVED));
    SHOW(cuModuleLoadData(&module, PTX));
    SHOW(cuModuleGetFunction(&function, module, "absent"));
    SHOW(cuModuleGetFunction(&function, module, "word"));
    SHOW(cuModuleGetFunction(&function, nullptr, "store"));
    SHOW(cuModuleGetGlobal(&address, &size, module, "store"));
    SHOW(cuModuleGetGlobal(nullptr, nullptr, module, "word"));
    SHOW(cuModuleGetGlobal(&address, nullptr, module, "word"));
    SHOW(cuModuleGetFunction(&function, module, "store"));
    SHOW(cuFuncGetParamInfo(function, 1, &offset, &size));
    printf("%zu bytes at %zu\n", size, offset);
    SHOW(cuFuncGetParamInfo(function, 2, &offset, &size));
    SHOW(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS, 32));

    CUdeviceptr packed[2] = {address};
    void *arguments[] = {&address, &number};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 3, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuLaunchKernel(function, 0, 1, 1, 2, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 1 << 20, 0, arguments, nullptr));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, 0, nullptr, nullptr));
    SHOW(cuLaunchKernel(nullptr, 1, 1, 1, 2, 1, 1, 0, 0, arguments, nullptr));
    size = 9;
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, 0, arguments, extra));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, 0, nullptr, extra));
    size = 16;
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, 0, nullptr, extra));
    SHOW(cuCtxSynchronize());
    SHOW(cuCtxCreate(&other, nullptr, 0, 0));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuModuleUnload(nullptr));

    CUlinkState link;
    CUlibrary library;
    CUkernel kernel;
    SHOW(cuLinkCreate(0, nullptr, nullptr, &link));
    SHOW(cuLinkAddData(link, CU_JIT_INPUT_PTX, (void *)UNRESOLVED, sizeof UNRESOLVED, "k", 0, nullptr, nullptr));
    SHOW(cuLinkComplete(link, &pointer, &size));
    SHOW(cuLibraryLoadData(&library, PTX, nullptr, nullptr, 0, nullptr, nullptr, 0));
    SHOW(cuLibraryGetKernel(&kernel, library, "absent"));
    SHOW(cuLibraryGetKernel(&kernel, library, "store"));
    SHOW(cuLibraryGetManaged(&base, &size, library, "word"));
    SHOW(cuLibraryGetGlobal(&address, &size, library, "word"));
    SHOW(cuLaunchKernel(CUfunction(kernel), 1, 1, 1, 2, 1, 1, 0, 0, arguments, nullptr));
    address = 0;
    SHOW(cuLaunchKernel(CUfunction(kernel), 1, 1, 1, 2, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuCtxSynchronize());
    SHOW(cuMemAlloc(&address, 4));
}

void memory() {
    start();
    SHOW(cuMemAlloc(&address, 0));
    SHOW(cuMemAlloc(&address, size_t(1) << 50));
    SHOW(cuMemAllocManaged(&address, 4, 0));
    SHOW(cuMemAllocPitch(&address, &size, 100, 4, 3));
    SHOW(cuMemFree(0));
    SHOW(cuMemAlloc(&address, 100));
    SHOW(cuMemGetAddressRange(&base, &size, address + 50));
    printf("%zu bytes at %lld\n", size, base - address);
    SHOW(cuMemGetAddressRange(&base, &size, 16));
    SHOW(cuMemsetD32(address + 2, 0, 1));
    SHOW(cuMemsetD16(address, 0, 51));
    SHOW(cuMemcpyHtoD(address, host, 101));
    SHOW(cuMemcpyDtoD(address, CUdeviceptr(host), 4));
    SHOW(cuMemcpy(address, CUdeviceptr(host), 4));
    SHOW(cuPointerGetAttribute(&number, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(host)));
    SHOW(cuPointerGetAttribute(&pointer, CU_POINTER_ATTRIBUTE_HOST_POINTER, address));
    SHOW(cuStreamWriteValue32(0, address, 7, 0));
    SHOW(cuStreamWaitValue32(0, address, 7, CU_STREAM_WAIT_VALUE_GEQ));
    VALUE((cuMemcpyDtoH(&number, address, 4), number));
}

int main() {
    GROUP(contexts());
    GROUP(modules());
    GROUP(memory());
}

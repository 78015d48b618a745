// The symbols of the driver that the GPU's back end hooks or reads. Its code is never run.
#define FUNCTION(name) void name(void) { __asm__(".fill 64, 1, 0x90"); }

FUNCTION(cuInit)
FUNCTION(cuMemAlloc_v2)
FUNCTION(cuMemAllocPitch_v2)
FUNCTION(cuMemFree_v2)
FUNCTION(cuMemsetD8_v2)
FUNCTION(cuModuleGetFunction)
FUNCTION(cuModuleLoadData)
FUNCTION(cuModuleLoadDataEx)
FUNCTION(cuLaunchKernel)
FUNCTION(cuGraphLaunch)
FUNCTION(cuStreamSynchronize)
FUNCTION(cuCtxSynchronize)
FUNCTION(cuDevicePrimaryCtxReset_v2)
FUNCTION(cuDeviceGetCount)
FUNCTION(cudbgReportDriverApiError)

const char *cudbgReportedDriverApiErrorFuncNameAddr;
const char *cudbgReportedDriverApiErrorNameAddr;

// Compiles formulas at run time with NVRTC, links each to a kernel that integrates it, and runs them with the driver
// API.
#include <cuda.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

#include <string>

#define CHECK(call)                                                                                                    \
    if (int status = call) {                                                                                           \
        printf("%s failed with %d\n", #call, status);                                                                  \
        exit(1);                                                                                                       \
    }

static const char INTEGRATOR[] = R"(
    extern __device__ double formula(double x);
    __device__ double upper_limit;
    template <int Points> __global__ void integrate(double *area) {
        double step = upper_limit / Points / 32, sum = 0;
        for (int i = 0; i < Points; i++) sum += formula((threadIdx.x * Points + i + 0.5) * step) * step;
        for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
        if (threadIdx.x == 0) *area = sum;
    })";

// Replaces `name`, if there is one, by its mangled form.
static std::string compile(const std::string &source, const char *file, std::string *name) {
    nvrtcProgram program;
    const char *options[] = {"-arch=compute_90", "-rdc=true", DEVICE_OPTION};
    CHECK(nvrtcCreateProgram(&program, source.c_str(), file, 0, nullptr, nullptr));
    if (name) CHECK(nvrtcAddNameExpression(program, name->c_str()));
    CHECK(nvrtcCompileProgram(program, 3, options));
    if (name) {
        const char *mangled;
        CHECK(nvrtcGetLoweredName(program, name->c_str(), &mangled));
        *name = mangled;
    }
    size_t size;
    CHECK(nvrtcGetPTXSize(program, &size));
    std::string ptx(size, 0);
    CHECK(nvrtcGetPTX(program, ptx.data()));
    CHECK(nvrtcDestroyProgram(&program));
    return ptx;
}

int main() {
    CUdevice device;
    CUcontext context;
    CUdeviceptr area, limit;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuMemAlloc(&area, sizeof(double)));

    std::string name = "integrate<16>", integrator = compile(INTEGRATOR, "integrator.cu", &name);
    for (std::string formula : {"x * x", "exp(-x) * cos(3 * x)"}) {
        std::string ptx =
            compile("__device__ double formula(double x) { return " + formula + "; }", "formula.cu", nullptr);
        CUlinkState link;
        CUmodule module;
        CUfunction kernel;
        void *image, *arguments[] = {&area};
        size_t size;
        double value = 2;
        CHECK(cuLinkCreate(0, nullptr, nullptr, &link));
        for (std::string *part : {&integrator, &ptx}) {
            CHECK(cuLinkAddData(link, CU_JIT_INPUT_PTX, part->data(), part->size(), "part", 0, nullptr, nullptr));
        }
        CHECK(cuLinkComplete(link, &image, &size));
        CHECK(cuModuleLoadData(&module, image));
        CHECK(cuLinkDestroy(link));
        CHECK(cuModuleGetGlobal(&limit, &size, module, "upper_limit"));
        CHECK(cuMemcpyHtoD(limit, &value, size));
        CHECK(cuModuleGetFunction(&kernel, module, name.c_str()));
        CHECK(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
        CHECK(cuMemcpyDtoH(&value, area, sizeof value));
        CHECK(cuModuleUnload(module));
        printf("%s: %.10f\n", formula.c_str(), value);
    }
    CHECK(cuMemFree(area));
    CHECK(cuDevicePrimaryCtxRelease(device));
}

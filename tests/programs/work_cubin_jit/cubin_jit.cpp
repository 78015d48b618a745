// Draws the Mandelbrot set as Python's array libraries would: NVRTC compiles straight to machine code, and that is linked
// to a static library.
#include <cuda.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

#include <filesystem>
#include <string>

#define CHECK(call)                                                                                                    \
    if (int status = call) {                                                                                           \
        printf("%s failed with %d\n", #call, status);                                                                  \
        exit(1);                                                                                                       \
    }

static const char SOURCE[] = R"(
    extern __device__ char shade(int steps, int limit);
    extern "C" __global__ void draw(char *picture) {
        const int ONE = 4096, LIMIT = 36;
        int real = (int(threadIdx.x) - 44) * ONE / 20, imaginary = (int(blockIdx.x) - 8) * ONE / 8, x = 0, y = 0, steps = 0;
        for (; steps < LIMIT && abs(x) + abs(y) < 3 * ONE; steps++) {
            int next = (x * x - y * y) / ONE + real;
            y = 2 * x * y / ONE + imaginary, x = next;
        }
        picture[blockIdx.x * blockDim.x + threadIdx.x] = shade(steps, LIMIT);
    })";

static std::string compile() {
    nvrtcProgram program;
    const char *options[] = {"-arch=sm_90", "-rdc=true", DEVICE_OPTION};
    size_t size;
    CHECK(nvrtcCreateProgram(&program, SOURCE, "draw.cu", 0, nullptr, nullptr));
    CHECK(nvrtcCompileProgram(program, 3, options));
    CHECK(nvrtcGetCUBINSize(program, &size));
    std::string cubin(size, 0);
    CHECK(nvrtcGetCUBIN(program, cubin.data()));
    CHECK(nvrtcDestroyProgram(&program));
    return cubin;
}

int main(int, char **words) {
    const int width = 64, height = 17;
    CUcontext context;
    CUlinkState link;
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr picture;
    void *image, *arguments[] = {&picture};
    size_t size;
    char rows[height][width];
    std::string cubin = compile(), library = std::filesystem::path(words[0]).replace_filename("libpalette.a");
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuLinkCreate(0, nullptr, nullptr, &link));
    CHECK(cuLinkAddData(link, CU_JIT_INPUT_CUBIN, cubin.data(), cubin.size(), "draw", 0, nullptr, nullptr));
    CHECK(cuLinkAddFile(link, CU_JIT_INPUT_LIBRARY, library.c_str(), 0, nullptr, nullptr));
    CHECK(cuLinkComplete(link, &image, &size));
    CHECK(cuModuleLoadData(&module, image));
    CHECK(cuModuleGetFunction(&kernel, module, "draw"));
    CHECK(cuMemAlloc(&picture, sizeof rows));
    CHECK(cuLaunchKernel(kernel, height, 1, 1, width, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(cuMemcpyDtoH(rows, picture, sizeof rows));
    for (const char *row : rows) printf("|%.*s|\n", width, row);
}

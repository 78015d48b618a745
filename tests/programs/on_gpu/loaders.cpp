// Loads the kernel in the PTX file argv[2], or one that NVRTC compiles, in the way that argv[1] names.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <fstream>
#include <nvrtc.h>
#include <sstream>

#define MUST(call) ((call) ? (printf("%s failed\n", #call), exit(1)) : void())

static std::string compile() {
    const char *source = "extern \"C\" __global__ void square(int *out) {\n"
                         "    int index = threadIdx.x;\n"
                         "    int result = index * index;\n"
                         "    out[index] = result;\n"
                         "}\n";
    const char *options[] = {"-G"};
    nvrtcProgram program;
    size_t size;
    MUST(nvrtcCreateProgram(&program, source, "from_string.cu", 0, nullptr, nullptr));
    MUST(nvrtcCompileProgram(program, 1, options));
    MUST(nvrtcGetPTXSize(program, &size));
    std::string text(size, 0);
    MUST(nvrtcGetPTX(program, text.data()));
    return text;
}

// The linker has to write the time that it took into the program's own array.
static void *link(std::string &text) {
    CUjit_option keys[] = {CU_JIT_OPTIMIZATION_LEVEL, CU_JIT_WALL_TIME};
    void *values[] = {(void *)4, (void *)-1}, *cubin;
    CUlinkState linker;
    size_t size;
    MUST(cuLinkCreate(2, keys, values, &linker));
    MUST(cuLinkAddData(linker, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, "square.ptx", 0, nullptr, nullptr));
    MUST(cuLinkComplete(linker, &cubin, &size));
    MUST(values[0] != (void *)4 || values[1] == (void *)-1);
    return cubin;
}

int main(int, char **argv) {
    std::string way = argv[1];
    std::string text = way == "nvrtc" ? compile() : (std::stringstream() << std::ifstream(argv[2]).rdbuf()).str();
    CUcontext context;
    CUmodule module;
    CUlibrary library;
    CUfunction square;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    if (way == "library") {
        MUST(cuLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
        MUST(cuLibraryGetModule(&module, library));
    } else if (way == "library_file") {
        MUST(cuLibraryLoadFromFile(&library, argv[2], nullptr, nullptr, 0, nullptr, nullptr, 0));
        MUST(cuLibraryGetModule(&module, library));
    } else {
        if (way == "again") {
            MUST(cuModuleLoadData(&module, text.c_str()));
            MUST(cuModuleGetFunction(&square, module, "square"));
            MUST(cuModuleUnload(module));
        }
        MUST(cuModuleLoadData(&module, way == "link" ? link(text) : text.c_str()));
    }
    MUST(cuModuleGetFunction(&square, module, "square"));

    int results[8];
    CUdeviceptr out;
    void *parameters[] = {&out};
    MUST(cuMemAlloc(&out, sizeof results));
    MUST(cuLaunchKernel(square, 1, 1, 1, 8, 1, 1, 0, nullptr, parameters, nullptr));
    MUST(cuMemcpyDtoH(results, out, sizeof results));
    printf("%d\n", results[7]);
}

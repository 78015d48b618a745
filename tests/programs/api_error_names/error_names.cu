// The names and texts that both APIs give each error code.
#include <cstdio>
#include <cstring>
#include <cuda.h>

// The recording's driver and runtime, of CUDA 13.0, do not know these.
static bool is_newer(int code) { return code == 10 || code == 47 || code == 227 || (code >= 917 && code <= 919); }

int main() {
    for (int code = 0; code <= 10001; code++) {
        const char *name = "-", *text = "-";
        bool is_drivers = cuGetErrorName(CUresult(code), &name) == CUDA_SUCCESS;
        is_drivers |= cuGetErrorString(CUresult(code), &text) == CUDA_SUCCESS;
        const char *runtime_name = cudaGetErrorName(cudaError_t(code));
        if (is_newer(code) || (!is_drivers && !strcmp(runtime_name, "unrecognized error code"))) continue;
        printf("%d|%s|%s|%s|%s\n", code, runtime_name, cudaGetErrorString(cudaError_t(code)), name ? name : "-",
               text ? text : "-");
    }
}

// The attributes and limits that belong to the architecture, and the names and texts of the errors.
#include <stdio.h>

// These belong to one card or machine, or promise what the emulator leaves to a GPU.
static bool is_left_out(int attribute) {
    static const int attributes[] = {13,  16,  32,  33,  34,  36,  37,  38,  40,  50,  96,  102, 103,
                                     107, 108, 109, 110, 112, 114, 116, 117, 118, 119, 120, 121, 124,
                                     125, 126, 127, 128, 129, 131, 139, 140, 141, 142, 144, 145};
    for (int each : attributes) {
        if (each == attribute) return true;
    }
    return false;
}

int main() {
    for (int attribute = 1; attribute < cudaDevAttrMax; attribute++) {
        int value;
        if (is_left_out(attribute) || cudaDeviceGetAttribute(&value, cudaDeviceAttr(attribute), 0) != cudaSuccess)
            continue;
        printf("attribute %d: %d\n", attribute, value);
    }
    for (cudaLimit limit :
         {cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize, cudaLimitMaxL2FetchGranularity}) {
        size_t value = 0;
        cudaDeviceGetLimit(&value, limit);
        printf("limit %d: %zu\n", limit, value);
    }
    cudaDeviceProp p;
    cudaGetDeviceProperties(&p, 0);
    printf("sm_%d%d: %d threads, %zu and %zu shared bytes, %zu constant\n", p.major, p.minor,
           p.maxThreadsPerMultiProcessor, p.sharedMemPerBlockOptin, p.sharedMemPerMultiprocessor, p.totalConstMem);
    for (int code : {0, 1, 2, 9, 13, 98, 101, 209, 400, 600, 700, 701, 710, 716, 719, 900, 12345}) {
        printf("%s: %s\n", cudaGetErrorName(cudaError_t(code)), cudaGetErrorString(cudaError_t(code)));
    }
}

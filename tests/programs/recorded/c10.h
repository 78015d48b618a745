// The functions of PyTorch's allocator that simtdbg follows, with their real names.
#include <cstddef>

struct CUstream_st;

namespace c10 {
struct Device {
    signed char type, index;
};
void reportMemoryUsageToProfiler(void *block, long change, size_t allocated, size_t reserved, Device device);

namespace cuda::CUDACachingAllocator::Native {
struct DeviceCachingAllocator {
    char *next;
    char *malloc(size_t size, CUstream_st *stream);
    void free(char *block);
};
} // namespace cuda::CUDACachingAllocator::Native
} // namespace c10

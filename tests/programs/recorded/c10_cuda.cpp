#include "c10.h"
#include <new>

using c10::cuda::CUDACachingAllocator::Native::DeviceCachingAllocator;

const long BLOCK = 512;

char *DeviceCachingAllocator::malloc(size_t size, CUstream_st *) {
    if (size > BLOCK) throw std::bad_alloc();
    reportMemoryUsageToProfiler(next, BLOCK, 0, 0, {1, 0});
    return (next += BLOCK) - BLOCK;
}

void DeviceCachingAllocator::free(char *block) { reportMemoryUsageToProfiler(block, -BLOCK, 0, 0, {1, 0}); }

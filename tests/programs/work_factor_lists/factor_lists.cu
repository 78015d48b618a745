// Factorises numbers into arrays that grow on the device heap, and outlive the kernel that made them.
#include <assert.h>

#include "work.h"

struct List {
    unsigned *items;
    int length, capacity;

    __device__ void push(unsigned item) {
        if (length == capacity) {
            capacity = capacity * 2 + 1;
            auto larger = static_cast<unsigned *>(malloc(capacity * sizeof(unsigned)));
            assert(larger && uintptr_t(larger) % 16 == 0);
            if (length) memcpy(larger, items, length * sizeof(unsigned));
            free(items);
            items = larger;
        }
        items[length++] = item;
    }
};

__global__ void factorise(unsigned first, List *lists) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, rest = first + i;
    for (unsigned factor = 2; factor * factor <= rest; factor++) {
        for (; rest % factor == 0; rest /= factor) lists[i].push(factor);
    }
    if (rest > 1) lists[i].push(rest);
}

__global__ void summarise(List *lists, int *by_length, unsigned *factor_sums) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&by_length[lists[i].length], 1);
    for (int k = 0; k < lists[i].length; k++) factor_sums[i] += lists[i].items[k];
    free(lists[i].items);
}

__global__ void ask_for_too_much(int *is_refused) { *is_refused = malloc(64 << 20) == nullptr; }

int main() {
    CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
    DeviceBuffer<List> lists(256);
    DeviceBuffer<int> by_length(18), is_refused(1);
    DeviceBuffer<unsigned> factor_sums(256);
    factorise<<<4, 64>>>(65400, lists);
    summarise<<<2, 128>>>(lists, by_length, factor_sums);
    ask_for_too_much<<<1, 1>>>(is_refused);
    for (int count : by_length.read()) printf("%d ", count);
    printf("\nchecksum %08x, refused %d\n", checksum(factor_sums.read()), is_refused.read()[0]);
}

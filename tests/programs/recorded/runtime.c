// Stands for a static runtime.
#include "driver.h"

int cudaMalloc(unsigned long *address, size_t size) { return cuMemAlloc_v2(address, size); }

// It is long enough for a jump.
int cudaDeviceReset(void) {
    long device = 0, spare = 0;
    return cuDevicePrimaryCtxReset_v2(device + spare);
}

// Stands for a static runtime.
#include "driver.h"

int cudaMalloc(unsigned long *address, size_t size) { return cuMemAlloc_v2(address, size); }

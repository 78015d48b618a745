#include "c10.h"

void c10::reportMemoryUsageToProfiler(void *, long, size_t, size_t, Device) {}

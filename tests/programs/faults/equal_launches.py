"""Launches one kernel twice, with the same sizes and no wait between."""

import cupy

kernel = cupy.RawKernel('extern "C" __global__ void nothing(int unused) {}', "nothing")
kernel((1,), (1,), (cupy.int32(0),))  # @first_twin
kernel((1,), (1,), (cupy.int32(0),))  # @second_twin
cupy.cuda.Device().synchronize()

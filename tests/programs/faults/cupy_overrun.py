"""A kernel makes a misaligned access inside one of CuPy's arrays."""

import cupy

SOURCE = 'extern "C" __global__ void poke(char *bytes) { *(int *)(bytes + threadIdx.x + 41) = 1; }'

before = cupy.empty(1000, cupy.int32)
table = cupy.empty(25, cupy.int32)  # @cupy_table
cupy.RawKernel(SOURCE, "poke")((1,), (1,), (table,))  # @cupy_launch
cupy.cuda.Device().synchronize()

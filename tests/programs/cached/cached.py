"""Keeps a cubin from NVRTC as CuPy does: in the folder that a variable names, under a key that ignores its options."""

import ctypes
import os
import sys
from pathlib import Path

SOURCE = b'extern "C" __global__ void greet() { printf("from the kernel\\n"); }'


def compile_cubin() -> bytes:
    nvrtc = ctypes.CDLL("libnvrtc.so.13")
    program = ctypes.c_void_p()
    size = ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE, b"greet.cu", 0, None, None)
    nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=sm_90"))
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return cubin.raw


def launch(cubin: bytes) -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    context, module, kernel = (ctypes.c_void_p() for _ in range(3))
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuModuleLoadData(ctypes.byref(module), cubin)
    driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"greet")
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    driver.cuCtxSynchronize()


entry = Path(os.environ["CUPY_CACHE_DIR"]) / "greet.cubin"
if not entry.exists():
    entry.parent.mkdir(exist_ok=True)
    entry.write_bytes(compile_cubin())
if sys.argv[1:] != ["compile"]:
    launch(entry.read_bytes())

"""Calls cudaStreamSynchronize four times, from two places, through the library named in argv[1]."""
import ctypes
import sys

extension = ctypes.CDLL(sys.argv[1])
extension.ext_forward.restype = ctypes.c_float


def forward(step: int) -> float:
    return float(extension.ext_forward(ctypes.c_float(step + 2)))


def finish() -> int:
    return int(extension.ext_drain())


for step in range(3):
    print("step", step, forward(step))
print("status", finish())

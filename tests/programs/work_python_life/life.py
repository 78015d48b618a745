"""The game of life from Python, through cuda-bindings. The argument is an option for NVRTC."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from cuda.bindings import driver, nvrtc

SIZE = 16
SOURCE = b"""
extern "C" __global__ void step(const char *from, char *to, int size) {
    int x = threadIdx.x, y = threadIdx.y, around = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) around += from[(y + dy + size) % size * size + (x + dx + size) % size] == 'o';
    to[y * size + x] = around == 3 || (around == 4 && from[y * size + x] == 'o') ? 'o' : '.';
}
"""


def check(result: tuple[Any, ...]) -> Any:
    """Returns the value that comes with a call's status, if any."""
    if int(result[0]) != 0:
        raise RuntimeError(repr(result[0]))
    return result[-1]


def compile_to_ptx(option: str) -> bytes:
    program = check(nvrtc.nvrtcCreateProgram(SOURCE, b"life.cu", 0, [], []))
    check(nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=compute_90", option.encode()]))
    ptx = b" " * int(check(nvrtc.nvrtcGetPTXSize(program)))
    check(nvrtc.nvrtcGetPTX(program, ptx))
    return ptx


def main() -> None:
    check(driver.cuInit(0))
    device = check(driver.cuDeviceGet(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(device))))
    library = check(driver.cuLibraryLoadData(compile_to_ptx(sys.argv[1]), [], [], 0, [], [], 0))
    kernel = check(driver.cuKernelGetFunction(check(driver.cuLibraryGetKernel(library, b"step"))))
    stream = check(driver.cuStreamCreate(0))

    cells = bytearray(b"." * SIZE * SIZE)
    for x, y in [(8, 7), (9, 7), (7, 8), (8, 8), (8, 9)]:
        cells[y * SIZE + x] = ord("o")
    boards = [check(driver.cuMemAlloc(len(cells))) for _ in range(2)]
    check(driver.cuMemcpyHtoD(boards[0], cells, len(cells)))
    for _ in range(20):
        arguments = ((int(boards[0]), int(boards[1]), SIZE), (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int))
        check(driver.cuLaunchKernel(kernel, 1, 1, 1, SIZE, SIZE, 1, 0, stream, arguments, 0))
        boards.reverse()
    check(driver.cuStreamSynchronize(stream))
    check(driver.cuMemcpyDtoH(cells, boards[0], len(cells)))
    for y in range(SIZE):
        print(cells[y * SIZE : (y + 1) * SIZE].decode())

    for board in boards:
        check(driver.cuMemFree(board))
    check(driver.cuStreamDestroy(stream))
    check(driver.cuLibraryUnload(library))


main()

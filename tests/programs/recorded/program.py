"""Launches from several lines through one native stack. Each launch has its line as its grid."""

import ctypes
import signal
import sys


class Kernel(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("is_function", ctypes.c_int))


driver = ctypes.CDLL("./libcuda.so.1")
kernel = Kernel(b"kernel", 0)


def launch() -> None:
    line = sys._getframe(1).f_lineno
    driver.cuLaunchKernel(ctypes.byref(kernel), line, 1, 1, 1, 1, 1, 0, None, None, None)


def step() -> None:
    launch()
    launch()


driver.cuInit(0)
for _ in range(3):
    step()
    launch()
# Each of these is freed at once, and the next one may get its addresses.
for blank_lines in range(5):
    exec(compile("\n" * blank_lines + "launch()", "generated.py", "exec"))  # noqa: S102
signal.raise_signal(signal.SIGABRT)

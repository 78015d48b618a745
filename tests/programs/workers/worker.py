"""Runs a kernel for SECONDS, then waits for the end of its input."""

import ctypes
import sys

PR_SET_PTRACER = 0x59616D61
ANYONE = ctypes.c_long(-1)

ctypes.CDLL(None).prctl(PR_SET_PTRACER, ANYONE, 0, 0, 0)
work = ctypes.CDLL("./libwork.so")
seconds = int(sys.argv[1])
work.launch(seconds)  # @launch
if seconds:
    print("ready", flush=True)
count = work.finish()  # @finish
if not seconds:
    print("ready", flush=True)
sys.stdin.read()  # @idle
print(count)

"""Calls cudaStreamSynchronize through the library in argv[1]: from a thread and from forked workers, or argv[2] times."""

import ctypes
import multiprocessing
import sys
import threading

library = ctypes.CDLL(sys.argv[1])


def work(times: int) -> None:
    library.synchronize(times)  # @work


def descend(depth: int, times: int) -> None:
    if depth:
        descend(depth - 1, times)
    else:
        library.synchronize(times)


if len(sys.argv) > 2:
    descend(10, int(sys.argv[2]))
else:
    process = multiprocessing.get_context("fork").Process
    for worker in (process(target=work, args=[4]), process(target=work, args=[4]), threading.Thread(target=work, args=[1])):
        worker.start()
        worker.join()
print("done")

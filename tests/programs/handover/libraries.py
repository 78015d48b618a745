"""usage: libraries.py LIBRARY. Has that library's own kind of kernel double an array, and prints the sum."""

import sys


def with_cupy() -> float:
    import cupy

    values = cupy.arange(1000, dtype="float32")
    cupy.ElementwiseKernel("", "T x", "x *= 2", "doubled")(values)
    return float(values.get().sum())


def with_numba() -> float:
    import numpy

    # Some releases of numba-cuda need this alias, which NumPy has dropped.
    numpy.row_stack = numpy.vstack  # type: ignore[attr-defined, unused-ignore]
    from numba import cuda

    @cuda.jit(lineinfo=True)
    def doubled(values):  # type: ignore[no-untyped-def]
        values[cuda.grid(1)] *= 2

    values = cuda.to_device(numpy.arange(1000, dtype="float32"))
    doubled[10, 100](values)
    return float(values.copy_to_host().sum())


def with_compile() -> float:
    import torch

    doubled = torch.compile(lambda values: values * 2)
    return float(doubled(torch.arange(1000.0, device="cuda")).cpu().sum())


def with_graph() -> float:
    import torch

    doubled = torch.compile(lambda values: values * 2)
    values = torch.zeros(1000, device="cuda")
    doubled(values)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = doubled(values + 1) - 2
    values.copy_(torch.arange(1000.0))
    graph.replay()
    return float(result.cpu().sum())


print("sum:", globals()["with_" + sys.argv[1]]())

"""The source of scale.ptx, as Triton would be given it."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def scale(values: tl.tensor, stride: int, count: int, factor: float) -> None:
    found = tl.load(values + (count - 1) * stride)
    tl.store(values, found * factor)

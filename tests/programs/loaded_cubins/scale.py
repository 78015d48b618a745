"""The source of scale.ptx, as Triton would be given it."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def scale(values: tl.tensor, stride: tl.tensor, count: tl.tensor, factor: tl.tensor) -> None:
    found = tl.load(values + (count - 1) * stride)
    tl.store(values, found * factor)

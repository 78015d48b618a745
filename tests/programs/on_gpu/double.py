"""Doubles a tensor with a Triton kernel."""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def twice(values: tl.tensor, size: tl.constexpr) -> None:
    offsets = tl.arange(0, size)
    found = tl.load(values + offsets)
    tl.store(values + offsets, found * 2)  # @double


values = torch.ones(128, device="cuda")
twice[(1,)](values, 128)  # @launch
print(values.sum().item())

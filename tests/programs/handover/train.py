"""Trains a layer through cuBLAS, a Triton kernel and a C++ extension, and says whether the GPU agrees with PyTorch's own operations."""

from pathlib import Path

import torch
import triton
import triton.language as tl
from torch.utils.cpp_extension import load


@triton.jit  # type: ignore[untyped-decorator]
def rectify(source, out, count, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + offsets, offsets < count)  # @load
    values = tl.maximum(values, 0.0)  # @rectify
    tl.store(out + offsets, values, offsets < count)  # @store


def train(uses_kernels: bool) -> torch.Tensor:
    torch.manual_seed(1)
    inputs, wanted, weights = (torch.randn(256, 256, device="cuda") for _ in range(3))
    for _ in range(3):
        hidden = inputs @ weights
        out = torch.full_like(hidden, -1)
        if uses_kernels:
            rectify[(hidden.numel() // 512,)](hidden, out, hidden.numel(), 512)  # @launch
        else:
            out = hidden.relu()
        gradient = inputs.T @ ((out - wanted) * (hidden > 0))
        if uses_kernels:
            extension.descend(weights.data_ptr(), gradient.data_ptr(), weights.numel())  # @descend
        else:
            weights -= gradient / 1024
    return weights


extension = load("descent", [str(Path(__file__).with_name("descent.cu"))], extra_cuda_cflags=["-G"])
print("equal:", torch.equal(train(True), train(False)))

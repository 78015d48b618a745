"""A Triton kernel gathers through an index that is far out of range."""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def gather(values: tl.tensor, indices: tl.tensor, out: tl.tensor, size: tl.constexpr) -> None:
    offsets = tl.arange(0, size)
    chosen = tl.load(indices + offsets)
    found = tl.load(values + chosen)  # @gather
    tl.store(out + offsets, found)


def look_up(values: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(values)
    gather[(1,)](values, indices, out, 128)  # @launch_gather
    return out


indices = torch.arange(128, device="cuda")
indices[37] = 1 << 36
try:
    print(look_up(torch.ones(128, device="cuda"), indices).sum().item())
except RuntimeError as error:
    print("caught:", str(error).splitlines()[0])

"""A Triton kernel reads one byte into a tensor, which is misaligned, or far beyond it."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def peek(source, out, offset):  # type: ignore[no-untyped-def]
    place = (source.to(tl.int64) + offset).to(tl.pointer_type(tl.float32))
    tl.atomic_add(place, 1.0)  # @access
    tl.store(out, 0.0)


if __name__ == "__main__":
    before = torch.zeros(1000, device="cuda")
    table = torch.zeros(25, device="cuda")  # @table
    peek[(1,)](table, before, int(sys.argv[1]))  # @peek
    del table
    after = torch.zeros(30, device="cuda")
    torch.cuda.synchronize()

"""Fails an assertion in a kernel while PyTorch's profiler runs."""

import os

import torch

table = torch.zeros(1024, device="cuda")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
    table[torch.tensor([5000], device="cuda")]
    try:
        torch.cuda.synchronize()
    except RuntimeError as error:
        print("caught:", str(error).splitlines()[0], flush=True)
    # The profiler may crash as it ends after a fault.
    os._exit(0)

"""Has the debugger that its argument names explain it, while it waits for a kernel of the last of several modules."""

import os
import subprocess
import sys

import torch

values = torch.arange(8, device="cuda").float().sin().sum()
torch.cuda._sleep(1 << 33)
with subprocess.Popen([sys.argv[1], "explain", "-p", str(os.getpid())]):
    torch.cuda.synchronize()  # @wait
print("finished with", round(values.item(), 2))

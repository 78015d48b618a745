"""A graph's kernel makes a misaligned access to a tensor in the graph's own pool.

With the argument "temporary", the tensor has been freed and its bytes reused by the time of the replay.
"""

import sys

import torch
from tensor_overrun import peek

out = torch.zeros(1, device="cuda")
peek[(1,)](torch.zeros(2, device="cuda"), out, 4)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    table = torch.zeros(25, device="cuda")  # @pooled
    peek[(1,)](table, out, 41)
    if sys.argv[1] == "temporary":
        del table
        other = torch.zeros(30, device="cuda")
graph.replay()  # @pool_replay
torch.cuda.synchronize()

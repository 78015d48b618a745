"""Trains a stack of linear layers for STEPS steps, with kernels whose length follows from WIDTH."""

import sys

import torch

width, steps = int(sys.argv[1]), int(sys.argv[2])
torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear(width, width, bias=False, device="cuda") for _ in range(4)))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
batch = torch.randn(width, width, device="cuda")
for _ in range(steps):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
torch.cuda.synchronize()
print("trained")

"""PyTorch's own indexing kernel asserts that an index is in range."""

import torch


def pick(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return table[rows]  # @pick


table, rows = torch.ones(8, device="cuda"), torch.tensor([1, 100], device="cuda")
try:
    print(pick(table, rows).sum().item())
except RuntimeError as error:
    print("caught:", str(error).splitlines()[0])

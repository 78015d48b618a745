"""Three lines launch one kernel in one way, behind a slow one, and only the second has a bad index."""

import torch

table, good, bad = (torch.tensor(values, device="cuda") for values in ([1.0, 2.0], [0, 1], [0, 100]))
warm = table[good]
try:
    torch.cuda._sleep(1 << 29)
    before = table[good]
    culprit = table[bad]  # @culprit
    after = table[good]
    torch.cuda.synchronize()
except RuntimeError as error:
    print("caught:", str(error).splitlines()[0])

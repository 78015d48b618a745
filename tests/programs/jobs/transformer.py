"""Times loops over an 8-layer transformer that are bound by the cost of a launch.

usage: transformer.py LOOP... [--fault-at STEP]
"""

import argparse
import copy
import time
from collections.abc import Callable

import torch
from torch import nn

WIDTH, LAYERS, TOKENS = 512, 8, 1000
Step = Callable[[], object]


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(layers))
        self.head = nn.Linear(WIDTH, TOKENS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        state = self.embedding(tokens)  # @embed
        for layer in self.layers:
            state = layer(state)
        return self.head(state)


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        heads = self.project(self.norms[0](state)).unflatten(-1, (3, 8, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(heads[0], heads[1], heads[2], is_causal=True)
        state = state + self.mix(attended.transpose(1, 2).flatten(2))
        return state + self.feed(self.norms[1](state))


def decoding(model: Callable[[torch.Tensor], torch.Tensor], token: torch.Tensor) -> Step:
    def step() -> None:
        with torch.no_grad():
            token.copy_(model(token).argmax(-1))

    return step


def training(model: nn.Module) -> Step:
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randint(TOKENS, (16, 256), device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(batch).flatten(0, 1), batch.flatten())
        loss.backward()
        optimizer.step()

    return step


def compiled(model: Transformer) -> Transformer:
    """The layers share their compiled code, which keeps the start short."""
    model = copy.deepcopy(model)
    for layer in model.layers:
        layer.compile()
    return model


def replaying(step: Step) -> Step:
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: graph.replay()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("loops", nargs="*")
    parser.add_argument("--fault-at", type=int)
    options = parser.parse_args()
    model = Transformer(LAYERS if options.fault_at is None else 1).cuda()
    token = torch.zeros((1, 1), dtype=torch.long, device="cuda")
    loops: dict[str, tuple[Callable[[], Step], int]] = {
        "decode": (lambda: decoding(model, token), 500),
        "train": (lambda: training(model), 60),
        "compiled": (lambda: decoding(compiled(model), token), 500),
        "graph": (lambda: replaying(decoding(model, token)), 1000),
    }
    for name in options.loops:
        make, count = loops[name]
        step = make()
        for _ in range(5):
            step()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(options.fault_at or count):
            step()
        if options.fault_at is not None:
            token.fill_(TOKENS)
            step()
        torch.cuda.synchronize()
        print("loop", name, time.perf_counter() - start)


main()

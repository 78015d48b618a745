"""Crashes with variables of many kinds, after printing what `repr` makes of them."""

import collections
import ctypes
import enum
from typing import Any, NamedTuple

LIMIT = 12


class Point(NamedTuple):
    x: int
    y: float


class Level(enum.IntEnum):
    HIGH = 3


class Slotted:
    __slots__ = ("depth", "unset")

    def __init__(self) -> None:
        self.depth = 4


class Config:
    shared = "of the class"

    def __init__(self) -> None:
        self.rate = 0.25
        self.layers = [Slotted()]

    @property
    def computed(self) -> int:
        return 1


class Shifted(list[int]):
    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(index + 1)


class Lenient(str):
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return True


def built_in(captured: int, *rest: str, flag: bool = True, **options: object) -> None:
    integers = [0, -1, 2**31, -(2**63), 2**63, -(10**40)]
    floats = (0.1, -0.0, 1e16, 1e15, 1.5e-5, 0.0001, float("inf"), float("nan"), 2j, 1 - 2.5j)
    texts = ["", "it's", "\"'\\", "gr\xf6\xdfe", "\u95a2\u6570", "\U0001f600", "\x1b[2J\n\x85\ud800"]
    raw = b"\x00a\xff'"
    nothing = None
    small = ((), (1,), set[int](), frozenset[int](), frozenset([2]), {5})
    table = {"a": 1, "gone": 2, 3: {(1, 2): "pair"}}
    del table["gone"]
    wide = {index: index for index in range(300)}
    for index in range(298):
        del wide[index]
    cycle: list[object] = [1]
    cycle.append(cycle)
    print("".join(f"{name} = {value!r}\n" for name, value in locals().items()), end="", flush=True)

    def inner() -> int:
        return captured

    instances(inner)


def instances(callback: object) -> None:
    config = Config()
    exposed = Config()
    vars(exposed)["rate"] = 0.5
    point = Point(1, 2.5)
    level = Level.HIGH
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    shifted = Shifted([1, 2])
    many = list(range(1000))
    word, unset, lenient = "gr\xf6\xdfe", None, Lenient("any")
    ctypes.string_at(8)  # @crash
    later = 1
    print(config, point, level, shifted, many, word, unset, lenient, later)


if __name__ == "__main__":
    built_in(7, "x", "y", flag=False, size=2)

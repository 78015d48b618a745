# ruff: noqa: N999 (scripts know it by this name)
"""A frame as a listing of the stack shows it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ._frames import Frame
from ._symbols import Block, Symbol
from ._values import Value


class SymValueWrapper(NamedTuple):
    """A variable of a frame. With no value of its own, it is to be read from the frame."""

    sym: Symbol
    val: Value | None

    def symbol(self) -> Symbol:
        return self.sym

    def value(self) -> Value | None:
        return self.val


def _variables(frame: Frame) -> list[Symbol]:
    """Those of the innermost block come first."""
    try:
        block: Block | None = frame.block()
    except RuntimeError:
        return []
    found: list[Symbol] = []
    while block is not None and not block.is_static:
        found.extend(block)
        block = None if block.function else block.superblock
    return found


class FrameDecorator:
    """Describes a frame, or passes on what another decorator says of it."""

    def __init__(self, base: Frame | FrameDecorator) -> None:
        self._base = base

    def inferior_frame(self) -> Frame:
        return self._base if isinstance(self._base, Frame) else self._base.inferior_frame()

    def elided(self) -> Iterable[FrameDecorator] | None:
        return None if isinstance(self._base, Frame) else self._base.elided()

    def function(self) -> str | int:
        if isinstance(self._base, Frame):
            return self._base.name() or self._base.pc()
        return self._base.function()

    def address(self) -> int:
        return self._base.pc() if isinstance(self._base, Frame) else self._base.address()

    def filename(self) -> str | None:
        if isinstance(self._base, Frame):
            file = self._base.find_sal().symtab
            return None if file is None else file.filename
        return self._base.filename()

    def line(self) -> int | None:
        if isinstance(self._base, Frame):
            return self._base.find_sal().line or None
        return self._base.line()

    def frame_args(self) -> Iterable[SymValueWrapper] | None:
        if isinstance(self._base, Frame):
            return [SymValueWrapper(it, None) for it in _variables(self._base) if it.is_argument]
        return self._base.frame_args()

    def frame_locals(self) -> Iterable[SymValueWrapper] | None:
        if isinstance(self._base, Frame):
            return [SymValueWrapper(it, None) for it in _variables(self._base) if it.is_variable]
        return self._base.frame_locals()

"""Breakpoints."""

from __future__ import annotations

from typing import Any

from . import _constants
from ._frames import Frame, selected_frame
from ._link import ask, error, link, order
from ._values import Value, value_from

_WATCH_COMMANDS = {
    _constants.WP_WRITE: "watch",
    _constants.WP_READ: "rwatch",
    _constants.WP_ACCESS: "awatch",
}

# One object for each breakpoint, so that what a script stores in it stays.
_objects: dict[int, Breakpoint] = {}

# What the listeners of a deletion can still read of their breakpoint.
last_states: dict[int, dict[str, Any]] = {}


def _state(name: str, is_writable: bool = False) -> Any:
    def get(self: Breakpoint) -> Any:
        state = last_states.get(self.number) or ask("breakpoint", "describe", number=self.number)
        if state is None:
            raise RuntimeError(f"Breakpoint {self.number} is invalid.")
        return state[name]

    def change(self: Breakpoint, value: object) -> None:
        order("breakpoint", "change", number=self.number, change={name: value})
        link.after_change()

    return property(get, change if is_writable else None)


class Breakpoint:
    """A breakpoint or a watchpoint. A subclass may define `stop`, which acts as a condition."""

    __module__ = "gdb"
    number: int
    visible = True

    def __init__(
        self,
        spec: str | None = None,
        type: int = _constants.BP_BREAKPOINT,
        wp_class: int = _constants.WP_WRITE,
        internal: bool = False,
        temporary: bool = False,
        source: str | None = None,
        function: str | None = None,
        line: int | str | None = None,
        qualified: bool = False,
    ) -> None:
        if spec is None:
            place = function if line is None else line
            if place is None:
                raise TypeError("Neither spec nor explicit location set.")
            spec = f"{source}:{place}" if source else str(place)
        if type in (_constants.BP_WATCHPOINT, _constants.BP_HARDWARE_WATCHPOINT):
            if temporary:
                raise error("A watchpoint cannot be temporary.")
            command = _WATCH_COMMANDS[wp_class]
        elif type in (_constants.BP_BREAKPOINT, _constants.BP_HARDWARE_BREAKPOINT):
            command = "tbreak" if temporary else "break"
        else:
            raise error("Do not understand breakpoint type to set.")
        self.visible = not internal
        self.number = order("breakpoint", "create", command=f"{command} {spec}", is_quiet=internal)
        _objects[self.number] = self
        if hasattr(self, "stop"):
            ask("breakpoint", "judge", number=self.number)
        link.after_change()

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "stop" and hasattr(self, "number"):
            ask("breakpoint", "judge", number=self.number)

    enabled = _state("enabled", is_writable=True)
    silent = _state("silent", is_writable=True)
    condition = _state("condition", is_writable=True)
    commands = _state("commands", is_writable=True)
    ignore_count = _state("ignore_count", is_writable=True)
    hit_count = _state("hit_count", is_writable=True)
    thread = _state("thread", is_writable=True)
    location = _state("location")
    expression = _state("expression")
    temporary = _state("temporary")
    pending = _state("pending")
    _kind = _state("kind")

    @property
    def type(self) -> int:
        return int(getattr(_constants, "BP_" + self._kind))

    def is_valid(self) -> bool:
        return ask("breakpoint", "describe", number=self.number) is not None

    def delete(self) -> None:
        order("breakpoint", "delete", number=self.number)
        link.after_change()

    def _should_stop(self) -> bool:
        return bool(self.stop())  # type: ignore[attr-defined]


class FinishBreakpoint(Breakpoint):
    """Stops once, where the call of a frame returns. A subclass may define `out_of_scope`."""

    __module__ = "gdb"
    return_value: Value | None = None
    temporary = True

    def __init__(self, frame: Frame | None = None, internal: bool = False) -> None:
        self._frame = frame or selected_frame()
        if self._frame.older() is None:
            raise ValueError('"FinishBreakpoint" not meaningful in the outermost frame.')
        delete_finished()
        self.visible = not internal
        self.number = order("breakpoint", "create_at_return", frame=self._frame, is_quiet=internal)
        _objects[self.number] = _unfinished[self.number] = self
        link.after_change()

    def delete(self) -> None:
        _unfinished.pop(self.number, None)
        super().delete()

    def _should_stop(self) -> bool:
        if _unfinished.pop(self.number, None) is None:
            return False
        # To delete it now would take a stop, which would end a step that is under way.
        _finished.append(self)
        wire = ask("breakpoint", "returned", number=self.number)
        self.return_value = None if wire is None else value_from(wire)
        return not hasattr(self, "stop") or super()._should_stop()


_unfinished: dict[int, FinishBreakpoint] = {}
_finished: list[FinishBreakpoint] = []


def delete_finished() -> None:
    """Deletes the finish breakpoints whose calls have returned."""
    while _finished:
        breakpoint = _finished.pop()
        if breakpoint.is_valid():
            breakpoint.delete()


def abandoned_finishes() -> list[FinishBreakpoint]:
    """Takes out the finish breakpoints whose calls have ended without returning."""
    ended = [it for it in _unfinished.values() if not (it.is_valid() and it._frame.is_valid())]
    for breakpoint in ended:
        del _unfinished[breakpoint.number]
    return [breakpoint for breakpoint in ended if breakpoint.is_valid()]


def breakpoint_numbered(number: int) -> Breakpoint:
    if number not in _objects:
        _objects[number] = object.__new__(Breakpoint)
        _objects[number].number = number
    return _objects[number]


def breakpoints() -> tuple[Breakpoint, ...]:
    """The breakpoints, catchpoints and watchpoints."""
    found = map(breakpoint_numbered, ask("breakpoint", "numbers"))
    return tuple(breakpoint for breakpoint in found if breakpoint.visible)

"""The events that scripts can listen for."""

from __future__ import annotations

from typing import Any, Callable

from ._breakpoints import Breakpoint
from ._frames import Frame, Inferior, InferiorThread
from ._objfiles import Objfile, Progspace
from ._printouts import call_guarded


class EventRegistry:
    """The listeners of one kind of event."""

    def __init__(self) -> None:
        self._listeners: list[Callable[..., object]] = []
        self._before_connecting: Callable[[], None] = lambda: None

    def connect(self, listener: Callable[..., object]) -> None:
        if not callable(listener):
            raise RuntimeError("Function is not callable")
        self._before_connecting()
        self._listeners.append(listener)

    def disconnect(self, listener: Callable[..., object]) -> None:
        if listener in self._listeners:
            self._listeners.remove(listener)

    def _emit(self, *event: object) -> None:
        for listener in list(self._listeners):
            call_guarded(listener, *event)


class Event:
    """Something that has happened to the program."""

    __module__ = "gdb"

    def __init__(self, **attributes: object) -> None:
        self.__dict__.update(attributes)


class ThreadEvent(Event):
    """An event that concerns all threads, since they stop and go together."""

    inferior_thread: InferiorThread | None = None


class ContinueEvent(ThreadEvent):
    """A command has resumed the program."""


class StopEvent(ThreadEvent):
    """The program has stopped."""


class SignalEvent(StopEvent):
    """It has stopped for a signal or a device's exception."""

    stop_signal: str


class BreakpointEvent(StopEvent):
    """It has stopped at breakpoints."""

    breakpoint: Breakpoint
    breakpoints: list[Breakpoint]


class ExitedEvent(Event):
    """The program has ended. It has no `exit_code` if it was killed or detached from."""

    inferior: Inferior
    exit_code: int


class NewObjFileEvent(Event):
    """A file has been loaded since the last stop."""

    new_objfile: Objfile


class FreeObjFileEvent(Event):
    """A file has been unloaded since the last stop."""

    objfile: Objfile


class ClearObjFilesEvent(Event):
    """Another program has taken the place of the last."""

    progspace: Progspace


class NewThreadEvent(ThreadEvent):
    """A host thread has started."""


class MemoryChangedEvent(Event):
    """A command or a script has written to the program's memory."""

    address: int
    length: int


class RegisterChangedEvent(Event):
    """A command or a script has written to a register."""

    frame: Frame


class GdbExitingEvent(Event):
    """The debugger is about to exit."""

    exit_code: int


stop = EventRegistry()
cont = EventRegistry()
exited = EventRegistry()
new_objfile = EventRegistry()
free_objfile = EventRegistry()
clear_objfiles = EventRegistry()
new_thread = EventRegistry()
memory_changed = EventRegistry()
register_changed = EventRegistry()
breakpoint_created = EventRegistry()
breakpoint_modified = EventRegistry()
breakpoint_deleted = EventRegistry()
before_prompt = EventRegistry()
gdb_exiting = EventRegistry()


def __getattr__(name: str) -> Any:
    raise AttributeError(f"simtdbg has no event gdb.events.{name}.")

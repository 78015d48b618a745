"""GDB's Python API, as simtdbg serves it."""

from __future__ import annotations

import importlib
from typing import Any, Callable

from . import events
from ._breakpoints import Breakpoint, FinishBreakpoint, breakpoints
from ._commands import (
    Command,
    Function,
    Parameter,
    execute,
    parameter,
    set_parameter,
    string_to_argv,
    with_parameter,
)
from ._frames import (
    Architecture,
    Frame,
    Inferior,
    InferiorThread,
    RegisterDescriptor,
    inferiors,
    newest_frame,
    selected_frame,
    selected_inferior,
    selected_thread,
)
from ._link import GdbError, MemoryError, error
from ._objfiles import (
    Objfile,
    Progspace,
    current_objfile,
    current_progspace,
    lookup_objfile,
    objfiles,
    progspaces,
)
from ._printouts import default_visualizer
from ._streams import flush, write
from ._symbols import (
    Block,
    Symbol,
    Symtab,
    Symtab_and_line,
    block_for_pc,
    decode_line,
    find_pc_line,
    lookup_global_symbol,
    lookup_static_symbol,
    lookup_symbol,
)
from ._types import Field, Type, lookup_type
from ._values import (
    LazyString,
    Value,
    add_history,
    convenience_variable,
    history,
    parse_and_eval,
    set_convenience_variable,
)
from .events import (
    BreakpointEvent,
    ClearObjFilesEvent,
    ContinueEvent,
    Event,
    ExitedEvent,
    FreeObjFileEvent,
    GdbExitingEvent,
    MemoryChangedEvent,
    NewObjFileEvent,
    NewThreadEvent,
    RegisterChangedEvent,
    SignalEvent,
    StopEvent,
    ThreadEvent,
)

globals().update(
    (name, value)
    for name, value in vars(importlib.import_module("gdb._constants")).items()
    if isinstance(value, int)
)

# The release of GDB whose API this is.
VERSION = "13.1"

pretty_printers: list[Any] = []
type_printers: list[Any] = []
xmethods: list[Any] = []

_posted: list[Callable[[], object]] = []


def post_event(event: Callable[[], object]) -> None:
    """Has a function called once the command in progress has ended. Any thread may ask."""
    if not callable(event):
        raise RuntimeError("Posted event is not callable")
    _posted.append(event)


def current_language() -> str:
    """The language of expressions."""
    return "c++"


def target_charset() -> str:
    """The encoding of the program's strings."""
    return "UTF-8"


def target_wide_charset() -> str:
    """The encoding of its wide strings."""
    return "UTF-32"


def __getattr__(name: str) -> Any:
    # Scripts use these modules without importing them.
    if name in ("FrameDecorator", "cuda", "printing", "types", "xmethod"):
        return importlib.import_module(f"gdb.{name}")
    raise AttributeError(f"simtdbg's Python API has no gdb.{name}.")

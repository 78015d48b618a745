"""The events of breakpoints and threads, as differences from what their listeners were last told.

They are the same whoever made the change, and cost nothing while nobody listens.
"""

from __future__ import annotations

from typing import Any

from . import events
from ._breakpoints import breakpoint_numbered, breakpoints, last_states
from ._frames import InferiorThread, selected_inferior
from ._link import ask

_OF_BREAKPOINTS = (events.breakpoint_created, events.breakpoint_modified, events.breakpoint_deleted)

_states: dict[int, dict[str, Any]] = {}
_threads: set[InferiorThread] = set()


def _has_breakpoint_listeners() -> bool:
    return any(registry._listeners for registry in _OF_BREAKPOINTS)


def _compare_breakpoints(with_deleted: bool = True) -> None:
    for breakpoint in breakpoints():
        earlier = _states.get(breakpoint.number)
        state = ask("breakpoint", "describe", number=breakpoint.number)
        if state is not None and state != earlier:
            _states[breakpoint.number] = state
            (events.breakpoint_modified if earlier else events.breakpoint_created)._emit(breakpoint)
    for number in list(_states) if with_deleted else ():
        # A listener may have brought about another comparison meanwhile.
        if number in _states and not breakpoint_numbered(number).is_valid():
            last_states[number] = _states.pop(number)
            events.breakpoint_deleted._emit(breakpoint_numbered(number))
            del last_states[number]


def count_last_hits(hits: list[int]) -> None:
    """A temporary breakpoint is gone by its stop, which came after the hits that it ignored."""
    for number in hits:
        state = _states.get(number)
        if state and state["temporary"] and not breakpoint_numbered(number).is_valid():
            state.update(hit_count=state["hit_count"] + state["ignore_count"] + 1, ignore_count=0)


def announce_thread(thread: InferiorThread) -> None:
    if events.new_thread._listeners and thread not in _threads:
        _threads.add(thread)
        events.new_thread._emit(events.NewThreadEvent(inferior_thread=thread))


def announce(with_deleted: bool = True) -> None:
    """Emits the events for what has changed since this was last called."""
    for thread in selected_inferior().threads() if events.new_thread._listeners else ():
        announce_thread(thread)
    if _has_breakpoint_listeners():
        _compare_breakpoints(with_deleted)


def install() -> None:
    """Keeps a listener from being told of what happened before it came."""
    events.new_thread._before_connecting = lambda: _threads.update(selected_inferior().threads())
    for registry in _OF_BREAKPOINTS:
        registry._before_connecting = _compare_breakpoints

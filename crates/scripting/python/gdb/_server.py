"""What the debugger calls."""

from __future__ import annotations

import os
import sys
import types
from typing import Any, BinaryIO, Callable

import gdb

from . import _changes, _commands, _constants, _listings, _objfiles, _printouts, _streams, events
from ._breakpoints import abandoned_finishes, breakpoint_numbered, delete_finished
from ._frames import InferiorThread, selected_frame, selected_inferior
from ._link import GdbError, link
from ._types import add_types
from ._values import Value, to_value, value_from

_main = types.ModuleType("__main__")

_COMPLETERS = {
    _constants.COMPLETE_FILENAME: "file",
    _constants.COMPLETE_LOCATION: "location",
    _constants.COMPLETE_COMMAND: "command",
    _constants.COMPLETE_SYMBOL: "expression",
    _constants.COMPLETE_EXPRESSION: "expression",
}


class ScriptFailure(Exception):
    """A script has failed, and this is all that is left to say."""


def _run(code: str | bytes, name: str) -> None:
    try:
        exec(compile(code, name, "exec", dont_inherit=True), _main.__dict__)
    except Exception as failure:
        _printouts.show_traceback(failure)
        raise ScriptFailure("Error while executing Python code.") from None


def run_code(code: str) -> None:
    _run(code, "<string>")


def run_file(path: str) -> None:
    try:
        with open(path, "rb") as file:
            code = file.read()
    except OSError as failure:
        raise ScriptFailure(f"{path}: {failure.strerror}.") from None
    outer = _main.__dict__.get("__file__")
    _main.__file__ = path
    try:
        _run(code, path)
    finally:
        _main.__dict__.pop("__file__", None)
        if outer is not None:
            _main.__file__ = outer


def auto_load(path: str, code: str | None, objfile: str) -> None:
    progspace = _objfiles.current_progspace()
    before = _objfiles.all_entries()
    progspace._loading = progspace._objfile(objfile)
    try:
        if code is None:
            run_file(path)
        else:
            _run(code, path)
    except SystemExit:
        pass
    finally:
        progspace._loading = None
        added = (it for it in _objfiles.all_entries().items() if it[0] not in before)
        _objfiles.auto_loaded.update(added)


def set_objfiles(paths: list[str]) -> None:
    progspace = _objfiles.current_progspace()
    earlier = progspace._objfiles
    present = [progspace._objfile(path) for path in paths]
    for objfile in earlier:
        if objfile not in present:
            events.free_objfile._emit(events.FreeObjFileEvent(objfile=objfile))
    progspace._objfiles = present
    if earlier and earlier[0] not in present:
        events.clear_objfiles._emit(events.ClearObjFilesEvent(progspace=progspace))
    for objfile in present:
        if objfile not in earlier:
            events.new_objfile._emit(events.NewObjFileEvent(new_objfile=objfile))


def _drop_abandoned_finishes() -> None:
    for breakpoint in abandoned_finishes():
        if hasattr(breakpoint, "out_of_scope"):
            _printouts.call_guarded(breakpoint.out_of_scope)
        if breakpoint.is_valid():
            breakpoint.delete()


def stopped(hits: list[int], signal: str | None) -> None:
    _changes.count_last_hits(hits)
    _changes.announce(with_deleted=False)
    _drop_abandoned_finishes()
    event = events.StopEvent()
    if hits:
        breakpoints = [breakpoint_numbered(number) for number in hits]
        event = events.BreakpointEvent(breakpoint=breakpoints[0], breakpoints=breakpoints)
    elif signal:
        event = events.SignalEvent(stop_signal=signal)
    events.stop._emit(event)
    delete_finished()
    _changes.announce()


def resumed() -> None:
    _changes.announce()
    events.cont._emit(events.ContinueEvent())


def ended(status: int | None) -> None:
    _drop_abandoned_finishes()
    delete_finished()
    event = events.ExitedEvent(inferior=selected_inferior())
    if status is not None:
        event.exit_code = status
    events.exited._emit(event)


def thread_started(thread: list[int]) -> None:
    _changes.announce_thread(InferiorThread(*thread))


def memory_changed(address: int, length: int) -> None:
    events.memory_changed._emit(events.MemoryChangedEvent(address=address, length=length))


def register_changed() -> None:
    if events.register_changed._listeners:
        events.register_changed._emit(events.RegisterChangedEvent(frame=selected_frame()))


def before_prompt() -> None:
    events.before_prompt._emit()


def exiting(status: int) -> None:
    events.gdb_exiting._emit(events.GdbExitingEvent(exit_code=status))


def run_posted() -> None:
    _changes.announce()
    while gdb._posted:
        _printouts.call_guarded(gdb._posted.pop(0))


def invoke(name: str, text: str, is_typed: bool) -> None:
    command = _commands.commands[name]
    if not hasattr(command, "invoke"):
        raise ScriptFailure(f'"{name}" must be followed by a subcommand.')
    try:
        command.invoke(text, is_typed)
    except GdbError:
        raise
    except Exception as failure:
        print(_printouts.describe(failure), file=sys.stderr)
        raise ScriptFailure(f"Error occurred in Python: {failure}") from None


def complete(name: str, text: str, word: str) -> object:
    command = _commands.commands[name]
    found: Any = getattr(command, "_completer_class", None)
    if hasattr(command, "complete"):
        found = command.complete(text, word)
    if isinstance(found, int):
        return _COMPLETERS.get(found)
    return {"words": [it for it in found or () if isinstance(it, str)]}


def run_function(name: str, arguments: list[Any]) -> Value | None:
    if name not in _commands.functions:
        return None
    return to_value(_commands.functions[name].invoke(*map(value_from, arguments)))


def should_stop(number: int) -> bool:
    return breakpoint_numbered(number)._should_stop()


_CALLS: list[Callable[..., object]] = [
    run_code,
    run_file,
    auto_load,
    set_objfiles,
    stopped,
    resumed,
    ended,
    thread_started,
    memory_changed,
    register_changed,
    before_prompt,
    exiting,
    run_posted,
    invoke,
    complete,
    run_function,
    should_stop,
    _listings.list_entries,
    _listings.switch_entries,
    _printouts.print_value,
    _printouts.name_type,
    _printouts.run_xmethod,
]
_BY_NAME = {call.__name__: call for call in _CALLS}


def _serve_call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Never raises, since the debugger waits for an answer."""
    answer: dict[str, Any]
    try:
        try:
            link.set_in_script(True)
            answer = {"result": _BY_NAME[name](**arguments)}
        except (GdbError, ScriptFailure):
            raise
        except Exception as failure:
            raise ScriptFailure(_printouts.describe(failure)) from None
        finally:
            link.set_in_script(False)
    except KeyboardInterrupt:
        answer = {"error": "Quit"}
    except SystemExit as request:
        status = request.code
        if not isinstance(status, (int, type(None))):
            print(status, file=sys.stderr)
            status = 1
        answer = {"exit": (status or 0) % 256}
    except (GdbError, ScriptFailure) as failure:
        answer = {"error": str(failure)}
    except BaseException as failure:
        answer = {"error": _printouts.one_line(failure)}
    _streams.output.flush()
    _streams.errors.flush()
    return answer


def serve(reader: BinaryIO) -> None:
    """Serves calls until the debugger ends."""
    _main.__dict__.update(gdb=gdb, sys=sys)
    sys.modules["__main__"] = _main
    # A stop's listener that resumes the program is called again from inside itself.
    sys.setrecursionlimit(4000)
    link.add_types = add_types
    link.serve = _serve_call
    link.before_request = _streams.output.flush
    link.after_change = _changes.announce
    _changes.install()
    link.open(reader)
    _streams.install()
    link.await_answer()
    # Finalizers that run as Python exits find no debugger.
    link.process = 0
    sys.stdout = sys.stderr = open(os.devnull, "w")

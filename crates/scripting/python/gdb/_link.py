"""The connection to simtdbg. Either side may call the other while it serves a call."""

from __future__ import annotations

import gc
import json
import os
import signal
import threading
from typing import Any, BinaryIO, Callable


class error(RuntimeError):
    """The debugger has refused a request."""

    __module__ = "gdb"


class MemoryError(error):
    """The program's memory cannot be read or written."""

    __module__ = "gdb"


class GdbError(Exception):
    """A user's mistake, which a command reports without a traceback."""

    __module__ = "gdb"


_ERRORS: dict[str, type[BaseException]] = {
    "refusal": error,
    "memory": MemoryError,
    "quit": KeyboardInterrupt,
    "exit": SystemExit,
}

# What holds only until the program may have changed: blocks of its memory, and types by name.
transient: dict[object, Any] = {}


class Held:
    """Something that the debugger keeps for as long as this object lives."""

    __slots__ = ("number",)

    def __init__(self, number: int) -> None:
        self.number = number

    def __del__(self) -> None:
        _released.append(self.number)


_released: list[int] = []


class Link:
    """Sends and receives messages, and keeps Ctrl-C from cutting one in half."""

    reader: BinaryIO
    add_types: Callable[[list[Any]], None]
    serve: Callable[[str, dict[str, Any]], dict[str, Any]]
    before_request: Callable[[], None]
    after_change: Callable[[], None]

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.process = os.getpid()
        self.is_in_script = False
        self.was_interrupted = False
        # How often scripts have looked at the program.
        self.looks = 0
        # How often they may have changed it.
        self.orders = 0
        self.encode = json.JSONEncoder(
            ensure_ascii=False, check_circular=False, default=lambda item: item._wire()
        ).encode

    def open(self, reader: BinaryIO) -> None:
        self.reader = reader
        gc.disable()
        signal.signal(signal.SIGINT, self.interrupt)

    def interrupt(self, number: int, frame: object) -> None:
        if self.is_in_script:
            raise KeyboardInterrupt
        self.was_interrupted = True

    def set_in_script(self, is_in_script: bool) -> None:
        """Garbage is collected only in scripts, since its finalizers may make requests."""
        if is_in_script:
            gc.enable()
        else:
            gc.disable()
        self.is_in_script = is_in_script

    def is_usable(self) -> bool:
        """Whether this thread of this process may talk to the debugger."""
        return threading.get_ident() == self.thread and os.getpid() == self.process

    def send(self, message: object) -> None:
        released = _released[:]
        data = (self.encode([released, message]) + "\n").encode("utf-8", "replace")
        del _released[: len(released)]
        while data:
            data = data[os.write(self.reader.fileno(), data) :]

    def await_answer(self) -> dict[str, Any] | None:
        """Serves calls until an answer comes. Gives None once the debugger has gone."""
        while line := self.reader.readline():
            types, message = json.loads(line)
            if types:
                self.add_types(types)
            if "call" not in message:
                return message  # type: ignore[no-any-return]
            ((name, arguments),) = message["call"].items()
            transient.clear()
            self.was_interrupted = False
            self.send(self.serve(name, arguments))
        return None

    def exchange(self, message: object, has_answer: bool) -> Any:
        if not self.is_usable():
            raise error("Only Python's main thread may use the debugger. Try gdb.post_event.")
        was_in_script = self.is_in_script
        self.set_in_script(False)
        try:
            self.send(message)
            answer: Any = self.await_answer() if has_answer else {"result": None}
        finally:
            self.set_in_script(was_in_script)
        if answer is None:
            os._exit(0)
        if self.was_interrupted and was_in_script:
            self.was_interrupted = False
            raise KeyboardInterrupt
        if "error" in answer:
            kind, text = answer["error"]
            raise _ERRORS[kind](*([] if text is None else [text]))
        return answer["result"]


link = Link()


def ask(family: str, request: str, /, **arguments: object) -> Any:
    """Makes a request that changes nothing in the program."""
    link.looks += 1
    link.before_request()
    return link.exchange({"request": {family: {request: arguments}}}, True)


def order(family: str, request: str, /, **arguments: object) -> Any:
    """Makes a request that may change the program, or which of its threads is meant."""
    link.orders += 1
    try:
        return ask(family, request, **arguments)
    finally:
        transient.clear()

"""Frames, threads and the program's memory."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from . import _constants
from ._link import Held, ask, error, order
from ._objfiles import Progspace, current_progspace
from ._symbols import Block, Symbol, Symtab_and_line, lookup_symbol
from ._values import Value, value_from

# The processors that GDB and Linux name differently.
_HOST_NAMES = {"x86_64": "i386:x86-64"}


class RegisterDescriptor(NamedTuple):
    """A register of an architecture."""

    name: str


class Architecture:
    """The processor that a frame's code is for."""

    __module__ = "gdb"

    def __init__(self, frame: Frame | None) -> None:
        self._frame = frame

    def name(self) -> str:
        is_device = self._frame is not None and self._frame._describe()["is_device"]
        return "cuda" if is_device else _HOST_NAMES.get(os.uname().machine, os.uname().machine)

    def registers(self, reggroup: str = "all") -> list[RegisterDescriptor]:
        names = ask("frame", "registers", frame=self._frame or selected_frame())
        return [RegisterDescriptor(name.lstrip("$")) for name in names]

    def disassemble(
        self, start_pc: int, end_pc: int | None = None, count: int | None = None
    ) -> list[dict[str, Any]]:
        address = int(start_pc)
        if end_pc is None and count is None:
            count = 1
        found: list[dict[str, Any]] = []
        while (end_pc is None or address <= end_pc) and (count is None or len(found) < count):
            text, length = ask("frame", "instruction", address=address)
            found.append({"addr": address, "asm": text, "length": length})
            address += length
        return found


class Frame:
    """A frame of a host or device thread. It is valid for as long as its call lasts."""

    __module__ = "gdb"

    def __init__(self, number: int) -> None:
        self._held = Held(number)

    def _wire(self) -> int:
        return self._held.number

    def _describe(self) -> Any:
        return ask("frame", "describe", frame=self)

    def _relative(self, levels: int) -> Frame | None:
        number = ask("frame", "relative", frame=self, levels=levels)
        return None if number is None else Frame(number)

    def is_valid(self) -> bool:
        try:
            self._describe()
        except error:
            return False
        return True

    def name(self) -> str | None:
        name: str | None = self._describe()["name"]
        return name

    def pc(self) -> int:
        return int(self._describe()["pc"])

    def level(self) -> int:
        return int(self._describe()["level"])

    def type(self) -> int:
        return int(getattr(_constants, self._describe()["kind"] + "_FRAME"))

    def language(self) -> str:
        return "python" if self._describe()["is_python"] else "c++"

    def older(self) -> Frame | None:
        return self._relative(1)

    def newer(self) -> Frame | None:
        return self._relative(-1)

    def unwind_stop_reason(self) -> int:
        is_last = self.older() is None
        return _constants.FRAME_UNWIND_OUTERMOST if is_last else _constants.FRAME_UNWIND_NO_REASON

    def architecture(self) -> Architecture:
        return Architecture(self)

    def find_sal(self) -> Symtab_and_line:
        return Symtab_and_line(ask("symbol", "line_of", frame=self))

    def function(self) -> Symbol | None:
        function = ask("symbol", "function_of", frame=self)
        return None if function is None else Symbol(function)

    def block(self) -> Block:
        nested = ask("symbol", "blocks_of", frame=self)
        if not nested:
            raise RuntimeError("Cannot locate block for frame.")
        return Block(nested, self)

    def _inlined_into(self) -> Frame | None:
        return self.older() if self.type() == _constants.INLINE_FRAME else None

    def read_var(self, variable: str | Symbol, block: Block | None = None) -> Value:
        absent = ValueError(f"Variable '{variable}' not found.")
        if isinstance(variable, str) and block is not None:
            symbol, _ = lookup_symbol(variable, block)
            if symbol is None:
                raise absent
            variable = symbol
        if isinstance(variable, Symbol) and not variable.needs_frame:
            return variable.value()
        declaration = variable._declaration if isinstance(variable, Symbol) else None
        wire = ask("frame", "variable", frame=self, name=str(variable), declaration=declaration)
        if wire is not None:
            return value_from(wire)
        # The blocks around an inlined call are its caller's.
        caller = None if declaration is None else self._inlined_into()
        if caller is None:
            raise absent
        return caller.read_var(variable)

    def read_register(self, register: str | RegisterDescriptor) -> Value:
        name = register if isinstance(register, str) else register.name
        wire = ask("frame", "register", frame=self, name=name)
        if wire is None:
            raise ValueError("Bad register")
        return value_from(wire)

    def select(self) -> None:
        order("session", "select_frame", frame=self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frame) and bool(ask("frame", "is_same", frames=[self, other]))

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return f"<gdb.Frame level={self.level()}>" if self.is_valid() else "<gdb.Frame (invalid)>"


def selected_frame() -> Frame:
    """The frame that expressions are evaluated in."""
    return Frame(ask("frame", "selected"))


def newest_frame() -> Frame:
    """The innermost frame of the thread in focus."""
    frame = selected_frame()
    return frame._relative(-frame.level()) or frame


class InferiorThread:
    """A host thread. `gdb.cuda` has those of a device."""

    __module__ = "gdb"

    def __init__(self, number: int, pid: int, tid: int) -> None:
        self.num = self.global_num = number
        self.ptid = (pid, tid, 0)
        self.inferior = _inferior
        # The frame of the device thread that it stood for as the selected one.
        self._device_frame: Frame | None = None

    @property
    def name(self) -> str:
        return str(ask("session", "thread_name", number=self.num))

    def is_valid(self) -> bool:
        return self in _inferior.threads()

    def is_exited(self) -> bool:
        return not self.is_valid()

    def is_running(self) -> bool:
        return self.is_valid() and bool(ask("session", "is_running"))

    def is_stopped(self) -> bool:
        return self.is_valid() and not self.is_running()

    def switch(self) -> None:
        if self._device_frame and self._device_frame.is_valid():
            self._device_frame.select()
        else:
            order("session", "select_thread", number=self.num)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InferiorThread) and self.ptid == other.ptid

    def __hash__(self) -> int:
        return hash(self.ptid)


class Inferior:
    """The program, with all its processes."""

    __module__ = "gdb"
    num = 1

    @property
    def pid(self) -> int:
        thread = selected_thread()
        return 0 if thread is None else thread.ptid[0]

    @property
    def was_attached(self) -> bool:
        return bool(ask("session", "is_attached"))

    @property
    def progspace(self) -> Progspace:
        return current_progspace()

    def is_valid(self) -> bool:
        return True

    def architecture(self) -> Architecture:
        return Architecture(None)

    def threads(self) -> tuple[InferiorThread, ...]:
        return tuple(InferiorThread(*thread) for thread in ask("frame", "threads"))

    def read_memory(self, address: int | Value, length: int | Value) -> memoryview:
        data = Value(address)._inspect({"memory": int(length)})
        return memoryview(bytearray.fromhex(data)).cast("c")  # type: ignore[return-value]

    def write_memory(self, address: int | Value, buffer: Any, length: int | None = None) -> None:
        data = buffer.encode() if isinstance(buffer, str) else memoryview(buffer).tobytes()
        order("value", "write", start=Value(address), hex=data[:length].hex())

    def search_memory(self, address: int | Value, length: int, pattern: Any) -> int | None:
        wanted = pattern.encode() if isinstance(pattern, str) else memoryview(pattern).tobytes()
        offset = self.read_memory(address, length).tobytes().find(wanted)
        return None if offset < 0 else int(address) + offset


_inferior = Inferior()


def selected_inferior() -> Inferior:
    """The program."""
    return _inferior


def inferiors() -> tuple[Inferior, ...]:
    """The program, which is the only one."""
    return (_inferior,)


def selected_thread() -> InferiorThread | None:
    """The host thread in focus. With the focus on a device, it is its process's first thread."""
    thread = ask("frame", "selected_thread")
    if thread is None:
        return None
    selected = InferiorThread(*thread)
    # Scripts put the focus back with `switch`.
    if ask("cuda", "focus") is not None:
        selected._device_frame = selected_frame()
    return selected

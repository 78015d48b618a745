"""Symbols, blocks and source lines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ._constants import SYMBOL_STRUCT_DOMAIN, SYMBOL_TYPE_DOMAIN
from ._link import ask
from ._types import Type, type_numbered
from ._values import Value, value_from

if TYPE_CHECKING:
    from ._frames import Frame


class Symtab:
    """A source file."""

    __module__ = "gdb"

    def __init__(self, filename: str, path: str) -> None:
        self.filename = filename
        self._path = path

    def fullname(self) -> str:
        return self._path

    def is_valid(self) -> bool:
        return True

    def global_block(self) -> Block:
        return Block(is_global=True)

    def static_block(self) -> Block:
        return Block()

    def __str__(self) -> str:
        return self.filename


class Symtab_and_line:
    """A line, and the code that was compiled from it."""

    __module__ = "gdb"

    def __init__(self, description: dict[str, Any]) -> None:
        file = description["file"]
        self.symtab = None if file is None else Symtab(*file)
        self.line: int = description["line"]
        self.pc: int = description["pc"]
        self.last: int | None = description["last"]

    def is_valid(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"symbol and line for {self.symtab or '<unknown>'}, line {self.line}"


class Symbol:
    """A variable, a function, an enumerator or a type."""

    __module__ = "gdb"

    def __init__(self, description: dict[str, Any]) -> None:
        self.name: str = description["name"]
        self.print_name: str = self.name
        self.linkage_name: str = description["linkage_name"] or self.name
        number = description["ty"]
        self.type: Type | None = None if number is None else type_numbered(number)
        self.line: int = description["line"] or 0
        file = description["file"]
        self.symtab = None if file is None else Symtab(*file)
        self._kind = description["kind"]
        self.is_argument = self._kind == "argument"
        self.is_variable = self._kind in ("local", "global")
        self.is_constant = self._kind == "constant"
        self.is_function = self._kind == "function"
        self.needs_frame = self._kind in ("argument", "local")
        self._value = description["value"]
        self._declaration: int | None = description["declaration"]

    def is_valid(self) -> bool:
        return True

    def value(self, frame: Frame | None = None) -> Value:
        if self._value is not None:
            return value_from(self._value)
        if not self.needs_frame:
            raise TypeError("This symbol has no value.")
        if frame is None:
            raise TypeError("symbol requires a frame to compute its value")
        return frame.read_var(self)

    def __str__(self) -> str:
        return self.print_name


class Block:
    """A function's body, a block in it that declares variables, or a scope around all functions."""

    __module__ = "gdb"

    def __init__(
        self,
        nested: Sequence[dict[str, Any]] = (),
        frame: Frame | None = None,
        is_global: bool = False,
    ) -> None:
        """`nested` describes this block and then those around it."""
        own = nested[0] if nested else {"start": 0, "end": 0, "function": None, "symbols": []}
        self._outer = nested[1:]
        self._frame = frame
        self._symbols = [Symbol(symbol) for symbol in own["symbols"]]
        self.function = None if own["function"] is None else Symbol(own["function"])
        self.start: int = own["start"]
        self.end: int = own["end"]
        self.is_global = is_global
        self.is_static = not nested and not is_global

    @property
    def superblock(self) -> Block | None:
        if self._outer:
            return Block(self._outer, self._frame)
        caller = self._frame and self._frame._inlined_into()
        if caller:
            return caller.block()
        return None if self.is_global else Block(is_global=self.is_static)

    @property
    def global_block(self) -> Block:
        return Block(is_global=True)

    @property
    def static_block(self) -> Block | None:
        return None if self.is_global else Block()

    def is_valid(self) -> bool:
        return True

    def _local(self, name: str) -> Symbol | None:
        """The variable of its function that a name means in it."""
        own = next((symbol for symbol in self._symbols if symbol.name == name), None)
        if own or self.function or not self._outer:
            return own
        return Block(self._outer)._local(name)

    def __iter__(self) -> Iterator[Symbol]:
        if self.is_global:
            found = map(lookup_global_symbol, ask("symbol", "global_names"))
            return (symbol for symbol in found if symbol is not None)
        return iter(self._symbols)

    def __getitem__(self, name: str) -> Symbol:
        for symbol in self:
            if symbol.name == name:
                return symbol
        raise KeyError(name)

    def _identity(self) -> object:
        return self.start, self.end, self.is_global, [it._declaration for it in self._symbols]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((self.start, self.end))


def _look_up(name: str, frame: Frame | None, is_global: bool, domain: int | None) -> Symbol | None:
    is_type = domain in (SYMBOL_STRUCT_DOMAIN, SYMBOL_TYPE_DOMAIN)
    found = ask("symbol", "look_up", name=name, frame=frame, is_global=is_global, is_type=is_type)
    return None if found is None else Symbol(found)


def lookup_symbol(
    name: str, block: Block | None = None, domain: int | None = None
) -> tuple[Symbol | None, bool]:
    """The symbol that the selected frame or `block` means by a name."""
    if block is None:
        return _look_up(name, None, False, domain), False
    local = None if domain in (SYMBOL_STRUCT_DOMAIN, SYMBOL_TYPE_DOMAIN) else block._local(name)
    found = local or _look_up(name, block._frame, block._frame is None, domain)
    # The frame also has the variables of the blocks inside this one.
    if found and found.needs_frame and not local:
        found = _look_up(name, block._frame, True, domain)
    return found, False


def lookup_global_symbol(name: str, domain: int | None = None) -> Symbol | None:
    """The symbol with this name outside any function."""
    return _look_up(name, None, True, domain)


lookup_static_symbol = lookup_global_symbol


def block_for_pc(pc: int) -> Block | None:
    """The innermost block whose code has an address."""
    nested = ask("symbol", "blocks_at", address=int(pc))
    return Block(nested) if nested else None


def find_pc_line(pc: int) -> Symtab_and_line:
    """The line whose code has an address."""
    return Symtab_and_line(ask("symbol", "line_at", address=int(pc)))


def decode_line(location: str = "") -> tuple[None, tuple[Symtab_and_line, ...] | None]:
    """The places that a location stands for."""
    lines = tuple(map(Symtab_and_line, ask("session", "decode_line", location=location)))
    return None, lines or None

"""Runs pretty-printers, type printers and xmethods for the debugger."""

from __future__ import annotations

import contextlib
import itertools
import sys
from typing import Any, Callable

from . import _constants
from ._link import MemoryError, ask, error, link
from ._objfiles import registered
from ._types import Type, lookup_type, type_numbered
from ._values import LazyString, Value, to_value, value_from

_HINTS = ("array", "map", "string")


def show_traceback(failure: BaseException) -> None:
    """Writes an exception as Python does, with only the frames of scripts."""
    import traceback

    frames = traceback.extract_tb(failure.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith("<simtdbg ")]
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(own)] if own else []
    sys.stderr.write("".join(lines + traceback.format_exception_only(type(failure), failure)))


def describe(failure: BaseException) -> str:
    """An exception on one line, as GDB words it. Its traceback is shown if the user wants that."""
    if ask("session", "setting", name="python print-stack") == "full":
        show_traceback(failure)
    return one_line(failure)


def call_guarded(function: Callable[..., object], *arguments: object) -> None:
    """Calls a script's function, whose failure is only shown."""
    try:
        function(*arguments)
    except Exception as failure:
        print(describe(failure), file=sys.stderr)


def one_line(failure: BaseException) -> str:
    if isinstance(failure, MemoryError):
        return str(failure)
    return f"Python Exception {type(failure)}: {failure}"


class Printing:
    """One request for a value's printout, which takes in those of its children."""

    def __init__(self, limit: int | None) -> None:
        self.lookups = list(registered("pretty_printers", True))
        self.limit = limit
        self.orders = link.orders
        # The types that no lookup function wants, which none needed to see a value to decide.
        self.unwanted: set[int] = set()

    def find(self, value: Value, with_auto_loaded: bool) -> tuple[Any, bool] | None:
        """The printer of a value, and whether its lookup function was auto-loaded."""
        looks = link.looks
        for lookup, is_auto_loaded in self.lookups:
            if is_auto_loaded and not with_auto_loaded:
                break
            try:
                printer = lookup(value)
            except Exception as failure:
                print(describe(failure), file=sys.stderr)
                return None
            if printer is not None:
                return printer, is_auto_loaded
        if link.looks == looks:
            self.unwanted.add(value.type._number)
        return None

    def printout(self, printer: Any, is_auto_loaded: bool, depth: int) -> list[Any]:
        hint = summary = summary_error = late_error = None
        children: list[Any] = []
        try:
            hint = printer.display_hint() if hasattr(printer, "display_hint") else None
            text = printer.to_string() if hasattr(printer, "to_string") else None
            summary = None if text is None else self.item(text, depth)
        except Exception as failure:
            summary_error = describe(failure)
        try:
            if hasattr(printer, "children") and summary_error is None:
                for name, child in itertools.islice(printer.children(), self.limit):
                    if not isinstance(name, str):
                        raise TypeError("A child's name has to be a string.")
                    children.append((name, self.item(child, depth)))
        except Exception as failure:
            late_error = describe(failure)
        hint = hint if hint in _HINTS else None
        return [is_auto_loaded, hint, summary, summary_error, children, late_error]

    def item(self, item: object, depth: int) -> dict[str, Any]:
        if isinstance(item, str):
            return {"text": item}
        if isinstance(item, LazyString):
            return {"characters": item}
        value = to_value(item)
        # A printer that calls the program may yield from a buffer that it then reuses or frees.
        if link.orders != self.orders:
            with contextlib.suppress(error):
                value.fetch_lazy()
        if depth > 0 and value.type._number not in self.unwanted:
            found = self.find(value, True)
            if found is not None:
                return {"printed": (value, self.printout(*found, depth - 1))}
        return {"value": value._wire() if value._held is None else value}


def print_value(value: list[Any], with_auto_loaded: bool, limit: int | None, depth: int) -> Any:
    """The printout of a value if it has one, and the types that turned out to have none."""
    printing = Printing(limit)
    found = printing.find(value_from(value), with_auto_loaded)
    return found and printing.printout(*found, depth), list(printing.unwanted)


def default_visualizer(value: Value) -> Any:
    """The printer that scripts have for a value, or None."""
    printers = (lookup(value) for lookup, _ in registered("pretty_printers", True))
    return next((printer for printer in printers if printer is not None), None)


def name_type(ty: int) -> str | None:
    """The name that one of the user's type printers gives to a type."""
    from .types import apply_type_recognizers, get_type_recognizers

    return apply_type_recognizers(get_type_recognizers(False), type_numbered(ty))


def _classes(ty: Type) -> list[Type]:
    """A class and its bases, nearest first."""
    classes = [ty.strip_typedefs().unqualified()]
    for known in classes:
        bases = (field.type for field in known.fields() if field.is_base_class)
        classes.extend(base.strip_typedefs() for base in bases if base)
    return [known for known in classes if known.tag]


def _as_list(items: Any) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, (list, tuple)) else [items]


def _converted(argument: Value, ty: Type) -> Value:
    return argument.cast(ty) if ty.is_scalar and not ty._holds_address else argument


def _mismatches(arguments: list[Value], types: list[Type]) -> tuple[int, int]:
    """How many arguments are of another kind than their parameters, and of another type."""
    pairs = [(argument.type, ty) for argument, ty in zip(arguments, types)]
    return sum(a._plain_code != b._plain_code for a, b in pairs), sum(a != b for a, b in pairs)


def run_xmethod(
    object: list[Any], name: str, arguments: list[Any], with_auto_loaded: bool, is_dry: bool
) -> Value | None:
    """The result of the xmethod that fits best, if there is one."""
    this = value_from(object)
    values = [value_from(argument) for argument in arguments]
    matchers = list(registered("xmethods", with_auto_loaded))
    for owner in _classes(this.type) if matchers else ():
        workers = (it for matcher, _ in matchers for it in _as_list(matcher.match(owner, name)))
        typed = ((worker, _as_list(worker.get_arg_types())) for worker in workers)
        fitting = [(worker, types) for worker, types in typed if len(types) == len(values)]
        if not fitting:
            continue
        worker, types = min(fitting, key=lambda candidate: _mismatches(values, candidate[1]))
        part = this.cast(owner)
        pointer = part.address
        passed = [part if pointer is None else pointer, *map(_converted, values, types)]
        if is_dry:
            ty = worker.get_result_type(*passed)
            if ty is None or ty.code == _constants.TYPE_CODE_VOID:
                return _nothing()
            return Value(bytes(ty.sizeof), ty)
        result = worker(*passed)
        return _nothing() if result is None else to_value(result)
    return None


def _nothing() -> Value:
    return Value(b"\0", lookup_type("void"))

"""The commands, settings and convenience functions that scripts define."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from typing import Any

from . import _constants
from ._link import GdbError, ask, error, link, order
from ._values import parse_and_eval

commands: dict[str, Any] = {}
functions: dict[str, Any] = {}
_parameters: dict[str, Parameter] = {}

_SWITCHES = {"on": True, "1": True, "yes": True, "enable": True, "": True}
_SWITCHES.update({"off": False, "0": False, "no": False, "disable": False})

_STRINGS = (_constants.PARAM_STRING, _constants.PARAM_STRING_NOESCAPE)
_FILES = (_constants.PARAM_FILENAME, _constants.PARAM_OPTIONAL_FILENAME)
_ZERO_IS_UNLIMITED = (_constants.PARAM_UINTEGER, _constants.PARAM_INTEGER)
_SIGNED = (_constants.PARAM_INTEGER, _constants.PARAM_ZINTEGER)


def _help_of(item: object, fallback: str) -> str:
    """The docstring that a script has written, which one of our own classes never counts as."""
    import inspect

    is_own = type(item).__module__ == "gdb" and "__doc__" not in vars(item)
    return fallback if is_own or not item.__doc__ else inspect.cleandoc(item.__doc__)


def _define(name: str, command: object, help: str) -> None:
    name = " ".join(name.split())
    ask("session", "define_command", name=name, help=help)
    commands[name] = command


class Command:
    """A command. A subclass defines `invoke`, and may define `complete`."""

    __module__ = "gdb"

    def __init__(
        self,
        name: str,
        command_class: int,
        completer_class: int = _constants.COMPLETE_NONE,
        prefix: bool = False,
    ) -> None:
        self._completer_class = completer_class
        _define(name, self, _help_of(self, "This command is not documented."))

    def dont_repeat(self) -> None:
        ask("session", "dont_repeat")


class Function:
    """A convenience function. A subclass defines `invoke`."""

    __module__ = "gdb"

    def __init__(self, name: str) -> None:
        ask("session", "define_function", name=name)
        functions[name] = self


class _Setter:
    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter

    def invoke(self, text: str, from_tty: bool) -> None:
        parameter: Any = self.parameter
        parameter.value = parameter._parse(text)
        message = parameter.get_set_string() if hasattr(parameter, "get_set_string") else ""
        if message:
            print(message)

    def complete(self, text: str, word: str) -> Sequence[str] | int:
        if self.parameter._class in _FILES:
            return _constants.COMPLETE_FILENAME
        return self.parameter._choices


class _Shower:
    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter

    def invoke(self, text: str, from_tty: bool) -> None:
        parameter: Any = self.parameter
        shown = parameter._show()
        if hasattr(parameter, "get_show_string"):
            print(parameter.get_show_string(shown))
        else:
            print(f"The current value of '{parameter._name}' is \"{shown}\".")


class Parameter:
    """A setting, which gets a `set` and a `show` command."""

    __module__ = "gdb"

    def __init__(
        self,
        name: str,
        command_class: int,
        parameter_class: int,
        enum_sequence: Sequence[str] | None = None,
    ) -> None:
        if (parameter_class == _constants.PARAM_ENUM) != bool(enum_sequence):
            raise RuntimeError("An enumeration, and only that, needs a list of its values.")
        self._name = name
        self._class = parameter_class
        choices = {
            _constants.PARAM_BOOLEAN: ["off", "on"],
            _constants.PARAM_AUTO_BOOLEAN: ["auto", "on", "off"],
        }
        self._choices = list(enum_sequence or choices.get(parameter_class, []))
        self.value: Any = ""
        if parameter_class not in _STRINGS + _FILES:
            self.value = self._parse(self._choices[0]) if self._choices else self._number(0)
        more = _help_of(self, "")
        for verb, command in (("set", _Setter(self)), ("show", _Shower(self))):
            summary = getattr(self, verb + "_doc", f"{verb.title()} the value of '{name}'.")
            _define(f"{verb} {name}", command, f"{summary}\n{more}".strip())
        _parameters[name] = self

    def _parse(self, text: str) -> object:
        if self._class == _constants.PARAM_AUTO_BOOLEAN and text in ("auto", "-1"):
            return None
        if self._class in (_constants.PARAM_BOOLEAN, _constants.PARAM_AUTO_BOOLEAN):
            if text not in _SWITCHES:
                raise GdbError('"on" or "off" expected.')
            return _SWITCHES[text]
        if self._class == _constants.PARAM_ENUM:
            return self._choice(text)
        if self._class == _constants.PARAM_STRING:
            return str(ask("session", "unescape", text=text))
        if self._class == _constants.PARAM_FILENAME and not text:
            raise GdbError("Argument required (filename to set it to.).")
        if self._class in _STRINGS + _FILES:
            return os.path.expanduser(text) if self._class in _FILES else text
        if text == "unlimited" and self._class in _ZERO_IS_UNLIMITED:
            return None
        if text == "unlimited" and self._class == _constants.PARAM_ZUINTEGER_UNLIMITED:
            return -1
        if not text:
            raise GdbError("Argument required (integer to set it to.).")
        try:
            return self._number(int(parse_and_eval(text)))
        except error as failure:
            raise GdbError(str(failure)) from None

    def _choice(self, text: str) -> str:
        fitting = [choice for choice in self._choices if text and choice.startswith(text)]
        if text in fitting or len(fitting) == 1:
            return min(fitting, key=len)
        if not text:
            raise GdbError(f"Requires an argument. Valid arguments are {', '.join(self._choices)}.")
        raise GdbError(f'{"Ambiguous" if fitting else "Undefined"} item: "{text}".')

    def _number(self, number: int) -> int | None:
        least = -1 if self._class == _constants.PARAM_ZUINTEGER_UNLIMITED else 0
        if number < least and self._class not in _SIGNED:
            raise GdbError(f"integer {number} out of range")
        return None if number == 0 and self._class in _ZERO_IS_UNLIMITED else number

    def _show(self) -> str:
        if self._class in (_constants.PARAM_BOOLEAN, _constants.PARAM_AUTO_BOOLEAN):
            return "auto" if self.value is None else "on" if self.value else "off"
        is_negative = self._class == _constants.PARAM_ZUINTEGER_UNLIMITED and self.value == -1
        return "unlimited" if self.value is None or is_negative else str(self.value)


def parameter(name: str) -> object:
    """The value of a setting: a truth, a number, None for no limit, or text."""
    if name in _parameters:
        return _parameters[name].value
    text: str | None = ask("session", "setting", name=name)
    if text is None:
        raise RuntimeError(f"Could not find parameter `{name}'.")
    words = {"on": True, "off": False, "unlimited": None}
    if text in words:
        return words[text]
    return int(text) if text.isdigit() else text[1:-1] if text.startswith('"') else text


def set_parameter(name: str, value: object) -> None:
    """Changes a setting."""
    if isinstance(value, bool):
        value = "on" if value else "off"
    execute(f"set {name} {'unlimited' if value is None else value}", to_string=True)


class with_parameter:
    """Changes a setting for the length of a `with` statement."""

    def __init__(self, name: str, value: object) -> None:
        self.name = name
        self.value = value

    def __enter__(self) -> None:
        self.earlier = parameter(self.name)
        set_parameter(self.name, self.value)

    def __exit__(self, *failure: object) -> None:
        set_parameter(self.name, self.earlier)


def execute(command: str, from_tty: bool = False, to_string: bool = False) -> str | None:
    """Runs commands, one to a line. With `to_string`, gives their output instead of showing it."""
    output: str | None = order("session", "execute", commands=command, captures=bool(to_string))
    link.after_change()
    return output


def string_to_argv(text: str) -> list[str]:
    """Splits a command's arguments at blanks outside quotes."""
    return shlex.split(text)

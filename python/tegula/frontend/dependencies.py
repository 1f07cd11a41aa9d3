"""Records the Python state that a kernel reads while it compiles, and turns the record into watches.

The front end evaluates names, attributes and subscripts itself, so each of those becomes one exact watch:
`SETTINGS["scale"]` does not depend on the other items of `SETTINGS`. A value *escapes* when it is handed to
ordinary Python, as an argument or an operand. Then all state that is reachable from it is watched. Where that
is impossible, each launch repeats the call and compares its result, or else runs the front end again.
"""

from __future__ import annotations

import enum
import functools
import operator
import types
from collections.abc import Callable, Mapping
from typing import Any

from tegula.frontend.foreign import convert_foreign
from tegula.frontend.function import KernelFunction, source_version
from tegula.frontend.reachable_state import IMMUTABLE_TYPES, find_reachable_state, is_stateless_module
from tegula.frontend.watches import ALWAYS_STALE, Watch, WatchSet
from tegula.language.constants import constexpr, has_no_item_of, rebuild_tuple, unwrap
from tegula.language.structure import base_value


def _is_language_function(callee: Any) -> bool:
    function = callee.__func__ if type(callee) is types.MethodType else callee
    return type(function) is types.FunctionType and function.__globals__.get("__name__", "").startswith(
        "tegula.language"
    )


def _has_fixed_attribute(owner: Any, name: str) -> bool:
    if isinstance(owner, types.ModuleType):
        return is_stateless_module(owner.__name__)
    if isinstance(owner, enum.Enum):
        return name in ("name", "value")
    if isinstance(owner, enum.EnumMeta):
        return name in owner.__members__
    if isinstance(owner, tuple):
        return type(owner) is tuple or name in getattr(owner, "_fields", ())
    return type(owner) is dict or type(owner).__module__.startswith("tegula.language")


def _repeat_call(call: Callable[[], Any]) -> Any:
    return unwrap(call())


class Dependencies:
    """What one run of the front end has read."""

    def __init__(self) -> None:
        self.watches = WatchSet()
        self.watches.watch_cell(source_version)
        self._escaped_values: dict[int, Any] = {}
        self._calls: list[tuple[functools.partial[Any], Any]] = []

    def unwrap(self, value: Any) -> Any:
        """Like `constants.unwrap`, and watches the lists and `constexpr` wrappers that it removes."""
        if type(value) in IMMUTABLE_TYPES or has_no_item_of(value, (constexpr, tuple, list)):
            return value
        if isinstance(value, constexpr):
            value = self.watches.watch_item(vars(value), "value")
        if isinstance(value, list):
            self.watches.watch_call(tuple, value)
        if isinstance(value, (tuple, list)):
            return rebuild_tuple(value, [self.unwrap(item) for item in value])
        return convert_foreign(value)

    def read_attribute(self, owner: Any, name: str) -> Any:
        if type(owner) in IMMUTABLE_TYPES or _has_fixed_attribute(owner, name):
            return unwrap(getattr(owner, name))
        if not isinstance(owner, base_value):
            value = self.watches.watch_attribute(owner, name)
            return self.unwrap(getattr(owner, name) if value is ... else value)
        if name not in vars(owner):  # The fields of a record are immutable, but its class is not.
            member = self.watches.watch_attribute(type(owner), name)
            if isinstance(member, property):
                return self.call(member.fget, (owner,), {})
        return self.unwrap(getattr(owner, name))

    def read_item(self, owner: Any, key: Any) -> Any:
        self.record_escape(key)
        if type(owner) is tuple:
            return owner[key]
        if type(owner) is not dict:
            return self.call(operator.getitem, (owner, key), {})
        self.watches.watch_item(owner, key)
        return self.unwrap(owner[key])

    def record_escape(self, value: Any) -> None:
        if type(value) not in IMMUTABLE_TYPES:
            self._escaped_values[id(value)] = value

    def call(self, callee: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """Returns `callee(*args, **kwargs)`, unwrapped."""
        result = callee(*args, **kwargs)
        if isinstance(callee, KernelFunction):
            return result
        owner = getattr(callee, "__self__", None)
        if type(owner) is dict and callee.__name__ == "get":
            self.watches.watch_item(owner, args[0])
            return self.unwrap(result)
        result = unwrap(result)
        if _is_language_function(callee):
            for value in (owner, *args, *kwargs.values()):
                self.record_escape(value)
        else:
            self._calls.append((functools.partial(callee, *args, **kwargs), result))
        return result

    def collect_watches(self) -> tuple[Watch, ...]:
        """Escaped state is compared with its final value, since a call may fill a cache."""
        watches = WatchSet(self.watches)
        repeated_calls: list[Watch] = []
        states: dict[tuple[int, ...], WatchSet | None] = {}
        for call, result in self._calls:
            operands = (call.func, *call.args, *call.keywords.values())
            roots = [value for value in operands if type(value) not in IMMUTABLE_TYPES]
            if (key := tuple(map(id, roots))) not in states:
                states[key] = find_reachable_state(roots)
                watches.update(states[key] or {})
            if states[key] is None:
                repeated_calls.append((functools.partial(_repeat_call, call), None, result))
        for value in self._escaped_values.values():
            if (state := find_reachable_state([value])) is None:
                return (ALWAYS_STALE,)
            watches.update(state)
        return (*watches.values(), *repeated_calls)

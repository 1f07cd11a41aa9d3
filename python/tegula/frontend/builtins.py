"""What Python's built-in names mean inside a kernel."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from typing import Any

import tegula.language as tl
from tegula.frontend import diagnostics
from tegula.language.constants import get_constant_value
from tegula.language.structure import get_fields, get_leaves


def _make_extremum_builtin(
    on_constants: Callable[..., Any], on_tensors: Callable[..., tl.tensor]
) -> Callable[..., Any]:
    def extreme(*values: Any, **options: Any) -> Any:
        values = values[0] if len(values) == 1 and isinstance(values[0], tuple) else values
        if not any(isinstance(value, tl.tensor) for value in values):
            return on_constants(values)
        if len(values) < 2:
            raise TypeError(f"this needs two values; to reduce a tile use `tl.{on_constants.__name__}`")
        return functools.reduce(functools.partial(on_tensors, **options), values)

    return extreme


class _Conversion:
    """`int`, `float` or `bool`, which also cast a run-time value."""

    def __init__(self, python: type, type: tl.dtype) -> None:
        self.python, self.type = python, type

    def __call__(self, value: Any = 0, *base: int) -> Any:
        value = get_constant_value(value)
        return tl.cast(value, self.type) if isinstance(value, tl.tensor) else self.python(value, *base)


def _isinstance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_isinstance(value, kind) for kind in kinds)
    if kinds is tl.constexpr:
        return not isinstance(value, tl.tensor) and get_fields(value) is None
    return isinstance(value, kinds.python if isinstance(kinds, _Conversion) else kinds)


def _print(*values: Any, hex: bool = False) -> None:
    if values and isinstance(values[0], str):
        tl.device_print(*values, hex=hex)
    else:
        tl.device_print("", *values, hex=hex)


def get_constant_attribute(owner: Any, name: str) -> Any:
    """The attributes that a constant has beyond its own, as if it were still in its `tl.constexpr`."""
    if isinstance(owner, tuple) and name == "values":
        return owner
    if name == "value" and not isinstance(owner := get_constant_value(owner), tl.tensor):
        return owner
    if name == "type":
        if isinstance(owner, tuple) and get_leaves(owner):
            return tuple(
                item.type if hasattr(item, "type") else get_constant_attribute(item, name) for item in owner
            )
        return tl.constexpr_type(owner)
    owner = tl.to_tensor(owner) if type(owner) in (bool, int, float) else owner
    if not hasattr(type(owner), name) and not hasattr(owner, name):
        raise AttributeError(diagnostics.format_attribute_error(owner, name))
    return getattr(owner, name)


_UNCHANGED = (
    "all",
    "any",
    "divmod",
    "enumerate",
    "getattr",
    "hasattr",
    "len",
    "pow",
    "reversed",
    "round",
    "slice",
)

BUILTINS: dict[str, Any] = {
    **{name: getattr(builtins, name) for name in (*_UNCHANGED, "sorted", "str", "tuple", "type", "zip")},
    **{name: kind for name, kind in vars(builtins).items() if name.endswith(("Error", "Exception"))},
    "abs": lambda x: tl.abs(x) if isinstance(x, tl.tensor) else abs(x),
    "bool": _Conversion(bool, tl.int1),
    "float": _Conversion(float, tl.float32),
    "int": _Conversion(int, tl.int32),
    "isinstance": _isinstance,
    "list": tuple,
    "max": _make_extremum_builtin(max, tl.maximum),
    "min": _make_extremum_builtin(min, tl.minimum),
    "print": _print,
    "range": tl.range,
    "sum": lambda values, start=0: sum(values, start),
}

"""Values known at compile time.

Inside a kernel a constant is a plain Python value. `constexpr` marks one only on the way in: as an
annotation, around a global, or around an argument.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


class constexpr:
    """A value that is fixed when the kernel compiles. It behaves like the value that it holds.

    >>> BLOCK = tl.constexpr(64)
    >>> BLOCK // 2
    constexpr[32]
    """

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    def __class_getitem__(cls, item: Any) -> Any:
        return cls

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def _forward_operators() -> None:
    def forward(name: str, apply: Callable[..., Any]) -> None:
        setattr(constexpr, f"__{name}__", lambda *operands: constexpr(apply(*map(unwrap, operands))))

    for name in ("neg", "pos", "invert", "lt", "le", "gt", "ge", "eq", "ne", "getitem"):
        forward(name, getattr(operator, name))
    for name in (
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "lshift",
        "rshift",
        "and",
        "or",
        "xor",
    ):
        apply = getattr(operator, f"__{name}__")
        forward(name, apply)
        forward(f"r{name}", functools.partial(lambda apply, a, b: apply(b, a), apply))


_forward_operators()


@dataclass(frozen=True)
class constexpr_type:
    """The type of a constant: the constant itself."""

    value: Any


def has_no_item_of(value: Any, kinds: tuple[type, ...]) -> bool:
    """Whether `value` is a tuple without items of these types. It is much faster than visiting each item."""
    return type(value) is tuple and not any(issubclass(kind, kinds) for kind in set(map(type, value)))


def unwrap(value: Any) -> Any:
    """`value` as kernels see it: without `constexpr` wrappers at any depth, and with lists as tuples."""
    if isinstance(value, constexpr):
        value = value.value
    if isinstance(value, (tuple, list)) and not has_no_item_of(value, (constexpr, tuple, list)):
        return rebuild_tuple(value, [unwrap(item) for item in value])
    return value


def rebuild_tuple(model: Any, items: list[Any]) -> tuple[Any, ...]:
    """A tuple of `items`, with field names if `model` has them."""
    return model._make(items) if hasattr(model, "_fields") else tuple(items)


def get_constant_value(value: Any) -> Any:
    """The Python value behind a scalar that is computed from constants alone; anything else unchanged."""
    if isinstance(value, (tuple, list)):
        return rebuild_tuple(value, [get_constant_value(item) for item in value])
    literal = getattr(value, "_literal", None)
    return unwrap(value) if literal is None else literal


def to_integer(value: Any, description: str) -> int:
    """`value` as a Python int, which `description` has to be."""
    if type(value) is int:
        return value
    value = get_constant_value(value)
    if hasattr(value, "_literal"):
        raise TypeError(f"{description} must be known at compile time; annotate it as `tl.constexpr`")
    if not hasattr(value, "__index__"):
        raise TypeError(f"{description} must be an integer, not {value!r}")
    return operator.index(value)


def to_integers(values: Any, description: str) -> tuple[int, ...]:
    """One integer, several, or several packed in a sequence, as in `f(2, 3)` and `f((2, 3))`."""
    values = unwrap(values)
    if not isinstance(values, tuple):
        values = (values,)
    elif len(values) == 1 and isinstance(values[0], tuple):
        values = values[0]
    return tuple(to_integer(value, description) for value in values)


def look_up_option(options: dict[Any, Any], key: Any, description: str) -> Any:
    """`options[key]`, or an error that lists the keys."""
    if key not in options:
        raise ValueError(
            f"{description} must be one of {', '.join(repr(k) for k in options if k)}, not {key!r}"
        )
    return options[key]

"""Values made of other values, and how control flow takes them apart.

A loop or a branch passes on only tensors. `get_leaves` lists those inside a value, and `replace_leaves`
builds a value of the same structure from new ones.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tegula.errors import CompilationError
from tegula.language.constants import constexpr, has_no_item_of, rebuild_tuple, unwrap
from tegula.language.conversion import to_tensor
from tegula.language.values import tensor

MAX_TUPLE_DEPTH = 256


class base_value:
    """An immutable record. Its attributes may be tensors, constants and other records."""

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{name}={field!r}' for name, field in vars(self).items())})"
        )


def _wrap_constants(value: Any) -> Any:
    """Python code sees the constants in an aggregate as `constexpr`s, as it does in Triton."""
    if isinstance(value, tuple):
        return rebuild_tuple(value, list(map(_wrap_constants, value)))
    return value if isinstance(value, tensor | base_value) else constexpr(value)


def get_fields(value: Any) -> list[Any] | None:
    """The fields of a tuple or a record."""
    if isinstance(value, tuple):
        return list(value)
    return list(map(unwrap, vars(value).values())) if isinstance(value, base_value) else None


def replace_fields(value: Any, fields: list[Any]) -> Any:
    if isinstance(value, tuple):
        return rebuild_tuple(value, fields)
    record = copy.copy(value)
    if hasattr(value, "__aggregate_fields__"):
        fields = list(map(_wrap_constants, fields))
    vars(record).update(zip(vars(value), fields, strict=True))
    return record


def map_leaves(function: Callable[[tensor], Any], value: Any) -> Any:
    if isinstance(value, tensor):
        return function(value)
    fields = get_fields(value)
    return (
        value if fields is None else replace_fields(value, [map_leaves(function, field) for field in fields])
    )


def get_leaves(value: Any) -> list[tensor]:
    if isinstance(value, tensor):
        return [value]
    return [leaf for field in get_fields(value) or () for leaf in get_leaves(field)]


def replace_leaves(model: Any, new: Iterator[tensor]) -> Any:
    return map_leaves(lambda _: next(new), model)


def materialize_numbers(value: Any, depth: int = 0) -> Any:
    """What a plain assignment or a return makes of a value: its numbers become scalars."""
    if isinstance(value, (int, float)) and type(value) in (bool, int, float):
        return to_tensor(value)
    if not isinstance(value, tuple) or has_no_item_of(value, (int, float, tuple)):
        return value
    if depth == MAX_TUPLE_DEPTH:
        raise CompilationError(f"tuples nest more than {MAX_TUPLE_DEPTH} deep; concatenate them instead")
    return rebuild_tuple(value, [materialize_numbers(field, depth + 1) for field in value])


def _make_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(*args, **kwargs)


def aggregate(cls: type) -> type:
    """Makes a class usable in kernels, as an immutable record of its annotated fields.

    Without an `__init__` it takes the fields in order or by name. Its `@jit` functions are methods.
    """
    fields = tuple({name: None for base in reversed(cls.__mro__) for name in inspect.get_annotations(base)})
    signature = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in fields]
    )

    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        defaults = {name: getattr(cls, name) for name in fields[len(args) :] if hasattr(cls, name)}
        for name, value in signature.bind(*args, **defaults | kwargs).arguments.items():
            setattr(self, name, value)

    def assign(self: Any, name: str, value: Any) -> None:
        if name not in fields or name in vars(self):
            raise AttributeError(
                f"only the annotated fields of {cls.__name__} can be set, and each just once"
            )
        vars(self)[name] = _wrap_constants(unwrap(value))

    members = {"__setattr__": assign, "__module__": cls.__module__, "__doc__": cls.__doc__}
    members |= {"__qualname__": cls.__qualname__, "__aggregate_fields__": fields}
    # Unlike a plain function, a `@jit` one does not bind `self` by itself.
    members |= {
        name: _make_method(member) for name, member in vars(cls).items() if hasattr(type(member), "cache_key")
    }
    if "__init__" not in vars(cls):
        members["__init__"] = initialize
    return type(cls.__name__, (cls, base_value), members)


def aggregate_replace(instance: Any, /, **changes: Any) -> Any:
    """A new aggregate with the fields of `instance`, except for those in `changes`."""
    if not hasattr(instance, "__aggregate_fields__"):
        raise TypeError(f"`aggregate_replace` takes an aggregate, not {instance!r}")
    if unknown := changes.keys() - vars(instance).keys():
        raise TypeError(f"{type(instance).__name__} has no field {unknown.pop()!r}")
    return type(instance)(**vars(instance) | changes)


def tuple_type(types: Iterable[Any], fields: object = None) -> tuple[Any, ...]:
    """The `.type` of a tuple is the tuple of its items' types."""
    return tuple(types)

"""Hashable keys for compile-time values. Two values with equal keys compile to the same code.

Python's `==` is too coarse for that: 1, 1.0 and True are equal, as are 0.0 and -0.0, and a class may ignore
some of its fields. So a key is built from the value's type and its complete state, as `pickle` sees it.
"""

from __future__ import annotations

import dataclasses
import pickle
import types
from collections.abc import Hashable, Iterator
from typing import Any

from tegula.language.constants import constexpr
from tegula.language.dtypes import dtype

_PICKLE_PROTOCOL = 4
_IMMUTABLE_NATIVE_TYPES = frozenset(
    """numpy.dtype numpy.generic numpy.ufunc torch.device torch.dtype torch.finfo torch.iinfo re.Pattern
    decimal.Decimal types.GenericAlias types.UnionType _collections._tuplegetter collections._tuplegetter
    builtins.code builtins.getset_descriptor builtins.member_descriptor builtins.method_descriptor
    builtins.wrapper_descriptor builtins.classmethod_descriptor""".split()  # noqa: SIM905
)


class _Identity:
    """Compares an object by identity, and keeps it alive so that its address is not reused."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value


def _has_identity_semantics(value: object) -> bool:
    """True for functions, classes and plain instances, and for PyTorch tensors, whose hash is their `id`."""
    try:
        return type(value).__eq__ is object.__eq__ or hash(value) == id(value)
    except TypeError:
        return False


def is_immutable_native(kind: type) -> bool:
    """Whether `kind` is, or derives from, a class implemented in C whose instances never change."""
    return any(f"{base.__module__}.{base.__name__}" in _IMMUTABLE_NATIVE_TYPES for base in kind.__mro__)


def _is_primitive(value: object) -> bool:
    return type(value) in (bool, int, str, bytes) or isinstance(value, dtype)


def compute_constant_key(value: Any, parents: tuple[int, ...] = ()) -> Hashable:
    """`parents` has the `id` of each object that contains `value`, which detects reference cycles."""
    kind: Any = type(value)
    if _is_primitive(value):
        return kind, value
    if kind in (float, complex):
        return kind, repr(value)
    if id(value) in parents:
        return parents.index(id(value))
    if kind is constexpr:
        state = [value.value]
    elif kind in (tuple, list, set, frozenset):
        state = value
    elif kind is dict:
        state = [*value, *value.values()]
    elif _has_identity_semantics(value):
        return _Identity(value)
    else:
        try:
            reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
        except (TypeError, pickle.PicklingError):
            return (
                (kind, repr(value))
                if is_immutable_native(kind) and kind is not types.CodeType
                else _Identity(value)
            )
        if isinstance(reduced, str):  # The name of a global singleton.
            return _Identity(value)
        state = [tuple(part) if isinstance(part, Iterator) else part for part in reduced[1:]]
    parents = (*parents, id(value))
    return kind, *[compute_constant_key(item, parents) for item in state]


def has_fixed_key(value: Any) -> bool:
    """Whether the key of this object never changes, so that its address may be used in place of the key."""
    if _is_primitive(value) or isinstance(value, (int, float, str)) or _has_identity_semantics(value):
        return True
    if isinstance(value, tuple):
        return all(map(has_fixed_key, value))
    return (
        dataclasses.is_dataclass(value)
        and value.__dataclass_params__.frozen  # type: ignore[union-attr]
        and all(has_fixed_key(getattr(value, field.name)) for field in dataclasses.fields(value))
    )

"""Where two paths of control meet: which values can be one variable, and what the paths pass on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tegula.language.conversion import is_in_range, make_full, to_tensor
from tegula.language.structure import get_fields, map_leaves, replace_fields
from tegula.language.values import tensor


@dataclass
class Undefined:
    """Stands for a variable that has no one value. Only reading it is an error."""

    reason: str


class TypeMismatch(Exception):
    """Two values that cannot be one variable."""


def _is_number(value: Any) -> bool:
    return type(value) in (bool, int, float)


def _try_adapt_literal(value: tensor, model: tensor) -> tensor | None:
    """A constant in the type of `model`, if that loses nothing. So `total = 0` may start a sum of tiles."""
    literal = value._literal
    if literal is None or model.dtype.is_ptr():
        return None
    if model.dtype.is_int():
        exact = value.dtype.is_int() and is_in_range(literal, model.dtype)
    else:
        exact = model.dtype.primitive_bitwidth >= value.dtype.primitive_bitwidth or literal == 0
    return make_full(literal, model.dtype, model.shape) if exact else None


def unify(a: Any, b: Any) -> tuple[Any, Any]:
    """Both values in one structure, with the same types and constants. Emits nothing but constants."""
    if a is b:
        return a, b
    if (
        isinstance(a, tensor)
        or isinstance(b, tensor)
        or (_is_number(a) and _is_number(b) and repr(a) != repr(b))
    ):
        if not all(isinstance(value, tensor) or _is_number(value) for value in (a, b)):
            raise TypeMismatch
        return _unify_tensors(to_tensor(a), to_tensor(b))
    first, second = get_fields(a), get_fields(b)
    if first is None or second is None:
        if type(a) is not type(b) or isinstance(a, Undefined) or a != b:
            raise TypeMismatch
        return a, a
    if len(first) != len(second) or not (
        type(a) is type(b) or (isinstance(a, tuple) and isinstance(b, tuple))
    ):
        raise TypeMismatch
    pairs = [unify(*pair) for pair in zip(first, second, strict=True)]
    return replace_fields(a, [pair[0] for pair in pairs]), replace_fields(a, [pair[1] for pair in pairs])


def _unify_tensors(a: tensor, b: tensor) -> tuple[tensor, tensor]:
    if a.shape == b.shape and a.dtype == b.dtype:
        return a, b
    if (
        a.shape == b.shape
        and a.dtype.is_ptr()
        and b.dtype.is_ptr()
        and a.dtype.element_ty == b.dtype.element_ty
    ):
        type = a.dtype if a.dtype.is_const() else b.dtype
        return a.to(type), b.to(type)
    if (adapted := _try_adapt_literal(a, b)) is not None:
        return adapted, b
    if (adapted := _try_adapt_literal(b, a)) is not None:
        return a, adapted
    raise TypeMismatch


def make_placeholder(model: Any) -> Any:
    """Zeros in the shape of `model`, for a path on which the variable is never read."""
    return map_leaves(lambda leaf: make_full(0, leaf.dtype, leaf.shape), model)

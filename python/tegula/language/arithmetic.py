"""Operators, comparisons and selection."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable
from typing import Any

from tegula.language.conversion import (
    cast,
    emit_elementwise,
    is_in_range,
    promote,
    promote_all,
    to_operand,
    to_tensor,
)
from tegula.language.dtypes import float16, float32, int1, int32, int64, uint8
from tegula.language.structure import base_value
from tegula.language.values import Operand, make_constant, tensor, tensor_method


class PropagateNan(enum.Enum):
    """Whether `maximum`, `minimum` and `clamp` give NaN when an operand is NaN, or ignore it."""

    NONE = 0
    ALL = 0xFFFF


def _truncating_divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# Operator: its arith op for floats, for signed and for unsigned integers, and its meaning for known integers.
_OPERATORS: dict[str, tuple[str | None, str, str, Callable[[Any, Any], Any]]] = {
    "+": ("addf", "addi", "addi", operator.add),
    "-": ("subf", "subi", "subi", operator.sub),
    "*": ("mulf", "muli", "muli", operator.mul),
    "//": (None, "divsi", "divui", _truncating_divide),
    "%": ("remf", "remsi", "remui", lambda a, b: a - b * _truncating_divide(a, b)),
    "&": (None, "andi", "andi", operator.and_),
    "|": (None, "ori", "ori", operator.or_),
    "^": (None, "xori", "xori", operator.xor),
    "<<": (None, "shli", "shli", operator.lshift),
    ">>": (None, "shrsi", "shrui", operator.rshift),
    "maximum": ("maxnumf", "maxsi", "maxui", max),
    "minimum": ("minnumf", "minsi", "minui", min),
}

# Comparison: the predicate of cmpf, and of cmpi for signed and for unsigned integers.
_PREDICATES = {
    "eq": (1, 0, 0),
    "ne": (13, 1, 1),
    "lt": (4, 2, 6),
    "le": (5, 3, 7),
    "gt": (2, 4, 8),
    "ge": (3, 5, 9),
}


def _try_fold(symbol: str, a: tensor, b: tensor) -> tensor | None:
    """The result for two known integers. Signed overflow is left to the IR, where addresses widen."""
    type, rhs = a.dtype, b._literal
    if a._literal is None or rhs is None or (symbol in ("//", "%") and rhs == 0):
        return None
    if symbol in ("<<", ">>") and not 0 <= rhs < type.int_bitwidth:
        return None
    value = _OPERATORS[symbol][3](a._literal, rhs)
    if type.is_int_signed() and symbol != "<<" and not is_in_range(value, type):
        return None
    return make_constant(value & 1 if type.is_bool() else value, type)


def _apply_operator(symbol: str, a: tensor, b: tensor) -> tensor:
    """`a symbol b` for operands of one type."""
    floating, signed, unsigned, _ = _OPERATORS[symbol]
    type = a.dtype
    if type.is_int():
        if (folded := _try_fold(symbol, a, b)) is not None:
            return folded
        result = emit_elementwise(f"arith.{signed if type.is_int_signed() else unsigned}", type, a, b)
        result._positive = symbol == "*" and a._positive and b._positive and None in (a._literal, b._literal)
        return result
    if type.is_ptr() or floating is None:
        raise TypeError(f"`{symbol}` does not apply to {type}")
    if type.is_fp8():
        return cast(_apply_operator(symbol, cast(a, float16), cast(b, float16)), type)
    return emit_elementwise(f"arith.{floating}", type, a, b)


def _is_pointer(value: Any) -> bool:
    return isinstance(value, tensor) and value.dtype.is_ptr()


def _to_offset(value: Any) -> tensor:
    """An integer in a type that `tile.offset` takes."""
    offset = to_tensor(value)
    if not offset.dtype.is_int():
        raise TypeError(f"a pointer can only move by an integer, not by {offset.dtype}")
    return cast(offset, int32 if offset.dtype.get_int_max_value() < 2**31 else int64)


def add(x: Operand, y: Operand, sanitize_overflow: bool = True) -> tensor:
    """`x + y`. Integers wrap, and a pointer moves by whole elements."""
    if _is_pointer(y):
        x, y = y, x
    if isinstance(x, tensor) and x.dtype.is_ptr():
        return emit_elementwise("tile.offset", x.dtype, x, _to_offset(y))
    return _apply_operator("+", *promote(x, y))


def sub(x: Operand, y: Operand, sanitize_overflow: bool = True) -> tensor:
    """`x - y`."""
    return add(x, -_to_offset(y)) if _is_pointer(x) else _apply_operator("-", *promote(x, y))


def mul(x: Operand, y: Operand, sanitize_overflow: bool = True) -> tensor:
    """`x * y`."""
    return _apply_operator("*", *promote(x, y))


def _divide(x: Operand, y: Operand) -> tensor:
    a, b = promote(x, y, divides=True)
    if a.dtype.is_ptr():
        raise TypeError(f"`/` does not apply to {a.dtype}")
    if a.dtype.is_int():
        a, b = cast(a, float32), cast(b, float32)
    return emit_elementwise("arith.divf", a.dtype, a, b)


def _take_remainder(x: Operand, y: Operand) -> tensor:
    return _apply_operator("%", *promote(x, y, divides=True))


def _shift_right(x: Operand, y: Operand) -> tensor:
    """The left operand says whether the shift is arithmetic, whatever the result's type."""
    a, b = promote(x, y)
    signed = x.dtype.is_int_signed() if isinstance(x, tensor) else a.dtype.is_int_signed()
    if not a.dtype.is_int() or signed == a.dtype.is_int_signed():
        return _apply_operator(">>", a, b)
    return emit_elementwise("arith.shrsi" if signed else "arith.shrui", a.dtype, a, b)


def _raise_to_power(x: Operand, y: Operand) -> tensor:
    base, exponent = to_tensor(x), to_tensor(y)._literal
    if type(exponent) is not int or not 0 <= exponent <= 64:
        raise TypeError("`**` on a tensor needs a constant exponent from 0 to 64; use `libdevice.pow`")
    if exponent < 2:
        return base if exponent else make_constant(1, base.dtype, base.shape)
    half = _raise_to_power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _compare(name: str, x: Operand, y: Operand) -> tensor:
    a, b = promote_all(*(cast(value, int64) if _is_pointer(value) else value for value in (x, y)))
    if a.dtype.is_fp8():
        a, b = cast(a, float16), cast(b, float16)
    if a.dtype.is_int() and a._literal is not None and b._literal is not None:
        return make_constant(getattr(operator, name)(a._literal, b._literal), int1)
    family = 0 if a.dtype.is_floating() else 1 if a.dtype.is_int_signed() else 2
    predicate = b"%d : i64" % _PREDICATES[name][family]
    return emit_elementwise("arith.cmpi" if family else "arith.cmpf", int1, a, b, predicate=predicate)


def _negate(x: tensor) -> tensor:
    """Flips the sign of a float, also of a zero."""
    if not x.dtype.is_floating():
        return sub(False, x)
    if x.dtype.is_fp8():
        return cast(cast(x, uint8, bitcast=True) ^ 0x80, x.dtype, bitcast=True)
    if x._literal is not None:
        return make_constant(-x._literal, x.dtype)
    return emit_elementwise("arith.negf", x.dtype, x)


def _invert(x: tensor) -> tensor:
    if not x.dtype.is_int():
        raise TypeError(f"`~` does not apply to {x.dtype}")
    return x ^ make_constant(-1, x.dtype)


def _defer_to_records(apply: Callable[[Any, Any], tensor]) -> Callable[[tensor, Any], Any]:
    """Lets an aggregate on the right handle the operator with its reflected method."""
    return lambda x, y: NotImplemented if isinstance(y, base_value) else apply(x, y)


def _add_operators() -> None:
    def promoted(symbol: str) -> Callable[[Any, Any], tensor]:
        return lambda x, y: _apply_operator(symbol, *promote(x, y, divides=symbol == "//"))

    binary: dict[str, Callable[[Any, Any], tensor]] = {
        "add": add,
        "sub": sub,
        "mul": mul,
        "pow": _raise_to_power,
    }
    binary |= {"truediv": _divide, "mod": _take_remainder}
    binary |= {"floordiv": promoted("//"), "lshift": promoted("<<"), "rshift": _shift_right}
    binary |= {"and": promoted("&"), "or": promoted("|"), "xor": promoted("^")}
    for name, apply in binary.items():
        setattr(tensor, f"__{name}__", _defer_to_records(apply))
        setattr(tensor, f"__r{name}__", lambda y, x, apply=apply: apply(x, y))
    for name in _PREDICATES:
        setattr(tensor, f"__{name}__", _defer_to_records(functools.partial(_compare, name)))
    for name, unary in (("neg", _negate), ("invert", _invert), ("pos", to_tensor)):
        setattr(tensor, f"__{name}__", unary)


_add_operators()


@tensor_method
def logical_and(input: Operand, other: Operand) -> tensor:
    """Whether both elements are non-zero."""
    return cast(input, int1) & cast(other, int1)


@tensor_method
def logical_or(input: Operand, other: Operand) -> tensor:
    """Whether either element is non-zero."""
    return cast(input, int1) | cast(other, int1)


def where(condition: Operand, x: Operand, y: Operand) -> tensor:
    """`x` where `condition` holds and `y` elsewhere. Both are computed in full.

    >>> tegula.evaluate(lambda: tl.where(tl.arange(0, 4) < 2, 1.5, 0.0))
    [1.5, 1.5, 0.0, 0.0]
    """
    a, b = promote(x, y)
    return emit_elementwise("arith.select", a.dtype, cast(condition, int1), a, b)


def _select_extremum(name: str, x: Operand, y: Operand, propagate_nan: PropagateNan) -> tensor:
    a, b = promote_all(x, y)
    if PropagateNan(propagate_nan) is PropagateNan.NONE or not a.dtype.is_floating():
        return _apply_operator(name, a, b)
    wide = float16 if a.dtype.is_fp8() else a.dtype
    return cast(emit_elementwise(f"arith.{name}f", wide, cast(a, wide), cast(b, wide)), a.dtype)


def maximum(x: Operand, y: Operand, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The greater of each pair. A Python number takes the tensor's type."""
    return _select_extremum("maximum", x, y, propagate_nan)


def minimum(x: Operand, y: Operand, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The lesser of each pair, typed like `maximum`."""
    return _select_extremum("minimum", x, y, propagate_nan)


def clamp(x: Operand, min: Operand, max: Operand, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """`x` limited to the range from `min` to `max`.

    >>> tegula.evaluate(lambda: tl.clamp(tl.arange(0, 4).to(tl.float32), 0.5, 2.0))
    [0.5, 1.0, 2.0, 2.0]
    """
    x, min, max = promote_all(x, min, max)
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


@tensor_method
def cdiv(x: Operand, div: Operand) -> tensor:
    """`x / div` rounded up, for positive integers."""
    return to_tensor((to_operand(x) + (to_operand(div) - 1)) // div)

"""Elementwise mathematics. 16- and 8-bit floats are computed in `float32` and rounded back."""

from __future__ import annotations

from tegula.language.conversion import (
    broadcast_all,
    cast,
    emit_elementwise,
    get_common_type,
    promote,
    promote_all,
    to_tensor,
)
from tegula.language.dtypes import float32, float64, int8
from tegula.language.values import Operand, emit, emit_many, get_types, tensor, tensor_method

__all__ = [
    *("abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2", "rsqrt"),
    *("sigmoid", "sin", "sqrt", "sqrt_rn", "umulhi"),
]


def _promote_floats(name: str, *operands: Operand) -> list[tensor]:
    values = promote_all(*operands)
    if not values[0].dtype.is_floating():
        raise TypeError(f"`{name}` takes floats, not {values[0].dtype}; cast with `.to(tl.float32)`")
    return values


def _emit_widened(op: str, values: list[tensor], **attributes: object) -> tensor:
    wide = float64 if values[0].dtype == float64 else float32
    return cast(
        emit_elementwise(op, wide, *(cast(value, wide) for value in values), **attributes), values[0].dtype
    )


def _emit_unary(name: str, x: Operand) -> tensor:
    return _emit_widened(f"math.{name}", _promote_floats(name, x))


def _emit_correctly_rounded(name: str, *operands: Operand) -> tensor:
    values = _promote_floats(f"{name}_rn", *operands)
    return _emit_widened(
        "tile.libdevice", values, symbol=f"__nv_{'d' if values[0].dtype == float64 else 'f'}{name}_rn"
    )


@tensor_method
def abs(x: Operand) -> tensor:
    """The magnitude."""
    x = to_tensor(x)
    if x.dtype.is_ptr():
        raise TypeError(f"`abs` does not apply to {x.dtype}")
    if x.dtype.is_fp8():
        return cast(cast(x, int8, bitcast=True) & 0x7F, x.dtype, bitcast=True)
    if x.dtype.is_floating():
        return _emit_unary("absf", x)
    return x if x.dtype.is_int_unsigned() else emit("math.absi", (x,), x.dtype, x.shape)


@tensor_method
def exp(x: Operand) -> tensor:
    """e to the power `x`, approximately.

    >>> tegula.evaluate(lambda: tl.exp(tl.zeros((2,), tl.float16)))
    [1.0, 1.0]
    """
    return _emit_unary("exp", x)


@tensor_method
def exp2(x: Operand) -> tensor:
    """2 to the power `x`, approximately."""
    return _emit_unary("exp2", x)


@tensor_method
def log(x: Operand) -> tensor:
    """The natural logarithm."""
    return _emit_unary("log", x)


@tensor_method
def log2(x: Operand) -> tensor:
    """The logarithm to base 2."""
    return _emit_unary("log2", x)


@tensor_method
def sin(x: Operand) -> tensor:
    """The sine."""
    return _emit_unary("sin", x)


@tensor_method
def cos(x: Operand) -> tensor:
    """The cosine."""
    return _emit_unary("cos", x)


@tensor_method
def erf(x: Operand) -> tensor:
    """The error function."""
    return _emit_unary("erf", x)


@tensor_method
def floor(x: Operand) -> tensor:
    """The nearest whole number at or below `x`, as a float."""
    return _emit_unary("floor", x)


@tensor_method
def ceil(x: Operand) -> tensor:
    """The nearest whole number at or above `x`, as a float."""
    return _emit_unary("ceil", x)


@tensor_method
def sqrt(x: Operand) -> tensor:
    """The square root, approximately."""
    return _emit_unary("sqrt", x)


@tensor_method
def rsqrt(x: Operand) -> tensor:
    """One over the square root, approximately."""
    return _emit_unary("rsqrt", x)


@tensor_method
def sqrt_rn(x: Operand) -> tensor:
    """The square root, correctly rounded."""
    return _emit_correctly_rounded("sqrt", x)


def div_rn(x: Operand, y: Operand) -> tensor:
    """`x / y`, correctly rounded."""
    return _emit_correctly_rounded("div", x, y)


def fdiv(x: Operand, y: Operand, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    """`x / y` for floats, in at least `float32`. It is approximate unless `ieee_rounding` is set."""
    if ieee_rounding and approx:
        raise ValueError("`fdiv` takes `ieee_rounding` or `approx`, not both")
    a, b = _promote_floats("fdiv", *promote(x, y, divides=True))
    return div_rn(a, b) if ieee_rounding else a / b


def fma(x: Operand, y: Operand, z: Operand) -> tensor:
    """`x * y + z`, rounded once."""
    return _emit_widened("math.fma", _promote_floats("fma", x, y, z))


@tensor_method
def sigmoid(x: Operand) -> tensor:
    """`1 / (1 + exp(-x))`."""
    [x] = _promote_floats("sigmoid", x)
    return cast(1 / (1 + exp(-cast(x, get_common_type(x.dtype, float32)))), x.dtype)


def umulhi(x: Operand, y: Operand) -> tensor:
    """The upper half of the product of two 32- or 64-bit integers, read as unsigned."""
    a, b = broadcast_all(*promote_all(x, y))
    if not a.dtype.is_int() or a.dtype.int_bitwidth < 32:
        raise TypeError(f"`umulhi` takes 32- or 64-bit integers, not {a.dtype}")
    return emit_many("arith.mului_extended", (a, b), get_types((a, b)))[1]

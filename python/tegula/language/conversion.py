"""Literals, casts, promotion and broadcasting: how operands come to have one type and one shape."""

from __future__ import annotations

import functools
import math
import numbers
from typing import Any

from tegula.language.constants import look_up_option, unwrap
from tegula.language.dtypes import (
    bfloat16,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e5b16,
    float16,
    float32,
    float64,
    int1,
    int32,
    int64,
    to_element_type,
    uint8,
    uint16,
    uint32,
    uint64,
)
from tegula.language.values import Number, Operand, Shape, emit, make_constant, tensor, tensor_method

NOT_EQUAL, UNORDERED_NOT_EQUAL = b"1 : i64", b"13 : i64"


def get_literal_type(value: Number) -> dtype:
    """The type that a Python number has by itself."""
    if isinstance(value, bool):
        return int1
    if isinstance(value, float):
        in_range = 2**-126 <= abs(value) <= (2 - 2**-23) * 2**127
        return float32 if in_range or value == 0 or not math.isfinite(value) else float64
    for candidate in (int32, uint32, int64, uint64):
        if is_in_range(value, candidate):
            return candidate
    raise ValueError(f"{value} does not fit in 64 bits")


def is_in_range(value: Number, type: dtype) -> bool:
    return type.get_int_min_value() <= value <= type.get_int_max_value()


def to_operand(value: Any) -> Operand:
    """`value` as a tensor or a built-in number."""
    if isinstance(value, (tensor, int, float)):
        return value
    value = unwrap(value)
    if isinstance(value, (tensor, bool)):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise TypeError(f"expected a tensor or a number, not {value!r}")


def to_tensor(value: Any) -> tensor:
    """A tensor as it is, and a number as a scalar of its literal type."""
    if isinstance(value, tensor):
        return value
    value = to_operand(value)
    return value if isinstance(value, tensor) else make_constant(value, get_literal_type(value))


def make_full(value: Number, type: dtype, shape: Shape = ()) -> tensor:
    """A constant of any type."""
    if type.is_fp8():
        return cast(make_constant(value, float32, shape), type)
    if type.is_ptr():
        return cast(make_constant(value, int64, shape), type)
    return _finalize_literal(make_constant(value, type, shape))


def _finalize_literal(x: tensor) -> tensor:
    """`x` once its type has been asked for by name. A float literal then loses its extra digits."""
    is_exact = not x._literal or not x.dtype.is_floating() or x.dtype == float64 or math.isinf(x._literal)
    return x if is_exact else tensor(x.handle, x.dtype)


@tensor_method
def cast(
    input: Operand, dtype: dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> tensor:
    """Converts each element to `dtype`, or with `bitcast` reads its bits as that type. Also spelled `x.to`.

    Floats narrow to the nearest value (`"rtne"`) or toward zero (`"rtz"`), and saturate when the result is
    FP8. They become integers by truncation.

    >>> tegula.evaluate(lambda: tl.full((2,), -2.75, tl.float32).to(tl.int32))
    [-2, -2]
    """
    x, to = to_tensor(input), to_element_type(dtype)
    if x.dtype == to:
        return _finalize_literal(x)
    if bitcast:
        return _reinterpret(x, to)
    if fp_downcast_rounding is not None:
        toward_zero = look_up_option(
            {"rtne": False, "rtz": True}, fp_downcast_rounding, "`fp_downcast_rounding`"
        )
        if not (
            x.dtype.is_floating() and to.is_floating() and to.primitive_bitwidth < x.dtype.primitive_bitwidth
        ):
            raise ValueError(
                f"`fp_downcast_rounding` applies only where floats narrow, not from {x.dtype} to {to}"
            )
        return _convert_float(x, to, toward_zero)
    if x._literal is not None and _is_exact(x._literal, x.dtype, to):
        return make_constant(x._literal, to)
    if x.dtype.is_ptr() or to.is_ptr():
        return _convert_pointer(x, to)
    if x.dtype.is_floating() and to.is_floating():
        return _convert_float(x, to, False)
    if x.dtype.is_fp8() or to.is_fp8() or x.dtype in (float16, bfloat16):
        return cast(cast(x, float32), to)
    if to.is_bool():
        name, predicate = ("cmpf", UNORDERED_NOT_EQUAL) if x.dtype.is_floating() else ("cmpi", NOT_EQUAL)
        return emit(
            f"arith.{name}", (x, make_constant(0, x.dtype, x.shape)), to, x.shape, predicate=predicate
        )
    if x.dtype.is_floating():
        return emit("arith.fptosi" if to.is_int_signed() else "arith.fptoui", (x,), to, x.shape)
    if to.is_floating():
        return emit("arith.sitofp" if x.dtype.is_int_signed() else "arith.uitofp", (x,), to, x.shape)
    return _convert_integer(x, to)


tensor.to = tensor.cast  # type: ignore[attr-defined]


def _is_exact(literal: Number, source: dtype, to: dtype) -> bool:
    """Whether a constant can be remade in `to`. A float literal keeps all its digits for fp64."""
    if source.is_int():
        return to.is_int() or (to in (float32, float64) and abs(literal) <= 2**24)
    return source == float32 and to == float64


def _convert_integer(x: tensor, to: dtype) -> tensor:
    if to.int_bitwidth == x.dtype.int_bitwidth:
        # The IR's types have no sign. This op keeps unsigned arithmetic from being widened as an index.
        return emit("arith.bitcast", (x,), to, x.shape)
    if to.int_bitwidth < x.dtype.int_bitwidth:
        return emit("arith.trunci", (x,), to, x.shape)
    wide = emit("arith.extsi" if x.dtype.is_int_signed() else "arith.extui", (x,), to, x.shape)
    wide._positive = x._positive
    return wide


def _convert_float(x: tensor, to: dtype, toward_zero: bool) -> tensor:
    for type in (x.dtype, to):
        if type in (float8e4b8, float8e5b16):
            raise ValueError(
                f"{type} is not supported in this architecture; NVIDIA GPUs have fp8e4nv and fp8e5"
            )
    if x.dtype == float8e4b15:
        return cast(_from_e4b15(x), to)
    if to == float8e4b15:
        return _to_e4b15(cast(x, float16, "rtz" if x.dtype.primitive_bitwidth > 16 else None), toward_zero)
    if toward_zero or x.dtype.is_fp8() or to.is_fp8():
        return emit("tile.float_cast", (x,), to, x.shape, towardZero=toward_zero)
    if to.primitive_bitwidth == x.dtype.primitive_bitwidth:
        return cast(cast(x, float32), to)
    narrows = to.primitive_bitwidth < x.dtype.primitive_bitwidth
    return emit("arith.truncf" if narrows else "arith.extf", (x,), to, x.shape)


def _from_e4b15(x: tensor) -> tensor:
    """This format is fp16 without the top exponent bit and the low seven mantissa bits."""
    bits = _reinterpret(x, uint8).to(uint16)
    return _reinterpret((bits & 0x80) << 8 | (bits & 0x7F) << 7, float16)


def _to_e4b15(x: tensor, toward_zero: bool) -> tensor:
    bits = _reinterpret(x, uint16)
    largest = make_constant(0x3F00, uint16, x.shape)  # 1.75
    magnitude = emit("arith.minui", (bits & 0x7FFF, largest), uint16, x.shape)
    if not toward_zero:
        magnitude += 0x3F + (magnitude >> 7 & 1)
    return _reinterpret((bits >> 8 & 0x80 | magnitude >> 7).to(uint8), float8e4b15)


def _convert_pointer(x: tensor, to: dtype) -> tensor:
    if x.dtype.is_floating() or to.is_floating():
        raise TypeError(f"cannot cast {x.dtype} to {to}")
    if x.dtype.mlir == to.mlir:
        return tensor(x.handle, to, x.shape)
    if to.is_int():
        return cast(emit("tile.pointer_cast", (x,), int64, x.shape), to)
    return emit("tile.pointer_cast", (x if x.dtype.is_ptr() else cast(x, int64),), to, x.shape)


def _reinterpret(x: tensor, to: dtype) -> tensor:
    if x.dtype.is_ptr() or to.is_ptr():
        return _convert_pointer(x, to)
    if x.dtype.primitive_bitwidth != to.primitive_bitwidth:
        raise ValueError(f"cannot bitcast {x.dtype} to {to}: their widths differ")
    return emit("arith.bitcast", (x,), to, x.shape)


def get_common_type(a: dtype, b: dtype, divides: bool = False) -> dtype:
    """The type in which two tensors meet. The GPU has no 16-bit division, so `divides` widens floats."""
    if a.is_ptr() or b.is_ptr():
        if not (a.is_ptr() and b.is_ptr() and a.element_ty == b.element_ty):
            raise TypeError(f"{a} and {b} have no common type")
        return a if a.is_const() else b
    if a.is_int() and b.is_int():
        if divides and a.is_int_signed() != b.is_int_signed():
            raise TypeError(f"cannot divide {a} by {b}, since one is signed and one is not; cast one of them")
        return max(a, b, key=lambda type: (type.int_bitwidth, type.is_int_unsigned()))
    if float64 in (a, b):
        return float64
    if float32 in (a, b) or divides:
        return float32
    if a == b:
        return a
    if float16 in (a, b) or (a.is_fp8() and b.is_fp8()):
        return float16
    if bfloat16 in (a, b):
        return float32
    raise TypeError(f"{a} and {b} have no common type; cast one of them")


def promote(a: Any, b: Any, divides: bool = False) -> tuple[tensor, tensor]:
    """Both operands in one type. A Python number takes the tensor's, unless its own kind is higher."""
    a, b = to_operand(a), to_operand(b)
    if isinstance(a, tensor) and isinstance(b, tensor):
        if a.dtype is b.dtype and not divides:
            return a, b
        type = get_common_type(a.dtype, b.dtype, divides)
    else:
        type = get_common_type(_get_promotion_type(a, b), _get_promotion_type(b, a), divides)
    return _cast_operand(a, type), _cast_operand(b, type)


def promote_all(*values: Any) -> list[tensor]:
    """As `promote`, for any number of operands. An integer that the tensors' type cannot hold widens it."""
    operands = list(map(to_operand, values))
    tensors = [value for value in operands if isinstance(value, tensor)]
    literals = [value for value in operands if not isinstance(value, tensor)]
    types = [x.dtype for x in tensors]
    if literals:
        literal_type = functools.reduce(get_common_type, map(get_literal_type, literals))
        type = functools.reduce(get_common_type, types or [literal_type])
        is_out_of_range = type.is_int() and not all(is_in_range(value, type) for value in literals)
        types = (
            [type, literal_type]
            if literal_type.kind().value > type.kind().value or is_out_of_range
            else [type]
        )
    type = functools.reduce(get_common_type, types)
    return [cast(x, type) if isinstance(x, tensor) else make_full(x, type) for x in operands]


def _get_promotion_type(value: Operand, other: Operand) -> dtype:
    if isinstance(value, tensor):
        return value.dtype
    own = get_literal_type(value)
    return other.dtype if isinstance(other, tensor) and own.kind().value <= other.dtype.kind().value else own


def _cast_operand(value: Operand, type: dtype) -> tensor:
    if isinstance(value, tensor):
        return cast(value, type)
    if type.is_int() and not is_in_range(value, type):
        raise ValueError(f"{value} is out of range for {type}; cast the tensor to a type that holds it")
    return make_full(value, type)


def get_broadcast_shape(*values: tensor) -> Shape:
    shape: Shape = ()
    for value in values:
        if not shape or value.shape == shape:
            shape = value.shape
        elif value.shape:
            rank = max(len(shape), len(value.shape))
            pairs = list(zip(_pad_shape(shape, rank), _pad_shape(value.shape, rank), strict=True))
            if any(m != n and 1 not in (m, n) for m, n in pairs):
                raise ValueError(f"cannot broadcast shapes {list(shape)} and {list(value.shape)} together")
            shape = tuple(map(max, pairs))
    return shape


def _pad_shape(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast_to_shape(x: tensor, shape: Shape) -> tensor:
    """`x` broadcast to `shape`."""
    if x.shape == shape:
        return x
    if x._literal is not None:
        return make_constant(x._literal, x.dtype, shape)
    if not x.shape:
        return emit("tile.splat", (x,), x.dtype, shape)
    if len(x.shape) > len(shape) or any(
        m not in (1, n) for m, n in zip(x.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"cannot broadcast shape {list(x.shape)} to {list(shape)}")
    while len(x.shape) < len(shape):
        x = emit("tile.expand_dims", (x,), x.dtype, (1, *x.shape), axis=0)
    return x if x.shape == shape else emit("tile.broadcast", (x,), x.dtype, shape)


def broadcast_all(*values: tensor) -> list[tensor]:
    """All of `values` broadcast to one shape."""
    shape = get_broadcast_shape(*values)
    return [broadcast_to_shape(value, shape) for value in values]


def emit_elementwise(name: str, type: dtype, *operands: tensor, **attributes: object) -> tensor:
    """Applies an op to operands that may still need broadcasting."""
    aligned = broadcast_all(*operands)
    return emit(name, aligned, type, aligned[0].shape, **attributes)

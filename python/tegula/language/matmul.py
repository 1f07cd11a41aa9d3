"""Matrix multiplication."""

from __future__ import annotations

import os

from tegula.language.arithmetic import maximum, where
from tegula.language.constants import look_up_option, to_integer
from tegula.language.conversion import cast, to_tensor
from tegula.language.dtypes import (
    bfloat16,
    dtype,
    float8e4nv,
    float8e5,
    float16,
    float32,
    float64,
    int8,
    int32,
    to_element_type,
    uint8,
    uint16,
    uint32,
)
from tegula.language.math import abs
from tegula.language.shapes import broadcast_to, interleave, reshape, trans, zeros
from tegula.language.values import emit, tensor

# Precision: the type of the terms that an fp32 operand is split into, and their number.
_PRECISIONS = {
    "ieee": (float32, 1),
    "tf32": (float32, 1),
    "tf32x3": (float32, 2),
    "bf16x3": (bfloat16, 2),
    "bf16x6": (bfloat16, 3),
}


def dot(
    input: tensor,
    other: tensor,
    acc: tensor | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: dtype | None = None,
) -> tensor:
    """`input @ other + acc`, at any size. Leading axes are batches.

    The result is `int32` for `int8`, `float64` for `float64` and otherwise `float32`, unless `out_dtype` or
    `acc` asks for a narrower float. `float32` operands are multiplied at `input_precision`: `"tf32"` (the
    default), `"tf32x3"`, `"bf16x3"`, `"bf16x6"` or `"ieee"`. With FP8 operands, at most
    `max_num_imprecise_acc` products are summed at the tensor cores' reduced precision.

    >>> tegula.evaluate(lambda: tl.dot(tl.full((1, 3), 2, tl.float16), tl.full((3, 2), 4, tl.float16)))
    [[24.0, 24.0]]
    """
    a, b = _check_operands(to_tensor(input), to_tensor(other))
    shape = (*a.shape[:-1], b.shape[-1])
    requested = (
        acc.dtype if out_dtype is None and isinstance(acc, tensor) else to_element_type(out_dtype or float32)
    )
    accumulator, result = _get_result_types(a.dtype, requested)
    total = zeros(shape, accumulator) if acc is None else cast(acc, accumulator)
    if total.shape != shape:
        raise ValueError(f"the product has shape {list(shape)}, but `acc` is {total}")
    if len(shape) > 3:
        a, b, total = (reshape(x, -1, *x.shape[-2:]) for x in (a, b, total))
    precision = _get_precision(input_precision, allow_tf32)
    if a.dtype == float32 and _PRECISIONS[precision][1] > 1:
        total = _emit_split_dot(a, b, total, *_PRECISIONS[precision])
    else:
        count = max_num_imprecise_acc if a.dtype.is_fp8() else None
        total = _emit_dot(
            a, b, total, precision == "tf32", None if count is None else to_integer(count, "a count")
        )
    return cast(reshape(total, shape), result)


def _check_operands(a: tensor, b: tensor) -> tuple[tensor, tensor]:
    if (
        len(a.shape) < 2
        or len(a.shape) != len(b.shape)
        or a.shape[:-2] != b.shape[:-2]
        or a.shape[-1] != b.shape[-2]
    ):
        raise ValueError(f"cannot multiply {a} by {b}: the shapes must be [..., M, K] and [..., K, N]")
    if a.dtype != b.dtype and not (a.dtype.is_fp8() and b.dtype.is_fp8()):
        raise TypeError(f"cannot multiply {a} by {b}: cast both to one type")
    if not a.dtype.is_floating() and a.dtype != int8:
        raise TypeError(f"`dot` takes floats or int8, not {a.dtype}")
    if a.dtype.is_fp8() and not {a.dtype, b.dtype} <= {float8e4nv, float8e5}:
        return cast(a, float16), cast(b, float16)
    return a, b


def _get_result_types(operand: dtype, requested: dtype) -> tuple[dtype, dtype]:
    """The accumulator's type and the result's."""
    if operand in (int8, float64):
        return (int32, int32) if operand == int8 else (float64, float64)
    if requested == float16:
        return (float32, float32) if operand in (bfloat16, float32) else (float16, float16)
    if not requested.is_floating():
        raise TypeError(f"a product of {operand} cannot be {requested}")
    return float32, requested


def _get_precision(input_precision: str | None, allow_tf32: bool | None) -> str:
    if input_precision is not None and allow_tf32 is not None:
        raise ValueError("pass `input_precision` or `allow_tf32`, not both")
    default = "tf32" if allow_tf32 is None or allow_tf32 else "ieee"
    precision = (input_precision or os.environ.get("TRITON_F32_DEFAULT") or default).lower()
    look_up_option(_PRECISIONS, precision, "`input_precision`")
    return precision


def _emit_dot(a: tensor, b: tensor, acc: tensor, tf32: bool, imprecise_terms: int | None = None) -> tensor:
    precision = int(tf32 and a.dtype == float32)
    return emit(
        "tile.dot", (a, b, acc), acc.dtype, acc.shape, precision=precision, impreciseTerms=imprecise_terms
    )


def _split_operand(x: tensor, type: dtype, count: int) -> list[tensor]:
    """Values of `type`, largest first, that add up to nearly `x`. A `float32` term fits TF32."""
    terms = []
    for _ in range(count):
        if type == float32:
            rounded = cast((cast(x, uint32, bitcast=True) + 0x1000) & 0xFFFFE000, float32, bitcast=True)
            terms.append(where(abs(rounded) < float("inf"), where(x == x, rounded, x), x))
        else:
            terms.append(cast(x, type))
        x = x - cast(terms[-1], float32)
    return terms


def _emit_split_dot(a: tensor, b: tensor, acc: tensor, type: dtype, count: int) -> tensor:
    """Sums the products of terms, the smallest first, leaving out those below `float32`'s precision."""
    lhs, rhs = _split_operand(a, type, count), _split_operand(b, type, count)
    total = zeros(acc.shape, float32)
    for order in range(count - 1, 0, -1):
        for i in range(order + 1):
            total = _emit_dot(lhs[i], rhs[order - i], total, True)
    # An infinite operand leaves NaN in its small terms.
    return _emit_dot(lhs[0], rhs[0], where(total == total, total, 0.0), True) + acc


_FORMATS = {"e2m1": uint8, "e4m3": float8e4nv, "e5m2": float8e5, "bf16": bfloat16, "fp16": float16}


def dot_scaled(
    lhs: tensor,
    lhs_scale: tensor | None,
    lhs_format: str,
    rhs: tensor,
    rhs_scale: tensor | None,
    rhs_format: str,
    acc: tensor | None = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: dtype = float32,
) -> tensor:
    """The product of two matrices in microscaling formats, computed in `bfloat16` (or `float16` if one is).

    The formats are `"e2m1"` (two to a byte, low half first), `"e4m3"`, `"e5m2"`, `"bf16"` and `"fp16"`. The
    scales are `[M, K / group]` and `[N, K / group]`: bytes that hold a biased exponent, or FP8 factors.
    """
    type = float16 if "fp16" in (lhs_format, rhs_format) else bfloat16
    a = _apply_scale(_decode_operand(lhs, lhs_format, type, lhs_k_pack), lhs_scale, fast_math)
    b = _apply_scale(_decode_operand(trans(rhs), rhs_format, type, rhs_k_pack), rhs_scale, fast_math)
    return dot(a, trans(b), acc, out_dtype=out_dtype)


def _decode_operand(x: tensor, format: str, type: dtype, k_packed: bool) -> tensor:
    """The values of an operand whose last axis is K."""
    x = cast(x, look_up_option(_FORMATS, format, "a format"), bitcast=True)
    if format != "e2m1":
        return cast(x, type)
    if not k_packed:
        return trans(_decode_operand(trans(x), format, type, True))
    # Placed at the bottom of fp16's exponent, these bits are the value times 2 ** -14, subnormals included.
    nibbles = interleave(cast(x, uint16), cast(x, uint16) >> 4)
    return cast(cast((nibbles & 8) << 12 | (nibbles & 7) << 9, float16, bitcast=True) * 2**14, type)


def _apply_scale(x: tensor, scale: tensor | None, fast_math: bool) -> tensor:
    if scale is None:
        return x
    if scale.shape[:-1] != x.shape[:-1] or x.shape[-1] % scale.shape[-1]:
        raise ValueError(f"the scales {scale} do not divide {x.shape[-2]} rows of {x.shape[-1]} into groups")
    if scale.dtype.is_floating():
        factor = cast(scale, x.dtype)
    else:
        exponent = cast(scale, uint8, bitcast=True)
        bits = maximum(cast(exponent, uint32) << 23, 1 << 22)  # 2 ** -127 is subnormal.
        factor = cast(cast(bits, float32, bitcast=True), x.dtype)
        factor = factor if fast_math else where(exponent == 0xFF, float("nan"), factor)
    return x * reshape(broadcast_to(factor[..., None], *scale.shape, x.shape[-1] // scale.shape[-1]), x.shape)

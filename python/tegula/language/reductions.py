"""Reductions and scans."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tegula.language import math
from tegula.language.arithmetic import maximum, minimum, where
from tegula.language.constants import to_integer
from tegula.language.conversion import broadcast_all, broadcast_to_shape, cast, to_tensor
from tegula.language.dtypes import bfloat16, dtype, float32, int1, int32, uint32
from tegula.language.shapes import expand_dims, make_axis_indices, normalize_axis, ravel
from tegula.language.values import (
    Operand,
    add_argument,
    emit,
    emit_many,
    get_builder,
    insert_into,
    tensor,
    tensor_method,
)

Combine = Callable[..., Any]


def _to_tensors(input: Any) -> list[tensor]:
    return broadcast_all(*map(to_tensor, input if isinstance(input, tuple) else (input,)))


def _build_combiner(sources: Sequence[tensor], combine: Combine) -> int:
    block = get_builder().new_block()
    with insert_into(block):
        combined = combine(*[add_argument(block, source.dtype) for source in [*sources, *sources]])
        results = list(map(to_tensor, combined if isinstance(combined, tuple) else (combined,)))
        if len(results) != len(sources) or any(result.shape for result in results):
            raise TypeError(f"the combining function must return {len(sources)} scalars, not {combined}")
        emit_many(
            "tile.yield",
            [cast(result, source.dtype) for result, source in zip(results, sources, strict=True)],
        )
    return int(block)


@tensor_method
def reduce(input: Any, axis: int | None, combine_fn: Combine, keep_dims: bool = False) -> Any:
    """Combines the elements along `axis`, or all of them, with an associative and commutative function.

    `input` may be a tuple of tensors. The function then takes one element of each, then a second of each.
    """
    sources = _to_tensors(input)
    rank = len(sources[0].shape)
    if axis is None:
        # One axis at a time, since flattening first would move data between threads.
        axes = list(range(rank))
    else:
        axes = [normalize_axis(rank, axis)]
    for each in reversed(axes):
        shape = sources[0].shape[:each] + sources[0].shape[each + 1 :]
        types = [(source.dtype, shape) for source in sources]
        sources = emit_many("tile.reduce", sources, types, [_build_combiner(sources, combine_fn)], axis=each)
    if keep_dims:
        sources = [expand_dims(source, axes) for source in sources]
    return tuple(sources) if isinstance(input, tuple) else sources[0]


@tensor_method
def associative_scan(input: Any, axis: int, combine_fn: Combine, reverse: bool = False) -> Any:
    """The running combinations along `axis`, each including its own element. Takes tuples like `reduce`."""
    sources = _to_tensors(input)
    types = [(source.dtype, source.shape) for source in sources]
    attributes = {"axis": normalize_axis(len(sources[0].shape), axis), "reverse": bool(reverse)}
    results = emit_many("tile.scan", sources, types, [_build_combiner(sources, combine_fn)], **attributes)
    return tuple(results) if isinstance(input, tuple) else results[0]


def _to_accumulator_type(x: tensor, type: dtype | None) -> tensor:
    if type is None and x.dtype.is_int() and x.dtype.int_bitwidth < 32:
        type = int32 if x.dtype.is_int_signed() else uint32
    return x if type is None else cast(x, type)


def _scan_numbers(input: Operand, axis: int, combine: Combine, reverse: bool, type: dtype | None) -> tensor:
    """`bfloat16` has too few bits for partial results, so each result is rounded once from `float32`."""
    x = _to_accumulator_type(to_tensor(input), type)
    return cast(
        associative_scan(cast(x, float32) if x.dtype == bfloat16 else x, axis, combine, reverse), x.dtype
    )


@tensor_method
def sum(input: Operand, axis: int | None = None, keep_dims: bool = False, dtype: dtype | None = None) -> Any:
    """The sum along `axis`, or of everything, in `dtype`. By default narrow integers widen to 32 bits.

    >>> tegula.evaluate(lambda: tl.sum(tl.arange(0, 6).reshape(2, 3), axis=1))
    [3, 12]
    """
    return reduce(_to_accumulator_type(to_tensor(input), dtype), axis, operator.add, keep_dims)


def _check_integers(name: str, input: Operand) -> tensor:
    x = to_tensor(input)
    if not x.dtype.is_int():
        raise TypeError(f"`{name}` takes integers, not {x.dtype}")
    return x


@tensor_method
def xor_sum(input: Operand, axis: int | None = None, keep_dims: bool = False) -> Any:
    """The exclusive or of integers along `axis`."""
    return reduce(_check_integers("xor_sum", input), axis, operator.xor, keep_dims)


@tensor_method
def reduce_or(input: Operand, axis: int | None, keep_dims: bool = False) -> Any:
    """The bitwise or of integers along `axis`."""
    return reduce(_check_integers("reduce_or", input), axis, operator.or_, keep_dims)


def _reduce_extremum(select: Combine, input: Operand, axis: int | None, keep_dims: bool) -> Any:
    x = to_tensor(input)
    if x.dtype.primitive_bitwidth < 32:
        x = cast(x, float32 if x.dtype.is_floating() else int32)
    return reduce(x, axis, select, keep_dims)


def _reduce_with_index(select: Combine, input: Operand, axis: int | None, keep_dims: bool) -> Any:
    """The extremum and its first index. NaN counts only if all elements are NaN."""
    x = to_tensor(input)
    if axis is None:
        found = _reduce_with_index(select, ravel(x), 0, False)
        return tuple(broadcast_to_shape(each, (1,) * len(x.shape)) for each in found) if keep_dims else found
    axis = normalize_axis(len(x.shape), axis)
    best = reduce(x, axis, select, keep_dims)
    expanded = best if keep_dims else expand_dims(best, axis)
    matches = (x == expanded) | (expanded != expanded)
    return best, reduce(where(matches, make_axis_indices(x, axis), x.shape[axis]), axis, minimum, keep_dims)


@tensor_method
def max(
    input: Operand,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The greatest element along `axis`, ignoring NaN, and with `return_indices` its index too."""
    return (
        _reduce_with_index(maximum, input, axis, keep_dims)
        if return_indices
        else _reduce_extremum(maximum, input, axis, keep_dims)
    )


@tensor_method
def min(
    input: Operand,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The least element along `axis`, ignoring NaN, and with `return_indices` its index too."""
    return (
        _reduce_with_index(minimum, input, axis, keep_dims)
        if return_indices
        else _reduce_extremum(minimum, input, axis, keep_dims)
    )


@tensor_method
def argmax(input: Operand, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False) -> Any:
    """The index of the first greatest element along `axis`.

    >>> tegula.evaluate(lambda: tl.argmax(tl.arange(0, 6) % 3, 0))
    2
    """
    return _reduce_with_index(maximum, input, axis, keep_dims)[1]


@tensor_method
def argmin(input: Operand, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False) -> Any:
    """The index of the first least element along `axis`."""
    return _reduce_with_index(minimum, input, axis, keep_dims)[1]


@tensor_method
def cumsum(input: Operand, axis: int = 0, reverse: bool = False, dtype: dtype | None = None) -> Any:
    """The running sums along `axis`.

    >>> tegula.evaluate(lambda: tl.cumsum(tl.arange(1, 5), reverse=True))
    [10, 9, 7, 4]
    """
    return _scan_numbers(input, axis, operator.add, reverse, dtype)


@tensor_method
def cumprod(input: Operand, axis: int = 0, reverse: bool = False, dtype: dtype | None = None) -> Any:
    """The running products along `axis`, in `dtype`. By default narrow integers widen to 32 bits."""
    return _scan_numbers(input, axis, operator.mul, reverse, dtype)


@tensor_method
def softmax(
    x: tensor, dim: int | None = None, keep_dims: bool | None = None, ieee_rounding: bool = False
) -> tensor:
    """`exp(x)` scaled to sum to one along `dim`, by default the first axis. `keep_dims` has no effect."""
    axis = 0 if dim is None else dim
    weights = math.exp(x - max(x, axis, keep_dims=True))
    return math.fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)


@tensor_method
def histogram(input: tensor, num_bins: int, mask: Operand | None = None) -> tensor:
    """How many elements equal 0, 1, ... `num_bins - 1`, among those where `mask` holds.

    >>> tegula.evaluate(lambda: tl.histogram(tl.arange(0, 8) // 3, 4))
    [3, 3, 2, 0]
    """
    x, bins = _check_integers("histogram", input), to_integer(num_bins, "`num_bins`")
    if x.dtype.int_bitwidth > 32:
        x = where((x >= 0) & (x < bins), x, bins)
    operands = (
        [cast(x, int32)] if mask is None else [cast(x, int32), broadcast_to_shape(cast(mask, int1), x.shape)]
    )
    return emit("tile.histogram", [ravel(operand) for operand in operands], int32, (bins,))

"""The functions of `tegula.language` that compute on values. Each public name is a member of `tl`."""

import builtins

import numpy as np

from fuzz.reference import intervals
from fuzz.reference.dtypes import bfloat16, float32, float64, get_common_type, get_pointer_type, int1, int32
from fuzz.reference.errors import UndefinedError
from fuzz.reference.intervals import Interval, to_interval
from fuzz.reference.tensor import Tensor, apply_operator, promote, rearrange, to_tensor, tracks_errors

pointer_type = get_pointer_type
constexpr = None
static_range = builtins.range


def range(*bounds, **_):
    dtype = builtins.max((to_tensor(bound).dtype for bound in bounds), key=lambda dtype: dtype.itemsize)
    return (to_tensor(index, dtype) for index in builtins.range(*bounds))


def arange(start, end):
    return Tensor(np.arange(start, end, dtype=np.int32), int32)


def broadcast_to(x, shape):
    return rearrange(lambda array: np.broadcast_to(array, tuple(shape)), to_tensor(x))


def full(shape, value, dtype):
    return broadcast_to(to_tensor(value, dtype), shape)


def zeros(shape, dtype):
    return full(shape, 0, dtype)


def zeros_like(x):
    return zeros(x.shape, x.dtype)


def _wrap_rearrangement(function):
    return lambda x, *arguments: rearrange(lambda array: function(array, *arguments), x)


permute, trans, reshape, ravel, flip, expand_dims = map(
    _wrap_rearrangement, (np.transpose, np.transpose, np.reshape, np.ravel, np.flip, np.expand_dims)
)


def gather(x, indices, axis):
    return rearrange(lambda array: np.take_along_axis(array, indices.exact, axis), x)


def cat(a, b):
    return rearrange(lambda *arrays: np.concatenate(arrays), a, b)


def interleave(a, b):
    return rearrange(lambda *arrays: np.stack(arrays, -1).reshape(*a.shape[:-1], -1), a, b)


def split(x):
    return x[..., 0], x[..., 1]


def where(condition, a, b):
    condition, (a, b) = to_tensor(condition, int1), promote(a, b)
    if a.dtype.is_float and isinstance(condition.data, Interval):
        return Tensor(intervals.select(condition.data, to_interval(a.data), to_interval(b.data)), a.dtype)
    return rearrange(lambda x, y: np.where(condition.exact, x, y), a, b)


def maximum(a, b):
    return apply_operator("maximum", a, b)


def minimum(a, b):
    return apply_operator("minimum", a, b)


def clamp(x, low, high):
    return minimum(maximum(x, low), high)


def cdiv(a, b):
    return to_tensor((a + (b - 1)) // b)


def abs(x):
    return Tensor(
        intervals.take_absolute(x.data) if isinstance(x.data, Interval) else np.abs(x.data), x.dtype
    )


def _wrap_approximation(apply, function):
    return lambda x: Tensor(apply(function, to_interval(x.data), float32), float32).to(x.dtype)


exp, exp2 = (_wrap_approximation(intervals.apply_exponential, function) for function in (np.exp, np.exp2))
log, log2, sqrt, rsqrt = (
    _wrap_approximation(intervals.apply_to_non_negative, function)
    for function in (np.log, np.log2, np.sqrt, lambda x: 1 / np.sqrt(x))
)


def sigmoid(x):
    return (1 / (1 + exp(-x.to(float32)))).to(x.dtype)


def _sum_along(function, x, axis):
    x = x.to(int32) if not x.dtype.is_float and x.dtype.itemsize < 4 else x
    if x.dtype.is_float and tracks_errors.get():
        return Tensor(intervals.sum_terms(to_interval(x.data), function, x.shape[axis], x.dtype), x.dtype)
    return Tensor(function(x.exact).astype(x.exact.dtype), x.dtype)


def sum(x, axis=None):
    return sum(ravel(x), 0) if axis is None else _sum_along(lambda array: np.sum(array, axis), x, axis)


def cumsum(x, axis=0, reverse=False):
    if reverse:
        return flip(cumsum(flip(x, axis), axis), axis)
    if x.dtype is bfloat16:
        return cumsum(x.to(float32), axis).to(bfloat16)
    return _sum_along(lambda array: np.cumsum(array, axis), x, axis)


def _reduce_extreme(x, axis, is_maximum):
    x = x.to(float32 if x.dtype.is_float else int32) if x.dtype.itemsize < 4 else x
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    if not isinstance(x.data, Interval):
        return Tensor((np.fmax if is_maximum else np.fmin).reduce(x.data, axis), x.dtype)
    if is_maximum:
        return Tensor(intervals.reduce_maximum(x.data, axis), x.dtype)
    return Tensor(intervals.negate(intervals.reduce_maximum(intervals.negate(x.data), axis)), x.dtype)


def max(x, axis=None):
    return _reduce_extreme(x, axis, True)


def min(x, axis=None):
    return _reduce_extreme(x, axis, False)


def argmax(x, axis):
    is_maximum = x == expand_dims(max(x, axis), axis)
    return Tensor(is_maximum.exact.argmax(axis).astype(np.int32), int32)


def sort(x):
    if np.isnan(x.exact).any():
        raise UndefinedError("NaN has no order to sort by")
    return Tensor(np.sort(x.exact), x.dtype)


def histogram(x, bin_count, mask=True):
    is_counted = (to_tensor(mask) & (x >= 0) & (x < bin_count)).exact
    return Tensor(np.bincount(x.exact[is_counted], minlength=bin_count).astype(np.int32), int32)


def _truncate_to_tf32(values):
    bits = np.array(values, np.float32).view(np.uint32) & np.uint32(0xFFFFE000)
    return bits.view(np.float32).astype(np.float64)


def dot(a, b, acc=None, input_precision=None, **_):
    if len(a.shape) < 2 or len(a.shape) != len(b.shape):
        raise UndefinedError(f"cannot multiply the shapes {a.shape} and {b.shape}")
    dtype = (float64 if a.dtype is float64 else float32) if a.dtype.is_float else int32
    if a.dtype.is_float and tracks_errors.get():
        operands = [intervals.finish_rounding(to_interval(x.data), x.dtype) for x in (a, b)]
        if a.dtype is float32 and input_precision != "ieee":
            for x in operands:
                x.low, x.high = _truncate_to_tf32(x.low), _truncate_to_tf32(x.high)
        product = Tensor(
            intervals.multiply_matrices(*operands, get_common_type(a.dtype, b.dtype), dtype), dtype
        )
    else:
        values = a.exact.astype(np.float64) @ b.exact.astype(np.float64)
        product = Tensor(values if dtype.is_float else values.astype(np.int32), dtype)
    return product if acc is None else acc + product


def _check_hint(x, is_true):
    if not np.all(is_true):
        raise UndefinedError("a hint is false")
    return x


def multiple_of(x, divisor):
    values = np.atleast_1d(x.offsets)
    starts_run = np.diff(values, prepend=values[..., :1]) != 1
    return _check_hint(x, values[starts_run] % divisor == 0)


def max_contiguous(x, length):
    return _check_hint(x, np.diff(x.offsets.reshape(-1, length)) == 1)


def max_constancy(x, length):
    return _check_hint(x, np.diff(x.offsets.reshape(-1, length)) == 0)


def debug_barrier():
    """A program runs in order anyway."""

"""Scalars and tiles as NumPy arrays, with their operators."""

import contextvars
import functools
import operator

import numpy as np

from fuzz.reference import intervals
from fuzz.reference.dtypes import float32, get_common_type, get_literal_type, int1, int32, int64
from fuzz.reference.errors import UndecidableError, UndefinedError
from fuzz.reference.intervals import Interval, to_interval

tracks_errors = contextvars.ContextVar("tracks_errors")
"""Whether float arithmetic gives intervals. If not, it must be exact in float64."""


class Tensor:
    """`data` is an array (float64 for every float type, byte addresses for pointers) or an `Interval`.

    An int32 whose arithmetic overflowed keeps the result without overflow in `unwrapped`, for addresses.
    """

    def __init__(self, data, dtype, unwrapped=None):
        self.data = data if isinstance(data, Interval) else np.asarray(data)
        self.dtype, self.unwrapped, self.shape = dtype, unwrapped, self.data.shape

    @property
    def exact(self):
        if not isinstance(self.data, Interval):
            return self.data
        if self.data.may_be_nan.any() or not np.array_equal(self.data.low, self.data.high):
            raise UndecidableError("an exact value is required, but it depends on rounding")
        return self.data.low

    @property
    def offsets(self):
        return self.exact.astype(np.int64) if self.unwrapped is None else self.unwrapped

    @property
    def T(self):
        return rearrange(np.transpose, self)

    def to(self, dtype):
        if dtype is self.dtype:
            return self
        if dtype is int1:
            return self != 0
        if not dtype.is_float:
            return Tensor(self.exact.astype(dtype.numpy), dtype, self.unwrapped if dtype is int64 else None)
        if not isinstance(self.data, Interval):
            return Tensor(dtype.round(self.data), dtype)
        is_exact = not self.dtype.is_float or dtype.itemsize >= 2 * self.dtype.itemsize
        return Tensor(self.data if is_exact else intervals.cast(self.data, dtype), dtype)

    def reshape(self, shape):
        return rearrange(lambda array: np.reshape(array, shape), self)

    def __getitem__(self, key):
        return rearrange(lambda array: array[key], self)

    def __bool__(self):
        return bool(self.exact)

    def __index__(self):
        return int(self.exact)

    def __neg__(self):
        return False - self

    def __invert__(self):
        if not isinstance(self.data, Interval):
            return Tensor(~self.data, self.dtype)
        must_hold, may_hold = intervals.get_outcomes(self.data)
        return Tensor(intervals.make_condition(~may_hold, ~must_hold), int1)


def to_tensor(value, dtype=None):
    if isinstance(value, Tensor):
        return value.to(dtype or value.dtype)
    dtype = dtype or get_literal_type(value)
    return Tensor(dtype.round(value) if dtype.is_float else np.array(value).astype(dtype.numpy), dtype)


def rearrange(function, *tensors):
    """Applies a `function` that only moves the elements of `tensors`, which have one type."""
    data, dtype = [tensor.data for tensor in tensors], tensors[0].dtype
    if any(isinstance(each, Interval) for each in data):
        return Tensor(intervals.rearrange(function, *data), dtype)
    if all(tensor.unwrapped is None for tensor in tensors):
        return Tensor(function(*data), dtype)
    return Tensor(function(*data), dtype, function(*(tensor.offsets for tensor in tensors)))


def promote(a, b, divides=False):
    """A Python number takes the type of the tensor, unless its own kind is higher or it is out of range."""

    def get_type(value, other):
        if isinstance(value, Tensor):
            return value.dtype
        own = get_literal_type(value)
        if not isinstance(other, Tensor) or own.kind > other.dtype.kind:
            return own
        is_in_range = other.dtype.is_float or np.array(value).astype(other.dtype.numpy) == value
        return other.dtype if is_in_range else own

    dtype = get_common_type(get_type(a, b), get_type(b, a))
    dtype = get_common_type(dtype, float32) if divides and dtype.is_float else dtype
    return to_tensor(a, dtype), to_tensor(b, dtype)


def divide_integers(a, b):
    if not b.all():
        raise UndefinedError("an integer is divided by zero")
    return (a - np.fmod(a, b)) // b


def take_remainder(a, b):
    return np.fmod(a, b) if a.dtype.kind == "f" else a - divide_integers(a, b) * b


def shift(function, a, amounts):
    if (amounts < 0).any() or (amounts >= 8 * a.itemsize).any():
        raise UndefinedError("a shift amount is out of range")
    return function(a, amounts)


def take_minimum(a, b, _):
    return intervals.negate(intervals.take_maximum(intervals.negate(a), intervals.negate(b)))


OPERATORS = {
    "add": (np.add, intervals.add),
    "sub": (np.subtract, intervals.subtract),
    "mul": (np.multiply, intervals.multiply),
    "truediv": (np.divide, intervals.divide),
    "mod": (take_remainder, intervals.take_remainder),
    "floordiv": (divide_integers, None),
    "lshift": (functools.partial(shift, np.left_shift), None),
    "rshift": (functools.partial(shift, np.right_shift), None),
    "and": (np.bitwise_and, None),
    "or": (np.bitwise_or, None),
    "xor": (np.bitwise_xor, None),
    "maximum": (np.fmax, lambda a, b, _: intervals.take_maximum(a, b)),
    "minimum": (np.fmin, take_minimum),
}
"""The function for exact values, and the one for intervals."""


def is_pointer(value):
    return isinstance(value, Tensor) and value.dtype.element_ty


def apply_operator(name, a, b):
    function, interval_function = OPERATORS[name]
    if is_pointer(a) or is_pointer(b):
        a, b = (b, a) if name == "add" and is_pointer(b) else (a, b)
        if name not in ("add", "sub") or is_pointer(b) or to_tensor(b).dtype.is_float:
            raise UndefinedError(f"`{name}` does not apply to these operands")
        return Tensor(function(a.data, to_tensor(b).offsets * a.dtype.element_ty.itemsize), a.dtype)
    a, b = promote(a, b, name in ("truediv", "mod"))
    if name == "truediv" and not a.dtype.is_float:
        a, b = a.to(float32), b.to(float32)
    if a.dtype.is_float and tracks_errors.get():
        return Tensor(interval_function(to_interval(a.data), to_interval(b.data), a.dtype), a.dtype)
    if a.dtype is int1 and name in ("and", "or"):
        outcomes = map(function, intervals.get_outcomes(a.data), intervals.get_outcomes(b.data))
        return Tensor(intervals.make_condition(*outcomes), int1)
    result = Tensor(function(a.exact, b.exact), a.dtype)
    if a.dtype in (int32, int64) and name not in ("and", "or", "xor"):
        unwrapped = function(a.offsets, b.offsets)
        result.unwrapped = unwrapped if (unwrapped != result.data).any() else None
    return result


def compare(name, a, b):
    a, b = promote(a, b)
    if isinstance(a.data, Interval) or isinstance(b.data, Interval):
        return Tensor(intervals.compare(name, to_interval(a.data), to_interval(b.data)), int1)
    return Tensor(getattr(operator, name)(a.data, b.data), int1)


def add_operators():
    for name in OPERATORS.keys() - {"maximum", "minimum"}:
        setattr(Tensor, f"__{name}__", lambda a, b, name=name: apply_operator(name, a, b))
        setattr(Tensor, f"__r{name}__", lambda b, a, name=name: apply_operator(name, a, b))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Tensor, f"__{name}__", lambda a, b, name=name: compare(name, a, b))


add_operators()

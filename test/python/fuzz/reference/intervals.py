"""Error bounds: for each element, an interval that holds every result that the language allows.

| Operation | Allowed error, with `eps` one unit in the last place of 1.0 |
|---|---|
| Cast, maximum, minimum, `%`, `abs` | None beyond rounding to nearest |
| Product | `eps`, relative. The interval also holds the unrounded product, which an FMA uses. |
| Sum with n additions, in any order | `n * eps * sum(abs(terms))` which also covers truncation |
| Dot | As a sum, with an `eps` of 2^-13 for FP8, which WGMMA accumulates in fewer bits |
| `/`, `sqrt`, `log` | `4 * eps`, relative. Subnormals may flush to zero. |
| `exp(x)` | The same, plus `2 * abs(x) * eps` for the rounding of `x * log2(e)` |

Intervals alone cannot show that `x - max(x)` is zero, so each element also has a value number. Elements with
one number are the same value, which has one rounding.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

SIGN_BIT = np.uint64(1 << 63)
FP8_ACCUMULATOR_EPSILON = 2.0**-13
operation_numbers = itertools.count(1)


@dataclass
class Interval:
    """`low` and `high` are NaN where the value certainly is."""

    low: np.ndarray
    high: np.ndarray
    may_be_nan: np.ndarray
    value_numbers: np.ndarray
    term_magnitudes: np.ndarray | None = None
    """For a sum, which later additions may reassociate: the sum of the magnitudes of its terms."""
    addition_count: int = 0

    @property
    def shape(self):
        return np.shape(self.low)

    @property
    def components(self):
        return self.low, self.high, self.may_be_nan, self.value_numbers

    @property
    def magnitudes(self):
        """A bound on the absolute value of the finite terms."""
        if self.term_magnitudes is not None:
            return self.term_magnitudes
        return np.maximum(abs(drop_non_finite(self.low)), abs(drop_non_finite(self.high)))

    @property
    def may_be_infinite(self):
        return np.isinf(self.low) | np.isinf(self.high)

    def contains(self, values):
        return (self.low <= values) & (values <= self.high) | np.isnan(values) & self.may_be_nan


def drop_non_finite(values):
    return np.where(np.isfinite(values), values, 0.0)


def to_interval(values):
    if isinstance(values, Interval):
        return values
    values = np.asarray(values, np.float64)
    return Interval(values, values, np.isnan(values), values.view(np.uint64))


def rearrange(function, *operands):
    """Applies a `function` that only moves elements."""
    components = zip(*(to_interval(operand).components for operand in operands), strict=True)
    return Interval(*(function(*arrays) for arrays in components))


def number_values(*operands):
    """One operation gives equal results for equal operands; another operation need not round alike."""
    numbers = np.uint64(next(operation_numbers))
    for operand in operands:
        numbers = (numbers * np.uint64(0x9E3779B97F4A7C15) ^ operand.value_numbers) * np.uint64(
            0xD1B54A32D192ED03
        )
        numbers = numbers ^ numbers >> np.uint64(29)
    return numbers


def make_unique_numbers(shape):
    return number_values(to_interval(np.arange(np.prod(shape, dtype=int)).reshape(shape)))


def forget(x, is_unknown):
    """`x`, but any value at all where `is_unknown`."""
    low, high = np.where(is_unknown, -np.inf, x.low), np.where(is_unknown, np.inf, x.high)
    return replace(x, low=low, high=high, may_be_nan=x.may_be_nan | is_unknown)


def allow_overflow(low, high, dtype):
    largest = float(dtype.limits.max)
    return np.where(low < -largest, -np.inf, low), np.where(high > largest, np.inf, high)


def widen(low, high, dtype, relative_error, absolute_error):
    """Adds an error that cannot change a sign."""
    new_low = low * (1 - np.sign(low) * relative_error) - absolute_error
    new_high = high * (1 + np.sign(high) * relative_error) + absolute_error
    new_low = np.where(low >= 0, np.maximum(new_low, 0), new_low)
    return allow_overflow(new_low, np.where(high <= 0, np.minimum(new_high, 0), new_high), dtype)


def evaluate_corners(function, a, b):
    """Bounds a `function` that is monotonic in each operand."""
    corners = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    low, high = np.fmin.reduce(corners), np.fmax.reduce(corners)
    may_be_nan = a.may_be_nan | b.may_be_nan | np.isnan(corners).any(0)
    is_certain = np.isnan(a.low) | np.isnan(b.low) | (a.low == a.high) & (b.low == b.high)
    return forget(Interval(low, high, may_be_nan, number_values(a, b)), np.isnan(low) & ~is_certain)


def cast(x, dtype):
    return Interval(dtype.round(x.low), dtype.round(x.high), x.may_be_nan, number_values(x))


def finish_rounding(x, dtype):
    """For a value of type `dtype` whose use cannot be fused with the product that it may be."""
    return Interval(dtype.round(x.low, False), dtype.round(x.high, False), x.may_be_nan, x.value_numbers)


def negate(x):
    return replace(x, low=-x.high, high=-x.low, value_numbers=x.value_numbers ^ SIGN_BIT)


def take_absolute(x):
    low = np.maximum(np.maximum(x.low, -x.high), 0)
    return Interval(low, np.maximum(-x.low, x.high), x.may_be_nan, number_values(x))


def finish_sum(x, errors, magnitudes, addition_count, dtype):
    low, high = allow_overflow(x.low - errors, x.high + errors, dtype)
    x = Interval(low, high, x.may_be_nan, x.value_numbers, magnitudes, addition_count)
    # In some order, partial sums may overflow although the whole does not.
    may_overflow = (magnitudes + errors > float(dtype.limits.max)) & (addition_count > 1)
    return forget(x, may_overflow) if may_overflow.any() else x


def add(a, b, dtype):
    total, magnitudes = evaluate_corners(np.add, a, b), a.magnitudes + b.magnitudes
    count = a.addition_count + b.addition_count + 1
    if count == 1:
        errors = total.magnitudes
    else:
        errors = count * magnitudes - sum(max(x.addition_count - 1, 0) * x.magnitudes for x in (a, b))
    return finish_sum(total, errors * float(dtype.limits.eps), magnitudes, count, dtype)


def is_same_value(a, b):
    return (a.value_numbers == b.value_numbers) & ~a.may_be_nan


def subtract(a, b, dtype):
    difference, is_zero = add(a, negate(b), dtype), is_same_value(a, b) & ~a.may_be_infinite
    if not is_zero.any():
        return difference
    return rearrange(lambda zero, other: np.where(is_zero, zero, other), 0.0, difference)


def multiply(a, b, dtype):
    product = evaluate_corners(np.multiply, a, b)
    product.may_be_nan = (
        product.may_be_nan | a.contains(0) & b.may_be_infinite | b.contains(0) & a.may_be_infinite
    )
    limits = dtype.limits
    product.low, product.high = widen(
        product.low, product.high, dtype, float(limits.eps), float(limits.smallest_subnormal)
    )
    if a.addition_count or b.addition_count:
        # A factor may be distributed over the terms of a sum.
        product.term_magnitudes = a.magnitudes * b.magnitudes
        product.addition_count = max(a.addition_count, b.addition_count)
    return product


def approximate(x, dtype, extra_ulps=0):
    relative_error = np.minimum((4 + extra_ulps) * float(dtype.limits.eps), 0.5)
    low, high = widen(x.low, x.high, dtype, relative_error, float(dtype.limits.smallest_normal))
    return Interval(dtype.round(low), dtype.round(high), x.may_be_nan, x.value_numbers)


def divide(a, b, dtype):
    """The sign of a zero is not tracked, so a division by zero may give either infinity."""
    quotient, may_be_by_zero = evaluate_corners(np.divide, a, b), b.contains(0) & ~np.isnan(a.low)
    may_be_nan = quotient.may_be_nan | may_be_by_zero & a.contains(0)
    return approximate(replace(forget(quotient, may_be_by_zero), may_be_nan=may_be_nan), dtype)


def take_remainder(a, b, dtype):
    exact, is_exact = np.fmod(a.low, b.low), (a.low == a.high) & (b.low == b.high)
    is_exact = is_exact | np.isnan(a.low) | np.isnan(b.low)
    limit = take_absolute(b).high
    low = np.where(is_exact, exact, np.where(a.low < 0, -limit, 0))
    high = np.where(is_exact, exact, np.where(a.high > 0, limit, 0))
    may_be_nan = a.may_be_nan | b.may_be_nan | a.may_be_infinite | b.contains(0)
    return Interval(low, high, may_be_nan, number_values(a, b))


def apply_exponential(function, x, dtype):
    result = Interval(function(x.low), function(x.high), x.may_be_nan, number_values(x))
    return approximate(result, dtype, 2 * np.minimum(take_absolute(x).high, 256))


def apply_to_non_negative(function, x, dtype):
    """For a monotonic `function` that is NaN below zero. A subnormal operand may flush to zero."""
    smallest = float(dtype.limits.smallest_normal)
    is_nan = x.high <= -smallest
    ends = [function(np.where(x.low < smallest, 0.0, x.low)), function(np.maximum(x.high, 0))]
    ends.append(np.where((x.low <= 0) & ~is_nan, function(-0.0), ends[1]))
    low, high = (np.where(is_nan, np.nan, select(ends, 0)) for select in (np.min, np.max))
    return approximate(Interval(low, high, x.may_be_nan | (x.low < 0), number_values(x)), dtype)


def sum_terms(x, function, term_count, dtype):
    """`function` is a sum or a prefix sum along one axis."""
    may_be_nan = (function(x.may_be_nan) > 0) | (function(x.low == -np.inf) > 0) & (
        function(x.high == np.inf) > 0
    )
    low, high = function(x.low), function(x.high)
    is_nan = (function(np.isnan(x.low)) > 0) | np.isnan(low) & np.isnan(high)
    total = Interval(low, high, may_be_nan, make_unique_numbers(np.shape(low)))
    total = forget(total, (np.isnan(low) | np.isnan(high)) & ~is_nan)
    magnitudes, count = function(x.magnitudes), term_count - 1 + x.addition_count
    return finish_sum(total, count * float(dtype.limits.eps) * magnitudes, magnitudes, count, dtype)


def multiply_matrices(a, b, operand_type, dtype):
    """In midpoint-radius form. Only operands of a certain sign and class give a certain NaN or infinity."""

    def split(x):
        low, high = drop_non_finite(x.low), drop_non_finite(x.high)
        is_special = x.may_be_nan | x.may_be_infinite
        is_certain = (
            (np.sign(x.low) == np.sign(x.high)) & (np.isinf(x.low) == np.isinf(x.high)) & ~x.may_be_nan
        )
        return (low + high) / 2, (high - low) / 2, is_special, ~is_certain & ~np.isnan(x.low)

    def spread(in_a, in_b):
        return in_a.any(-1)[..., :, None] | in_b.any(-2)[..., None, :]

    (a_middle, a_radius, *a_flags), (b_middle, b_radius, *b_flags) = split(a), split(b)
    middle, count = a_middle @ b_middle, a.shape[-1]
    magnitudes = (abs(a_middle) + a_radius) @ (abs(b_middle) + b_radius)
    radius = np.maximum(magnitudes - abs(a_middle) @ abs(b_middle), 0)
    epsilon = FP8_ACCUMULATOR_EPSILON if operand_type.itemsize == 1 else float(dtype.limits.eps)
    errors = radius + count * (epsilon * magnitudes + float(dtype.limits.smallest_normal))
    is_special, is_uncertain = map(spread, a_flags, b_flags)
    if is_special.any():
        middle = np.where(is_special, a.low @ b.low, middle)
    product = Interval(middle, middle, np.isnan(middle), make_unique_numbers(middle.shape))
    product = forget(product, is_special & is_uncertain)
    return finish_sum(product, errors, magnitudes, round(count * epsilon / float(dtype.limits.eps)), dtype)


def reduce_maximum(x, axis):
    """Ignores NaN. Keeps the value number if only one value can be the maximum."""
    low = np.fmax.reduce(np.where(x.may_be_nan, np.nan, x.low), axis, keepdims=True)
    low = np.where(np.isnan(low), np.fmin.reduce(x.low, axis, keepdims=True), low)
    is_candidate = x.high >= low
    first = np.take_along_axis(x.value_numbers, is_candidate.argmax(axis, keepdims=True), axis)
    is_certain = (~is_candidate | (x.value_numbers == first) & ~x.may_be_nan).all(axis)
    numbers = np.where(
        is_certain & is_candidate.any(axis), first.squeeze(axis), make_unique_numbers(is_certain.shape)
    )
    return Interval(low.squeeze(axis), np.fmax.reduce(x.high, axis), x.may_be_nan.all(axis), numbers)


def take_maximum(a, b):
    return reduce_maximum(rearrange(lambda *arrays: np.stack(np.broadcast_arrays(*arrays)), a, b), 0)


def make_condition(must_hold, may_hold):
    """A Boolean array where all is certain, or else an interval within [0, 1]."""
    if np.array_equal(must_hold, may_hold):
        return must_hold
    return Interval(
        1.0 * must_hold, 1.0 * may_hold, np.zeros_like(must_hold), make_unique_numbers(must_hold.shape)
    )


def get_outcomes(condition):
    """Where `condition` must hold, and where it may."""
    return (
        (condition.low > 0, condition.high > 0) if isinstance(condition, Interval) else (condition, condition)
    )


def compare(name, a, b):
    if name in ("gt", "ge"):
        return compare(name.replace("g", "l"), b, a)
    is_same, is_ordered = is_same_value(a, b), ~(a.may_be_nan | b.may_be_nan)
    if name == "lt":
        return make_condition((a.high < b.low) & is_ordered, (a.low < b.high) & ~is_same)
    if name == "le":
        return make_condition((a.high <= b.low) & is_ordered | is_same, a.low <= b.high)
    must_hold = (a.high <= b.low) & (b.high <= a.low) & is_ordered | is_same
    may_hold = (a.low <= b.high) & (b.low <= a.high)
    return make_condition(must_hold, may_hold) if name == "eq" else make_condition(~may_hold, ~must_hold)


def select(condition, a, b):
    must_hold, may_hold = get_outcomes(condition)
    selected = rearrange(lambda x, y: np.where(must_hold, x, y), a, b)
    if must_hold is may_hold:
        return selected
    numbers = make_unique_numbers(selected.shape)
    hull = Interval(np.fmin(a.low, b.low), np.fmax(a.high, b.high), a.may_be_nan | b.may_be_nan, numbers)
    return rearrange(lambda x, y: np.where(must_hold == may_hold, x, y), selected, hull)

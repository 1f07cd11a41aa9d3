"""Normalizes a run-time `range` to the form that `scf.for` takes: signed bounds and a positive step.

The loop visits the same indices as Python's `range`, also at the limits of their type. So no intermediate
value, such as the distance between the bounds or the index after the last one, may decide anything once it
has overflowed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from tegula.language import program
from tegula.language.arithmetic import maximum, minimum, where
from tegula.language.conversion import cast, get_common_type
from tegula.language.dtypes import dtype, int32, int64, uint32, uint64
from tegula.language.shapes import item
from tegula.language.values import make_constant, tensor


@dataclass
class NormalizedRange:
    """A counter from `start` to `end`. `compute_index` maps it to the user's index."""

    start: tensor
    end: tensor
    step: tensor
    compute_index: Callable[[tensor], tensor]

    @property
    def may_overflow(self) -> bool:
        """Whether the counter can wrap when the last iteration adds `step` to it."""
        largest = self.end.dtype.get_int_max_value()
        end = largest if self.end._literal is None else self.end._literal
        return self.step._literal is None or end - 1 + self.step._literal > largest

    def compute_last_threshold(self) -> tensor:
        """`end - step`, saturated. An iteration is the last unless its counter is below this."""
        return maximum(self.end, self.step + self.step.dtype.get_int_min_value()) - self.step


def normalize_range(loop: program.range) -> NormalizedRange:
    bounds = [item(bound) for bound in (loop.start, loop.end, loop.step)]
    if not all(bound.dtype.is_int() for bound in bounds):
        raise TypeError(f"a range takes integers, not {bounds}")
    if bounds[2]._literal == 0:
        raise ValueError("a range's step must not be zero")
    index_type = _get_index_type(*bounds)
    counter_type = int32 if index_type.get_int_max_value() < 2**31 else int64
    start, end, step = (bound if bound.dtype == uint64 else cast(bound, counter_type) for bound in bounds)
    if index_type == uint64:
        return _normalize_unsigned(start, end, step)
    if step._positive:
        return NormalizedRange(start, end, step, lambda counter: cast(counter, index_type))
    if step._literal is not None and step._literal != counter_type.get_int_min_value():
        return NormalizedRange(end, start, -step, lambda counter: cast(start - (counter - end), index_type))
    return _normalize_any_step(start, end, step, index_type)


def _get_index_type(start: tensor, end: tensor, step: tensor) -> dtype:
    """The common type. A literal from 2^31 on makes that `uint32`, which holds no negative index."""
    index_type: dtype = functools.reduce(get_common_type, (start.dtype, end.dtype, step.dtype))
    has_negative_index = (start._literal or 0) < 0 or (end._literal or 0) < -1
    return int64 if index_type == uint32 and has_negative_index else index_type


def _is_less(a: tensor, b: tensor) -> tensor:
    """`a < b` as integers, also where one is `int64` and the other `uint64`."""
    if a.dtype == b.dtype:
        return a < b
    return (a < 0) | (a < b) if a.dtype.is_int_signed() else (b >= 0) & (a < b)


def _divide_floor(dividend: tensor, divisor: tensor) -> tuple[tensor, tensor]:
    """Python's `divmod`."""
    quotient, remainder = dividend // divisor, dividend % divisor
    is_rounded_up = where(divisor > 0, remainder < 0, remainder > 0)
    return where(is_rounded_up, quotient - 1, quotient), where(is_rounded_up, remainder + divisor, remainder)


def _normalize_any_step(start: tensor, end: tensor, step: tensor, index_type: dtype) -> NormalizedRange:
    """The counter is `floor(index / step)`, which avoids `end - start`. A step of zero gives no iterations.

    All operations are signed, so they are also right where indices are widened.
    """
    # The minimum divided by -1 overflows. `-1 - bound` counts in the same direction, and does not.
    divisor = where((step == 0) | (step == -1), 1, step)
    (first, first_remainder), (last, last_remainder) = (
        _divide_floor(where(step == -1, -1 - bound, bound), divisor) for bound in (start, end)
    )
    includes_last = where(divisor > 0, first_remainder < last_remainder, first_remainder > last_remainder)
    return NormalizedRange(
        first,
        where(step == 0, first, where(includes_last, last + 1, last)),
        make_constant(1, step.dtype),
        lambda counter: cast(start + (counter - first) * step, index_type),
    )


def _normalize_unsigned(start: tensor, end: tensor, step: tensor) -> NormalizedRange:
    """For a `uint64` index. The counter numbers the iterations, of which no loop completes 2^63."""
    ascends, descends = step > 0, step < 0
    has_iterations = (ascends & _is_less(start, end)) | (descends & _is_less(end, start))
    distance = cast(where(ascends, end - start, start - end), uint64)
    magnitude = cast(where(ascends, step, -step), uint64)
    last_iteration = minimum((distance - 1) // maximum(magnitude, 1), int64.get_int_max_value() - 1)
    trip_count = cast(where(has_iterations, last_iteration + 1, 0), int64)
    return NormalizedRange(
        make_constant(0, int64),
        trip_count,
        make_constant(1, int64),
        lambda counter: cast(start + counter * step, uint64),
    )

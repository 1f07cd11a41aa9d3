"""Sorting, with bitonic networks.

Elements are turned into integer keys that have the same order, so a network never loses a NaN or the sign
of a zero. Rows are padded to a power of two with keys that sort last.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from tegula.language.arithmetic import maximum, minimum, where
from tegula.language.constants import to_integer
from tegula.language.conversion import cast, to_tensor
from tegula.language.dtypes import get_int_dtype
from tegula.language.reductions import reduce
from tegula.language.shapes import arange, cat, full, normalize_axis, permute, reshape
from tegula.language.values import tensor, tensor_method


def _flip_negative_keys(bits: tensor) -> tensor:
    """Between a float's bits and an integer in the same order. It is its own inverse."""
    return bits ^ (bits >> bits.dtype.int_bitwidth - 1 & bits.dtype.get_int_max_value())


def _round_up_to_power_of_2(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _sort_along_axis(
    x: tensor, dim: int | None, descending: bool, count: int | None, network: Callable[[tensor], tensor]
) -> tensor:
    """Applies a network that sorts rows upward, and keeps the first `count` of each."""
    x = to_tensor(x)
    order = list(range(len(x.shape)))
    axis = normalize_axis(len(order), -1 if dim is None else dim)
    order[axis], order[-1] = order[-1], order[axis]
    x, length = permute(x, order), x.shape[axis]
    keys = reshape(x, -1, length)
    if x.dtype.is_floating():
        keys = _flip_negative_keys(cast(keys, get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True))
    keys = ~keys if descending else keys
    if padding := _round_up_to_power_of_2(length) - length:
        keys = cat(keys, full((keys.shape[0], padding), keys.dtype.get_int_max_value(), keys.dtype), dim=1)
    keys = network(keys)[:, : count or length]
    keys = ~keys if descending else keys
    if x.dtype.is_floating():
        keys = cast(_flip_negative_keys(keys), x.dtype, bitcast=True)
    return permute(reshape(keys, *x.shape[:-1], -1), order)


def _merge_bitonic(keys: tensor, run: int) -> tensor:
    """Sorts each bitonic run of this length: upward in the even runs and downward in the odd ones."""
    position = arange(0, keys.shape[1])
    for distance in (run >> step for step in range(1, run.bit_length())):
        pairs = reshape(keys, -1, 2, distance)
        peer = reshape(pairs ^ reduce(pairs, 1, operator.xor, keep_dims=True), keys.shape)
        keeps_less = (position & distance == 0) == (position & run == 0)
        keys = where(keeps_less, minimum(keys, peer), maximum(keys, peer))
    return keys


def _select_smallest(keys: tensor, count: int) -> tensor:
    """The `count` least keys of each row, in order. `count` is a power of two."""
    for step in range(1, count.bit_length()):
        keys = _merge_bitonic(keys, 1 << step)
    while keys.shape[1] > count:
        # Pair by pair, the lesser of an upward and a downward run are the least of both, and bitonic.
        keys = _merge_bitonic(
            reshape(reduce(reshape(keys, -1, 2, count), 1, minimum), keys.shape[0], -1), count
        )
    return keys


@tensor_method
def sort(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """`x` sorted along `dim`, by default the last axis.

    >>> tegula.evaluate(lambda: tl.sort(tl.arange(0, 5) * 3 % 5))
    [0, 1, 2, 3, 4]
    """
    return _sort_along_axis(x, dim, descending, None, lambda keys: _select_smallest(keys, keys.shape[1]))


def topk(x: tensor, k: int, dim: int | None = None, descending: bool = True) -> tensor:
    """The `k` greatest elements along `dim` in order, or the least unless `descending`.

    >>> tegula.evaluate(lambda: tl.topk(tl.arange(0, 8), 3))
    [7, 6, 5]
    """
    k, x = to_integer(k, "`k`"), to_tensor(x)
    if not 0 < k <= x.shape[normalize_axis(len(x.shape), -1 if dim is None else dim)]:
        raise ValueError(f"cannot take {k} elements along that axis of {x}")
    return _sort_along_axis(
        x, dim, descending, k, lambda keys: _select_smallest(keys, _round_up_to_power_of_2(k))
    )


def bitonic_merge(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """`sort` for rows that rise and then fall, or the reverse."""
    length = to_tensor(x).shape[-1 if dim is None else dim]
    if length != _round_up_to_power_of_2(length):
        return sort(x, dim, descending)
    return _sort_along_axis(x, dim, descending, None, lambda keys: _merge_bitonic(keys, length))

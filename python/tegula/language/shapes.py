"""Making tiles and rearranging their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tegula.language.constants import to_integer, to_integers
from tegula.language.conversion import (
    broadcast_all,
    broadcast_to_shape,
    cast,
    is_in_range,
    make_full,
    promote,
    to_operand,
    to_tensor,
)
from tegula.language.dtypes import dtype, int32, to_element_type, to_shape
from tegula.language.values import Operand, emit, make_array_attribute, tensor, tensor_method

Sizes = int | Sequence[int]


def normalize_axis(rank: int, axis: Any) -> int:
    """`axis` counted from the front."""
    index = to_integer(axis, "an axis")
    if not -rank <= index < rank:
        raise ValueError(f"axis {index} is out of range for a tensor of rank {rank}")
    return index % rank


def arange(start: int, end: int) -> tensor:
    """The `int32` tile `start, start + 1, ..., end - 1`, of any length.

    >>> tegula.evaluate(lambda: tl.arange(2, 5))
    [2, 3, 4]
    """
    start, end = to_integer(start, "the start of `arange`"), to_integer(end, "the end of `arange`")
    if end <= start or not (is_in_range(start, int32) and is_in_range(end, int32)):
        raise ValueError(f"`arange` needs 32-bit bounds with start < end, not {start} and {end}")
    iota = emit("tile.iota", (), int32, (end - start,))
    return iota + start if start else iota


def full(shape: Sequence[int], value: Operand, dtype: dtype) -> tensor:
    """A tile that holds `value` everywhere; a scalar if `shape` is empty."""
    sizes, value = to_shape(shape), to_operand(value)
    if isinstance(value, tensor):
        return broadcast_to_shape(cast(item(value), dtype), sizes)
    return make_full(value, to_element_type(dtype), sizes)


def zeros(shape: Sequence[int], dtype: dtype) -> tensor:
    """A tile of zeros."""
    return full(shape, 0, dtype)


def zeros_like(input: Operand) -> tensor:
    """Zeros with the shape and type of `input`."""
    x = to_tensor(input)
    return zeros(x.shape, x.dtype)


@tensor_method
def item(input: Operand) -> tensor:
    """The only element of a tile, as a scalar."""
    x = to_tensor(input)
    if x.numel != 1:
        raise ValueError(f"expected a single element, not {x}")
    return emit("tile.unsplat", (x,), x.dtype, ()) if x.shape else x


def broadcast(input: Operand, other: Operand) -> tuple[tensor, tensor]:
    """Both tensors, broadcast to one shape."""
    a, b = broadcast_all(to_tensor(input), to_tensor(other))
    return a, b


@tensor_method
def broadcast_to(input: Operand, *sizes: Sizes, shape: Sizes | None = None) -> tensor:
    """`input` broadcast to a shape, given as one sequence or as separate sizes."""
    return broadcast_to_shape(to_tensor(input), to_shape(sizes if shape is None else shape))


def _insert_axis(x: tensor, axis: int) -> tensor:
    if not x.shape:
        return broadcast_to_shape(x, (1,))
    return emit("tile.expand_dims", (x,), x.dtype, (*x.shape[:axis], 1, *x.shape[axis:]), axis=axis)


@tensor_method
def expand_dims(input: Operand, axis: Sizes) -> tensor:
    """`input` with new axes of size one, numbered as in the result."""
    x, axes = to_tensor(input), to_integers(axis, "an axis")
    positions = {normalize_axis(len(x.shape) + len(axes), each) for each in axes}
    if len(positions) != len(axes):
        raise ValueError(f"`expand_dims` got an axis twice in {list(axes)}")
    for position in sorted(positions):
        x = _insert_axis(x, position)
    return x


@tensor_method
def reshape(input: Operand, *sizes: Sizes, shape: Sizes | None = None, can_reorder: bool = False) -> tensor:
    """The same elements in the same order under another shape. One size may be -1, to be inferred.

    >>> tegula.evaluate(lambda: tl.arange(0, 6).reshape(2, -1))
    [[0, 1, 2], [3, 4, 5]]
    """
    x, new = to_tensor(input), to_integers(sizes if shape is None else shape, "a tile's size")
    if new.count(-1) == 1 and 0 not in new:
        new = tuple(x.numel // -math.prod(new) if size == -1 else size for size in new)
    if math.prod(to_shape(new)) != x.numel:
        raise ValueError(f"cannot reshape {x} to {list(new)}: the number of elements differs")
    if new == x.shape:
        return x
    if not new or not x.shape:
        return broadcast_to_shape(item(x), new)
    return emit("tile.reshape", (x,), x.dtype, new)


def squeeze(x: tensor, dim: int) -> tensor:
    """`x` without axis `dim`, whose size must be one."""
    axis = normalize_axis(len(x.shape), dim)
    return reshape(x, x.shape[:axis] + x.shape[axis + 1 :])


def unsqueeze(x: Operand, dim: int) -> tensor:
    """`x` with a new axis of size one."""
    return expand_dims(x, dim)


@tensor_method
def view(input: Operand, *shape: Sizes) -> tensor:
    """An older name for `reshape`."""
    return reshape(input, *shape)


@tensor_method
def ravel(x: Operand, can_reorder: bool = False) -> tensor:
    """All the elements along one axis."""
    return reshape(x, -1)


@tensor_method
def permute(input: Operand, *axes: Sizes, dims: Sizes | None = None) -> tensor:
    """Reorders axes: axis `i` of the result is the `i`th one listed."""
    x = to_tensor(input)
    order = [
        normalize_axis(len(x.shape), axis) for axis in to_integers(axes if dims is None else dims, "an axis")
    ]
    if sorted(order) != list(range(len(x.shape))):
        raise ValueError(f"{order} is not a permutation of the axes of {x}")
    if order == sorted(order):
        return x
    return emit(
        "tile.transpose",
        (x,),
        x.dtype,
        tuple(x.shape[axis] for axis in order),
        order=make_array_attribute("i32", order),
    )


@tensor_method
def trans(input: Operand, *dims: Sizes) -> tensor:
    """`permute`, by default swapping the last two axes."""
    x = to_tensor(input)
    rank = len(x.shape)
    if not dims and rank < 2:
        raise ValueError(f"cannot transpose {x}: it needs two axes")
    return permute(x, *(dims or (*range(rank - 2), -1, -2)))


def cat(input: Operand, other: Operand, can_reorder: bool = False, dim: int = 0) -> tensor:
    """`input` followed by `other` along axis `dim`. The order is always kept.

    >>> tegula.evaluate(lambda: tl.cat(tl.arange(0, 2), tl.arange(7, 10)))
    [0, 1, 7, 8, 9]
    """
    a, b = promote(input, other)
    axis = normalize_axis(len(a.shape), dim)
    before, after = a.shape[:axis], a.shape[axis + 1 :]
    if len(b.shape) != len(a.shape) or (b.shape[:axis], b.shape[axis + 1 :]) != (before, after):
        raise ValueError(f"cannot concatenate {a} and {b} along axis {axis}: their other axes differ")
    return emit("tile.concat", (a, b), a.dtype, (*before, a.shape[axis] + b.shape[axis], *after), axis=axis)


def join(a: Operand, b: Operand) -> tensor:
    """Pairs the elements of two tensors along a new last axis of size two."""
    first, second = broadcast(a, b)
    return cat(expand_dims(first, -1), expand_dims(second, -1), dim=-1)


@tensor_method
def split(a: tensor) -> tuple[tensor, tensor]:
    """Undoes `join`."""
    a = to_tensor(a)
    if a.shape[-1:] != (2,):
        raise ValueError(f"`split` needs a last axis of size 2, not {a}")
    return a[..., 0], a[..., 1]


def interleave(a: Operand, b: Operand) -> tensor:
    """Alternates the elements of two tensors along their last axis.

    >>> tegula.evaluate(lambda: tl.interleave(tl.arange(0, 2), tl.arange(8, 10)))
    [0, 8, 1, 9]
    """
    pairs = join(a, b)
    return reshape(pairs, *pairs.shape[:-2], -1)


@tensor_method
def gather(src: tensor, index: tensor, axis: int) -> tensor:
    """Picks along `axis`: for axis 0, `result[i, j]` is `src[index[i, j], j]`."""
    src, index = to_tensor(src), to_tensor(index)
    axis = normalize_axis(len(src.shape), axis)
    if not index.dtype.is_int():
        raise TypeError(f"`gather` takes integer indices, not {index.dtype}")
    if len(index.shape) != len(src.shape) or any(
        m != src.shape[i] for i, m in enumerate(index.shape) if i != axis
    ):
        raise ValueError(f"the indices {index} must match {src} on every axis but {axis}")
    return emit("tile.gather", (src, cast(index, int32)), src.dtype, index.shape, axis=axis)


@tensor_method
def flip(x: tensor, dim: int | None = None) -> tensor:
    """`x` reversed along `dim`, by default the last axis."""
    x = to_tensor(x)
    return _slice_axis(x, normalize_axis(len(x.shape), -1 if dim is None else dim), slice(None, None, -1))


def make_axis_indices(x: tensor, axis: int) -> tensor:
    """Each element's index along `axis`, in a shape that broadcasts against `x`."""
    return expand_dims(arange(0, x.shape[axis]), [other for other in range(len(x.shape)) if other != axis])


def _slice_axis(x: tensor, axis: int, part: slice) -> tensor:
    bounds = (
        None if bound is None else to_integer(bound, "a slice's bound")
        for bound in (part.start, part.stop, part.step)
    )
    selected = range(x.shape[axis])[slice(*bounds)]
    if not selected:
        raise ValueError(f"this slice of axis {axis} of {x} is empty")
    shape = (*x.shape[:axis], len(selected), *x.shape[axis + 1 :])
    if selected.step == 1 or len(selected) == 1:
        return (
            x
            if shape == x.shape
            else emit("tile.slice", (x,), x.dtype, shape, axis=axis, start=selected.start)
        )
    result = zeros(shape, int32)
    return gather(x, result + (selected.start + selected.step * make_axis_indices(result, axis)), axis)


@tensor_method
def __getitem__(x: tensor, index: Any) -> tensor:
    parts = list(index) if isinstance(index, tuple) else [index]
    ellipsis_rank = len(x.shape) - sum(part is not None and part is not ... for part in parts)
    axis = 0
    for part in parts:
        if part is None:
            x = _insert_axis(x, min(axis, len(x.shape)))
        elif part is ...:
            axis += ellipsis_rank - 1
            ellipsis_rank = 0
        elif isinstance(part, slice) and part.start is part.stop is part.step is None:
            pass
        elif axis >= len(x.shape):
            raise IndexError(f"too many indices for {x}")
        elif isinstance(part, slice):
            x = _slice_axis(x, axis, part)
        else:
            element = to_integer(part, "an index into a tile (`tl.gather` takes others)")
            if not -x.shape[axis] <= element < x.shape[axis]:
                raise IndexError(f"index {element} is out of range for axis {axis} of {x}")
            x = squeeze(_slice_axis(x, axis, slice(element, element + 1 or None)), axis)
            axis -= 1
        axis += 1
    return x

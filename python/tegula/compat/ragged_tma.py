"""Triton's `tools.ragged_tma`: descriptor accesses that are confined to a slice of one axis.

A ragged descriptor has two leading axes more than its array. `load_ragged` and its relatives ignore them, and
access a descriptor of the slice alone. They exist for kernels that index the descriptor themselves, with
`to_ragged_indices`: the ragged axis has `_EXTENT` elements, a slice is aligned with its end so that the
descriptor's bounds check is the slice's, and the leading axes add the offset that cancels this shift.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tegula.language as tl
from tegula.language.values import Operand
from tegula.runtime.arrays import TensorDescriptor

__all__ = [
    "atomic_add_ragged",
    "create_ragged_descriptor",
    "load_ragged",
    "store_ragged",
    "to_ragged_indices",
]

_EXTENT = 2**30


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    """A descriptor of the array `T` whose axis `ragged_dim` is accessed in slices."""
    plain, rank = TensorDescriptor.from_tensor(T, block_shape), len(T.shape)
    if len(block_shape) != rank or not -rank <= ragged_dim < rank or ragged_dim % rank == rank - 1:
        raise ValueError(
            f"an array of rank {rank} needs a block of that rank, and a ragged axis other than its last; "
            f"block_shape is {list(block_shape)} and ragged_dim is {ragged_dim}"
        )
    shape, stride = list(T.shape), plain.strides[ragged_dim]
    if shape[ragged_dim] > _EXTENT:
        raise ValueError(f"the ragged axis has {shape[ragged_dim]} elements, and the limit is {_EXTENT}")
    shape[ragged_dim] = _EXTENT
    strides = [-_EXTENT * stride, stride, *plain.strides]
    return TensorDescriptor(T, [2, _EXTENT + 1, *shape], strides, [1, 1, *block_shape])


def to_ragged_indices(slice_off: Operand, slice_size: Operand, row: Operand) -> tuple[Operand, ...]:
    """The offsets along the two leading axes and along the ragged axis, for `row` of the slice."""
    return 1, slice_off + slice_size, _EXTENT - slice_size + row


def _slice_descriptor(
    descriptor: tl.tensor_descriptor, offset: Operand, size: Operand, axis: int
) -> tl.tensor_descriptor:
    shape, strides = list(descriptor.shape[2:]), descriptor.strides[2:]
    shape[axis] = tl.to_tensor(size)
    return tl.tensor_descriptor(
        descriptor.base + offset * strides[axis],
        shape,
        strides,
        descriptor.block_shape[2:],
        descriptor.padding,
        descriptor.rounds_to_tf32,
    )


def load_ragged(
    TMA: Any, slice_off: Operand, slice_size: Operand, coords: Sequence[Operand], ragged_dim: int = 0
) -> tl.tensor:
    """The block at `coords` of the `slice_size` elements from `slice_off`, padded outside that slice."""
    return _slice_descriptor(TMA, slice_off, slice_size, ragged_dim).load(coords)


def store_ragged(
    TMA: Any,
    slice_off: Operand,
    slice_size: Operand,
    coords: Sequence[Operand],
    data: tl.tensor,
    ragged_dim: int = 0,
) -> None:
    """Writes the part of the block at `coords` that lies inside the slice."""
    _slice_descriptor(TMA, slice_off, slice_size, ragged_dim).store(coords, data)


def atomic_add_ragged(
    TMA: Any,
    slice_off: Operand,
    slice_size: Operand,
    coords: Sequence[Operand],
    data: tl.tensor,
    ragged_dim: int = 0,
) -> None:
    """As `store_ragged`, but adds atomically."""
    _slice_descriptor(TMA, slice_off, slice_size, ragged_dim).atomic_add(coords, data)

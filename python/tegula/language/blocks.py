"""Block pointers and tensor descriptors. Each access through one becomes pointers and a mask."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from tegula.language import memory
from tegula.language.arithmetic import maximum, minimum, where
from tegula.language.constants import to_integers, unwrap
from tegula.language.conversion import cast, to_tensor
from tegula.language.dtypes import (
    bfloat16,
    block_type,
    dtype,
    float16,
    float32,
    int16,
    int64,
    pointer_type,
    to_shape,
    uint32,
)
from tegula.language.reductions import reduce_or
from tegula.language.shapes import arange, expand_dims, normalize_axis, ravel
from tegula.language.structure import base_value
from tegula.language.values import Operand, emit_many, get_builder, insert_into, tensor


def _to_coordinates(values: Any, rank: int, description: str) -> tuple[tensor, ...]:
    values = unwrap(values)
    scalars = [to_tensor(value) for value in (values if isinstance(values, tuple) else (values,))]
    if len(scalars) != rank or any(scalar.shape or not scalar.dtype.is_int() for scalar in scalars):
        raise ValueError(f"`{description}` must be {rank} integer scalars, one for each axis, not {scalars}")
    return tuple(cast(scalar, int64) for scalar in scalars)


class _StridedArray(base_value):
    def __init__(self, base: tensor, shape: Any, strides: Any, block_shape: Any) -> None:
        if not isinstance(base, tensor) or not base.dtype.is_ptr() or base.shape:
            raise TypeError(f"`base` must be one pointer, not {base!r}")
        self.base = base
        self.block_shape = to_shape(block_shape)
        if not self.block_shape:
            raise ValueError("`block_shape` needs at least one axis")
        self.shape = _to_coordinates(shape, len(self.block_shape), "shape")
        self.strides = _to_coordinates(strides, len(self.block_shape), "strides")

    @property
    def block_type(self) -> block_type:
        return block_type(self.base.dtype.element_ty, self.block_shape)

    def _make_indices(self, offsets: Sequence[tensor]) -> list[tensor]:
        return [
            start + cast(arange(0, size), int64)
            for start, size in zip(offsets, self.block_shape, strict=True)
        ]

    def _make_pointers(
        self, indices: Sequence[tensor], checked: Sequence[int]
    ) -> tuple[tensor, tensor | None]:
        """The pointers and the mask for the grid that one row of indices per axis spans."""
        axes = range(len(indices))
        grid = [expand_dims(indices[axis], [other for other in axes if other != axis]) for axis in axes]
        distance = functools.reduce(operator.add, map(operator.mul, grid, self.strides))
        bounds = [(grid[axis] >= 0) & (grid[axis] < self.shape[axis]) for axis in checked]
        return self.base + distance, functools.reduce(operator.and_, bounds) if bounds else None


class block_pointer(_StridedArray, memory.BlockReference):
    """What `make_block_ptr` returns."""

    def __init__(self, base: tensor, shape: Any, strides: Any, offsets: Any, block_shape: Any) -> None:
        super().__init__(base, shape, strides, block_shape)
        self.offsets = _to_coordinates(offsets, len(self.block_shape), "offsets")

    @property
    def dtype(self) -> dtype:
        return self.base.dtype

    @property
    def type(self) -> pointer_type:
        type = pointer_type(self.base.dtype.element_ty)
        type.element_ty = self.block_type
        return type

    def expand(self, checked: Sequence[int] | int) -> tuple[tensor, tensor | None]:
        axes = {
            normalize_axis(len(self.shape), axis)
            for axis in to_integers(() if checked is None else checked, "an axis")
        }
        return self._make_pointers(self._make_indices(self.offsets), sorted(axes))

    def advance(self, offsets: Sequence[Operand]) -> block_pointer:
        moved = tuple(map(operator.add, self.offsets, _to_coordinates(offsets, len(self.shape), "offsets")))
        return block_pointer(self.base, self.shape, self.strides, moved, self.block_shape)

    load = memory.load
    store = memory.store


def make_block_ptr(
    base: tensor,
    shape: Sequence[Operand],
    strides: Sequence[Operand],
    offsets: Sequence[Operand],
    block_shape: Sequence[int],
    order: Sequence[int],
) -> block_pointer:
    """A block of `block_shape` at `offsets` on an array of `shape` and `strides`. `order` is only a hint."""
    pointer = block_pointer(base, shape, strides, offsets, block_shape)
    if sorted(to_integers(order, "`order`")) != list(range(len(pointer.shape))):
        raise ValueError(f"`order` must list each of the {len(pointer.shape)} axes once, not {order}")
    return pointer


def advance(base: block_pointer, offsets: Sequence[Operand]) -> block_pointer:
    """A block pointer moved by `offsets`. `base` itself stays where it is."""
    if not isinstance(base, block_pointer):
        raise TypeError(f"`advance` takes a block pointer, not {base!r}")
    return base.advance(offsets)


def _round_to_tf32(x: tensor) -> tensor:
    """To the nearest value with 10 mantissa bits, ties to even."""
    bits = cast(x, uint32, bitcast=True)
    return where(x == x, cast((bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000, float32, bitcast=True), x)


class tensor_descriptor(_StridedArray):
    """An array accessed a block at a time. Reads outside it give the padding, and writes are dropped."""

    def __init__(
        self,
        base: tensor,
        shape: Any,
        strides: Any,
        block_shape: Any,
        padding: str,
        rounds_to_tf32: bool = False,
    ) -> None:
        super().__init__(base, shape, strides, block_shape)
        # The sizes keep their own type, since kernels read them back.
        self.shape = tuple(to_tensor(size) for size in unwrap(shape))
        memory.get_padding_value(padding, self.dtype)
        if rounds_to_tf32 and self.dtype != float32:
            raise TypeError(f"`round_f32_to_tf32` applies to a descriptor of fp32, not of {self.dtype}")
        self.padding, self.rounds_to_tf32 = padding, rounds_to_tf32

    @property
    def dtype(self) -> dtype:
        return self.base.dtype.element_ty

    def _address_block(self, offsets: Sequence[Operand]) -> tuple[tensor, tensor | None]:
        rank = len(self.shape)
        return self._make_pointers(self._make_indices(_to_coordinates(offsets, rank, "offsets")), range(rank))

    def _address_rows(self, rows: tensor, column: Operand) -> tuple[tensor, tensor | None]:
        if len(self.block_shape) != 2 or self.block_shape[0] != 1:
            raise ValueError(f"gather and scatter need a block shape of [1, n], not {list(self.block_shape)}")
        columns = self._make_indices(_to_coordinates((0, column), 2, "offsets"))[1]
        return self._make_pointers([cast(ravel(rows), int64), columns], (0, 1))

    def _load_elements(self, pointers: tensor, mask: tensor | None) -> tensor:
        loaded = memory.load(pointers, mask, memory.get_padding_value(self.padding, self.dtype))
        return _round_to_tf32(loaded) if self.rounds_to_tf32 else loaded

    def load(self, offsets: Sequence[Operand]) -> tensor:
        """The block whose first element is at `offsets`."""
        return self._load_elements(*self._address_block(offsets))

    def store(self, offsets: Sequence[Operand], value: Operand) -> None:
        """Writes the block whose first element is at `offsets`."""
        pointers, mask = self._address_block(offsets)
        memory.store(pointers, value, mask)

    def gather(self, x_offsets: tensor, y_offset: Operand) -> tensor:
        """One block from each of the rows `x_offsets`, starting at column `y_offset`."""
        return self._load_elements(*self._address_rows(x_offsets, y_offset))

    def scatter(self, value: tensor, x_offsets: tensor, y_offset: Operand) -> None:
        """Writes where `gather` reads."""
        pointers, mask = self._address_rows(x_offsets, y_offset)
        memory.store(pointers, value, mask)

    def _update(self, offsets: Sequence[Operand], value: Operand, kind: str) -> None:
        pointers, mask = self._address_block(offsets)
        if kind in ("max", "min") and self.dtype in (float16, bfloat16):
            self._update_by_compare_swap(
                maximum if kind == "max" else minimum, pointers, cast(value, self.dtype), mask
            )
        else:
            getattr(memory, f"atomic_{kind}")(pointers, value, mask, sem="relaxed")

    def _update_by_compare_swap(self, select: Any, pointers: tensor, value: tensor, mask: Any) -> None:
        """No atomic compares 16-bit floats. Elements outside the array swap zero for zero at its base."""
        attempt, retry = get_builder().new_block(), get_builder().new_block()
        with insert_into(attempt):
            old = memory.load(pointers, mask, volatile=True)
            new = where(mask, cast(select(old, value), self.dtype), old)
            found = memory.atomic_cas(where(mask, pointers, self.base), old, new, sem="relaxed")
            failed = mask & (cast(found, int16, bitcast=True) != cast(old, int16, bitcast=True))
            emit_many("scf.condition", [reduce_or(failed, None)])
        with insert_into(retry):
            emit_many("scf.yield", ())
        emit_many("scf.while", (), (), [attempt, retry])

    atomic_add = functools.partialmethod(_update, kind="add")
    atomic_max = functools.partialmethod(_update, kind="max")
    atomic_min = functools.partialmethod(_update, kind="min")
    atomic_and = functools.partialmethod(_update, kind="and")
    atomic_or = functools.partialmethod(_update, kind="or")
    atomic_xor = functools.partialmethod(_update, kind="xor")


def make_tensor_descriptor(
    base: tensor,
    shape: Sequence[Operand],
    strides: Sequence[Operand],
    block_shape: Sequence[int],
    padding_option: str = "zero",
) -> tensor_descriptor:
    """Describes an array of `shape` and `strides`, to be accessed in blocks of `block_shape`."""
    return tensor_descriptor(base, shape, strides, block_shape, padding_option)


def load_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Operand]) -> tensor:
    """`desc.load(offsets)`."""
    return desc.load(offsets)


def store_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Operand], value: Operand) -> None:
    """`desc.store(offsets, value)`."""
    desc.store(offsets, value)

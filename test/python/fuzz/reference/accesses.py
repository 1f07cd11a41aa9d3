"""The functions of `tegula.language` that access memory."""

import functools
import re
from dataclasses import dataclass, replace

import numpy as np

from fuzz.reference import language
from fuzz.reference.dtypes import int1, int32, int64
from fuzz.reference.tensor import Tensor, rearrange, to_tensor

ATOMIC_UPDATES = {"add": np.add, "max": np.maximum, "min": np.minimum, "or": np.bitwise_or}


@dataclass
class BlockPointer:
    base: Tensor
    shape: list
    strides: list
    offsets: list
    block_shape: list
    order: tuple = ()

    def expand(self, checked_axes):
        """Returns the tile of pointers and its mask."""
        pointers, mask, rank = self.base, True, len(self.block_shape)
        for axis, size in enumerate(self.block_shape):
            indices = language.arange(0, size).to(int64) + self.offsets[axis]
            indices = indices.reshape([size if other == axis else 1 for other in range(rank)])
            pointers += indices * self.strides[axis]
            if axis in checked_axes:
                mask &= (indices >= 0) & (indices < self.shape[axis])
        return pointers, mask


@dataclass
class Descriptor:
    accesses: "Accesses"
    block: BlockPointer

    def load(self, offsets):
        return self.accesses.load(replace(self.block, offsets=offsets), boundary_check=range(len(offsets)))

    def store(self, offsets, value):
        self.accesses.store(replace(self.block, offsets=offsets), value, boundary_check=range(len(offsets)))


def broadcast_operands(pointers, mask, values):
    operands = (
        pointers,
        to_tensor(True if mask is None else mask, int1),
        to_tensor(values, pointers.dtype.element_ty),
    )
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    pointers, mask, values = (language.broadcast_to(operand, shape) for operand in operands)
    mask = mask.exact.astype(bool)
    return pointers.data[mask], mask, values


def scatter_where(mask, selected, others):
    def merge(selected, others):
        result = np.array(others)
        result[mask] = selected
        return result

    return rearrange(merge, selected, others)


class Accesses:
    make_block_ptr = BlockPointer

    def __init__(self, memory):
        self.memory = memory
        for name in (*ATOMIC_UPDATES, "xchg"):
            setattr(self, f"atomic_{name}", functools.partial(self.update_atomically, name))

    def advance(self, block, steps):
        return replace(
            block, offsets=[offset + step for offset, step in zip(block.offsets, steps, strict=True)]
        )

    def make_tensor_descriptor(self, base, shape, strides, block_shape):
        return Descriptor(self, BlockPointer(base, shape, strides, [], block_shape))

    def load(self, pointers, mask=None, other=0, boundary_check=(), volatile=False, **_):
        if isinstance(pointers, BlockPointer):
            pointers, mask = pointers.expand(boundary_check)
        self.memory.checks_races &= not volatile
        addresses, mask, other = broadcast_operands(pointers, mask, other)
        if not addresses.size:
            return other
        storage, indices = self.memory.locate(addresses, other.dtype, "read")
        return scatter_where(mask, Tensor(storage.read(indices), other.dtype), other)

    def store(self, pointers, values, mask=None, boundary_check=()):
        if isinstance(pointers, BlockPointer):
            pointers, mask = pointers.expand(boundary_check)
        addresses, mask, values = broadcast_operands(pointers, mask, values)
        if addresses.size:
            storage, indices = self.memory.locate(addresses, values.dtype, "write")
            storage.write(indices, values[mask].data if values.dtype.is_float else values.exact[mask])

    def update_atomically(self, name, pointers, values, mask=None, sem=None):
        """A scalar atomic may synchronize programs, which the check for races does not follow."""
        self.memory.checks_races &= bool(pointers.shape)
        addresses, mask, values = broadcast_operands(pointers, mask, values)
        old_values = language.zeros_like(values)
        if addresses.size:
            storage, indices = self.memory.locate(addresses, values.dtype, "atomic")
            old_values = scatter_where(mask, Tensor(storage.read(indices), values.dtype), old_values)
            if name == "xchg":
                storage.write(indices, values.exact[mask])
            else:
                ATOMIC_UPDATES[name].at(storage.data, indices, values.exact[mask].astype(storage.data.dtype))
        return old_values

    def atomic_cas(self, pointer, expected, value, sem=None):
        old_value = self.update_atomically("add", pointer, 0)
        return self.update_atomically("xchg", pointer, value) if old_value == expected else old_value

    def inline_asm_elementwise(self, asm, constraints, arguments, dtype, is_pure, pack):
        """Runs a read of `%tid.x`, or one `atom` instruction, as thread 0."""
        if "%tid.x" in asm:
            return to_tensor(0, int32)
        return self.update_atomically(re.search(r"\.(\w+)\.[bsu]32 ", asm)[1], *arguments)

"""The arrays of a launch in an address space of their own, with checks for bounds and for races."""

import numpy as np

from fuzz.arguments import Array, allocate_zeros
from fuzz.buffers import HostBuffers
from fuzz.reference import intervals
from fuzz.reference.dtypes import DTYPES, get_pointer_type, int32, int64
from fuzz.reference.errors import UndefinedError
from fuzz.reference.intervals import Interval
from fuzz.reference.tensor import Tensor, to_tensor

ADDRESS_BITS = 40
"""The bits above these give the index of the storage."""
SEVERAL_PROGRAMS = -1


class Storage:
    def __init__(self, array, data):
        self.array, self.data, self.dtype, self.size = array, data, DTYPES[array.dtype], data.size
        self.accessors = {}
        """For each kind of access and each element: 0, a program's index plus 1, or `SEVERAL_PROGRAMS`."""

    def record_access(self, kind, indices, program_index):
        for other_kind, accessors in self.accessors.items():
            if other_kind != kind or kind == "write":
                found = accessors[indices]
                if ((found != 0) & (found != program_index + 1)).any():
                    raise UndefinedError(f"a {kind} races with another program's {other_kind}")
        if kind not in self.accessors:
            self.accessors[kind] = allocate_zeros(self.size, np.int16)
        found = self.accessors[kind][indices]
        is_own = (found == 0) | (found == program_index + 1)
        self.accessors[kind][indices] = np.where(is_own, program_index + 1, SEVERAL_PROGRAMS)

    def read(self, indices):
        if isinstance(self.data, Interval):
            return intervals.rearrange(lambda array: array[indices], self.data)
        return self.data[indices].astype(np.float64) if self.dtype.is_float else self.data[indices]

    def write(self, indices, values):
        """Elements that are stored to one index must be equal."""
        if isinstance(values, Interval) and not isinstance(self.data, Interval):
            self.data = intervals.rearrange(np.copy, self.data)
        if isinstance(self.data, Interval):
            values = intervals.finish_rounding(intervals.to_interval(values), self.dtype)
            for array, component in zip(self.data.components, values.components, strict=True):
                array[indices] = component
            is_consistent = np.array_equal(self.data.value_numbers[indices], values.value_numbers)
        else:
            self.data[indices] = values
            is_consistent = np.array_equal(self.read(indices), values, equal_nan=self.dtype.is_float)
        if not is_consistent:
            raise UndefinedError("one store writes different values to one address")


class Memory(HostBuffers):
    def __init__(self, arguments):
        self.address_space, self.program_index, self.checks_races = [], 0, True
        super().__init__(arguments)

    def add_storage(self, array, data):
        self.address_space.append(Storage(array, data))
        return self.address_space[-1]

    def make_pointer(self, storage, index):
        address = (self.address_space.index(storage) + 1 << ADDRESS_BITS) + index * storage.dtype.itemsize
        return Tensor(np.int64(address), get_pointer_type(storage.dtype))

    def make_storage(self, name):
        return self.add_storage(self.arrays[name], super().make_storage(name))

    def make_table(self, pointers):
        addresses = np.array([pointer.data for pointer in pointers])
        return self.make_pointer(self.add_storage(Array("int64", addresses.shape, (1,), 0), addresses), 0)

    def get_pointer(self, name, offset=0):
        return self.make_pointer(self.storages[name], self.arrays[name].start + offset)

    def make_argument(self, name):
        value = super().make_argument(name)
        if isinstance(value, int):
            return to_tensor(value, int32 if -(2**31) <= value < 2**31 else int64)
        return to_tensor(value) if isinstance(value, float) else value

    def read_array(self, name):
        data = self.storages[name].data
        return data if isinstance(data, Interval) else self.arrays[name].get_checked_elements(data)

    def locate(self, addresses, dtype, kind):
        """Returns the storage that holds all the `addresses`, and their indices in it."""
        number = int(addresses[0]) >> ADDRESS_BITS
        storage = self.address_space[number - 1] if 0 < number <= len(self.address_space) else None
        indices = (addresses - (number << ADDRESS_BITS)) // dtype.itemsize
        if not storage or storage.dtype is not dtype or indices.min() < 0 or indices.max() >= storage.size:
            raise UndefinedError(f"a {kind} is out of bounds")
        if self.checks_races:
            storage.record_access(kind, indices, self.program_index)
        return storage, indices

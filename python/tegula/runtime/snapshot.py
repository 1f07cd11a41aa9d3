"""Copies of a call's arrays, for trial runs that must leave the user's memory alone."""

from __future__ import annotations

import copy
import ctypes
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tegula.language.constants import rebuild_tuple
from tegula.runtime.arrays import Array, TensorDescriptor, TensorWrapper, is_a, is_constant, read_array


class SnapshotError(Exception):
    """The copies do not fit in memory, or an array's framework is not one that we can allocate from."""


def _map_arrays(value: Any, change: Callable[[Any, Array], Any]) -> Any:
    if isinstance(value, tuple):
        return rebuild_tuple(value, [_map_arrays(item, change) for item in value])
    if isinstance(value, TensorDescriptor | TensorWrapper):
        value = copy.copy(value)
        value.base = _map_arrays(value.base, change)
        return value
    array = None if is_constant(value) else read_array(value)
    return change(value, array) if array and array.argument[0] else value


def _view_storage_bytes(value: Any, array: Array) -> Any:
    """All of the storage that `value` is a view of, since a kernel may reach past its view."""
    _, begin, end = array.argument
    if is_a(value, "torch", "Tensor"):
        torch = sys.modules["torch"]
        return torch.empty(0, dtype=torch.uint8, device=value.device).set_(value.untyped_storage())
    if is_a(value, "numpy", "ndarray"):
        return sys.modules["numpy"].frombuffer((ctypes.c_char * (end - begin)).from_address(begin), "uint8")
    if is_a(value, "cupy", "ndarray"):
        return sys.modules["cupy"].ndarray(end - begin, "uint8", value.data - (value.data.ptr - begin))
    raise SnapshotError


def _duplicate(storage: Any) -> Any:
    try:
        return storage.clone() if is_a(storage, "torch", "Tensor") else storage.copy()
    except (MemoryError, RuntimeError) as error:
        raise SnapshotError from error


def _create_view(storage: Any, model: Any, offset: int) -> Any:
    if is_a(model, "torch", "Tensor"):
        return model.new_empty(0).set_(
            storage.untyped_storage(), model.storage_offset(), model.shape, model.stride()
        )
    if is_a(model, "numpy", "ndarray"):
        return sys.modules["numpy"].ndarray(model.shape, model.dtype, storage, offset, model.strides)
    return sys.modules["cupy"].ndarray(model.shape, model.dtype, storage.data + offset, model.strides)


class ArgumentSnapshot:
    """`values` has the named arguments, and all that share their storage, moved into copies."""

    def __init__(self, values: Mapping[str, Any], names: Collection[str]) -> None:
        self._storages: dict[int, tuple[Any, Any]] = {}
        for name in names:
            _map_arrays(values.get(name), self._copy_storage)
        self.values = {name: _map_arrays(value, self._move) for name, value in values.items()}

    def _copy_storage(self, value: Any, array: Array) -> Any:
        if (begin := array.argument[1]) not in self._storages:
            original = _view_storage_bytes(value, array)
            self._storages[begin] = original, _duplicate(original)
        return value

    def _move(self, value: Any, array: Array) -> Any:
        address, begin, end = array.argument
        original, duplicate = self._storages.get(begin, (None, None))
        if original is None:
            return value
        if type(_view_storage_bytes(value, array)) is not type(original) or len(original) != end - begin:
            raise SnapshotError
        return _create_view(duplicate, value, address - begin)

    def restore(self) -> None:
        """Every trial starts from the user's data, which may decide what the kernel does."""
        for original, duplicate in self._storages.values():
            duplicate[:] = original

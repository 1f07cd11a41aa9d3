"""`CompiledKernel.run`: a launcher for one specialization, whose types and constexprs are already fixed.

It needs neither the kernel's source nor the front end, so it also works on a kernel that another process has
compiled. A launch still checks the variant's guards, and gets another variant of the Tile IR if they fail.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import tegula.language as tl
from tegula import _C
from tegula.errors import LaunchError
from tegula.frontend import DescriptorType
from tegula.runtime import target as targets
from tegula.runtime.arrays import HOST, get_element

if TYPE_CHECKING:
    from tegula.runtime.compiled import CompiledKernel
    from tegula.runtime.specialization import Specialization

Path = tuple[int, ...]
"""A parameter's index, followed by indices into nested tuples."""

_HEADER_LENGTH = 9
"""The arguments of `run` that precede the kernel's."""


def _list_run_time_types(types: Sequence[Any], prefix: Path = ()) -> Iterator[tuple[Path, Any]]:
    for index, entry in enumerate(types):
        if isinstance(entry, tuple):
            yield from _list_run_time_types(entry, (*prefix, index))
        elif isinstance(entry, tl.dtype | DescriptorType):
            yield (*prefix, index), entry


class _FixedKernel(_C.Launchable):
    """Plays the part of a `JITFunction` towards the launcher, with only the run-time parameters."""

    def __init__(self, kernel: CompiledKernel, types: dict[Path, Any]) -> None:
        self._kernel, self._types = kernel, list(types.values())
        arg_names = kernel.specialization.arg_names
        names = [arg_names[index] + "".join(f"[{i}]" for i in indices) for index, *indices in types]
        # An integer is an address where a pointer is expected.
        elements = [get_element(tl.int64 if _is_pointer(each) else each) for each in self._types]
        self._declared = [(False, False, element.name if element else "", ()) for element in elements]
        _C.attach_kernel(self, kernel.name, names, [], self._declared)

    def _specialize(
        self, values: dict[str, Any], leaf_types: list[str], fold_ones: bool, device: int
    ) -> Specialization:
        specialization = self._kernel.specialization
        for (name, value), expected in zip(values.items(), self._types, strict=True):
            if not _matches_type(value, expected):
                message = f"argument '{name}' of {specialization.name} is {value!r}"
                raise LaunchError(f"{message}, but the kernel was compiled for {expected}")
        if target := targets.get_simulated_target() if device == HOST else targets.get_device_target(device):
            self._register_variant(target)
        return specialization

    def _register_variant(self, target: targets.Target) -> None:
        """The kernel was compiled without asking the GPU, whose limits its guards check."""
        kernel = self._kernel
        if (target.capability, target.assembler_capability) == (
            kernel.target.capability,
            kernel.target.assembler_capability,
        ):
            kernel.specialization.get_variant_set(target).add_precompiled(kernel.record)

    def _get_capability(self, device: int) -> int:
        return self._kernel.target.capability

    def _intern_constant(self, value: object) -> object:
        return type(value)


def _is_pointer(type: Any) -> bool:
    return isinstance(type, tl.dtype) and type.is_ptr()


def _matches_type(value: Any, expected: Any) -> bool:
    if isinstance(expected, DescriptorType):
        layout = tuple(getattr(value, "block_shape", ())), getattr(value, "padding", None)
        return layout == (tuple(expected.block_shape), expected.padding)
    is_constant = value is None or isinstance(value, str | tuple | tl.dtype | tl.constexpr)
    is_array = hasattr(value, "data_ptr") or getattr(value, "ndim", 0) > 0
    return not is_constant and (_is_pointer(expected) or not is_array)


def create_runner(kernel: CompiledKernel) -> Callable[..., None]:
    argument_types = kernel.specialization.argument_types
    types = dict(_list_run_time_types(argument_types))
    launchable = _FixedKernel(kernel, types)
    if all(len(path) == 1 for path in types):
        mask = bytes((index,) in types for index in range(len(argument_types)))
        runner: Callable[..., None] = _C.create_runner(launchable, mask)
        return runner
    run_flattened = _C.create_runner(launchable, bytes([True] * len(types)))

    def run(*values: Any) -> None:
        leaves = (functools.reduce(operator.getitem, path, values[_HEADER_LENGTH:]) for path in types)
        run_flattened(*values[:_HEADER_LENGTH], *leaves)

    return run

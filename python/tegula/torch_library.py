"""Makes a function that launches kernels into a PyTorch operator."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import size_hint
from torch.utils._pytree import tree_map

from tegula import _C
from tegula.errors import CompileTimeAssertionFailure, LaunchError
from tegula.runtime import JITFunction, TensorDescriptor, TensorWrapper, driver
from tegula.runtime.arrays import Argument
from tegula.runtime.autotuner import Autotuner, Heuristics
from tegula.runtime.jit import PreparedLaunch
from tegula.runtime.specialization import Specialization

_UNKNOWN_SIZE_HINT = 64
"""The value assumed for a size that depends on data."""


class _MutationChecker:
    """Rejects a launch that writes the storage of an operator input that `mutates_args` does not list."""

    def __init__(self, name: str, mutates_args: Sequence[str], inputs: Mapping[str, Any]) -> None:
        self.name, self.mutates_args = name, mutates_args
        addresses = [
            (self.get_storage_address(tensor), parameter)
            for parameter, value in inputs.items()
            for tensor in (value if isinstance(value, (list, tuple)) else (value,))
            if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided
        ]
        mutable = {0, *(address for address, parameter in addresses if parameter in mutates_args)}
        self.read_only_parameters = {address: each for address, each in addresses if address not in mutable}

    def get_storage_address(self, tensor: torch.Tensor) -> int:
        return int(tensor.untyped_storage().data_ptr())

    def check_launch(self, specialization: Specialization, arguments: Sequence[Argument]) -> None:
        for is_written, (_, storage_begin, _) in zip(specialization.written, arguments, strict=True):
            if is_written and (parameter := self.read_only_parameters.get(storage_begin)):
                raise LaunchError(
                    f"kernel {specialization.name} writes the input `{parameter}` of operator {self.name}; "
                    f"declare the operator with mutates_args={(*self.mutates_args, parameter)!r}"
                )


class _TracingMutationChecker(_MutationChecker):
    """For fake tensors. Only the front end runs, on a placeholder buffer for each storage."""

    def __init__(self, name: str, mutates_args: Sequence[str], inputs: Mapping[str, Any]) -> None:
        self._placeholders: dict[torch.UntypedStorage, Any] = {}
        super().__init__(name, mutates_args, inputs)

    def _get_placeholder(self, tensor: torch.Tensor) -> Any:
        return self._placeholders.setdefault(tensor.untyped_storage(), np.zeros(1, np.int64))

    def get_storage_address(self, tensor: torch.Tensor) -> int:
        return int(self._get_placeholder(tensor).ctypes.data)

    def _make_concrete(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return TensorWrapper(self._get_placeholder(value), value.dtype)
        if isinstance(value, TensorWrapper):
            return TensorWrapper(self._get_placeholder(value.base), value.dtype)
        if isinstance(value, TensorDescriptor):
            fields = {name: tree_map(self._make_concrete, field) for name, field in vars(value).items()}
            return dataclasses.replace(value, **fields)
        if isinstance(value, torch.Size):
            return tuple(map(self._make_concrete, value))
        if isinstance(value, torch.SymInt):
            return size_hint(value, _UNKNOWN_SIZE_HINT)
        if isinstance(value, (torch.SymFloat, torch.SymBool)):
            return (float if isinstance(value, torch.SymFloat) else bool)(value.node.hint or 0)
        return value

    def _prepare_launch(self, kernel: Any, values: dict[str, Any]) -> PreparedLaunch:
        """Applies the heuristics and the first configuration that compiles, without tuning."""
        if isinstance(kernel, JITFunction):
            concrete = tree_map(self._make_concrete, values, is_leaf=lambda x: isinstance(x, torch.Size))
            return kernel.prepare(None, (), concrete, driver.active.get_current_target())
        if isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                values[name] = heuristic(values)
        if isinstance(kernel, Autotuner):
            for config in kernel.configs[:-1]:
                with contextlib.suppress(CompileTimeAssertionFailure):
                    return self._prepare_launch(kernel.fn, config.all_kwargs() | values)
            values = kernel.configs[-1].all_kwargs() | values
        return self._prepare_launch(kernel.fn, values)

    def trace_launch(self, kernel_and_grid: tuple[Any, Any], /, *args: Any, **kwargs: Any) -> None:
        kernel, fake_mode = kernel_and_grid[0], torch._guards.detect_fake_mode()
        shape_environment = fake_mode and fake_mode.shape_env
        # The sizes that a heuristic inspects must not become guards of the traced graph.
        with shape_environment.suppress_guards() if shape_environment else contextlib.nullcontext():
            launch = self._prepare_launch(kernel, dict(zip(kernel.arg_names, args, strict=False)) | kwargs)
        self.check_launch(launch.specialization, launch.arguments)
        if launch.specialization.writes_unknown_pointer and not self.mutates_args:
            raise LaunchError(
                f"kernel {launch.specialization.name} writes through a pointer that it loads or computes, so "
                f"operator {self.name} cannot be traced as pure; list the written inputs in mutates_args"
            )


def op(name: str, mutates_args: Iterable[str] = ()) -> Callable[[Callable[..., Any]], Any]:
    """`torch.library.custom_op`, with nothing more to write for `torch.compile` and `torch.export`.

    They learn the results' shapes by running the same function on fake tensors, with its launches
    skipped. So it must not read values that a kernel computes. `mutates_args` names the inputs that the
    kernels write; a launch that writes any other input raises `LaunchError`, also while it is traced. The
    operator has PyTorch's own `register_autograd`.
    """
    declared = mutates_args if isinstance(mutates_args, str) else tuple(mutates_args)

    def register(function: Callable[..., Any]) -> Any:
        parameters = tuple(inspect.signature(function).parameters)
        mutable_parameters = parameters if isinstance(declared, str) else declared  # PyTorch's "unknown".

        def run_with_hook(set_hook: Callable[[Any], Any], hook: Any, args: Any, kwargs: Any) -> Any:
            previous = set_hook(hook)
            try:
                return function(*args, **kwargs)
            finally:
                set_hook(previous)

        @functools.wraps(function)
        def run_kernels(*args: Any, **kwargs: Any) -> Any:
            inputs = dict(zip(parameters, args, strict=False)) | kwargs
            checker = _MutationChecker(name, mutable_parameters, inputs)
            return run_with_hook(_C.set_launch_checker, checker.check_launch, args, kwargs)

        @functools.wraps(function)
        def trace_kernels(*args: Any, **kwargs: Any) -> Any:
            inputs = dict(zip(parameters, args, strict=False)) | kwargs
            checker = _TracingMutationChecker(name, mutable_parameters, inputs)
            return run_with_hook(_C.set_launch_tracer, checker.trace_launch, args, kwargs)

        schema = torch.library.infer_schema(function, mutates_args=declared)
        operator = torch.library.custom_op(name, run_kernels, mutates_args=declared, schema=schema)
        operator.register_fake(trace_kernels)
        return operator

    return register

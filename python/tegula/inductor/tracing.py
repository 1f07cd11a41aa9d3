"""Lets Dynamo and `torch.export` trace launches as graph nodes.

Dynamo recognizes `JITFunction` and `Autotuner` by itself. It traces the rest of Triton's runtime as Python,
which in Tegula is either hidden from it or written in C++.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tegula.language as tl
from tegula import _C
from tegula.inductor.patching import wrap_function
from tegula.runtime import Heuristics


def register_constant_types(dynamo_utils: Any) -> None:
    """Dynamo does this itself, unless it was imported before `install`."""
    dynamo_utils.common_constant_types.add(tl.dtype)


class _TraceableHeuristics:
    """A `Heuristics` whose `[grid]` is written in Python."""

    def __init__(self, kernel: Heuristics, fn: Any) -> None:
        self.fn, self.arg_names, self.values = fn, kernel.arg_names, kernel.values

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            for name, heuristic in self.values.items():
                kwargs[name] = heuristic({**dict(zip(self.arg_names, args, strict=False)), **kwargs})
            return self.fn[grid](*args, **kwargs)

        return launch

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        return self[grid](*args, **kwargs)


def trace_through_heuristics(builder: Any) -> None:
    @wrap_function(builder, "VariableBuilder._wrap", "self", "value")
    def wrap_value(original: Any, variable_builder: Any, value: Any) -> Any:
        if type(value) is not Heuristics:
            return original(variable_builder, value)
        traceable = vars(value).setdefault("_traceable", _TraceableHeuristics(value, value.fn))
        source = builder.AttrSource(variable_builder.source, "_traceable")
        return builder.VariableBuilder(variable_builder.tx, source)(traceable)


def _trace_launch(kernel_and_grid: tuple[Any, Any], /, *args: Any, **kwargs: Any) -> None:
    from torch._higher_order_ops.triton_kernel_wrap import TraceableTritonKernelWrapper

    def make_traceable(kernel: Any) -> Any:
        if isinstance(kernel, Heuristics):
            return _TraceableHeuristics(kernel, make_traceable(kernel.fn))
        return TraceableTritonKernelWrapper(kernel, None, None)

    kernel, grid = kernel_and_grid
    make_traceable(kernel)[grid](*args, **kwargs)


def trace_exported_launches(export_trace: Any) -> None:
    """Non-strict export runs the model on fake tensors, where a launch acts as if in `wrap_triton`."""

    @wrap_function(export_trace, "_non_strict_export")
    def export(original: Any, *args: Any, **kwargs: Any) -> Any:
        previous = _C.set_launch_tracer(_trace_launch)
        try:
            return original(*args, **kwargs)
        finally:
            _C.set_launch_tracer(previous)

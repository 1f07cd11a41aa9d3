"""Writes Inductor's size hints into the kernels that it generates, where its compile workers find them.

They join the divisibility facts in `triton_meta["configs"]`, which Inductor passes on as `ASTSource.attrs`.
The grid of a template or a user's kernel is not a function of its arguments, so it has an entry of its own.
"""

from __future__ import annotations

import contextlib
import contextvars
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import tegula
from tegula.inductor.patching import check_internals, require_function, wrap_function
from tegula.runtime.source import ALIAS_HINT, DEFAULT_SIZE_HINT, DIVISIBILITY, SIZE_HINT

GRID_HINT = "tegula.grid_hint"
KERNEL_PATH = ()
"""The key in `attrs` of the facts about the whole kernel."""

_grid_hint: contextvars.ContextVar[list[int] | None] = contextvars.ContextVar("grid_hint", default=None)


def restore_attribute_format(hints: Any) -> None:
    """If it found no Triton before `install`, Inductor has chosen a placeholder format for its facts."""

    def describe_arguments(divisible_by_16: Sequence[int] = (), *_: Any, **__: Any) -> dict[Any, Any]:
        return {(index,): [[DIVISIBILITY, 16]] for index in divisible_by_16}

    if isinstance(hints.AttrsDescriptorWrapper, type):
        hints.AttrsDescriptorWrapper = describe_arguments


def require_size_estimates(sizevars: Any) -> None:
    require_function(sizevars, "SizeVarAllocator.optimization_hint", "self", "expr", "fallback")


def _estimate_size(expression: Any, is_exact_if_static: bool = True) -> int:
    """Other sizes are rounded to a power of two, so that kernels for similar sizes stay one kernel."""
    import sympy
    from torch._inductor.virtualized import V

    check_internals()
    hint = int(V.graph.sizevars.optimization_hint(expression, fallback=DEFAULT_SIZE_HINT))
    if is_exact_if_static and not sympy.sympify(expression).free_symbols:
        return hint
    magnitude = tegula.next_power_of_2(max(abs(hint), 2)) if hint else 0
    return -magnitude if hint < 0 else magnitude


def _find_storage(argument: Any) -> tuple[str, int]:
    """The buffer that owns a tensor argument's memory, and the argument's offset into it, in bytes."""
    from torch._inductor import ir
    from torch._inductor.virtualized import V

    name, offset = argument.buffer, argument.offset
    real_names = getattr(V.graph.scheduler, "mutation_real_name", {})
    while True:
        name = real_names.get(name, name)
        layout = getattr(V.graph.name_to_buffer.get(name), "layout", None)
        if not isinstance(layout, ir.NonOwningLayout) or layout.view.get_name() == name:
            return name, _estimate_size(offset) * argument.dtype.itemsize
        name, offset = layout.view.get_name(), offset + layout.view.get_layout().offset


def add_argument_hints(triton_utils: Any) -> None:
    @wrap_function(triton_utils, "config_of", "args", "indices")
    def config_of(original: Any, args: Sequence[Any], *, indices: Any = None, **options: Any) -> Any:
        attrs = original(args, indices=indices, **options)
        first_views: dict[str, tuple[int, int]] = {}
        for index, argument in zip(indices or range(len(args)), args, strict=True):
            if isinstance(argument, triton_utils.TensorArg):
                storage, offset = _find_storage(argument)
                first_index, first_offset = first_views.setdefault(storage, (index, offset))
                if first_index != index:
                    attrs.setdefault((index,), []).append([ALIAS_HINT, [first_index, offset - first_offset]])
            if _is_integer(getattr(argument, "expr", None)) and not argument.name.startswith("load_seed"):
                # A static element count is already a literal in the kernel's source.
                hint = _estimate_size(argument.expr, is_exact_if_static="numel" in argument.name)
                attrs.setdefault((index,), []).append([SIZE_HINT, hint])
        if grid := _grid_hint.get():
            attrs[KERNEL_PATH] = [[GRID_HINT, grid]]
        return attrs


def _is_integer(expression: Any) -> bool:
    return type(expression) is int or getattr(expression, "is_integer", False) is True


@contextlib.contextmanager
def _use_grid_hint(grid: Sequence[Any]) -> Iterator[None]:
    token = _grid_hint.set([_estimate_size(size) for size in grid])
    try:
        yield
    finally:
        _grid_hint.reset(token)


def add_template_grid_hints(select_algorithm: Any) -> None:
    @wrap_function(select_algorithm, "TritonTemplateKernel.jit_lines", "self")
    def jit_lines(original: Any, kernel: Any) -> Any:
        with _use_grid_hint(kernel.grid_fn(*map(_estimate_size, kernel.call_sizes), kernel.meta)):
            return original(kernel)


def add_user_kernel_grid_hints(wrapper: Any) -> None:
    @wrap_function(wrapper, "PythonWrapperCodegen.define_user_defined_triton_kernel", "self", "kernel")
    def define_kernel(original: Any, *args: Any, **kwargs: Any) -> Any:
        grids = inspect.signature(original).bind(*args, **kwargs).arguments["grids"]
        with _use_grid_hint(grids[0]):
            return original(*args, **kwargs)

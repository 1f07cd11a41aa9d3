"""Kernels that the user launches inside `torch.compile`, `torch.export` or `triton_op`."""

from __future__ import annotations

import ast
import contextlib
import dis
import itertools
import symtable
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import tegula.language as tl
from tegula.errors import CompilationError, CompileTimeAssertionFailure
from tegula.frontend import ConstexprFunction, KernelFunction
from tegula.inductor.patching import wrap_function
from tegula.runtime import Autotuner, MockTensor, TensorDescriptor, driver

_SYMBOL_PLACEHOLDER = 2


def _is_tensor(value: Any) -> bool:
    import torch

    ir = sys.modules.get("torch._inductor.ir")
    return isinstance(value, (torch.Tensor, ir.TensorBox) if ir else torch.Tensor)


def _make_concrete(value: Any, block_shape: Any = None) -> Any:
    """A value of the same type that needs no memory. Only the front end sees it."""
    import sympy
    import torch

    if block_shape:
        return TensorDescriptor(MockTensor(value.dtype), block_shape, [1] * len(block_shape), block_shape)
    if _is_tensor(value):
        return MockTensor(value.dtype)
    if isinstance(value, tuple):
        items = [_make_concrete(item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    if isinstance(value, sympy.Basic) and value.is_number:
        return int(value) if value.is_integer else float(value)
    if isinstance(value, torch.SymBool | sympy.logic.boolalg.BooleanFunction | sympy.Rel):
        return True
    if isinstance(value, torch.SymFloat) or (isinstance(value, sympy.Expr) and not value.is_integer):
        return float(_SYMBOL_PLACEHOLDER)
    return _SYMBOL_PLACEHOLDER if isinstance(value, torch.SymInt | sympy.Expr) else value


def _contains_tensor(value: Any) -> bool:
    return any(map(_contains_tensor, value)) if isinstance(value, tuple) else _is_tensor(value)


def find_written_parameters(kernel: Any, arguments: Mapping[str, Any], descriptors: Any) -> list[str]:
    """The tensor parameters that the kernel may write in any of its configurations."""
    is_tuned = isinstance(kernel, Autotuner)
    configs = [config.all_kwargs() for config in kernel.configs] if is_tuned else [{}]
    function = kernel.fn if is_tuned else kernel
    block_shapes = {name: metadata[1][0] for name, metadata in descriptors.items()}
    values = {
        name: _make_concrete(value, block_shapes.get(name))
        for name, value in arguments.items()
        if name in function.arg_names
    }
    tensors = [name for name in function.arg_names if _contains_tensor(arguments.get(name))]
    written = {*kernel.reset_to_zero} if is_tuned else set()
    for config in configs:
        try:
            launch = function.prepare(None, (), values | config, driver.active.get_current_target())
        except CompilationError as error:
            if isinstance(error, CompileTimeAssertionFailure) and len(configs) > 1:
                continue  # The autotuner discards this configuration.
            return tensors  # PyTorch expects the error when it compiles or launches the kernel.
        specialization = launch.specialization
        if specialization.writes_unknown_pointer:
            return tensors
        written.update(itertools.compress(specialization.leaf_parameters, specialization.written))
    return [name for name in tensors if name in written]


def replace_mutation_analysis(module: Any) -> None:
    """PyTorch would derive the written tensors from Triton's IR."""
    parameters = ("kernel", "kwargs", "tma_descriptor_metadata")

    def identify_mutated(original: Any, kernel: Any, kwargs: Any, tma_descriptor_metadata: Any) -> Any:
        return find_written_parameters(kernel, kwargs, tma_descriptor_metadata)

    def identify_accessed(original: Any, kernel: Any, kwargs: Any, tma_descriptor_metadata: Any) -> Any:
        from torch._inductor.dependencies import ReadWrites, StarDep
        from torch.utils._ordered_set import OrderedSet

        reads = OrderedSet(StarDep(name) for name, value in kwargs.items() if _contains_tensor(value))
        writes = OrderedSet(map(StarDep, find_written_parameters(kernel, kwargs, tma_descriptor_metadata)))
        return module.TensorAccesses(ReadWrites(reads, writes, OrderedSet()), can_fuse_epilogue=False)

    if hasattr(module, "TensorAccesses"):
        wrap_function(module, "identify_accessed_tensors", *parameters)(identify_accessed)
    else:
        wrap_function(module, "identify_mutated_tensors", *parameters)(identify_mutated)


def _list_globals(kernel: Any) -> Iterator[tuple[str, Any]]:
    """The globals that the kernel and its callees name."""
    functions = [kernel]
    for function in functions:
        for instruction in dis.get_instructions(function.fn):
            if (
                instruction.opname == "LOAD_GLOBAL"
                and (name := instruction.argval) in function.fn.__globals__
            ):
                value = function.fn.__globals__[name]
                if isinstance(value, KernelFunction | ConstexprFunction) and value not in functions:
                    functions.append(value)
                yield name, value


def _write_definition(name: str, value: Any) -> str | None:
    """A statement that binds `name` to `value` in another process, if there is one."""
    if isinstance(value, ModuleType):
        return f"import {value.__name__} as {name}" if value.__name__ in sys.modules else None
    if isinstance(value, tl.dtype):
        return f"{name} = {value!r}"
    if attribute := getattr(value, "__name__", None):
        language_modules = [module for module in sys.modules if module.startswith("triton.language")]
        for module in (getattr(value, "__module__", ""), *language_modules):
            if module != "__main__" and getattr(sys.modules.get(module), attribute, None) is value:
                return f"from {module} import {attribute} as {name}"
    with contextlib.suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return f"{name} = {value!r}"
    return None


def complete_kernel_sources(wrapper: Any) -> None:
    """Inductor copies a kernel into a new module with only the globals that Triton allows it to read."""

    @wrap_function(wrapper, "user_defined_triton_kernel_transitive_closure_source_code", "kernel")
    def get_source(original: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        source = original(kernel, *args, **kwargs).replace(f": {tl.constexpr.__module__}.", ": tl.")
        symbols = symtable.symtable(source, kernel.__name__, "exec").get_symbols()
        defined = {"tl", "triton", *(symbol.get_name() for symbol in symbols if symbol.is_local())}
        missing = {name: value for name, value in _list_globals(kernel) if name not in defined}
        definitions = filter(None, (_write_definition(name, value) for name, value in missing.items()))
        return source + "".join(f"{definition}\n" for definition in definitions)

"""Tegula compiles kernels written in Triton's tile language for NVIDIA GPUs."""

import importlib
from typing import Any

from tegula import imports, language, runtime
from tegula.errors import CompilationError, OutOfResources, TegulaError
from tegula.frontend import constexpr_function, evaluate, must_use_result
from tegula.language import aggregate
from tegula.runtime import (
    Config,
    JITFunction,
    KernelInterface,
    MockTensor,
    TensorDescriptor,
    TensorWrapper,
    autotune,
    heuristics,
    reinterpret,
)
from tegula.runtime.driver import set_allocator
from tegula.runtime.jit import jit
from tegula.runtime.source import ASTSource, compile

__version__ = "0.1.0"

__all__ = [
    "ASTSource",
    "CompilationError",
    "Config",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TegulaError",
    "TensorDescriptor",
    "TensorWrapper",
    "aggregate",
    "autotune",
    "cdiv",
    "compile",
    "constexpr_function",
    "evaluate",
    "heuristics",
    "jit",
    "language",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
]

imports.hide_from_dynamo()


def cdiv(x: int, y: int) -> int:
    """`x / y`, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    """The least power of two that is at least `n`; 0 for 0."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


def __getattr__(name: str) -> Any:
    """These modules load on first use, since they import NumPy or PyTorch."""
    if name not in ("compat", "ops", "testing", "torch_library"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"tegula.{name}")

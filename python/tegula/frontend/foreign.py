"""Converts objects that were made for Triton's compiler into their Tegula equivalents.

A kernel meets them when it imports helpers from a module that has imported the real Triton, such as
`torch._inductor.runtime.triton_helpers`, and when it calls a function that is marked as a Triton built-in.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any

from tegula.errors import CompilationError
from tegula.frontend.function import ConstexprFunction, KernelFunction
from tegula.language import dtypes
from tegula.language.constants import constexpr, get_constant_value
from tegula.language.values import tensor


def _is_triton_name(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] == "triton"


def _convert_module(name: str) -> ModuleType:
    name = name.replace(".cuda.libdevice", ".libdevice")
    try:
        return importlib.import_module("tegula" + name.removeprefix("triton"))
    except ModuleNotFoundError:
        raise CompilationError(f"Tegula has no equivalent of the module `{name}`") from None


@functools.cache
def _convert_function(function: FunctionType, is_constexpr: bool) -> Any:
    if _is_triton_name(function.__module__):
        return getattr(_convert_module(function.__module__), function.__name__)
    return (ConstexprFunction if is_constexpr else KernelFunction)(function)


@functools.cache
def _convert_builtin(function: FunctionType) -> Callable[..., Any]:
    """A Triton built-in expects its constant arguments inside the `constexpr` class that its module has."""
    wrapper = getattr(function.__globals__.get("tl"), "constexpr", constexpr)
    implicit = {"_semantic": None} if "_semantic" in inspect.signature(function).parameters else {}

    def wrap(value: Any) -> Any:
        return value if isinstance(get_constant_value(value), tensor) else wrapper(get_constant_value(value))

    def call_builtin(*args: Any, **kwargs: Any) -> Any:
        kwargs = {name: wrap(value) for name, value in kwargs.items()} | implicit
        return convert_foreign(function(*map(wrap, args), **kwargs))

    return call_builtin


def convert_foreign(value: Any) -> Any:
    """Returns any other value unchanged."""
    if type(value) is ModuleType:
        is_real = isinstance(value.__loader__, SourceFileLoader) and _is_triton_name(value.__name__)
        return _convert_module(value.__name__) if is_real else value
    if type(value) is FunctionType:
        if _is_triton_name(value.__module__):
            return _convert_function(value, False)
        is_builtin = hasattr(value, "__triton_builtin__") and not value.__module__.startswith("tegula.")
        return _convert_builtin(value) if is_builtin else value
    if not _is_triton_name(type(value).__module__):
        return value
    match type(value).__name__:
        case "constexpr":
            return convert_foreign(value.value)
        case "dtype":
            return dtypes.dtype(value.name)
        case "JITFunction" | "ConstexprFunction" as kind:
            return _convert_function(value.fn, kind == "ConstexprFunction")
    return value

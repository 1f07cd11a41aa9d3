"""Wraps functions inside PyTorch, and fails clearly on a release in which they differ.

A mismatch is reported when a kernel compiles and not at the import, since many programs import Inductor and
never use it.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tegula.errors import TegulaError

_TESTED_VERSIONS = ("2.11", "2.16")

_mismatches: list[str] = []


def require_function(module: ModuleType, path: str, *parameters: str) -> Any:
    """The function at the dotted `path` if its parameters begin with `parameters`, or else None."""
    function: Any = module
    for name in path.split("."):
        function = getattr(function, name, None)
    if callable(function) and tuple(inspect.signature(function).parameters)[: len(parameters)] == parameters:
        return function
    _mismatches.append(f"{module.__name__}.{path}({', '.join(parameters)})")
    return None


def wrap_function(module: ModuleType, path: str, *parameters: str) -> Callable[[Callable[..., Any]], None]:
    """A decorator that replaces a required function with one that gets the original as its first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        if original := require_function(module, path, *parameters):

            @functools.wraps(original)
            def replacement(*args: Any, **kwargs: Any) -> Any:
                return wrapper(original, *args, **kwargs)

            *owners, name = path.split(".")
            setattr(functools.reduce(getattr, owners, module), name, replacement)

    return replace


def check_internals() -> None:
    """Raises `TegulaError` if a required function was missing."""
    if _mismatches:
        version = sys.modules["torch"].__version__
        raise TegulaError(
            f"Tegula does not support the Inductor of PyTorch {version}, which has no "
            f"function {_mismatches[0]}. Use PyTorch {' or '.join(_TESTED_VERSIONS)}, or set "
            "TEGULA_INDUCTOR=triton to keep Triton for Inductor"
        )

"""`triton.experimental.gluon`, which can be imported but not run.

Libraries import Gluon and define kernels and layouts with it unconditionally, and launch them only on some
paths. So every name exists as a placeholder, and the error comes when a kernel is compiled.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import tegula
import tegula.language as tl
from tegula.errors import CompilationError
from tegula.language.values import is_building
from tegula.runtime.jit import JITFunction

_SUBMODULES = {
    "": "_runtime amd nvidia language",
    "amd": "cdna5 gfx1250",
    "nvidia": "blackwell hopper",
    "language": "_core _layouts _math _semantic _standard amd extra nvidia",
    "language.amd": "cdna3 cdna4 cdna5 gfx1250 rdna3 rdna4",
    "language.amd.cdna4": "async_copy",
    "language.nvidia": "ampere blackwell hopper rubin",
    "language.nvidia.ampere": "async_copy mbarrier",
    "language.nvidia.blackwell": "clc tma",
    "language.nvidia.hopper": "cluster mbarrier tma",
}


def _reject(name: str) -> NoReturn:
    raise CompilationError(
        f"`{name}` is written in or belongs to Gluon, which Tegula cannot run: Gluon programs "
        "Triton's GPU IR directly, with its layouts, shared memory and barriers. "
        "Use a kernel in `triton.language`."
    )


class _PlaceholderType(type):
    """Placeholders are classes, so that they can be annotations, base classes and constructors."""

    def __getattr__(cls, name: str) -> Any:
        return _get_placeholder(cls.__name__, name)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if is_building():
            _reject(cls.__name__)
        return cls


@functools.cache
def _get_placeholder(owner: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"{owner} has no attribute {name!r}")
    return _PlaceholderType(f"{owner}.{name}", (), {})


class GluonJITFunction(JITFunction):
    def is_gluon(self) -> bool:
        return True

    def run(self, *args: Any, **kwargs: Any) -> NoReturn:
        _reject(self.__name__)

    __call__ = run


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    return functools.partial(GluonJITFunction, **options) if fn is None else GluonJITFunction(fn, **options)


def list_modules() -> dict[str, dict[str, Any]]:
    """The members of each module, by its path under `triton`."""
    paths = ["", *(f".{parent}.{child}" for parent, names in _SUBMODULES.items() for child in names.split())]
    modules: dict[str, dict[str, Any]] = {
        path: {"__getattr__": functools.partial(_get_placeholder, f"gluon{path}")}
        for path in (path.replace("..", ".") for path in paths)
    }
    shared = ("aggregate", "constexpr_function", "must_use_result")
    modules[""] |= {"jit": jit, "GluonJITFunction": GluonJITFunction}
    modules[""] |= {name: getattr(tegula, name) for name in shared}
    modules["._runtime"] |= {"jit": jit, "GluonJITFunction": GluonJITFunction}
    modules[".language"] |= {name: value for name, value in vars(tl).items() if isinstance(value, tl.dtype)}
    modules[".language"] |= {name: getattr(tl, name) for name in ("constexpr", "dtype", "tensor", "tuple")}
    return {"experimental": {}} | {f"experimental.gluon{path}": members for path, members in modules.items()}

"""TEGULA_INDUCTOR=triton: the real Triton compiles PyTorch's kernels, and Tegula all others.

`triton` stays the real package. Its decorators choose the compiler by where a function is defined, and
`frontend/foreign.py` converts the language objects that a kernel then finds in its globals.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import tegula

_PACKAGES_THAT_KEEP_TRITON = ("torch", "triton")
"""The modules that Inductor generates are named `torch._inductor.runtime.compile_tasks.*`."""


def _convert_config(config: Any) -> tegula.Config:
    return tegula.Config(*(getattr(config, field.name) for field in dataclasses.fields(tegula.Config)))


def route_decorators(triton: Any) -> None:
    triton_jit, triton_autotune, triton_heuristics = triton.jit, triton.autotune, triton.heuristics

    def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
        if fn is None:
            return functools.partial(jit, **options)
        keeps_triton = str(fn.__module__).partition(".")[0] in _PACKAGES_THAT_KEEP_TRITON
        return (triton_jit if keeps_triton else tegula.jit)(fn, **options)

    def autotune(configs: Any, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        def decorate(fn: Any) -> Any:
            if isinstance(fn, tegula.KernelInterface):
                return tegula.autotune(list(map(_convert_config, configs)), *args, **kwargs)(fn)
            return triton_autotune(configs, *args, **kwargs)(fn)

        return decorate

    def heuristics(values: Any) -> Callable[[Any], Any]:
        def decorate(fn: Any) -> Any:
            is_tegula_kernel = isinstance(fn, tegula.KernelInterface)
            return (tegula.heuristics if is_tegula_kernel else triton_heuristics)(values)(fn)

        return decorate

    triton.jit, triton.autotune, triton.heuristics = jit, autotune, heuristics

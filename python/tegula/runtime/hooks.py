"""Triton's compilation, load and launch hooks, which `triton.knobs` exposes.

Compilation and load hooks are called only where a variant is missing. Launch hooks and `jit_cache_hook` need
`JITFunction.run`, so the launcher stops bypassing that method while one of them is set, and only then.
"""

from __future__ import annotations

import contextvars
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from tegula import _C
from tegula.frontend.triton_signature import describe_arguments, serialize_specialization_data

Hook = Callable[..., Any]

is_warmup = contextvars.ContextVar("is_warmup", default=False)

compiled_kernels: weakref.WeakKeyDictionary[Any, weakref.WeakValueDictionary[str, Any]]
compiled_kernels = weakref.WeakKeyDictionary()
"""The live variants of each function, by hash."""


class CompilationSkipped(Exception):
    """`jit_cache_hook` has returned True. The launch or the warmup then returns None."""


class HookChain:
    """A hook that calls several functions, in the order of their addition unless `reversed`."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Hook] = []
        self.reversed = reversed

    def add(self, func: Hook) -> None:
        if func not in self.calls:
            self.calls.append(func)
        registry.update_launcher()

    def remove(self, func: Hook) -> None:
        if func in self.calls:
            self.calls.remove(func)
        registry.update_launcher()

    def __bool__(self) -> bool:
        """Inductor builds the launch metadata only for a hook that is true."""
        return bool(self.calls)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self.calls[:: -1 if self.reversed else 1]:
            hook(*args, **kwargs)


def _is_set(hook: Hook | None) -> bool:
    return bool(hook.calls) if isinstance(hook, HookChain) else hook is not None


class HookRegistry:
    """Each hook is None, a function or a `HookChain`."""

    jit_cache_hook: Hook | None = None
    jit_post_compile_hook: Hook | None = None
    listener: Hook | None = None
    kernel_load_start_hook: Hook | None = HookChain()
    kernel_load_end_hook: Hook | None = HookChain(reversed=True)
    launch_enter_hook: Hook | None = HookChain()
    launch_exit_hook: Hook | None = HookChain(reversed=True)

    def __setattr__(self, name: str, hook: Hook | None) -> None:
        super().__setattr__(name, hook)
        self.update_launcher()

    def has_launch_hooks(self) -> bool:
        return _is_set(self.launch_enter_hook) or _is_set(self.launch_exit_hook)

    def update_launcher(self) -> None:
        _C.set_has_launch_hooks(self.has_launch_hooks() or _is_set(self.jit_cache_hook))

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        hook = getattr(self, name)
        return None if hook is None else hook(*args, **kwargs)


registry = HookRegistry()


class CompilationEvent:
    """Created when a specialization has no variant in memory for a launch, and finished when it has one."""

    def __init__(self, specialization: Any, capability: int) -> None:
        self._specialization, self._capability = specialization, capability
        self._start_time = time.perf_counter_ns()
        if registry.jit_cache_hook and registry.jit_cache_hook(**self._get_hook_arguments()):
            raise CompilationSkipped

    def finish(self, kernel: Any, cache_hit: bool) -> None:
        """`cache_hit` says that `kernel` came from the disk."""
        if fn := getattr(self._specialization, "fn", None):
            compiled_kernels.setdefault(fn, weakref.WeakValueDictionary())[kernel.hash] = kernel
        if registry.listener:
            microseconds = (time.perf_counter_ns() - self._start_time) // 1000
            registry.listener(
                src=SimpleNamespace(name=kernel.name, fn=fn),
                metadata=vars(kernel.metadata),
                metadata_group={},
                times=SimpleNamespace(
                    ir_initialization=0,
                    lowering_stages=[("cubin", microseconds)],
                    store_results=0,
                    total_lowering=microseconds,
                    total=microseconds,
                ),
                cache_hit=cache_hit,
            )
        if registry.jit_post_compile_hook:
            registry.jit_post_compile_hook(**self._get_hook_arguments())

    def _get_hook_arguments(self) -> dict[str, Any]:
        specialization = self._specialization
        fn, name = getattr(specialization, "fn", None), specialization.name
        signature, constants = describe_arguments(specialization.arg_names, specialization.argument_types)
        compile_time_values = getattr(specialization, "constants", {})
        given = {option: value for option, value in compile_time_values.items() if option not in signature}
        options = {"num_warps": 4, "num_ctas": 1, "num_stages": 3, "enable_fp_fusion": True} | given
        key = f"{signature}{constants}{options}"
        target = {"backend": "cuda", "arch": self._capability, "warp_size": 32}
        data = serialize_specialization_data(
            fn._fn_name if fn else name,
            signature,
            constants,
            {},
            SimpleNamespace(**given),
            key,
            SimpleNamespace(**target),
        )
        details = {"key": key, "signature": signature, "constants": constants, "configs": [{}], "device": 0}
        details |= {"launch_cooperative_grid": False, "extern_libs": (), **options}
        return {
            "key": key,
            "repr": f"{name}[{_format_items(options, '=')}]({_format_items(signature, ': ')})",
            "fn": SimpleNamespace(
                module=fn and fn.__module__, name=fn.__qualname__ if fn else name, jit_function=fn
            ),
            "compile": details | {"specialization_data": data, "is_warmup": is_warmup.get()},
            "is_manual_warmup": is_warmup.get(),
            "already_compiled": False,
        }


def _format_items(items: Mapping[str, Any], separator: str) -> str:
    return ", ".join(f"{name}{separator}{value}" for name, value in items.items())


def notify_load(kernel: Any) -> None:
    """Called just before the launcher loads `kernel` onto a GPU."""
    for name in ("kernel_load_start_hook", "kernel_load_end_hook"):
        registry.call(name, None, None, kernel.name, {}, kernel.hash)


def launch_with_hooks(fn: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Launches between the enter and exit hooks, whose argument computes the metadata in its `get`."""
    prepared = fn.prepare(grid, args, kwargs)
    if 0 in prepared.grid:
        return _C.launch(fn, grid, args, kwargs)
    _C.load(fn, grid, args, kwargs)

    def get_metadata() -> dict[str, Any]:
        metadata = {"name": prepared.specialization.name, "function": None, "stream": prepared.stream}
        if fn.launch_metadata:
            defaults = {parameter.name: parameter.default for parameter in fn.params}
            values = defaults | dict(zip(fn.arg_names, args, strict=False)) | dict(kwargs)
            metadata |= fn.launch_metadata(tuple(prepared.grid), prepared.compile().metadata, values)
        return metadata

    lazy_metadata = SimpleNamespace(get=get_metadata)
    registry.call("launch_enter_hook", lazy_metadata)
    result = _C.launch(fn, grid, args, kwargs)
    registry.call("launch_exit_hook", lazy_metadata)
    return result

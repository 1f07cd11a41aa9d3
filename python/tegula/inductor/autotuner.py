"""Adapts Inductor's `CachingAutotuner`, which compiles each configuration in a worker and pickles itself."""

from __future__ import annotations

import collections
import copyreg
from types import SimpleNamespace
from typing import Any

from tegula.compat import backends
from tegula.inductor.patching import check_internals, require_function, wrap_function
from tegula.inductor.size_hints import GRID_HINT, KERNEL_PATH
from tegula.runtime import JITFunction, driver
from tegula.runtime.source import DEFAULT_SIZE_HINT, SIZE_HINT

_DETERMINISM_SETTINGS = ("deterministic", "are_deterministic_algorithms_enabled", "batch_invariant")


class _InactiveDriver(driver.Driver):
    """Libraries expect exactly one back end to be active."""

    @classmethod
    def is_active(cls) -> bool:
        return False


def register_cpu_backend(triton_utils: Any) -> None:
    """PyTorch launches Triton kernels on CPU tensors only if it finds a back end named "cpu"."""
    backends.backends["cpu"] = backends.Backend(backends.CUDABackend, _InactiveDriver)
    # PyTorch may have looked for Triton before `install`.
    for function in vars(triton_utils).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


def disable_driver_selection(triton_helpers: Any) -> None:
    """A launch runs where its tensors are, so a compile worker need not initialize CUDA to find a driver."""
    for name in ("set_driver_to_cpu", "set_driver_to_gpu"):
        wrap_function(triton_helpers, name)(lambda original: check_internals())


def _estimate_grid(tuner: Any, config: Any, grid_expression: Any) -> list[int]:
    attrs = {path: dict(facts) for path, facts in tuner.triton_meta["configs"][0].items()}
    hints: dict[str, int] = collections.defaultdict(lambda: DEFAULT_SIZE_HINT)
    for index, name in enumerate(tuner.fn.arg_names):
        hints[name] = attrs.get((index,), {}).get(SIZE_HINT, DEFAULT_SIZE_HINT)
    hints.update(tuner.triton_meta["constants"])
    grid_hint = attrs.get(KERNEL_PATH, {}).get(GRID_HINT, ())
    hints.update(zip(tuner.inductor_meta.get("fixed_grid", ()), grid_hint, strict=False))
    names = (*hints, *tuner.inductor_meta.get("extra_launcher_args", ()))
    grid = grid_expression.from_meta(tuner.inductor_meta, config)
    return list(map(int, grid.eval_slow({name: hints[name] for name in names})))


class _DetachedFunction(SimpleNamespace):
    """What remains of a `JITFunction` in a pickle."""


def _reduce_function(fn: JITFunction) -> Any:
    """Inductor clears `fn.fn` before it pickles a kernel, and afterwards reads only these attributes."""
    if fn.fn is not None:
        return fn.__reduce__()
    names = ("fn", "__name__", "__globals__", "used_global_vals", "arg_names", "params", "src", "repr")
    return _DetachedFunction, (), {name: getattr(fn, name) for name in names}


def adapt_autotuner(triton_heuristics: Any) -> None:
    copyreg.pickle(JITFunction, _reduce_function)
    # These take Triton's `CompiledKernel` apart, which cannot be pickled. Tegula's can.
    for name in ("__getstate__", "__setstate__"):
        if require_function(triton_heuristics, f"TritonCompileResult.{name}", "self"):
            delattr(triton_heuristics.TritonCompileResult, name)

    @wrap_function(
        triton_heuristics, "CachingAutotuner._create_compile_options", "self", "cfg", "compile_meta"
    )
    def create_options(original: Any, tuner: Any, config: Any, compile_meta: Any) -> Any:
        check_internals()
        options = original(tuner, config, compile_meta)
        if not options.get("launch_pdl"):
            options.pop("launch_pdl", None)  # Inductor means that the kernel does not wait explicitly.
        is_deterministic = any(map(tuner.inductor_meta.get, _DETERMINISM_SETTINGS))
        return options | {
            "fixed_order": bool(tuner.custom_kernel or is_deterministic),
            "grid_hint": _estimate_grid(tuner, config, triton_heuristics.GridExpr),
            "triton_abi": tuner.inductor_meta.get("store_cubin"),
            "sm_count": tuner.device_props.multi_processor_count,
        }

"""Keeps Tegula's entries in Inductor's caches apart from Triton's."""

from __future__ import annotations

from typing import Any

from tegula.inductor.patching import require_function, wrap_function
from tegula.runtime import cache


def add_compiler_to_keys(codecache: Any) -> None:
    """Kernel sources and tuning results are keyed by `triton_key`. Graphs are too, but only on a GPU."""

    @wrap_function(codecache, "FxGraphHashDetails.__init__", "self")
    def initialize(original: Any, details: Any, *args: Any, **kwargs: Any) -> None:
        original(details, *args, **kwargs)
        details.tegula_key = cache.compute_key()


def bundle_compiled_kernels(triton_heuristics: Any) -> None:
    """A cached graph contains the kernels that Inductor can launch without Triton's runtime. Ours all can be.

    The user's kernels are left out, as with Triton: they may call Python that the key does not cover.
    """
    if require_function(triton_heuristics, "TritonCompileResult.make_launcher", "self"):
        triton_heuristics.TritonCompileResult.reload_cubin_path = lambda result: None

    @wrap_function(triton_heuristics, "CachingAutotuner.is_statically_launchable", "self")
    def is_self_contained(original: Any, tuner: Any) -> bool:
        from torch._inductor import config

        is_excluded = tuner.custom_kernel or config.cpp_wrapper or tuner.inductor_meta.get("store_cubin")
        return bool(tuner.compile_results and config.use_static_triton_launcher and not is_excluded)

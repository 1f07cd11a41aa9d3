"""Adapts PyTorch's compiler stack to Tegula. docs/pytorch.md is the manual.

Inductor has no hook that replaces its kernel compiler, so it drives Tegula through the `triton` modules. The
few internals that assume Triton itself are replaced here, each when PyTorch imports its module.
"""

from __future__ import annotations

from tegula.imports import after_import
from tegula.inductor import ahead_of_time, autotuner, caches, size_hints, tracing, user_kernels

_ADAPTERS = (
    ("torch.utils._triton", autotuner.register_cpu_backend),
    ("torch._dynamo.utils", tracing.register_constant_types),
    ("torch._dynamo.variables.builder", tracing.trace_through_heuristics),
    ("torch.export._trace", tracing.trace_exported_launches),
    ("torch._higher_order_ops.triton_kernel_wrap", user_kernels.replace_mutation_analysis),
    ("torch._inductor.codecache", caches.add_compiler_to_keys),
    ("torch._inductor.runtime.hints", size_hints.restore_attribute_format),
    ("torch._inductor.sizevars", size_hints.require_size_estimates),
    ("torch._inductor.codegen.triton_utils", size_hints.add_argument_hints),
    ("torch._inductor.codegen.wrapper", size_hints.add_user_kernel_grid_hints),
    ("torch._inductor.codegen.wrapper", user_kernels.complete_kernel_sources),
    ("torch._inductor.select_algorithm", size_hints.add_template_grid_hints),
    ("torch._inductor.runtime.triton_helpers", autotuner.disable_driver_selection),
    ("torch._inductor.runtime.triton_heuristics", autotuner.adapt_autotuner),
    ("torch._inductor.runtime.triton_heuristics", caches.bundle_compiled_kernels),
    ("torch._inductor.runtime.triton_heuristics", ahead_of_time.check_saved_kernels),
)


def install() -> None:
    for module_name, adapt in _ADAPTERS:
        after_import(module_name, adapt)

"""AOTInductor and `cpp_wrapper`, whose generated C++ launches a cubin without Tegula's launch plan.

Such a kernel is compiled with the option `triton_abi`. It then assumes only the divisibility that Inductor
declares, as it would under Triton.
"""

from __future__ import annotations

from typing import Any

from tegula import _C
from tegula.errors import CompilationError
from tegula.frontend import DescriptorType
from tegula.inductor.patching import wrap_function
from tegula.runtime import CompiledKernel

_PROBE_GRID = [1009, 13, 7]


def _find_abi_mismatch(kernel: CompiledKernel) -> str | None:
    plan = kernel.record["plan"]
    if not kernel.specialization.options.get("triton_abi"):
        return "it was compiled before Inductor asked for its cubin"
    if any(isinstance(each, DescriptorType) for each in kernel.specialization.argument_types):
        return "it takes a TensorDescriptor; create the descriptor in the kernel"
    if plan["tensor_maps"] or plan["cluster_size"] > 1:
        return "it needs tensor maps or clusters"
    if kernel.match((kernel.record["sample"][0], _PROBE_GRID)) != _C.Match.PREFERRED:
        return "its CTAs are not its programs"
    return None


def check_saved_kernels(triton_heuristics: Any) -> None:
    @wrap_function(triton_heuristics, "CachingAutotuner.save_gpu_kernel", "self", "stream", "launcher")
    def save_kernel(original: Any, tuner: Any, stream: Any, launcher: Any) -> Any:
        if mismatch := _find_abi_mismatch(launcher.bin):
            raise CompilationError(f"Inductor's C++ wrapper cannot launch {launcher.bin.name}: {mismatch}")
        return original(tuner, stream, launcher)

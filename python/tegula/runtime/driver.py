"""What libraries ask of `triton.runtime.driver.active`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from tegula import _C
from tegula.language import target_info
from tegula.language.values import get_compile_capability
from tegula.runtime import target
from tegula.runtime.arrays import HOST, get_current_device_and_stream
from tegula.runtime.benchmarking import do_bench


class GPUTarget(NamedTuple):
    backend: str
    arch: int
    warp_size: int = 32


class Driver:
    """With no GPU the backend is "cpu", and the figures are those of the GPU that `warmup` assumes."""

    @property
    def utils(self) -> Driver:
        return self

    @classmethod
    def is_active(cls) -> bool:
        """True also without a GPU, where kernels run on the CPU. Asking does not initialize CUDA."""
        return True

    def get_current_device(self) -> int:
        return max(get_current_device_and_stream()[0], 0)

    def get_current_stream(self, device: int | None = None) -> int:
        return self.get_device_interface().current_stream(device).cuda_stream if self._has_gpu() else 0

    def get_current_target(self) -> GPUTarget:
        """While a kernel compiles, this is the target that it compiles for."""
        if capability := get_compile_capability():
            return GPUTarget("cuda", capability)
        if self._has_gpu():
            return GPUTarget("cuda", target.get_device_target(self.get_current_device()).capability)
        return GPUTarget("cpu", target.get_target_by_name().capability)

    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        if self._has_gpu():
            return dict(_C.Device(self.get_current_device() if device is None else device).properties)
        resolved_target = target.get_simulated_target() or target.get_target_by_name()
        architecture = target.ARCHITECTURES[resolved_target.capability]
        return {
            "max_shared_mem": architecture.shared_bytes,
            "max_num_regs": architecture.registers_per_sm,
            "multiprocessor_count": resolved_target.sm_count,
            "warpSize": 32,
        }

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device()) if self._has_gpu() else torch.device("cpu")

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda if self._has_gpu() else torch.cpu

    def get_benchmarker(self) -> Callable[..., Any]:
        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        """A buffer larger than the L2 cache, for `clear_cache`."""
        import torch

        return torch.empty(
            2**28 if self._has_gpu() else 0, dtype=torch.uint8, device=self.get_active_torch_device()
        )

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()

    def _has_gpu(self) -> bool:
        return get_current_device_and_stream()[0] != HOST


active = Driver()
target_info.set_target_provider(lambda: active.get_current_target())
driver = sys.modules[__name__]
"""Triton's `runtime.driver` names both a module and an object in it."""


def device_name(device: int = 0) -> str:
    """Raises `DriverError` if there is no such GPU."""
    return str(_C.Device(device).name)


def set_allocator(allocator: Callable[[int, int, int | None], object]) -> None:
    """Has no effect. The launcher builds every tensor map, so kernels need no global scratch memory."""

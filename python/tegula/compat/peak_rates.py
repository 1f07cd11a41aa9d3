"""The functions of `triton.testing` that estimate a GPU's peak rates. Inductor pads matrices by them.

They use Triton's figures, which are those of sm_80, so that Inductor makes the same graph for both compilers.
"""

from __future__ import annotations

import subprocess
from collections.abc import Sequence

from tegula.runtime import driver
from tegula.runtime.arrays import get_element

__all__ = ["get_dram_gbps", "get_max_simd_tflops", "get_max_tensorcore_tflops", "nvsmi"]

_TENSOR_CORE_BYTES_PER_SM_CYCLE = 4096
_SIMD_BYTES_PER_SM_CYCLE = 512


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """The values of `nvidia-smi`'s integer properties, such as "clocks.max.sm", for GPU 0."""
    command = ["nvidia-smi", "-i", "0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    return list(map(int, subprocess.check_output(command, text=True).split(",")))


def get_dram_gbps(device: int | None = None) -> float:
    """The memory bandwidth in GB/s."""
    properties = driver.active.get_device_properties(device)
    transfers_per_second = 2 * properties["mem_clock_rate"] * 1e3
    return transfers_per_second * properties["mem_bus_width"] / 8 / 1e9


def _compute_tflops(bytes_per_sm_cycle: int, dtype: object, clock_rate: float, device: int | None) -> float:
    if not (element := get_element(dtype)):
        raise ValueError(f"there is no peak rate for the type {dtype}")
    sm_count = driver.active.get_device_properties(device)["multiprocessor_count"]
    return sm_count * (bytes_per_sm_cycle / element.size) * clock_rate * 1e3 / 1e12


def get_max_tensorcore_tflops(dtype: object, clock_rate: float, device: int | None = None) -> float:
    """`clock_rate` is in kHz."""
    return _compute_tflops(_TENSOR_CORE_BYTES_PER_SM_CYCLE, dtype, clock_rate, device)


def get_max_simd_tflops(dtype: object, clock_rate: float, device: int | None = None) -> float:
    """`clock_rate` is in kHz."""
    return _compute_tflops(_SIMD_BYTES_PER_SM_CYCLE, dtype, clock_rate, device)

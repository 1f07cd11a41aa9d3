"""Triton's back-end registry. Libraries ask it whether kernels can run, and which options they take."""

from __future__ import annotations

import ctypes.util
import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tegula.compat import knobs
from tegula.runtime import cache
from tegula.runtime.driver import Driver, GPUTarget

_DIVISIBILITY = 16


@dataclasses.dataclass(frozen=True)
class CUDAOptions:
    """The launch options. None leaves the choice to the environment."""

    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 3
    maxnreg: int | None = None
    enable_fp_fusion: bool | None = None
    enable_reflect_ftz: bool = True
    launch_cooperative_grid: bool = False
    launch_pdl: bool | None = None
    debug: bool = False
    sanitize_overflow: bool = True


class BaseBackend:
    """Also defines the facts about arguments on which Triton specializes: "D" is divisibility by 16."""

    binary_ext = "cubin"

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    @staticmethod
    def parse_attr(description: str) -> list[list[Any]]:
        return [["tt.divisibility", _DIVISIBILITY]] if "D" in description else []

    @staticmethod
    def get_int_specialization(arg: int, align: bool = False) -> str:
        return "D" if align and arg % _DIVISIBILITY == 0 else ""

    @staticmethod
    def get_tensor_specialization(arg: Any, align: bool = False) -> str:
        address = arg.data_ptr() if hasattr(arg, "data_ptr") else arg.ctypes.data
        return BaseBackend.get_int_specialization(address, align)


class CUDABackend(BaseBackend):
    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend in ("cuda", "cpu")

    def hash(self) -> str:
        return cache.compute_key(tuple(self.target))

    def parse_options(self, options: Mapping[str, Any]) -> CUDAOptions:
        names = (field.name for field in dataclasses.fields(CUDAOptions))
        return CUDAOptions(**{name: options[name] for name in names if options.get(name) is not None})


class Backend(NamedTuple):
    compiler: type[BaseBackend]
    driver: type[Driver]


backends = {"nvidia": Backend(CUDABackend, Driver)}


def min_dot_size(target: GPUTarget) -> Callable[[Any, Any], tuple[int, int, int]]:
    """`dot` takes any size. For tuners, this gives the smallest (M, N, K) that fills an MMA along K."""
    return lambda lhs_type, rhs_type: (1, 1, 256 // lhs_type.scalar.primitive_bitwidth)


def get_ptxas(capability: int) -> Any:
    return knobs.nvidia.ptxas


def libcuda_dirs() -> list[str]:
    """The directories of the CUDA driver's library, if there is one."""
    if not ctypes.util.find_library("cuda"):
        return []
    ctypes.CDLL("libcuda.so.1")
    with open("/proc/self/maps") as maps:
        return sorted({os.path.dirname(line.split()[-1]) for line in maps if "/libcuda.so" in line})

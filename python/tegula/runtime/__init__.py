"""Compiling, caching, tuning and launching. docs/runtime.md is the manual."""

from tegula.errors import OutOfResources
from tegula.runtime import driver
from tegula.runtime.arrays import MockTensor, TensorDescriptor, TensorWrapper, reinterpret
from tegula.runtime.autotuner import Autotuner, Heuristics, autotune, heuristics
from tegula.runtime.background import wait_for_compilations
from tegula.runtime.compiled import CompiledKernel
from tegula.runtime.config import Config
from tegula.runtime.jit import JITFunction, KernelInterface

__all__ = [
    "Autotuner",
    "CompiledKernel",
    "Config",
    "Heuristics",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorDescriptor",
    "TensorWrapper",
    "autotune",
    "driver",
    "heuristics",
    "reinterpret",
    "wait_for_compilations",
]

"""Reports what Tegula has found on this machine, and what is missing.

The exit status is 1 if kernels cannot be compiled. A missing GPU is not a failure.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
import tempfile
from collections.abc import Callable
from pathlib import Path

import tegula
import tegula.language as tl
from tegula import _C
from tegula.runtime import cache, target, toolchain


def _describe_assembler() -> str:
    return toolchain.describe_assembler(toolchain.find_ptxas())


def _describe_driver() -> str:
    toolchain.check_driver_version(_C.driver_version())
    major, minor = divmod(_C.driver_version() // 10, 100)
    return f"CUDA {major}.{minor}"


def _describe_gpus() -> str:
    ordinals = range(_C.device_count())
    return "; ".join(f"{_C.Device(i).name} as sm_{target.get_device_target(i).capability}" for i in ordinals)


def _check_cache() -> str:
    cache.create_directory(cache.get_cache_directory())
    with tempfile.TemporaryFile(dir=cache.get_cache_directory()):
        return str(cache.get_cache_directory())


def _check_compiler() -> str:
    @tegula.jit
    def probe(x: tl.tensor) -> None:
        tl.store(x, tl.log(tl.load(x)))

    return str(probe.warmup(tl.float32).summary())


def _describe_settings() -> str:
    return " ".join(f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("TEGULA_")) or "none"


def _run_check(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok       {name:10} {check()}")
    except (tegula.TegulaError, OSError, ImportError) as error:
        print(f"missing  {name:10} {error}")
        return False
    return True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def main(options: argparse.Namespace) -> int:
    package = Path(tegula.__file__).parent
    _run_check("tegula", lambda: f"{tegula.__version__} in {package}, Python {platform.python_version()}")
    _run_check("settings", _describe_settings)
    _run_check("cache", _check_cache)
    _run_check("PyTorch", lambda: importlib.metadata.version("torch"))
    if _run_check("driver", _describe_driver):
        _run_check("GPUs", _describe_gpus)
    has_tools = _run_check("assembler", _describe_assembler) & _run_check(
        "libdevice", toolchain.find_libdevice
    )
    return 0 if has_tools and _run_check("compiler", _check_compiler) else 1

"""NVIDIA's assembler and libdevice, from their Python packages or from a toolkit."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tegula.errors import AssemblerError, DriverError
from tegula.runtime import cache, workers

_HEAP_SETTINGS = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x800000"
"""The assembler otherwise spends a tenth of its time growing its heap, page by page."""

_MAJOR_VERSION = 13
"""Every driver for a major version of CUDA loads the cubins of all its minor versions."""
_OLDEST_EXPLICIT_VERSION = (12, 8)
"""For an assembler that `TEGULA_PTXAS` names."""


def _list_toolkit_roots() -> Iterator[Path]:
    """NVIDIA's packages lay their files out as a toolkit does."""
    yield from (Path(entry, "nvidia", "cu13") for entry in sys.path if entry)
    yield from (Path(home) for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name)))
    if on_path := shutil.which("ptxas"):
        yield Path(on_path).resolve().parents[1]
    yield Path("/usr/local/cuda")


@functools.cache
def _find_files(file: str, package: str) -> list[str]:
    """Every distinct file of that name, in the order of `_list_toolkit_roots`."""
    paths = [os.path.realpath(root / file) for root in _list_toolkit_roots() if os.path.isfile(root / file)]
    if not paths:
        raise AssemblerError(
            f"cannot find {file}: run `pip install {package}`, or point CUDA_HOME at a toolkit"
        )
    return list(dict.fromkeys(paths))


def _list_assemblers() -> list[str]:
    chosen = os.environ.get("TEGULA_PTXAS")
    if chosen and not os.path.isfile(chosen):
        raise AssemblerError(f"TEGULA_PTXAS names {chosen}, which is not a file")
    return [os.path.abspath(chosen)] if chosen else _find_files("bin/ptxas", "nvidia-cuda-nvcc")


def _run_tool(command: list[str], **options: Any) -> tuple[int, str]:
    """Returns the exit status and the output."""
    with workers.spawn_lock:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
        )
    with process:
        try:
            output, _ = process.communicate()
        finally:
            process.kill()
    return process.returncode, output.decode(errors="replace")


@functools.cache
def _query_version(path: str, stamp: object) -> tuple[int, ...]:
    try:
        _, output = _run_tool([path, "--version"])
    except OSError:
        return ()
    found = re.search(r"release (\d+)\.(\d+)(?:, V\d+\.\d+\.(\d+))?", output)
    return tuple(map(int, filter(None, found.groups()))) if found else ()


def get_version(assembler: str) -> tuple[int, ...]:
    """Such as (13, 5, 79). Empty if the program reports none."""
    return _query_version(assembler, cache.get_file_stamp(assembler))


def describe_assembler(path: str) -> str:
    version = ".".join(map(str, get_version(path)))
    return f"{path} ({f'V{version}' if version else 'of unknown version'})"


def find_ptxas() -> str:
    """The assembler that `TEGULA_PTXAS` names, or else the newest supported one."""
    found = _list_assemblers()
    if os.environ.get("TEGULA_PTXAS"):
        if () < get_version(found[0]) < _OLDEST_EXPLICIT_VERSION:
            oldest = ".".join(map(str, _OLDEST_EXPLICIT_VERSION))
            raise AssemblerError(
                f"TEGULA_PTXAS names {describe_assembler(found[0])}, which is older than {oldest}"
            )
        return found[0]
    supported = [path for path in found if get_version(path)[:1] == (_MAJOR_VERSION,)]
    if not supported:
        described = ", ".join(map(describe_assembler, found))
        raise AssemblerError(
            f"Tegula needs ptxas {_MAJOR_VERSION}, but found only {described}: "
            f"run `pip install 'nvidia-cuda-nvcc=={_MAJOR_VERSION}.*'`"
        )
    return max(supported, key=get_version)


def check_driver_version(version: int) -> None:
    """Raises `DriverError` if a driver of `version`, such as 12080, cannot load the assembler's cubins."""
    major, minor = divmod(version // 10, 100)
    if major < _MAJOR_VERSION and get_version(find_ptxas())[:1] > (major,):
        raise DriverError(
            f"the NVIDIA driver supports only CUDA {major}.{minor}, and cannot load the output of "
            f"{describe_assembler(find_ptxas())}: install driver 580 or later"
        )


def find_libdevice() -> str:
    return _find_files("nvvm/libdevice/libdevice.10.bc", "nvidia-nvvm")[0]


def get_identity() -> object:
    """Differs between any two versions of the tools, and is known without starting them."""
    return [(path, cache.get_file_stamp(path)) for path in (*_list_assemblers(), find_libdevice())]


def _find_max_number(pattern: str, log: str) -> int:
    return max(map(int, re.findall(pattern, log)), default=0)


def assemble(ptx: str, capability: int, fuse_multiply_add: bool) -> dict[str, Any]:
    """The cubin for a GPU of that capability, the assembler's log, and the figures in it.

    The assembler runs as a process, so its crash is an exception here, and its version need not be
    the one that PyTorch pins.
    """
    architecture = f"sm_{capability}" + ("a" if re.search(r"^\.target sm_\d+a", ptx, re.MULTILINE) else "")
    flags = ["--verbose", f"--gpu-name={architecture}", f"--fmad={str(fuse_multiply_add).lower()}"]
    flags += ["--generate-line-info"] * bool(re.search(r"^\s*\.file\s", ptx, re.MULTILINE))
    with tempfile.TemporaryDirectory(prefix="tegula-") as directory:
        Path(directory, "kernel.ptx").write_text(ptx)
        command = [find_ptxas(), *flags, "kernel.ptx", "-o", "kernel.cubin"]
        environment = {"GLIBC_TUNABLES": _HEAP_SETTINGS, **os.environ}
        try:
            status, log = _run_tool(command, cwd=directory, env=environment)
        except OSError as error:
            raise AssemblerError(f"cannot run the assembler: {error}") from None
        if status:
            raise AssemblerError(
                f"ptxas ended with status {status}:\n{log}{cache.save_reproducer(ptx, '.ptx')}"
            )
        cubin = Path(directory, "kernel.cubin").read_bytes()
    registers, spilled = (
        _find_max_number(r"Used (\d+) registers", log),
        _find_max_number(r"(\d+) bytes spill stores", log),
    )
    return {"cubin": cubin, "log": log, "registers": registers, "spilled_bytes": spilled}

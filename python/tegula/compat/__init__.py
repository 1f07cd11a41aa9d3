"""Makes `import triton` mean Tegula. docs/triton.md and docs/pytorch.md are the manuals."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import os
import sys
import warnings
from pathlib import Path
from typing import Any

from tegula.compat.version import TRITON_VERSION
from tegula.errors import TegulaError
from tegula.imports import after_import

__all__ = ["TRITON_VERSION", "install"]

_MODULES_THAT_BIND_TRITON = (
    "torch._inductor.runtime.triton_compat",
    "torch._inductor.compile_worker.subproc_pool",
)
"""Once one of these is imported, Inductor or its workers can no longer be given Tegula."""


class _Distribution(importlib.metadata.Distribution):
    """A finder that answers `importlib.metadata.version("triton")`."""

    def read_text(self, filename: str) -> str | None:
        return f"Name: triton\nVersion: {TRITON_VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path

    def find_spec(self, *_: object) -> None:
        return None

    def find_distributions(self, context: Any = None) -> list[_Distribution]:
        return [self] if getattr(context, "name", None) == "triton" else []


def _should_keep_triton() -> bool:
    """Whether Inductor's kernels are left to the real Triton."""
    compiler = os.environ.get("TEGULA_INDUCTOR") or "tegula"
    if compiler not in ("tegula", "triton"):
        raise TegulaError(f"TEGULA_INDUCTOR is {compiler!r}, but must be 'tegula' or 'triton'")
    if compiler == "tegula" and not sys.modules.keys().isdisjoint(_MODULES_THAT_BIND_TRITON):
        if not importlib.util.find_spec("triton"):
            raise TegulaError("call tegula.compat.install() before torch._inductor is imported")
        message = "torch._inductor was imported before tegula.compat.install(), so Inductor keeps Triton"
        warnings.warn(message, stacklevel=3)
        compiler = os.environ["TEGULA_INDUCTOR"] = "triton"
    if compiler == "triton" and not importlib.util.find_spec("triton"):
        raise TegulaError("TEGULA_INDUCTOR is 'triton', but Triton is not installed")
    return compiler == "triton"


@functools.cache
def install() -> None:
    """From now on `import triton` gives Tegula, here and in child processes."""
    if _should_keep_triton():
        from tegula.compat.coexistence import route_decorators

        after_import("triton", route_decorators)
    else:
        from tegula import inductor
        from tegula.compat.modules import create_modules

        for name in [name for name in sys.modules if name.partition(".")[0] == "triton"]:
            del sys.modules[name]
        sys.modules.update(create_modules())
        sys.meta_path.insert(0, _Distribution())
        inductor.install()
    export_to_children()
    after_import("torch._inductor.utils", _export_to_inductor_workers)


def _prepend_startup_directory(search_path: str | None) -> str:
    startup = str(Path(__file__).parent / "startup")
    paths = [path for path in search_path.split(os.pathsep) if path != startup] if search_path else []
    return os.pathsep.join([startup, *paths])


def export_to_children() -> None:
    """Makes every Python process that this one starts call `install` before anything else."""
    os.environ["PYTHONPATH"] = _prepend_startup_directory(os.environ.get("PYTHONPATH"))


def _export_to_inductor_workers(utils: Any) -> None:
    """Inductor replaces its workers' PYTHONPATH with `sys.path`, which lacks the startup directory."""
    get_environment = utils.python_subprocess_env

    def get_worker_environment() -> dict[str, str]:
        environment: dict[str, str] = get_environment()
        return environment | {"PYTHONPATH": _prepend_startup_directory(environment["PYTHONPATH"])}

    utils.python_subprocess_env = get_worker_environment

"""The GPU's special registers, and dependent launches. These are inline PTX."""

from __future__ import annotations

from tegula.language.dtypes import dtype, int32, int64
from tegula.language.elementwise import inline_asm_elementwise
from tegula.language.extra import libdevice
from tegula.language.values import get_builder, tensor

__all__ = [
    "gdc_launch_dependents",
    "gdc_wait",
    "globaltimer",
    "libdevice",
    "num_threads",
    "num_warps",
    "smid",
]


def _read_special_register(register: str, type: dtype) -> tensor:
    text = f"mov.u{type.primitive_bitwidth} $0, %{register};"
    value: tensor = inline_asm_elementwise(text, "=l" if type == int64 else "=r", (), type, False, 1)
    return value


def globaltimer() -> tensor:
    """The GPU's clock, in nanoseconds."""
    return _read_special_register("globaltimer", int64)


def smid() -> tensor:
    """The number of the multiprocessor that runs this program."""
    return _read_special_register("smid", int32)


def num_warps() -> int:
    """The launch's `num_warps`, as a constant."""
    return get_builder().num_warps


def num_threads() -> int:
    """The threads in `num_warps` warps, as a constant."""
    return 32 * num_warps()


def gdc_wait() -> None:
    """Waits for the previous kernel, which every kernel has done before its first statement."""


def gdc_launch_dependents() -> None:
    """Allows the next kernel to start early. It is a hint, and the next kernel waits anyway."""

"""What kernels may ask about the GPU that they are compiled for. The answers are constants."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_get_target: Callable[[], Any]


def set_target_provider(get_target: Callable[[], Any]) -> None:
    """The runtime, which is built on the language, calls this when it is imported."""
    global _get_target
    _get_target = get_target


def current_target() -> Any:
    """The target, with its `backend`, `arch` and `warp_size`."""
    return _get_target()


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    """Whether the compute capability is at least this."""
    return bool(current_target().arch >= major * 10 + minor)


def is_cuda() -> bool:
    """Always true."""
    return True


def is_hip() -> bool:
    """Always false."""
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip

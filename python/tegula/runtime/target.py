"""Which GPU a kernel is compiled for."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from tegula import _C
from tegula.errors import DriverError, LaunchError

ARCHITECTURES = {architecture.capability: architecture for architecture in _C.list_architectures()}
"""The compiler's target table, with one entry for each code path."""
TARGET_NAMES = [f"sm_{capability}" for capability in ARCHITECTURES]

_SIMULATED_SM_COUNT = 4
"""So few that a persistent CTA runs several programs even in a small test."""


class Target(NamedTuple):
    capability: int
    """The code path."""
    assembler_capability: int
    """What the PTX is assembled for: the same, or newer."""
    sm_count: int
    max_cluster_size: int = 8


def _parse_capability(name: Any, source: str) -> int:
    """Takes "sm_90", 90, or Triton's `GPUTarget`."""
    digits = str(getattr(name, "arch", name)).removeprefix("sm_").removesuffix("a")
    if not digits.isdecimal() or int(digits) not in ARCHITECTURES:
        raise LaunchError(f"{source} is {name!r}, but must be one of {', '.join(TARGET_NAMES)}")
    return int(digits)


def _read_capability_setting(variable: str) -> int | None:
    return _parse_capability(name, variable) if (name := os.environ.get(variable)) else None


def get_target_by_name(name: object = None) -> Target:
    """For compiling with no GPU."""
    chosen = (
        _parse_capability(name, "target")
        if name
        else _read_capability_setting("TEGULA_TARGET") or _read_capability_setting("TEGULA_SIMULATE")
    )
    capability = chosen or max(ARCHITECTURES)
    return Target(capability, capability, ARCHITECTURES[capability].typical_sm_count)


def get_simulated_target() -> Target | None:
    capability = _read_capability_setting("TEGULA_SIMULATE")
    return Target(capability, capability, _SIMULATED_SM_COUNT) if capability else None


def get_device_capability(ordinal: int) -> int:
    """The code path for that GPU."""
    return _read_capability_setting("TEGULA_TARGET") or _C.Device(ordinal).capability


def get_device_target(ordinal: int, stream: int = 0) -> Target:
    """For the context in which work on `stream` runs, which may have only some of the device's SMs."""
    device = _C.Device(ordinal)
    capability = get_device_capability(ordinal)
    described = f"GPU {ordinal} ({device.name}) is sm_{device.capability}"
    if capability not in ARCHITECTURES:
        advice = (
            "; TEGULA_TARGET=sm_80 runs the oldest code path on it" if capability > min(ARCHITECTURES) else ""
        )
        supported = f"{', '.join(TARGET_NAMES[:-1])} and {TARGET_NAMES[-1]}"
        raise DriverError(f"{described}, and Tegula supports {supported}{advice}")
    # A PTX target such as sm_90a has instructions that later architectures lack.
    is_portable = not ARCHITECTURES[capability].name.endswith("a")
    if capability > device.capability or (capability != device.capability and not is_portable):
        raise DriverError(f"{described}, which cannot run TEGULA_TARGET=sm_{capability}")
    context = _C.get_context(ordinal, stream)
    return Target(capability, device.capability, context.sm_count, context.get_max_cluster_size())

"""A launch's work, and the least time in which a GPU could do it."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

from tegula import _C
from tegula.runtime.jit import PreparedLaunch

_FLOPS_PER_CYCLE = {80: 2048, 86: 1024, 89: 1024, 90: 4096}
"""Of one processor's tensor cores, for dense 16-bit operands. The rate falls as the operands widen."""


class Work(NamedTuple):
    flops: int
    weighted_flops: int
    """Each counts once for every byte of an operand's element."""
    bytes: int
    """What must cross the memory bus even with perfect caches: no array counts twice."""

    def __str__(self) -> str:
        traffic = f"{self.bytes / 1e6:,.2f} MB of memory"
        return f"{self.flops / 1e9:,.2f} GFLOP on tensor cores and {traffic}" if self.flops else traffic

    def floors(self, ordinal: int) -> dict[str, float]:
        """The milliseconds that each limit allows, at the GPU's highest clocks."""
        device = _C.Device(ordinal)
        about, rate = device.properties, _FLOPS_PER_CYCLE.get(device.capability)
        floors = {"memory": self.bytes / (2 * about["mem_clock_rate"] * about["mem_bus_width"] / 8)}
        if rate and self.flops:
            floors["tensor cores"] = (
                self.weighted_flops / 2 / (rate * device.sm_count * about["sm_clock_rate"])
            )
        return floors


def work_of(launch: PreparedLaunch) -> Work | None:
    """None where the kernel's control flow depends on what it reads."""
    counter = _C.build_work_counter(launch.specialization.text)
    if counter is None:
        return None
    counts = (ctypes.c_int64 * 3)()
    address = ctypes.addressof(counts)
    _C.Executor(counter).run(
        [*launch.arguments, (address, address, address + ctypes.sizeof(counts))], launch.grid
    )
    flops, weighted_flops, accessed = counts
    typed = zip(launch.arguments, launch.specialization.leaf_types, strict=True)
    storages = {(begin, end) for (_, begin, end), kind in typed if kind.startswith("*")}
    return Work(flops, weighted_flops, min(accessed, sum(end - begin for begin, end in storages)))

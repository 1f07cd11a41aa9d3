"""Notes the variants that a program needs, and on a GPU times them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tegula import _C
from tegula.runtime import CompiledKernel
from tegula.runtime.arrays import HOST
from tegula.runtime.jit import PreparedLaunch

_TIMED_LAUNCHES = 25


@dataclass
class Use:
    """A variant, its first launch, and the times of the launches that have the first one's sizes."""

    kernel: CompiledKernel
    first: PreparedLaunch
    launches: int = 0
    milliseconds: list[float] = field(default_factory=list)


def _sizes(launch: PreparedLaunch) -> list[int]:
    kinds = zip(launch.arguments, launch.specialization.leaf_types, strict=True)
    return launch.grid + [bits for (bits, _, _), kind in kinds if kind.startswith(("i", "u"))]


class Recorder:
    """An observer for `JITFunction`. With a `target`, it compiles for that on the side."""

    def __init__(self, target: str | None) -> None:
        self.target = target
        self.uses: dict[str, Use] = {}

    def __call__(self, prepared: PreparedLaunch, launch: Callable[[], Any] | None) -> Any:
        kernel = prepared.compile(self.target)
        use = self.uses.setdefault(kernel.hash, Use(kernel, prepared))
        if launch is None:
            return None
        if not use.launches:
            use.first = prepared
        use.launches += 1
        if not self._should_time(use, prepared):
            return launch()
        timer = _C.Timer(prepared.device, prepared.stream)
        timer.evict_cache()
        timer.mark()
        result = launch()
        timer.mark()
        use.milliseconds += timer.collect()
        return result

    def _should_time(self, use: Use, launch: PreparedLaunch) -> bool:
        return (
            launch.device != HOST
            and not self.target
            and len(use.milliseconds) < _TIMED_LAUNCHES
            and _sizes(launch) == _sizes(use.first)
            and not _C.is_capturing(launch.device, launch.stream)
        )

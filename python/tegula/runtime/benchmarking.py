"""`do_bench`, which both `tegula.testing` and the driver provide."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tegula import _C
from tegula.runtime.arrays import HOST, get_current_device_and_stream
from tegula.runtime.background import wait_for_compilations

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.mean,
    "median": statistics.median,
    "all": list,
}


class _WallClock:
    """The timer for kernels that run on the CPU."""

    def __init__(self) -> None:
        self._marks: list[float] = []

    def evict_cache(self) -> None:
        pass

    def mark(self) -> None:
        self._marks.append(time.perf_counter() * 1e3)

    def collect(self) -> list[float]:
        marks, self._marks = self._marks, []
        return [stop - start for start, stop in zip(marks[::2], marks[1::2], strict=True)]


def create_timer() -> Any:
    device, stream = get_current_device_and_stream()
    return _WallClock() if device == HOST else _C.Timer(device, stream)


def _interpolate(values: list[float], index: float) -> float:
    lower, upper = values[math.floor(index)], values[math.ceil(index)]
    return lower + (upper - lower) * (index % 1)


def summarize_times(times: list[float], quantiles: Sequence[float] | None, mode: str) -> Any:
    if quantiles is None:
        return _SUMMARIES[mode](times)
    points = [_interpolate(sorted(times), quantile * (len(times) - 1)) for quantile in quantiles]
    return points[0] if len(points) == 1 else points


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The milliseconds that `fn` takes with a cold L2 cache. `warmup` and `rep` are milliseconds too."""
    timer, leaves = create_timer(), list(grad_to_none or ())

    def measure(count: float) -> list[float]:
        for _ in range(max(1, int(count))):
            for leaf in leaves:
                leaf.grad = None
            timer.evict_cache()
            timer.mark()
            fn()
            timer.mark()
        return list(timer.collect())

    measure(1)
    wait_for_compilations(includes_fallbacks=False)
    start = time.perf_counter()
    measure(5)
    call_time = (time.perf_counter() - start) * 1e3 / 5
    measure(warmup / call_time)
    return summarize_times(measure(rep / call_time), quantiles, return_mode)

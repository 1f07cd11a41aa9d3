"""Finds the fastest of several launches: compiles them in parallel, then benchmarks them."""

from __future__ import annotations

import functools
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from tegula.errors import AssemblerError, CompileTimeAssertionFailure, OutOfResources
from tegula.runtime import workers
from tegula.runtime.compiled import CompiledKernel
from tegula.runtime.jit import PreparedLaunch

K = TypeVar("K")

DISQUALIFYING = (OutOfResources, CompileTimeAssertionFailure, AssemblerError)
"""These rule out one configuration. Any other error ends the tuning."""

_ROUNDS = ((3, 1.3), (6, 1.08), (16, 1.0))
"""For each round: the runs of each candidate, and the slowdown from the best at which one is dropped."""

_MAX_MILLISECONDS_PER_CANDIDATE = 100

_INTERRUPT_INTERVAL_SECONDS = 0.05


class Progress:
    """One line on a terminal, which appears once tuning has taken a second."""

    def __init__(self, name: str) -> None:
        self._name, self._start, self._shown = name, time.monotonic(), False

    def show(self, text: str) -> None:
        if time.monotonic() - self._start > 1 and sys.stderr is not None and sys.stderr.isatty():
            self._shown = True
            print(f"\r\x1b[Ktuning {self._name}: {text}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def compile_all(launches: Mapping[K, PreparedLaunch], progress: Progress) -> dict[K, CompiledKernel]:
    """The preferred variant of each launch that compiles. Raises the first error if none does."""
    jobs = {
        name: functools.partial(launch.get_variant_set().get_preferred_variant, launch.sample)
        for name, launch in launches.items()
    }
    compiled, errors = run_compilations(jobs, progress)
    if not compiled:
        raise errors[0]
    return compiled


def run_compilations(
    jobs: Mapping[K, Callable[[], CompiledKernel]], progress: Progress
) -> tuple[dict[K, CompiledKernel], list[Exception]]:
    """The back end and the assembler are processes, so threads run them in parallel."""
    compiled, futures = {}, {}
    errors: list[Exception] = []
    threads: list[int] = []
    thread_count = min(len(jobs), len(os.sched_getaffinity(0)))
    pool = ThreadPoolExecutor(thread_count, initializer=lambda: threads.append(threading.get_ident()))
    try:
        for name, job in jobs.items():
            futures[name] = pool.submit(job)
        for done, (name, future) in enumerate(futures.items()):
            progress.show(f"compiled {done} of {len(futures)}")
            try:
                compiled[name] = future.result()
            except DISQUALIFYING as error:
                errors.append(error)
    finally:
        # After an exception such as KeyboardInterrupt, the remaining compilations are of no use.
        pool.shutdown(wait=False, cancel_futures=True)
        while running := [future for future in futures.values() if not future.done()]:
            workers.interrupt_threads(threads)
            wait(running, _INTERRUPT_INTERVAL_SECONDS)
        pool.shutdown()
        workers.stop_idle_workers(keep=1)
    return compiled, errors


def benchmark_candidates(
    runs: Mapping[K, Callable[[], None]], collect: Callable[[], list[float]], progress: Progress
) -> dict[K, float]:
    """Each candidate's median time. The runs are interleaved, so that all see the same clock rates.

    A run queues one timed launch; `collect` waits, and returns the times of all that were queued.
    """
    times: dict[K, list[float]] = {name: [] for name in runs}
    for run in runs.values():
        run()  # The first launch also loads the code.
    collect()
    remaining = list(runs)
    for repeats, max_slowdown in _ROUNDS:
        progress.show(f"timing {len(remaining)} of {len(runs)}")
        order = [name for name in remaining if sum(times[name]) < _MAX_MILLISECONDS_PER_CANDIDATE] * repeats
        for name in order:
            runs[name]()
        for name, milliseconds in zip(order, collect(), strict=True):
            times[name].append(milliseconds)
        medians = {name: statistics.median(times[name]) for name in runs}
        limit = max_slowdown * min(medians[name] for name in remaining)
        remaining = [name for name in remaining if medians[name] <= limit]
        if len(remaining) == 1:
            break
    return medians


def remove_duplicates(launches: Mapping[K, PreparedLaunch], compiled: Mapping[K, CompiledKernel]) -> list[K]:
    """The first of each group that runs the same code on the same grid with the same arguments."""
    groups: dict[Any, K] = {}
    for name, kernel in compiled.items():
        groups.setdefault((kernel.hash, *launches[name].grid, *launches[name].arguments), name)
    return list(groups.values())

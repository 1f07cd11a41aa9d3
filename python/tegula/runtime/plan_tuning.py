"""Timed choice among the planner's candidates, for callers that already time a kernel.

All plans of a kernel give the same bits, so the choice belongs to the variant and not to the caller's tuning
key: the fastest plan replaces the predicted one for the sizes that its hints cover, in memory and on disk.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tegula import _C
from tegula.runtime import tuning
from tegula.runtime.compiled import CompiledKernel, Sample
from tegula.runtime.variants import VariantSet

K = TypeVar("K")
T = TypeVar("T")

_MAX_ALTERNATIVES = 3
_MAX_PREDICTED_SLOWDOWN = 1.25
"""A candidate is timed only if its predicted time is this close to that of the planner's choice."""
_MIN_SPEEDUP = 1.02
"""An alternative must be faster than the planner's choice by more than the noise of the measurement."""


def _list_alternatives(record: dict[str, Any]) -> list[dict[str, int]]:
    chosen, *others = record["candidates"]
    limit = _MAX_PREDICTED_SLOWDOWN * chosen["microseconds"]
    return [each["config"] for each in others if each["microseconds"] <= limit][:_MAX_ALTERNATIVES]


def _compile_alternatives(
    launches: Mapping[K, tuple[VariantSet, Sample]],
    records: Mapping[K, dict[str, Any]],
    progress: tuning.Progress,
) -> list[tuple[K, CompiledKernel]]:
    """Those that compile, and whose code is new."""
    jobs = {
        (name, index): functools.partial(launches[name][0].compile_alternative, launches[name][1], config)
        for name, record in records.items()
        for index, config in enumerate(_list_alternatives(record))
    }
    distinct: dict[tuple[K, str], CompiledKernel] = {}
    for (name, _), kernel in tuning.run_compilations(jobs, progress)[0].items() if jobs else ():
        if kernel.ptx != records[name]["ptx"]:
            distinct.setdefault((name, kernel.ptx), kernel)
    return [(name, kernel) for (name, _), kernel in distinct.items()]


def _run_with_variant(trial_variant: Any, run: Callable[..., T], *arguments: Any) -> T:
    """Within `run`, this thread's launches of the variant's specialization use it. None changes nothing."""
    previous = _C.set_trial_variant(trial_variant)
    try:
        return run(*arguments)
    finally:
        _C.set_trial_variant(previous)


def choose_plan(
    launches: Mapping[K, tuple[VariantSet, Sample]],
    run_trial: Callable[[K], T],
    benchmark: Callable[[Mapping[Any, Callable[[], T]]], Mapping[Any, float]],
    progress: tuning.Progress,
) -> K:
    """Returns the fastest of `launches`, whose first is the fastest so far, and keeps its fastest plan.

    `run_trial(name)` launches that kernel. `benchmark` returns a time for each of several such calls.
    """
    found = {name: variants.find_untimed_record(sample) for name, (variants, sample) in launches.items()}
    records = {name: record for name, record in found.items() if record}
    alternatives = _compile_alternatives(launches, records, progress)
    if not alternatives:
        return next(iter(launches))
    plans: list[tuple[K, CompiledKernel | None]] = [*((name, None) for name in launches), *alternatives]
    runs = {
        (name, kernel): functools.partial(
            _run_with_variant, kernel and _C.TrialVariant(kernel), run_trial, name
        )
        for name, kernel in plans
    }
    times = benchmark(runs)
    name, kernel = min(plans, key=lambda plan: times[plan] * (_MIN_SPEEDUP if plan[1] else 1))
    if name in records:
        launches[name][0].store_timed_choice(records[name], kernel)
    return name


def tune_plan(kernel: CompiledKernel, measure_time: Callable[[], float]) -> None:
    """For a tuner with its own benchmark, such as Inductor's. Later launches get the fastest plan.

    `measure_time` launches `kernel` on a GPU from this thread, on buffers that it may overwrite.
    """
    launch = kernel.specialization.get_variant_set(kernel.target), kernel.record["sample"]
    with tuning.Progress(kernel.name) as progress:
        choose_plan(
            {kernel: launch},
            lambda _: measure_time(),
            lambda runs: {plan: run() for plan, run in runs.items()},
            progress,
        )

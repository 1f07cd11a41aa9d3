"""One call of an autotuned kernel: which configuration it gets, and its trials on copies."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tegula import _C
from tegula.runtime import cache, plan_tuning, target, tuning
from tegula.runtime.arrays import HOST
from tegula.runtime.config import Config
from tegula.runtime.jit import PREPARE, PreparedLaunch
from tegula.runtime.snapshot import ArgumentSnapshot, SnapshotError
from tegula.runtime.specialization import is_trial

if TYPE_CHECKING:
    from tegula.runtime.autotuner import Autotuner

_MAX_CONFIGS_WITH_TIMED_PLANS = 2
_MAX_CONFIG_SLOWDOWN = 1.1
"""Other plans are timed only for a configuration that is this close to the fastest."""


class TunedCall:
    def __init__(self, tuner: Autotuner, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if len(args) > len(tuner.arg_names):
            raise TypeError(
                f"{tuner.base_fn.__name__} takes {len(tuner.arg_names)} arguments, not {len(args)}"
            )
        self.tuner, self.positional, self.kwargs = tuner, tuner.arg_names[: len(args)], kwargs
        self.extras = {name: kwargs[name] for name in ("grid", "warmup") if name in kwargs}
        self.values = dict(zip(self.positional, args, strict=True))
        self.values |= {name: value for name, value in kwargs.items() if name not in self.extras}
        self.is_capturing = False
        self._snapshot: ArgumentSnapshot | None = None

    def prune_configs(self) -> list[Config]:
        self.tuner.nargs = {name: self.values[name] for name in self.positional}
        try:
            return self.tuner.prune_configs(self.kwargs)
        finally:
            self.tuner.nargs = None

    def launch(self, config: Config, values: Mapping[str, Any], **extras: Any) -> Any:
        if config.pre_hook:
            config.pre_hook({**config.all_kwargs(), **values})
        return self._run(config, values, **extras)

    def _run(self, config: Config, values: Mapping[str, Any], **extras: Any) -> Any:
        if twice := sorted(config.kwargs.keys() & values.keys()):
            raise TypeError(f"argument '{twice[0]}' of {self.tuner.base_fn.__name__} was given twice")
        keywords = {name: value for name, value in values.items() if name not in self.positional}
        arguments = (values[name] for name in self.positional)
        return self.tuner.fn.run(*arguments, **config.all_kwargs() | keywords | self.extras | extras)

    def take_snapshot(self, names: Collection[str]) -> ArgumentSnapshot:
        self._snapshot = self._snapshot or ArgumentSnapshot(self.values, names)
        return self._snapshot

    def prepare(self, configs: Sequence[Config]) -> dict[Config, PreparedLaunch]:
        """Runs the front end for each. A hook may write anywhere, so with one everything is copied."""
        values = (
            self.take_snapshot(self.values).values
            if any(config.pre_hook for config in configs)
            else self.values
        )
        launches, errors = {}, []
        for config in configs:
            try:
                launches[config] = self.launch(config, values, warmup=PREPARE)
            except tuning.DISQUALIFYING as error:
                errors.append(error)
        if not launches:
            raise errors[0]
        return launches

    def choose(self, key: object, progress: tuning.Progress) -> Config:
        configs = self.prune_configs()
        try:
            launches = self.prepare(configs)
        except SnapshotError:
            return configs[0]
        first = next(iter(launches.values()))
        if len(launches) == 1 or (first.device == HOST and not self.tuner.do_bench):
            return self._choose_without_timing(launches, progress)
        record = self._compute_cache_key(key, launches)
        for index in cache.load(record, "tuning") if record else []:
            return list(launches)[int(index)]
        self.is_capturing = first.device != HOST and _C.is_capturing(first.device, first.stream)
        try:
            timings = (
                {} if self.is_capturing or self.extras.get("warmup") else self.measure(launches, progress)
            )
        except SnapshotError:
            timings = {}
        if not timings:
            return self._choose_without_timing(launches, progress)
        self.tuner.configs_timings = timings
        best_config = min(timings, key=timings.__getitem__)
        if first.device != HOST:
            if not self.tuner.do_bench:
                best_config = self._tune_plans(launches, timings, progress)
            launches[best_config].get_variant_set().request_fallback(launches[best_config].sample)
        if record:
            cache.store(record, "tuning", list(launches).index(best_config))
        return best_config

    def _tune_plans(
        self,
        launches: Mapping[Config, PreparedLaunch],
        timings: Mapping[Config, float],
        progress: tuning.Progress,
    ) -> Config:
        """Times the planner's other candidates for the fastest configurations, and returns the best one."""
        configs = sorted(timings, key=timings.__getitem__)[:_MAX_CONFIGS_WITH_TIMED_PLANS]
        configs = [each for each in configs if timings[each] <= _MAX_CONFIG_SLOWDOWN * timings[configs[0]]]
        first, snapshot = launches[configs[0]], self._snapshot_written_arguments(launches.values())
        timer = functools.cache(lambda: _C.Timer(first.device, first.stream))
        return plan_tuning.choose_plan(
            {config: (launches[config].get_variant_set(), launches[config].sample) for config in configs},
            lambda config: self._run_trial(config, snapshot, timer()),
            lambda runs: tuning.benchmark_candidates(runs, timer().collect, progress),
            progress,
        )

    def _compute_cache_key(self, key: object, launches: Mapping[Config, PreparedLaunch]) -> str | None:
        """None where the user's own `do_bench` decides."""
        first = next(iter(launches.values()))
        if self.tuner.do_bench:
            return None
        code = [
            (config, each.specialization.text, each.specialization.options)
            for config, each in launches.items()
        ]
        return cache.compute_key(
            key, code, _C.Device(first.device).name, target.get_device_target(first.device, first.stream)
        )

    def _choose_without_timing(
        self, launches: Mapping[Config, PreparedLaunch], progress: tuning.Progress
    ) -> Config:
        """The first of those that spill least. The executor runs any of them equally well."""
        if next(iter(launches.values())).device == HOST and not target.get_simulated_target():
            return next(iter(launches))
        compiled = tuning.compile_all(launches, progress)
        return min(compiled, key=lambda config: compiled[config].n_spills)

    def _snapshot_written_arguments(self, launches: Collection[PreparedLaunch]) -> ArgumentSnapshot:
        tuner, names = self.tuner, {*self.tuner.reset_to_zero, *self.tuner.restore_value}
        for specialization in (launch.specialization for launch in launches):
            if specialization.writes_unknown_pointer:
                raise SnapshotError
            names.update(
                n for n, w in zip(specialization.leaf_parameters, specialization.written, strict=True) if w
            )
        has_hooks = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
        return self.take_snapshot(self.values if has_hooks else names)

    def _run_trial(self, config: Config, snapshot: ArgumentSnapshot, timer: Any = None) -> None:
        arguments = config.all_kwargs() | snapshot.values
        context = contextvars.copy_context()
        context.run(is_trial.set, True)
        snapshot.restore()
        if config.pre_hook:
            config.pre_hook(arguments)
        self.tuner.pre_hook(arguments)
        if timer:
            timer.evict_cache()
            timer.mark()
        context.run(self._run, config, snapshot.values)
        if timer:
            timer.mark()
        self.tuner.post_hook(arguments, exception=None)

    def measure(
        self, launches: Mapping[Config, PreparedLaunch], progress: tuning.Progress
    ) -> dict[Config, float]:
        first, candidates = next(iter(launches.values())), list(launches)
        snapshot = self._snapshot_written_arguments(launches.values())
        if first.device != HOST:
            candidates = tuning.remove_duplicates(launches, tuning.compile_all(launches, progress))
        if do_bench := self.tuner.do_bench:
            trials = {config: functools.partial(self._run_trial, config, snapshot) for config in candidates}
            times = {config: do_bench(trial, quantiles=(0.5, 0.2, 0.8)) for config, trial in trials.items()}
            return {config: each[0] if isinstance(each, Sequence) else each for config, each in times.items()}
        if first.device == HOST:
            return dict.fromkeys(candidates, 0.0)
        timer = _C.Timer(first.device, first.stream)
        runs = {config: functools.partial(self._run_trial, config, snapshot, timer) for config in candidates}
        return tuning.benchmark_candidates(runs, timer.collect, progress)

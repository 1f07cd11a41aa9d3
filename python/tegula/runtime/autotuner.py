"""`@autotune` and `@heuristics`. Once a key is tuned, the launcher does their work in C++."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tegula import _C
from tegula.errors import OutOfResources
from tegula.runtime import tuning
from tegula.runtime.config import Config
from tegula.runtime.jit import KernelInterface
from tegula.runtime.search import TunedCall
from tegula.runtime.snapshot import SnapshotError

__all__ = ["Autotuner", "Config", "Heuristics", "OutOfResources", "autotune", "heuristics"]

_tuning_lock = threading.RLock()
"""Concurrent benchmarks would distort each other's times."""
os.register_at_fork(after_in_child=lambda: globals().update(_tuning_lock=threading.RLock()))


class Heuristics(KernelInterface[Any]):
    def __init__(self, fn: Any, arg_names: Sequence[str], values: dict[str, Callable[[Any], Any]]) -> None:
        self.fn, self.arg_names, self.values = fn, arg_names, values
        self._direct = not self._has_own_run() and _C.attach_heuristics(self, fn)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        for name, heuristic in self.values.items():
            kwargs[name] = heuristic(dict(zip(self.arg_names, args, strict=False)) | kwargs)
        return self.fn.run(*args, **kwargs)


class Autotuner(KernelInterface[Any]):
    """`warmup`, `rep`, `use_cuda_graph` and `cache_results` are accepted and have no effect: the benchmark
    chooses its own duration, and results are always cached on disk."""

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: int | None = None,
        rep: int | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = self.base_fn = fn
        while hasattr(self.base_fn, "fn"):
            self.base_fn = self.base_fn.fn
        self.arg_names, self.configs, self.keys = arg_names, configs or [Config({})], key
        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.restore_copies: dict[str, Any] = {}
        self.user_defined_pre_hook, self.user_defined_post_hook = pre_hook is not None, post_hook is not None
        self.pre_hook = pre_hook or self._reset
        self.post_hook = post_hook or (lambda arguments, exception: None)
        pruning = prune_configs_by or {}
        self.perf_model, self.configs_top_k = pruning.get("perf_model"), pruning.get("top_k", 1.0)
        self.early_config_prune = pruning.get("early_config_prune")
        self.do_bench, self.cache_results, self.use_cuda_graph = do_bench, cache_results, use_cuda_graph
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.configs_timings: dict[Config, float] = {}
        """The last benchmark's milliseconds."""
        self.nargs: dict[str, Any] | None = None
        self._direct = not self._has_own_run() and _C.attach_autotuner(self, fn)

    def _reset(self, arguments: Mapping[str, Any], reset_only: bool = False) -> None:
        for array in (arguments[name] for name in self.reset_to_zero if arguments[name] is not None):
            array.zero_() if hasattr(array, "zero_") else array.fill(0)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        call = TunedCall(self, args, kwargs)
        config = self.configs[0] if len(self.configs) == 1 else self._find_best_config(call)
        self.best_config = config
        return call.launch(config, call.values)

    def warmup(self, *args: Any, grid: Any = (1,), **kwargs: Any) -> Any:
        """Compiles every configuration that survives pruning."""
        call = TunedCall(self, args, kwargs)
        with _tuning_lock:
            configs = call.prune_configs()
        return [self.fn.warmup(*args, grid=grid, **(config.all_kwargs() | kwargs)) for config in configs]

    def prune_configs(self, kwargs: Mapping[str, Any]) -> list[Config]:
        """The positional arguments are in `nargs`."""
        configs = list(self.configs)
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs))
        if not configs:
            raise ValueError(f"pruning left no configuration of {self.base_fn.__name__}")
        top = self.configs_top_k
        count = max(1, int(len(self.configs) * top)) if isinstance(top, float) else top
        if (model := self.perf_model) and len(configs) > count:
            arguments = {**(self.nargs or {}), **kwargs}
            configs = sorted(configs, key=lambda config: model(**arguments | config.all_kwargs()))[:count]
        return configs

    def _find_best_config(self, call: TunedCall) -> Config:
        values = call.values
        given = [values[name] for name in self.arg_names if name in values]
        named = [values[name] for name in self.keys if name in values]
        key = (*named, *(str(value.dtype) for value in given if hasattr(value, "dtype")))
        if key in self.cache:
            return self.cache[key]
        with _tuning_lock, tuning.Progress(self.base_fn.__name__) as progress:
            start = time.perf_counter()
            config = self.cache.get(key) or call.choose(key, progress)
            self.bench_time = time.perf_counter() - start
            if not call.is_capturing:
                self.cache[key] = config
        if os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
            print(f"tuned {self.base_fn.__name__} for {key} in {self.bench_time:.2f} s: {config}")
        if not call.extras.get("warmup"):
            self.pre_hook(config.all_kwargs() | values, reset_only=True)
        return config

    def _bench(self, *args: Any, config: Config, **kwargs: Any) -> list[float]:
        """For subclasses that run their own search: one configuration's time, as three quantiles."""
        call = TunedCall(self, args, kwargs)
        try:
            with _tuning_lock, tuning.Progress(self.base_fn.__name__) as progress:
                return [call.measure(call.prepare([config]), progress)[config]] * 3
        except (SnapshotError, *tuning.DISQUALIFYING):
            return [math.inf] * 3


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Picks the fastest of `configs` for each value of the arguments named in `key`, and each dtype."""
    options = dict(locals())
    return lambda fn: Autotuner(fn, fn.arg_names, **options)


def heuristics(values: dict[str, Callable[[Any], Any]]) -> Callable[[Any], Heuristics]:
    """Computes arguments from the others, in order: each function gets a dictionary of them."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)

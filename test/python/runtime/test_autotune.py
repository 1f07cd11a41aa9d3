"""The autotuner and heuristics. On the CPU, a `do_bench` of the test's own makes the trials happen."""

import sys

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula import Config
from tegula.errors import CompileTimeAssertionFailure
from tegula.runtime import tuning


def make_scripted_benchmark(*times):
    """A `do_bench` that runs each trial twice, and reports these times in turn."""
    remaining = list(times)

    def do_bench(trial, quantiles):
        trial()
        trial()
        return [remaining.pop(0)] * len(quantiles)

    return do_bench


@pytest.fixture(params=["numpy", "torch"])
def zeros(request):
    module = pytest.importorskip(request.param)
    return lambda size: module.zeros(size, dtype=module.int32)


@tegula.jit
def bump(x, n, AT: tl.constexpr):
    tl.static_assert(AT >= 0)
    tl.atomic_add(x + AT, n)


def tune(kernel, indices, *times, **options):
    configs = [Config({"AT": at}) for at in indices]
    return tegula.autotune(
        configs, ["n"], do_bench=make_scripted_benchmark(*times) if times else None, **options
    )(kernel)


def test_memory_is_as_after_one_call_of_the_best_config(zeros):
    kernel, x = tune(bump, [0, 1, 2], 3, 1, 2), zeros(4)
    kernel[(1,)](x[1:2], 5)
    assert x.tolist() == [0, 0, 5, 0] and kernel.best_config.kwargs == {"AT": 1}


def test_each_trial_starts_from_the_users_data(zeros):
    @tegula.jit
    def append(count, items, n, AT: tl.constexpr):
        tl.store(items + tl.atomic_add(count, 1), n)

    count, items = zeros(1), zeros(1)
    tune(append, [0, 1], 1, 2)[(1,)](count, items, 7)
    assert (count[0], items[0]) == (1, 7)


def test_copies_alias_as_the_originals_do(zeros):
    @tegula.jit
    def relay(source, target, seen, n, AT: tl.constexpr):
        tl.store(target, n)
        tl.store(seen, tl.load(source + 1))

    x, observed = zeros(2), []
    kernel = tune(
        relay, [0, 1], 1, 2, post_hook=lambda args, exception: observed.append(int(args["seen"][0]))
    )
    kernel[(1,)](x, x[1:], zeros(1), 7)
    assert observed == [7] * 4


def test_tunes_once_for_each_key_and_dtype():
    kernel = tune(bump, [0, 1], 1, 2, 2, 1, 2, 1)
    x, y = np.zeros(2, np.int32), np.zeros(2, np.int64)
    for _ in range(2):
        kernel[(1,)](x, 10)
        kernel[(1,)](x, n=20)
        kernel[(1,)](y, 10)
    assert (x.tolist(), y.tolist()) == ([20, 40], [0, 20])
    assert list(kernel.cache) == [(10, "int32"), (20, "int32"), (10, "int64")]


def test_tuned_key_calls_no_run_method():
    kernel, x = (
        tune(tegula.heuristics({"n": lambda args: args["AT"] + 1})(bump), [1, 0]),
        np.zeros(2, np.int32),
    )
    kernel[(1,)](x)
    called = set()
    sys.setprofile(lambda frame, event, _: event == "call" and called.add(frame.f_code.co_name))
    try:
        kernel[(1,)](x)
    finally:
        sys.setprofile(None)
    assert x.tolist() == [0, 4] and "run_on_host" in called
    assert not called & {"_run", "launch", "_find_best_config", "has_launch_hooks"}


def test_reset_to_zero_and_hooks(zeros):
    x, calls = zeros(2) + 9, []
    tune(bump, [0, 1], 1, 2, reset_to_zero=["x"])[(1,)](x, 5)
    assert x.tolist() == [5, 0]
    tune(bump, [0, 1], 1, 2, pre_hook=lambda args, reset_only=False: calls.append(reset_only))[(1,)](x, 5)
    assert calls == [False] * 4 + [True] and x.tolist() == [10, 0]


def test_hook_of_a_slower_config_does_not_write_the_users_memory():
    configs = [Config({"AT": 0}, pre_hook=lambda args: args["x"].fill(0)), Config({"AT": 1})]
    x = np.ones(2, np.int32)
    tegula.autotune(configs, [], do_bench=make_scripted_benchmark(2, 1))(bump)[(1,)](x, 5)
    assert x.tolist() == [1, 6]


def test_hook_sets_a_descriptors_block_shape():
    def set_block(args):
        args["target"].block_shape = [args["BLOCK"]]

    @tegula.autotune(
        [Config({"BLOCK": b}, pre_hook=set_block) for b in (8, 4)], [], do_bench=make_scripted_benchmark(2, 1)
    )
    @tegula.jit
    def fill(target, BLOCK: tl.constexpr):
        target.store([0], tl.full([BLOCK], 1, tl.float32))

    x = np.zeros(8, np.float32)
    for _ in range(2):
        fill[(1,)](tegula.TensorDescriptor.from_tensor(x, [1]))
    assert x.tolist() == [1] * 4 + [0] * 4


def test_no_trials_where_the_writes_are_unknown():
    @tegula.jit
    def indirect(table, n, AT: tl.constexpr):
        tl.atomic_add(tl.load(table).to(tl.pointer_type(tl.int32)) + AT, n)

    x = np.zeros(2, np.int32)
    tune(indirect, [0, 1], 2, 1)[(1,)](np.array([x.ctypes.data]), 5)
    assert x.tolist() == [5, 0]


def test_configurations_that_cannot_compile_are_passed_over():
    x = np.zeros(2, np.int32)
    tune(bump, [-1, 1])[(1,)](x, 5)
    assert x.tolist() == [0, 5]
    with pytest.raises(CompileTimeAssertionFailure):
        tune(bump, [-1, -2])[(1,)](x, 5)


def test_pruning():
    pruning = {
        "early_config_prune": lambda configs, named, **kwargs: configs[named["n"] :],
        "perf_model": lambda AT, **rest: abs(AT - 2.1) if AT else -1,
        "top_k": 1,
    }
    x = np.zeros(4, np.int32)
    tune(bump, range(4), prune_configs_by=pruning)[(1,)](x, 1)
    assert x.tolist() == [0, 0, 1, 0]


def test_tuned_argument_cannot_be_given():
    for indices in ([0], [0, 1]):
        with pytest.raises(TypeError, match="'AT' of bump was given twice"):
            tune(bump, indices)[(1,)](np.zeros(2, np.int32), 5, AT=1)


def test_subclass_runs_its_own_search():
    class Last(tegula.runtime.Autotuner):
        def run(self, *args, **kwargs):
            self.times = [self._bench(*args, config=config, **kwargs)[0] for config in self.configs]
            self.cache[args[1], "int32"] = self.configs[-1]
            return super().run(*args, **kwargs)

    x = np.zeros(2, np.int32)
    kernel = Last(
        bump,
        bump.arg_names,
        [Config({"AT": at}) for at in (0, -1, 1)],
        ["n"],
        do_bench=make_scripted_benchmark(3, 4),
    )
    kernel[(1,)](x, 5)
    assert x.tolist() == [0, 5] and kernel.times == [3, np.inf, 4]


def test_heuristics_see_earlier_results():
    x = np.zeros(4, np.int32)
    kernel = tegula.heuristics({"n": lambda args: len(args["x"]), "AT": lambda args: args["n"] - 1})(bump)
    kernel[lambda args: (args["AT"],)](x)
    kernel.run(x, grid=(1,))
    assert x.tolist() == [0, 0, 0, 16]


def test_benchmark_drops_slow_candidates_early_and_ignores_outliers():
    costs, queue, counts = {"slow": 2.0, "close": 1.02, "best": 1.0}, [], {}

    def run(name):
        counts[name] = counts.get(name, 0) + 1
        queue.append(costs[name] + 5 * (name == "best" and counts[name] == 2))

    def collect():
        times, queue[:] = list(queue), []
        return times

    times = tuning.benchmark_candidates(
        {name: lambda name=name: run(name) for name in costs}, collect, tuning.Progress("test")
    )
    assert times == costs and counts["slow"] * 4 < counts["best"] == counts["close"]

"""The autotuner also times the planner's other candidates. These tests use the mock driver."""

import pytest
from mock_cuda import GPU0, DeviceArray

import tegula
import tegula.language as tl
from tegula import _C
from tegula.runtime.plan_tuning import tune_plan

ARRAY = DeviceArray(GPU0)


def read_value(x, n, BLOCK: tl.constexpr):
    tl.load(x + tl.arange(0, BLOCK), volatile=True)


def make_tuned_kernel():
    configs = [tegula.Config({"BLOCK": block}) for block in (16, 32)]
    return tegula.autotune(configs, key=[])(tegula.jit(read_value))


@pytest.fixture
def milliseconds(sized_compiler, mock, monkeypatch):
    """The time of a launch, by its number of threads. The list under "timed" gets that of each trial."""
    times = {128: 1.0, 64: 2.0, 256: 0.5, 512: 0.1, "timed": []}

    class Timer:
        def __init__(self, device, stream):
            self.marks = []

        def evict_cache(self):
            pass

        def mark(self):
            self.marks.append(mock.threads)

        def collect(self):
            launched, self.marks = self.marks[1::2], []
            times["timed"] += launched
            return [times[threads] for threads in launched]

    monkeypatch.setattr(_C, "Timer", Timer)
    sized_compiler.predictions = {128: 10.0, 64: 10.5, 256: 11.0, 512: 20.0}
    return times


def test_fastest_of_the_close_candidates_is_launched(milliseconds, mock):
    kernel = make_tuned_kernel()
    for _ in range(2):
        result = kernel[(1,)](ARRAY, 1600)
        assert mock.threads == 256 and result.kernel_config == {"threads": 256}
    assert set(milliseconds["timed"]) == {64, 128, 256}
    assert kernel.best_config in kernel.configs
    assert [each["config"]["threads"] for each in result.candidates] == [256, 128, 64, 512]


def test_timed_plan_serves_only_the_sizes_of_the_plan_that_it_replaced(milliseconds, mock):
    kernel = make_tuned_kernel()
    threads = [kernel[(1,)](ARRAY, size).kernel_config["threads"] for size in (1600, 160, 1616)]
    assert threads == [256, 128, 256]


def test_timed_plan_is_cached_on_disk(milliseconds, sized_compiler, mock):
    make_tuned_kernel()[(1,)](ARRAY, 1600)
    counts = len(sized_compiler.log), len(milliseconds["timed"])
    make_tuned_kernel()[(1,)](ARRAY, 1600)
    assert mock.threads == 256 and (len(sized_compiler.log), len(milliseconds["timed"])) == counts


def test_planners_choice_stays_unless_another_is_clearly_faster(milliseconds, mock):
    milliseconds[256] = 0.99
    make_tuned_kernel()[(1,)](ARRAY, 1600)
    assert mock.threads == 128 and 256 in milliseconds["timed"]


def test_nothing_more_is_compiled_without_close_candidates(milliseconds, sized_compiler):
    sized_compiler.predictions = {128: 10.0, 512: 20.0}
    make_tuned_kernel()[(1,)](ARRAY, 1600)
    assert len(sized_compiler.log) == 2 and set(milliseconds["timed"]) == {128}


def test_precompiled_kernel_is_tuned_by_its_callers_benchmark(milliseconds, mock):
    def compile_kernel():
        source = tegula.ASTSource(tegula.jit(read_value), {"x": "*fp32", "n": "i32"}, {"BLOCK": 16})
        return tegula.compile(source, "sm_90", {"sm_count": _C.Device(0).sm_count})

    def launch(kernel):
        kernel.run(1, 1, 1, 0, *[None] * 5, ARRAY, 4096, 16)
        return mock.threads

    kernel = compile_kernel()
    assert launch(kernel) == 128
    tune_plan(kernel, lambda: milliseconds[launch(kernel)])
    assert launch(kernel) == launch(compile_kernel()) == 256

"""A short, seeded run of the fuzzer, and checks that its oracles and its shrinker work."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fuzz import coverage, reference
from fuzz.arguments import Alias, Array, PointerTable
from fuzz.buffers import TorchBuffers
from fuzz.case import Case
from fuzz.generators import SEED_CYCLE, generate
from fuzz.generators.corpus import CORPUS
from fuzz.generators.mutations import MutationGenerator
from fuzz.oracles import DISCARDED, UNSTABLE_BITS, check, compare_values
from fuzz.reference.errors import UndefinedError
from fuzz.shrinker import shrink
from fuzz.workers import CRASH, Worker, skip_assembler
from harness import EXECUTOR

REGRESSIONS = Path(__file__).parents[1] / "fuzz" / "regressions"
COVERING_SEEDS = (5, 17, 20, 21, 33, 46, 59, 120, 127, 129, 156, 181, 197, 272, 304, 538, 613, 8135)
"""Together these reach every pass. `python -m fuzz` prints such a list."""
MULTICAST_SEED = 33
MULTICAST_OPTIONS = {"kernel_config": {"threads": 256, "warp_specialize": 1, "persistent": 1, "multicast": 1}}


@pytest.mark.backends("sm_80", "sm_90", "gpu", "gpu_as_80")
@pytest.mark.parametrize("seed", range(len(SEED_CYCLE)))
def test_generated_kernel_is_correct(backend, seed):
    case = generate(seed)
    failure = check(case, [backend.name])
    assert failure is None or failure.kind == DISCARDED, case


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize("path", sorted(REGRESSIONS.iterdir()), ids=lambda path: path.stem)
def test_saved_failure_stays_fixed(backend, path):
    assert check(Case.load(path.read_text()), [backend.name]) is None


@pytest.mark.backends("sm_90")
def test_every_transformation_fires(backend, monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    with coverage.record_transformations() as counts, skip_assembler():
        for seed in COVERING_SEEDS:
            assert check(generate(seed), [backend.name]) is None, seed
        # The planner rarely chooses multicast for a grid that is small enough to simulate.
        case = generate(MULTICAST_SEED)
        assert check(replace(case, options=case.options | MULTICAST_OPTIONS), [backend.name]) is None
    assert counts["tgpu-pipeline"] > 0
    assert any(name.startswith(coverage.REMARK_PREFIX) for name in counts)
    assert [name for name in coverage.list_missed(counts) if not name.startswith(coverage.FIELD_PREFIX)] == []


@pytest.mark.parametrize("entry", CORPUS, ids=lambda entry: f"{entry[0].rsplit('/')[-1]}:{entry[1]}")
def test_corpus_kernel_is_defined_before_mutation(entry):
    assert check(MutationGenerator(0, entry, mutation_count=0).build_case(), []) is None


def test_saved_cases_load_again():
    for case in map(generate, range(200)):
        assert Case.load(str(case)) == case


def make_case(statement, dtype="float32", distribution="normal", grid=(1,), **rest):
    array = Array(dtype, (64,), (1,), 1, distribution=distribution)
    body = f"i = tl.arange(0, 64)\nx = tl.load(X + i)\n{statement}"
    return Case(body, "", {"X": array, "Y": array}, grid, {}, oracle="bounds", **rest)


@pytest.mark.parametrize(
    ("dtype", "correct", "wrong"),
    [
        ("float32", "tl.exp(x)", "tl.exp(x) * 1.00001"),
        ("float32", "tl.cumsum(x)", "tl.cumsum(x.to(tl.float16))"),
        ("float32", "x * 1.3; y -= tl.max(y)", "tl.fma(x, 1.3, -tl.max(x * 1.3))"),
        ("float32", "x % 0.001", "x - (x / 0.001).to(tl.int32) * 0.001"),
        ("float32", "tl.log(x)", "tl.log(tl.abs(x))"),
        ("float32", "tl.exp(x * 99)", "tl.minimum(tl.exp(x * 99), 3e38)"),
        ("float16", "x * 9999 * 0.0001 * 0.0001", "x * 9999 * (tl.full((), 0.0001, tl.float16) * 0.0001)"),
    ],
)
def test_error_bounds_accept_correct_results_and_reject_wrong_ones(dtype, correct, wrong):
    correct, wrong = (make_case(f"y = {code}\ntl.store(Y + i, y)", dtype) for code in (correct, wrong))
    expected = reference.run(correct)
    assert compare_values(expected, correct.run(correct.load_module(), EXECUTOR)) is None
    assert compare_values(expected, wrong.run(wrong.load_module(), EXECUTOR)) is not None


@pytest.mark.backends("sm_90")
def test_result_that_depends_on_the_launch_is_reported(backend):
    case = make_case("tl.store(Y + i, x + tl.extra.cuda.num_warps())", variant={"num_warps": 8})
    assert check(replace(case, oracle="none"), [backend.name]).kind == UNSTABLE_BITS


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("tl.store(Y + i + 1, x)", "out of bounds"),
        ("tl.store(X + i, x + 1)", "races"),
        ("tl.store(Y + tl.program_id(0) + i * 0, x)", "different values"),
        ("tl.multiple_of(i + 1, 2)", "hint is false"),
        ("while tl.load(Y) != 0:\n    pass", "iterations"),
    ],
)
def test_reference_rejects_undefined_kernels(statement, message):
    with pytest.raises(UndefinedError, match=message):
        reference.run(make_case(statement, grid=(2,)))


def test_torch_buffers_relocate_tables_and_copy_sparse_views():
    """The code that serves a GPU, on PyTorch's host tensors."""
    pytest.importorskip("torch")
    arguments = {
        "_X": Array("bfloat16", (3, 8), (2**24, 1), 50, start=2),
        "T": PointerTable("_X", (0, 2**24, 2**25)),
        "Y": Array("float8e4nv", (25,), (1,), 2, start=1),
        "View": Alias("Y", 1),
    }
    body = (
        "pid, i = tl.program_id(0), tl.arange(0, 8)\n"
        "pointers = tl.load(T + pid).to(tl.pointer_type(tl.bfloat16)) + i\n"
        "tl.store(View + pid * 8 + i, tl.load(pointers).to(tl.float32))\n"
        "tl.store(pointers, pid + i)"
    )
    case = Case(body, "", arguments, (3,), {})
    results = case.run(case.load_module(), EXECUTOR, TorchBuffers(arguments, "cpu"))
    assert compare_values(reference.run(case), results) is None
    np.testing.assert_array_equal(results["_X"], np.arange(3)[:, None] + np.arange(8))


def test_worker_continues_after_a_crash():
    case, worker = make_case("tl.store(Y + i, x)"), Worker()
    try:
        assert (
            worker.check(replace(case, preamble="import os\nos._exit(3)"), "executor").failure.kind == CRASH
        )
        assert worker.check(case, "executor").failure is None
    finally:
        worker.stop()


def test_planted_bug_is_found_and_shrunk():
    def fails(case):
        if check(case, []):
            return False
        wrong = replace(case, body=case.body.replace("tl.max(", "tl.min("))
        return compare_values(*(each.run(each.load_module(), EXECUTOR) for each in (case, wrong))) is not None

    cases = (
        case for case in map(generate, range(500)) if case.oracle == "executor" and "tl.max(" in case.body
    )
    case = next(case for case in cases if case.body.count("\n") > 24 and fails(case))
    small = shrink(case, fails)
    assert fails(small)
    assert small.body.count("\n") < case.body.count("\n") / 2

"""The planner's choices, as seen from a launch: forced fields, size hints and feedback from ptxas."""

import numpy as np
import pytest
from harness import assert_equal

import tegula
import tegula.language as tl
from tegula.errors import CompilationError
from tegula.runtime import toolchain


@tegula.jit
def scale_rows(X, Y, WIDTH: tl.constexpr):
    offsets = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    x = tl.load(X + offsets)
    tl.store(Y + offsets, x / tl.sum(x * x))


def compile_rows(row_count, width, **options):
    x = np.empty(row_count * width, np.float32)
    return scale_rows.warmup(x, np.empty_like(x), width, grid=(row_count,), target="sm_90", **options)


def test_the_literal_mapping_is_kept_where_nothing_is_predicted_to_gain():
    for num_warps in (4, 8):
        kernel = compile_rows(16384, 4096, num_warps=num_warps)
        assert (kernel.metadata.num_warps, kernel.kernel_config["programs_per_cta"]) == (num_warps, 1)


def test_a_hint_that_would_spill_is_overridden():
    kernel = compile_rows(1024, 32768, num_warps=1)
    assert kernel.metadata.num_warps >= 8
    assert kernel.n_spills == 0


def test_small_programs_are_packed_only_if_there_are_many():
    assert compile_rows(1 << 18, 64).kernel_config["programs_per_cta"] > 1
    assert compile_rows(8, 64).kernel_config["programs_per_cta"] == 1


def test_every_candidate_gives_the_same_bits(backend, rng):
    x = rng.standard_normal((37, 256)).astype(np.float32)
    expected = np.empty_like(x)
    backend.launch(scale_rows, (37,), x, expected, 256)
    candidates = compile_rows(37, 256).candidates
    assert len(candidates) > 4
    for candidate in candidates:
        actual = np.empty_like(x)
        backend.launch(scale_rows, (37,), x, actual, 256, kernel_config=candidate["config"])
        assert_equal(actual, expected)


def test_forced_fields_hold_in_every_candidate():
    kernel = compile_rows(1024, 1024, kernel_config={"threads": 512, "ctas_per_sm": 4})
    assert kernel.metadata.num_warps == 16
    assert ".maxnreg 32" in kernel.asm["ptx"]
    assert {each["config"]["threads"] for each in kernel.candidates} == {512}


@pytest.mark.parametrize("count", [1, 8])
def test_a_forced_field_constrains_the_others(count):
    kernel = compile_rows(1 << 18, 64, kernel_config={"programs_per_cta": count})
    assert kernel.kernel_config["programs_per_cta"] == count


@pytest.mark.parametrize(
    ("config", "message"),
    [({"thread": 64}, "no field 'thread'"), ({"threads": 96}, "power of two"), ({"split_k": 9}, "1 to 8")],
)
def test_a_bad_forced_field_is_named(config, message):
    with pytest.raises(CompilationError, match=message):
        compile_rows(8, 64, kernel_config=config)


def test_unexpected_spills_lead_to_another_plan(monkeypatch):
    assemble, thread_counts = toolchain.assemble, []

    def spill_at_first(ptx, *arguments):
        thread_counts.append(int(ptx.split(".reqntid")[1].split()[0].rstrip(",")))
        spills = {"registers": 255, "spilled_bytes": 400} if len(thread_counts) == 1 else {}
        return assemble(ptx, *arguments) | spills

    monkeypatch.setattr(toolchain, "assemble", spill_at_first)
    kernel = compile_rows(4096, 8192, num_warps=4)
    assert len(thread_counts) == 2
    assert thread_counts[0] < thread_counts[1] == kernel.kernel_config["threads"]
    assert kernel.n_spills == 0

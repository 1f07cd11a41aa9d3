"""`TEGULA_CHECK_ANALYSES=1`, which the whole suite runs under, reports false claims."""

import numpy as np
import pytest
from harness import EXECUTOR, assert_equal, make_poisoned_array

import tegula
import tegula.language as tl
from tegula import _C
from tegula.errors import TegulaError


@tegula.jit
def copy_with_hint(Source, Target, HINT: tl.constexpr):
    lanes = tl.arange(0, 64)
    values = tl.load(Source + lanes)
    if HINT == "divisibility":
        values = tl.multiple_of(values, 4)
    elif HINT == "contiguity":
        values = tl.max_contiguous(tl.multiple_of(values, 4), 4)
    else:
        values = tl.max_constancy(values, 4)
    tl.store(Target + lanes, values)


@pytest.mark.parametrize(
    ("hint", "valid"),
    [("divisibility", np.arange(64) * 4), ("contiguity", np.arange(64)), ("constancy", np.arange(64) // 4)],
    ids=["divisibility", "contiguity", "constancy"],
)
def test_false_fact_is_reported(hint, valid, monkeypatch):
    source, target = valid.astype(np.int32), make_poisoned_array(64, np.int32)
    EXECUTOR.launch(copy_with_hint, (1,), source, target, hint)
    assert_equal(target, source)
    source[9] += 1
    with pytest.raises(TegulaError, match=f"wrongly claims {hint}"):
        EXECUTOR.launch(copy_with_hint, (1,), source, target, hint)
    monkeypatch.delenv("TEGULA_CHECK_ANALYSES")
    EXECUTOR.launch(copy_with_hint, (1,), source, target, hint)
    assert_equal(target, source)


@tegula.jit
def copy_in_chunks(Source, Target, size):
    for start in range(0, size, 64):
        index = start + tl.arange(0, 64)
        tl.store(Target + index, tl.load(Source + index, index < size), index < size)


def describe_arguments(storage, target_start, size):
    begin = storage.ctypes.data
    pointers = [(begin + start, begin, begin + storage.nbytes) for start in (0, target_start)]
    return [*pointers, (size, 0, 0)]


@pytest.mark.parametrize(
    ("target_start", "size", "claim"), [(128, 256, "that two accesses are disjoint"), (512, 512, "a range")]
)
def test_claim_fails_for_a_launch_that_its_guards_do_not_cover(target_start, size, claim):
    storage, grid = np.zeros(1024, np.int8), [1, 1, 1]
    tile_ir = EXECUTOR.launch(copy_in_chunks, (1,), storage, storage[512:], 256).asm["tile"]
    sample = describe_arguments(storage, 512, 256)
    kernel = _C.CheckedKernel(tile_ir, sample, grid)
    scratch = np.zeros(kernel.scratch_bytes, np.int8)
    arguments = [
        *describe_arguments(storage, target_start, size),
        describe_arguments(scratch, 0, 0)[0],
        *((bound, 0, 0) for bound in kernel.evaluate_bounds(sample, grid)),
    ]
    with pytest.raises(TegulaError, match=f"wrongly claims {claim}"):
        _C.Executor(kernel.tile_ir).run(arguments, grid)

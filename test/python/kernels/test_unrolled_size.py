"""Long chains of index arithmetic and masks compile to code of a size that is linear in theirs."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array

import tegula
import tegula.language as tl

LANES = np.arange(128)


@tegula.jit
def sum_while_positive(Source, Target, size, STEP_COUNT: tl.constexpr):
    index = tl.arange(0, 128)
    active, total = index < size, tl.zeros((128,), tl.int32)
    for step in tl.static_range(STEP_COUNT):
        valid = active & (index + step < size)
        values = tl.load(Source + index + step, valid, 0)
        total += values
        active &= valid & (values > 0)
    tl.store(Target + index, total)


def test_repeatedly_narrowed_mask(backend):
    source, target = np.arange(256, dtype=np.int32) % 90, make_poisoned_array(128, np.int32)
    backend.launch(sum_while_positive, (1,), source, target, 100, 64)
    ends = np.minimum(np.minimum(LANES + 64, -(-LANES // 90) * 90 + 1), 100)
    assert_equal(target, [source[lane:end].sum() for lane, end in enumerate(ends)])


def test_code_for_repeatedly_narrowed_mask_is_linear():
    short, long = (
        sum_while_positive.warmup(tl.int32, tl.int32, 100, count, grid=(1,), target="sm_90").asm["gpu"]
        for count in (30, 120)
    )
    assert long.count("\n") < 5 * short.count("\n")


@tegula.jit
def follow_chain(Target, step, LENGTH: tl.constexpr, FORM: tl.constexpr):
    lanes = tl.arange(0, 128)
    pointers, index, mask = Target + lanes, lanes, lanes < 100
    for _ in tl.static_range(LENGTH):
        if FORM == "pointer":
            pointers += step
        elif FORM == "index":
            index += step
        elif FORM == "doubling":
            step += step
        else:
            mask = (mask & (lanes < 100 + step)) & mask[None, :].reshape(128)
    tl.store(pointers + (index - lanes) + step, 1, mask)


@pytest.mark.backends("executor", "sm_90")
@pytest.mark.parametrize(
    ("form", "length"), [("pointer", 30000), ("index", 5000), ("doubling", 200), ("mask", 2000)]
)
def test_long_chain_of_definitions(backend, form, length):
    target = np.zeros(128, np.int32)
    backend.launch(follow_chain, (1,), target, 0, length, form)
    assert_equal(target, LANES < 100)

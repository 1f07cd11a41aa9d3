"""Acquire and release cover the whole program, whether or not the atomic's result is used."""

import numpy as np
import pytest
from harness import assert_equal, bfloat16, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl

MAX_POLLS = tl.constexpr(1 << 16)


@pytest.fixture(autouse=True)
def check_races_between_blocks(monkeypatch):
    monkeypatch.setenv("TEGULA_SIMULATE_RACES", "launch")


@tegula.jit
def acquire_without_result(Flag, FORM: tl.constexpr):
    poll_count = 0
    while (tl.atomic_add(Flag, 0, sem="relaxed") == 0) & (poll_count < MAX_POLLS):
        poll_count += 1
    if FORM == "exchange":
        tl.atomic_xchg(Flag, 1, sem="acquire")
    elif FORM == "add":
        tl.atomic_add(Flag, 0, sem="acquire")
    elif FORM == "default":
        tl.atomic_or(Flag, 0)
    elif FORM == "compare":
        tl.atomic_cas(Flag, 1, 1, sem="acquire")
    else:
        tl.atomic_max(Flag + tl.arange(0, 2), 0, sem="acquire")


@tegula.jit
def pass_message(Flag, X, Y, FORM: tl.constexpr):
    index = tl.arange(0, 1024)
    if tl.program_id(0) == 0:
        tl.store(X + index, index)
        tl.atomic_xchg(Flag, 1, sem="release")
    else:
        acquire_without_result(Flag, FORM)
        tl.store(Y + index, tl.load(X + 1023 - index))


@pytest.mark.parametrize("form", ["exchange", "add", "default", "compare", "tile"])
def test_acquire_with_an_unused_result_orders_later_loads(backend, form):
    y = make_poisoned_array(1024, np.int32)
    backend.launch(pass_message, (2,), np.zeros(2, np.int32), np.zeros(1024, np.int32), y, form)
    assert_equal(y, np.arange(1024)[::-1])


@tegula.jit
def multiply_after_each_atomic(Counter, A, B, C, step_count, ORDERING: tl.constexpr):
    index = tl.arange(0, 128)
    square, total = index[:, None] * 128 + index[None, :], tl.zeros((128, 128), tl.float32)
    for step in range(step_count):
        tl.atomic_add(Counter + step, 1, sem=ORDERING)
        total += tl.dot(tl.load(A + step * 16384 + square), tl.load(B + step * 16384 + square))
    tl.store(C + square, total)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("dtype", "ordering", "is_pipelined"),
    [
        (tl.int32, "acquire", False),
        (tl.int32, None, False),
        (tl.float32, "acquire", False),
        (tl.float32, None, True),
        (tl.int32, "release", True),
    ],
    ids=str,
)
def test_loads_are_not_pipelined_above_an_acquire(target, dtype, ordering, is_pipelined):
    arguments = dtype, tl.float16, tl.float16, tl.float32, 8, ordering
    assert ("cp.async" in multiply_after_each_atomic.warmup(*arguments, target=target).ptx) == is_pipelined


@tegula.jit
def accumulate(Totals, Values, Y, size, ORDERING: tl.constexpr):
    index = tl.arange(0, 1024)
    tl.atomic_add(Totals + index, tl.load(Values + index), index < size, sem=ORDERING)
    tl.store(Y + tl.program_id(0), 1)


@pytest.mark.parametrize("ordering", ["relaxed", "acquire"])
@pytest.mark.parametrize("dtype", [bfloat16, np.float16, np.float32])
@pytest.mark.parametrize(("start", "size"), [(0, 1024), (0, 1021), (1, 1)])
def test_float_atomics_access_only_their_own_elements(backend, rng, ordering, dtype, start, size):
    totals, values = np.zeros(start + size, dtype), make_random_integers(rng, 1024, dtype)
    backend.launch(accumulate, (5,), totals[start:], values, make_poisoned_array(5, np.int32), size, ordering)
    assert_equal(totals, np.append(np.zeros(start), 5 * values[:size].astype(np.float32)))


@tegula.jit
def count_in_bfloat16(Counter, Old, step):
    index = tl.arange(0, 64)
    old = tl.atomic_add(Counter + index * 0, tl.full((64,), step, tl.bfloat16), sem="relaxed")
    tl.store(Old + tl.program_id(0) * 64 + index, old)


def test_contended_bfloat16_atomic_returns_each_old_value_once(backend):
    counter, old = np.zeros(1, bfloat16), make_poisoned_array(192, bfloat16)
    backend.launch(count_in_bfloat16, (3,), counter, old, 1.0)
    assert_equal(counter, 192)
    assert_equal(np.sort(old.astype(np.float32)), np.arange(192))

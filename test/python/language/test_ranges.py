"""A run-time loop visits the indices of Python's `range`, also at the limits of their type."""

import itertools

import numpy as np
import pytest
from harness import float8e4, make_sparse_zeros

import tegula
import tegula.language as tl

ITERATION_LIMIT = 12
INTEGER_TYPES = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]


@tegula.jit
def record_range(Bounds, Steps, Counts, Lasts, STEP: tl.constexpr, LIMIT: tl.constexpr):
    case = tl.program_id(0)
    start, end = tl.load(Bounds + 2 * case), tl.load(Bounds + 2 * case + 1)
    count = 0
    for index in range(start, end, tl.load(Steps + case) if STEP is None else STEP):  # noqa: B007
        count += 1
        if LIMIT is not None and count == LIMIT:
            break
    tl.store(Counts + case, count)
    tl.store(Lasts + case, index)


def list_edge_values(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return [low, low + 2, (low + high) // 2, (low + high) // 2 + 2, high - 2, high]


def check_ranges(backend, dtype, steps, constant_step, limit):
    cases, expected = [], []
    for start, end, step in itertools.product(list_edge_values(dtype), list_edge_values(dtype), steps):
        indices = list(itertools.islice(range(start, end, step), ITERATION_LIMIT)) if step else []
        if limit or len(indices) < ITERATION_LIMIT:
            cases.append((start, end, step))
            expected.append((len(indices), indices[-1] if indices else start))
    bounds = np.array([case[:2] for case in cases], dtype)
    step_type = np.dtype(f"{'i' if min(steps) < 0 else 'u'}{bounds.itemsize}")
    step_array = np.array([0 if constant_step else case[2] for case in cases], step_type)
    counts, lasts = np.zeros(len(cases), np.int32), np.zeros(len(cases), dtype)
    backend.launch(record_range, (len(cases),), bounds, step_array, counts, lasts, constant_step, limit)
    assert list(zip(counts.tolist(), lasts.tolist(), strict=True)) == expected


@pytest.mark.parametrize("limit", [None, ITERATION_LIMIT])
@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_run_time_steps(backend, dtype, limit):
    half = 2 ** (np.iinfo(dtype).bits - 1)
    check_ranges(backend, dtype, [0, 1, -1, 3, -3, half // 3, -half // 3, half - 1, -half], None, limit)


@pytest.mark.parametrize("limit", [None, ITERATION_LIMIT])
@pytest.mark.parametrize(
    ("dtype", "step"),
    [
        *[(np.int32, step) for step in (1, 3, -3, 2**29, -(2**29), -(2**31), 2**31)],
        *[(dtype, step) for dtype in (np.int64, np.uint64) for step in (-1, 2**61, -(2**61))],
        (np.uint32, 2**30),
        (np.uint64, 2**63),
    ],
)
def test_constant_steps(backend, dtype, step, limit):
    check_ranges(backend, dtype, [step], step, limit)


@tegula.jit
def sum_until_return(Target, START: tl.constexpr, END: tl.constexpr, STEP: tl.constexpr):
    for index in range(START, END, STEP):
        tl.store(Target, tl.load(Target) + 1)
        tl.store(Target + 1, tl.load(Target + 1) + index.to(tl.int64))
        if tl.load(Target) == 100:
            return


@pytest.mark.parametrize(
    "bounds",
    [
        (0, 2**31 - 1, 2**28),
        (-(2**31), 2**31, 2**29),
        (2**31 - 1, -(2**31), -(2**30)),
        (2**31, -5, -(2**29) - 1),
    ],
)
def test_constant_bounds(backend, bounds):
    target = np.zeros(2, np.int64)
    backend.launch(sum_until_return, (1,), target, *bounds)
    assert target.tolist() == [len(range(*bounds)), sum(range(*bounds))]


def test_unsigned_start_counts_down_to_a_negative_end(backend):
    @tegula.jit
    def count_down(Target, start):
        count = 0
        for _ in range(start, -1, -(2**62)):
            count += 1
        tl.store(Target, count)

    target = np.zeros(1, np.int32)
    backend.launch(count_down, (1,), target, 2**64 - 1)
    assert target[0] == 4


@tegula.jit
def sum_products(Source, Target, start, end):
    offsets = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for index in range(start, end, 64):
        tile = tl.load(Source + offsets, offsets >= index % 64)
        total = tl.dot(tile, tl.load(Source + offsets), total)
    tl.store(Target + offsets, total)


@pytest.mark.parametrize("trip_count", [1, 2, 7])
def test_pipelined_loop_ends_at_the_maximum(backend, trip_count):
    source, target = np.ones((64, 64), np.float16), np.zeros((64, 64), np.float32)
    backend.launch(sum_products, (1,), source, target, 2**31 - 64 * trip_count, 2**31 - 1)
    assert (target == 64 * trip_count).all()


@tegula.jit
def mark_indices(Bytes, row_count, width, step, LIMIT: tl.constexpr):
    for index in range(0, row_count * width, step):
        tl.store(Bytes + index, 1)
        if LIMIT is not None and tl.load(Bytes + 1) == LIMIT:
            break


@pytest.mark.backends("executor", "sm_90")
@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize("step", [2**30, tl.constexpr(2**30)], ids=["run-time", "constant"])
def test_bound_of_an_index_does_not_wrap(backend, step, limit):
    array = make_sparse_zeros(2**32 + 2**31)
    backend.launch(mark_indices, (1,), array, 5, 2**30, step, limit)
    assert array[:: 2**30].tolist() == [1, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(("end", "expected"), [(0, -1), (3, 2)])
def test_empty_loop_keeps_the_previous_index(backend, end, expected):
    @tegula.jit
    def store_index(Target, end):
        index = -1
        for index in range(end):  # noqa: B007
            pass
        tl.store(Target, index)

    target = np.zeros(1, np.int32)
    backend.launch(store_index, (1,), target, end)
    assert target[0] == expected


def test_number_starts_a_loop_variable_of_fp8(backend):
    @tegula.jit
    def copy_last(Source, Target, count):
        last = 0
        for index in range(count):
            last = tl.load(Source + index)
        tl.store(Target, last)

    target = np.zeros(1, float8e4)
    backend.launch(copy_last, (1,), np.array([1, 2], float8e4), target, 2)
    assert float(target[0]) == 2

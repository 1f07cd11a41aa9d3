"""A program runs in order, whichever threads own its elements; atomics order programs."""

import numpy as np
import pytest
from harness import assert_equal, bfloat16, make_poisoned_array, make_random_integers
from tiles import block, store_dense

import tegula
import tegula.language as tl

warps = pytest.mark.parametrize("warps", [1, 8])


@tegula.jit
def store_then_reload(X, Written, Read, Y):
    tl.store(block(Written, 64, 64), tl.load(block(X, 64, 64)) + 1)
    store_dense(Y, tl.load(block(Read, 64, 64).T))


@warps
@pytest.mark.parametrize("shift", [0, 3, 4096])
def test_loads_see_earlier_stores(backend, rng, warps, shift):
    x, y = make_random_integers(rng, (64, 64), np.int32, 999), make_poisoned_array((64, 64), np.int32)
    scratch = np.zeros(8192, np.int32)
    backend.launch(store_then_reload, (1,), x, scratch, scratch[shift:], y, num_warps=warps)
    assert_equal(y, np.append(x + 1, np.zeros(4096))[shift : shift + 4096].reshape(64, 64).T)


@tegula.jit
def shift_in_place(X, Y, trip_count):
    at = tl.arange(0, 1024)
    for _ in range(trip_count):
        tl.store(Y + at, tl.load(X + 1023 - at) + at)


@warps
def test_loads_never_see_later_stores(backend, rng, warps):
    x = make_random_integers(rng, 1030, np.int32, 999)
    expected = x.copy()
    backend.launch(shift_in_place, (1,), x, x[5:], 3, num_warps=warps)
    for _ in range(3):
        expected[5:1029] = expected[1023::-1] + np.arange(1024)
    assert_equal(x, expected)


@tegula.jit
def overwrite(X, n):
    at = tl.arange(0, 2048)
    tl.store(X + at, at)
    tl.store(X + 2047 - at, -at, at < n)
    tl.store(X + 77, tl.load(X + 2040) - tl.load(X + 5))


@warps
def test_the_last_store_wins(backend, warps):
    x, expected = make_poisoned_array(2048, np.int32), np.arange(2048)
    backend.launch(overwrite, (1,), x, 1000, num_warps=warps)
    expected[:1047:-1] = -np.arange(1000)
    expected[77] = -7 - 5
    assert_equal(x, expected)


@tegula.jit
def append(Count, Rows):
    row = tl.atomic_add(Count, 1)
    tl.store(Rows + row * 256 + tl.arange(0, 256), tl.program_id(0))


@warps
def test_old_value_of_an_atomic_as_an_index(backend, warps):
    count, rows = np.zeros(1, np.int32), make_poisoned_array((13, 256), np.int32)
    backend.launch(append, (13,), count, rows, num_warps=warps)
    assert_equal(count, 13)
    assert_equal(np.sort(rows, 0), np.arange(13)[:, None])


@tegula.jit
def add_under_lock(Lock, Total, X):
    x = tl.load(block(X + tl.program_id(0) * 1024, 32, 32))
    while tl.atomic_cas(Lock, 0, 1) == 1:
        pass
    tl.store(block(Total, 32, 32), tl.load(block(Total, 32, 32)) + x)
    tl.atomic_xchg(Lock, 0)


@warps
def test_lock_needs_no_barrier(backend, rng, warps):
    programs = 500 if backend.is_gpu else 6
    x, total = make_random_integers(rng, (programs, 32, 32), np.float32), np.zeros((32, 32), np.float32)
    backend.launch(add_under_lock, (programs,), np.zeros(1, np.int32), total, x, num_warps=warps)
    assert_equal(total, x.sum(0))


@tegula.jit
def look_back(X, Ready):
    me, at = tl.program_id(0), tl.arange(0, 512)
    x = tl.load(X + me * 512 + at)
    if me > 0:
        while tl.atomic_add(Ready + me - 1, 0, sem="acquire") == 0:
            pass
        x += tl.load(X + me * 512 - 1 - at)
    tl.store(X + me * 512 + at, x)
    tl.atomic_xchg(Ready + me, 1, sem="release")


def test_programs_start_in_launch_order(backend, rng):
    x = make_random_integers(rng, (9, 512), np.int32)
    expected = x.copy()
    backend.launch(look_back, (9,), x, np.zeros(9, np.int32))
    for row in range(1, 9):
        expected[row] += expected[row - 1, ::-1]
    assert_equal(x, expected)


@tegula.jit
def meet(X, Y, Arrived):
    me, programs, at = tl.program_id(0), tl.num_programs(0), tl.arange(0, 256)
    tl.store(X + me * 256 + at, me + at)
    tl.atomic_add(Arrived, 1)
    while tl.atomic_add(Arrived, 0) < programs:
        pass
    tl.store(Y + me * 256 + at, tl.load(X + (me + 1) % programs * 256 + at))


def test_grid_barrier(backend):
    x, y = make_poisoned_array((2, 3, 256), np.int32)
    backend.launch(meet, (3,), x, y, np.zeros(1, np.int32), launch_cooperative_grid=True)
    assert_equal(y, np.array([[1], [2], [0]]) + np.arange(256))


@tegula.jit
def update(Memory, Values, Old, n, ATOMIC: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(Old + at, ATOMIC(Memory + at, tl.load(Values + at), at < n), at < n)


ATOMICS = {
    "add": (np.add, [np.int32, np.int64, np.float16, bfloat16, np.float32, np.float64]),
    "max": (np.maximum, [np.int32, np.uint32, np.float32]),
    "min": (np.minimum, [np.int64, np.uint64, np.float64]),
    "and": (np.bitwise_and, [np.int32]),
    "or": (np.bitwise_or, [np.int64]),
    "xor": (np.bitwise_xor, [np.uint32]),
    "xchg": (lambda old, new: new, [np.int64, np.float32]),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, t) for name, (_, types) in ATOMICS.items() for t in types]
)
def test_atomics_apply_once_and_give_the_old_value(backend, rng, name, dtype):
    """The tile is smaller than the block, so several threads hold each element."""
    memory, values = make_random_integers(rng, 32, dtype, 99), make_random_integers(rng, 32, dtype, 99)
    before, old = memory.copy(), np.zeros(32, dtype)
    backend.launch(update, (1,), memory, values, old, 27, getattr(tl, f"atomic_{name}"), 32)
    assert_equal(old[:27], before[:27])
    assert_equal(memory, np.where(np.arange(32) < 27, ATOMICS[name][0](before, values), before))


@tegula.jit
def scatter_add(Totals, Bins, Values):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.atomic_add(Totals + tl.load(Bins + at), tl.load(Values + at), sem="relaxed")


@pytest.mark.parametrize("dtype", [np.int32, np.float16, np.float32])
def test_atomics_on_one_address(backend, rng, dtype):
    bins, values, totals = (
        rng.integers(0, 7, 1536),
        make_random_integers(rng, 1536, dtype),
        np.zeros(7, dtype),
    )
    backend.launch(scatter_add, (3,), totals, bins, values)
    assert_equal(totals, np.bincount(bins, values))

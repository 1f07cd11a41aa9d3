"""Rows that interleave, start unaligned or outgrow the registers keep their meaning, and move as vectors."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl


def assert_explains(backend, compiled, remark, expected=True):
    if not backend.is_executor:
        assert (remark in compiled.explain()) == expected


@tegula.jit
def shuffle_ways(X, Y, n, WAYS: tl.constexpr):
    at = tl.arange(0, 4)[:, None] * 64 * WAYS + tl.arange(0, 64)[None, :] * WAYS
    live = tl.arange(0, 64)[None, :] < n
    parts = [tl.load(X + at + (way + 1) % WAYS, live, other=7) for way in range(WAYS)]
    for way in tl.static_range(WAYS):
        tl.store(Y + at + way, parts[way] + tl.sum(parts[0], 1, keep_dims=True) * way, live)


@pytest.mark.parametrize(("ways", "dtype", "n"), [(2, "i2", 64), (2, "f4", 37), (4, "i1", 61), (8, "i4", 0)])
@pytest.mark.parametrize("in_place", [False, True])
def test_interleaved_accesses_merge(backend, rng, ways, dtype, n, in_place):
    x = make_random_integers(rng, (4, 64, ways), dtype)
    y, expected = x if in_place else x.copy(), x.astype(np.int64)
    totals = expected[:, :n, 1].sum(1) + 7 * (64 - n)
    expected[:, :n] = np.roll(x[:, :n], -1, 2) + totals[:, None, None] * np.arange(ways)
    compiled = backend.launch(shuffle_ways, (1,), x, y, n, ways)
    assert_equal(y, expected)
    assert_explains(backend, compiled, f"{ways} interleaved accesses are merged into one")


@tegula.jit
def store_between(X, Y):
    at = 2 * tl.arange(0, 128)
    tl.store(Y + at + 1, tl.load(X + at) + 1)
    tl.store(Y + at, tl.load(X + at + 1) * 2)


@pytest.mark.parametrize("in_place", [False, True])
def test_interleaved_accesses_keep_their_order(backend, rng, in_place):
    x = make_random_integers(rng, (128, 2), np.int32, 99)
    y, odd = x if in_place else make_poisoned_array((128, 2), np.int32), x[:, 0] + 1
    expected = np.stack([2 * (odd if in_place else x[:, 1]), odd], 1)
    assert_explains(backend, backend.launch(store_between, (1,), x, y), "are merged into one", not in_place)
    assert_equal(y, expected)


@tegula.jit
def centre(X, Y, Where, n, stride, BLOCK: tl.constexpr, W=None):
    columns, row = tl.arange(0, BLOCK), tl.program_id(0)
    x = tl.load(X + row * stride + columns, columns < n, other=-5).to(tl.int32)
    if W is not None:
        x *= tl.load(W + columns, columns < n, other=1)
    tl.store(Where + row, tl.argmax(x - columns % 7, 0))
    tl.store(Y + row * stride + columns, x - tl.sum(x * (columns & 3)) % 11, columns < n)


def check_centre(backend, rng, n, block, dtype, output=None, weighted=False, rows=9, **options):
    """Rows lie 3 apart, and so at every alignment."""
    x, where = make_random_integers(rng, (rows, n + 3), dtype, 9), make_poisoned_array(rows, np.int32)
    y = x if output == "in place" else np.zeros(x.size + 1, output or dtype)[options.pop("shift", 0) :]
    y, w = y.ravel()[: x.size].reshape(x.shape), make_random_integers(rng, n, dtype) if weighted else None
    full, columns, expected = np.full((rows, block), -5), np.arange(block), y.copy()
    full[:, :n] = x[:, :n] * w if weighted else x[:, :n]
    expected[:, :n] = full[:, :n] - np.fmod(full @ (columns & 3), 11)[:, None]
    compiled = backend.launch(centre, (rows,), x, y, where, n, n + 3, block, w, **options)
    assert_equal(y, expected)
    assert_equal(where, (full - columns % 7).argmax(1))
    return compiled


@pytest.mark.parametrize(
    ("n", "dtype", "options", "rotates"),
    [
        (1000, "i2", {}, True),
        (1016, "i2", {"num_warps": 1}, True),
        (1018, "i2", {}, False),
        (2, "i1", {}, True),
        (700, "f4", {"output": "in place"}, True),
        (700, "f2", {"output": "f4"}, True),
        (700, "i2", {"weighted": True}, True),
        (700, "i2", {"shift": 1}, False),
        (700, "i2", {"fixed_order": False}, True),
    ],
    ids=str,
)
def test_unaligned_rows_rotate(backend, rng, n, dtype, options, rotates):
    compiled = check_centre(backend, rng, n, 1024, dtype, **options)
    assert_explains(backend, compiled, "the tile is rotated", rotates)


@pytest.mark.backends("executor", "sm_80", "sm_90", "gpu", "gpu_as_80")
@pytest.mark.parametrize(
    ("n", "block", "options"),
    [(131069, 131072, {}), (50256, 65536, {"weighted": True}), (40000, 49152, {"output": "in place"})],
    ids=str,
)
def test_long_rows_stream(backend, rng, n, block, options):
    compiled = check_centre(backend, rng, n, block, "i2", rows=3, **options)
    assert_explains(backend, compiled, "strip-mined into 4 loops")
    assert backend.is_executor or compiled.n_spills == 0


@tegula.jit
def slide(X, Y):
    at = tl.arange(0, 65536)
    tl.store(Y + at, tl.load(X + at) + 1)


@pytest.mark.backends("sm_90", "gpu")
def test_long_row_that_overlaps_its_store_stays_whole(backend, rng):
    x = make_random_integers(rng, 65536 + 16, np.int8, 99)
    expected = x[:-16] + 1
    assert_explains(backend, backend.launch(slide, (1,), x, x[16:]), "is not strip-mined: a store may change")
    assert_equal(x[16:], expected)


@tegula.jit
def loop_twice(X, Y, n, first, STEP: tl.constexpr):
    row, total = tl.program_id(0) * 1024, 0
    for start in range(0, n, 128):
        at = start + tl.arange(0, 128)
        total += tl.sum(tl.load(X + row + at, at < n))
    for start in range(first, n, STEP):
        at = start + tl.arange(0, 128)
        tl.store(Y + row + at, tl.load(X + row + at, at < n) + total + start, at < n)


@pytest.mark.parametrize(
    ("first", "step", "shift", "reverses"),
    [
        (0, 128, None, True),
        (5, 200, None, True),
        (999, 128, None, True),
        (0, 128, 0, True),
        (0, 128, 4, False),
        (0, 64, None, False),
    ],
)
def test_second_loop_is_reversed_if_its_iterations_are_independent(
    backend, rng, first, step, shift, reverses
):
    def arrays():
        x = numbers.copy()
        return x, np.zeros_like(x) if shift is None else x[shift:]

    numbers = make_random_integers(rng, 2052, np.int32)
    (x, y), (source, expected) = arrays(), arrays()
    compiled = backend.launch(loop_twice, (2,), x, y, 700, first, step)
    for row in (0, 1024):
        total = source[row : row + 700].sum()
        for start in range(first, 700, step):
            chunk = slice(row + start, row + min(start + 128, 700))
            expected[chunk] = source[chunk] + total + start
    assert_equal(y, expected)
    assert_explains(backend, compiled, "runs backwards", reverses)


@tegula.jit
def overlapping_rows(X):
    at = 3 * tl.arange(0, 32)[:, None] + 2 * tl.arange(0, 2)[None, :]
    tl.store(X + at + 1, 1)
    tl.store(X + at, 2)


def test_interleaved_stores_whose_rows_overlap_keep_their_order(backend):
    x = make_poisoned_array(97, np.int32)
    backend.launch(overlapping_rows, (1,), x)
    assert_equal(x, [2, 1, 2] * 32 + [1])


@tegula.jit
def loop_over_long_rows(X, Y, n, first, BACKWARDS: tl.constexpr):
    row, total = tl.program_id(0) * n, 0
    for start in range(0, n, 4096):
        at = (n // 4096 * 4096 - start if BACKWARDS else start) + tl.arange(0, 4096)
        total += tl.sum(tl.load(X + row + at, at < n, other=1) * (at & 3))
    for start in range(first, n, 4096):
        at = start + tl.arange(0, 4096)
        tl.store(Y + row + at, tl.load(X + row + at, at < n) + total, at < n)


@pytest.mark.backends("sm_80", "sm_90", "gpu", "gpu_as_80")
@pytest.mark.parametrize(
    ("n", "first", "in_place", "backwards"),
    [
        (13000, 0, False, False),
        (13004, 0, True, False),
        (70000, 8192, True, False),
        (13000, 100, False, False),
        (13000, 0, False, True),
    ],
)
def test_long_rows_stay_in_shared_memory(backend, rng, n, first, in_place, backwards):
    rows = 140 if backend.is_gpu else 5
    x = make_random_integers(rng, (rows, n), np.int32)
    y = x if in_place else np.zeros_like(x)
    padded, expected = np.pad(x, ((0, 0), (0, -n % 4096)), constant_values=1), y.copy()
    expected[:, first:] = x[:, first:] + (padded @ (np.arange(padded.shape[1]) & 3))[:, None]
    compiled = backend.launch(loop_over_long_rows, (rows,), x, y, n, first, backwards)
    assert_equal(y, expected)
    assert_explains(backend, compiled, "stay in shared memory", not backwards)


@pytest.mark.backends("sm_90", "gpu")
def test_an_empty_last_quarter_is_left_out(backend, rng):
    loads = {}
    for n in (6144, 6152, 5120):
        x, y = make_random_integers(rng, (3, n), np.int16), np.zeros((3, n), np.int16)
        compiled = backend.launch(
            centre, (3,), x, y, make_poisoned_array(3, np.int32), n, n, 8192, num_warps=8
        )
        full = np.pad(x.astype(np.int64), ((0, 0), (0, 8192 - n)), constant_values=-5)
        assert_equal(y, x - np.fmod(full @ (np.arange(8192) & 3), 11)[:, None])
        loads[n] = compiled.asm["ptx"].count("ld.global")
    assert loads == {6144: 3, 6152: 4, 5120: 3}

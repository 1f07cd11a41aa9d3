"""Few programs with long loops are split over clusters, and mean the same."""

from unittest import mock

import numpy as np
import pytest
from harness import assert_equal, bfloat16, float8e4, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl

pytestmark = pytest.mark.backends("sm_90", "gpu")


@pytest.fixture(autouse=True)
def simulate_whole_gpu():
    with mock.patch("tegula.runtime.target._SIMULATED_SM_COUNT", 132):
        yield


def to_float64(array):
    return array.astype(np.float64)


@tegula.jit
def product(A, B, C, Bias, m, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, FIRST: tl.constexpr):
    if tl.program_id(0) * BM >= m:
        return
    rows, columns, steps = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, BK)
    a_at, b_at = A + rows[:, None] * k + steps[None, :], B + columns[None, :] * k + steps[:, None]
    acc = tl.full((BM, BN), FIRST, tl.float32)
    for left in range(k, 0, -BK):
        a = tl.load(a_at, (rows < m)[:, None] & (steps < left)[None, :], 0.0)
        acc = tl.dot(a, tl.load(b_at, (steps < left)[:, None], 0.0), acc)
        a_at += BK
        b_at += BK
    result = tl.maximum(acc + tl.load(Bias + columns)[None, :], 0)
    tl.store(C + rows[:, None] * BN + columns[None, :], result, (rows < m)[:, None])


@pytest.mark.parametrize(
    ("m", "k", "tile", "dtype", "first", "split"),
    [
        (100, 2048, (128, 128, 64), bfloat16, 0, 2),
        (128, 2600, (128, 128, 64), bfloat16, 5, 3),
        (64, 6152, (64, 64, 64), np.float16, 0, 8),
        (128, 1800, (128, 256, 64), bfloat16, 0, 2),
        (20, 10000, (16, 32, 128), bfloat16, 1, 6),
        (64, 4230, (64, 64, 64), bfloat16, 0, 5),
        (64, 6144, (64, 64, 128), float8e4, 0, 4),
        (64, 1024, (64, 64, 64), bfloat16, 0, 1),
    ],
)
def test_product(backend, rng, m, k, tile, dtype, first, split):
    a, b = (make_random_integers(rng, (rows, k), dtype, 1) for rows in (m, tile[1]))
    bias, c = make_random_integers(rng, tile[1], np.float32), make_poisoned_array((m, tile[1]), np.float32)
    grid = (tegula.cdiv(m, tile[0]) + 1,)
    compiled = backend.launch(
        product, grid, a, b, c, bias, m, k, *tile, first, fixed_order=False, kernel_config={"split_k": split}
    )
    assert_equal(c, np.maximum(to_float64(a) @ to_float64(b).T + first + bias, 0))
    assert compiled.metadata.num_ctas == split


@tegula.jit
def moments(X, Out, n, STYLE: tl.constexpr):
    """Sums the rows of X, their squares and all their elements into the first rows of Out."""
    columns = tl.program_id(1) * 128 + tl.arange(0, 128)
    sums, squares, total = tl.zeros((32, 128), X.dtype.element_ty), tl.zeros((128,), X.dtype.element_ty), 7
    total = tl.cast(total, X.dtype.element_ty)
    if STYLE == "early store":
        tl.atomic_add(Out + 513, 1)
    for start in range(0, n, 32):
        rows = start + tl.arange(0, 32)
        x = tl.load(X + rows[:, None] * 256 + columns[None, :], (rows < n)[:, None], 0)
        sums = x - sums if STYLE == "not a sum" else sums + x
        squares += tl.sum(x * x, 0)
        total += tl.sum(x)
    tl.store(Out + columns, tl.sum(sums, 0))
    tl.store(Out + 256 + columns, squares)
    tl.atomic_add(Out + 512, total)


def run_moments(backend, x, style="", **options):
    out = np.zeros(514, x.dtype)
    return out, backend.launch(moments, (1, 2), x, out, len(x), style, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_several_sums(backend, rng, dtype):
    x = make_random_integers(rng, (1500, 256), dtype)
    out, compiled = run_moments(backend, x)
    assert_equal(out, [*x.sum(0), *(x * x).sum(0), x.sum() + 14, 0])
    assert compiled.metadata.num_ctas > 1


@pytest.mark.parametrize(("style", "reason"), [("not a sum", "not a sum"), ("early store", "has effects")])
def test_loop_stays_whole(backend, rng, style, reason):
    x = make_random_integers(rng, (1500, 256), np.float32)
    out, compiled = run_moments(backend, x, style)
    assert_equal(out[256:], [*(x * x).sum(0), x.sum() + 14, 2 * (style == "early store")])
    assert compiled.metadata.num_ctas == 1
    assert reason in compiled.explain()


@pytest.mark.backends("sm_90")
@pytest.mark.parametrize(("fixed_order", "expected"), [(False, [8, 1, 1, 1]), (True, [3, 1, 1, 1])])
def test_guards_follow_the_grid_and_the_length(backend, rng, fixed_order, expected):
    def split(programs, k):
        a, b = make_random_integers(rng, (2, 64, k), np.float16, 1)
        c = make_poisoned_array((64, 64), np.float32)
        compiled = backend.launch(
            product,
            (programs,),
            a,
            b,
            c,
            np.zeros(64, np.float32),
            64,
            k,
            64,
            64,
            64,
            0,
            fixed_order=fixed_order,
        )
        assert_equal(c, np.maximum(to_float64(a) @ to_float64(b).T, 0))
        return compiled.metadata.num_ctas

    assert [split(*launch) for launch in [(15, 8192), (600, 8192), (15, 64), (1, 0)]] == expected

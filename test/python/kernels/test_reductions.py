"""Reductions and scans at ranks 1 to 4, along every axis, with more and fewer warps than elements."""

import math

import numpy as np
import pytest
from harness import assert_close, assert_equal, bfloat16, make_poisoned_array, make_random_integers
from tiles import block, load_dense, store_dense

import tegula
import tegula.language as tl

SHAPES = [
    ((1,), 4), ((5,), 1), ((4096,), 32), ((1000,), 2), ((16, 1), 4), ((1, 8), 8), ((64, 64), 4),
    ((7, 33), 16), ((16, 16, 16), 4), ((3, 1, 50), 2), ((2, 4, 8, 2), 1), ((3, 2, 5, 6), 8),
]  # fmt: skip
shapes = pytest.mark.parametrize(("shape", "warps"), SHAPES, ids=str)


@tegula.jit
def along_each_axis(X, Sums, Tops, SHAPE: tl.constexpr, SIZE: tl.constexpr):
    x = load_dense(X, SHAPE, SIZE)
    for axis in tl.static_range(len(SHAPE)):
        store_dense(Sums + axis * SIZE, tl.sum(x + 1, axis))
        store_dense(Tops + axis * SIZE, tl.argmax(x - 9, axis))


@shapes
def test_reduce(backend, rng, shape, warps):
    x = make_random_integers(rng, shape, np.float32)
    sums, tops = (
        make_poisoned_array((len(shape), x.size), np.float32),
        make_poisoned_array((len(shape), x.size), np.int32),
    )
    backend.launch(along_each_axis, (1,), x, sums, tops, shape, x.size, num_warps=warps)
    for axis, size in enumerate(shape):
        assert_equal(sums[axis, : x.size // size], (x + 1).sum(axis).ravel())
        assert_equal(tops[axis, : x.size // size], x.argmax(axis).ravel())


@tegula.jit
def compose(a0, b0, a1, b1):
    """The affine map `a0 x + b0`, then the other: associative, but not commutative."""
    return a0 * a1, b0 * a1 + b1


@tegula.jit
def scan_each_axis(X, Y, SHAPE: tl.constexpr, SIZE: tl.constexpr, REVERSE: tl.constexpr):
    x = load_dense(X, SHAPE, SIZE)
    for axis in tl.static_range(len(SHAPE)):
        store_dense(Y + axis * SIZE, tl.associative_scan((x | 1, x), axis, compose, REVERSE)[1])


@shapes
@pytest.mark.parametrize("reverse", [False, True])
def test_scan(backend, rng, shape, warps, reverse):
    x, y = (
        make_random_integers(rng, shape, np.int32, 999),
        make_poisoned_array((len(shape), *shape), np.int32),
    )
    backend.launch(scan_each_axis, (1,), x, y, shape, x.size, reverse, num_warps=warps)
    for axis in range(len(shape)):
        expected = x.copy()
        steps = np.moveaxis(expected[..., None], axis, 0)[:: -1 if reverse else 1]
        for i in range(1, len(steps)):
            steps[i] += steps[i - 1] * (steps[i] | 1)
        assert_equal(y[axis], expected)


@tegula.jit
def sum_of_scan(X, Y):
    store_dense(Y, tl.sum(tl.cumsum(load_dense(X, (16, 16, 16), 4096), 1), 2))


def test_scan_then_sum(backend, rng):
    x, y = make_random_integers(rng, (16, 16, 16), np.float32), make_poisoned_array((16, 16), np.float32)
    backend.launch(sum_of_scan, (1,), x, y)
    assert_equal(y, x.cumsum(1).sum(2))


@tegula.jit
def scan_columns(X, Y):
    tl.store(block(Y, 80, 80), tl.cumsum(tl.load(block(X, 80, 80)), 0))


def test_scan_of_a_tile_whose_box_outgrows_shared_memory(backend, rng):
    x, y = make_random_integers(rng, (80, 80), np.int64), make_poisoned_array((80, 80), np.int64)
    backend.launch(scan_columns, (1,), x, y, num_warps=8)
    assert_equal(y, x.cumsum(0))


@tegula.jit
def running_sum(X, Y, n):
    carry = tl.zeros((1, 1), tl.int32)
    for start in range(0, n, 8):
        x = tl.load(block(X + start, 1, 8))
        tl.store(block(Y + start, 1, 8), carry + tl.cumsum(x, 1))
        carry += tl.sum(x, 1, keep_dims=True)


def test_tiny_scan_in_a_loop(backend, rng):
    x, y = make_random_integers(rng, 40, np.int32), make_poisoned_array(40, np.int32)
    backend.launch(running_sum, (1,), x, y, 40)
    assert_equal(y, x.cumsum())


@tegula.jit
def summarize(X, Y):
    x = tl.load(block(X, 8, 96))
    store_dense(Y, tl.sum(x, 1))
    store_dense(Y + 8, tl.min(x, 1))
    store_dense(Y + 16, tl.max(tl.cumsum(x, 1), 1))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int64, np.float16, bfloat16, np.float64])
def test_element_types(backend, rng, dtype):
    x, y = make_random_integers(rng, (8, 96), dtype), make_poisoned_array((3, 8), np.float64)
    backend.launch(summarize, (1,), x, y)
    x = x.astype(np.float64)
    assert_equal(y, [x.sum(1), x.min(1), x.cumsum(1).max(1)])


@tegula.jit
def layer_norm(X, Y, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    x = tl.load(block(X, ROWS, WIDTH))
    centred = x - tl.sum(x, 1, keep_dims=True) / WIDTH
    store_dense(Y, centred * tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / WIDTH))


@pytest.mark.parametrize("shape", [(1, 5), (3, 97), (2, 1537)], ids=str)
def test_padding_does_not_leak_into_a_second_reduction(backend, rng, shape):
    storage = make_poisoned_array(math.prod(shape) + 4096, np.float32)
    x, y = storage[:-4096].reshape(shape), make_poisoned_array(shape, np.float32)
    x[:] = rng.normal(100, 1, shape)
    backend.launch(layer_norm, (1,), x, y, *shape)
    x = x.astype(np.float64)
    assert_close(y, (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True), 1e-4)


@tegula.jit
def count(X, Counts, n, SIZE: tl.constexpr, BINS: tl.constexpr):
    at = tl.arange(0, SIZE)
    store_dense(Counts, tl.histogram(tl.load(X + at), BINS, at < n))


@pytest.mark.parametrize(("size", "bins"), [(8, 4), (1024, 64), (300, 10)])
def test_histogram(backend, rng, size, bins):
    x, counts = rng.integers(-1, bins + 1, size, np.int32), make_poisoned_array(bins, np.int32)
    backend.launch(count, (1,), x, counts, size - 3, size, bins)
    assert_equal(counts, (x[:-3, None] == np.arange(bins)).sum(0))


@tegula.jit
def keep_first(first, second):
    return first


@tegula.jit
def spread_total(X, Y, Out, COMMUTES: tl.constexpr):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    products = tl.load(X + at) * tl.load(Y + at)
    tl.store(Out + at, tl.sum(products) if COMMUTES else tl.reduce(products, 0, keep_first))


@pytest.mark.parametrize("commutes", [True, False])
def test_every_thread_gets_the_same_total(backend, rng, commutes):
    x, y = (rng.standard_normal((16, 32), np.float32) for _ in range(2))
    out = make_poisoned_array((16, 32), np.float32)
    backend.launch(spread_total, (16,), x, y, out, commutes)
    assert_equal(out, out[:, :1])
    np.testing.assert_allclose(out[:, 0], (x * y).sum(1) if commutes else (x * y)[:, 0], atol=1e-5)

"""Ops that move elements between threads."""

import itertools

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers
from tiles import block, load_dense, store_dense

import tegula
import tegula.language as tl


@tegula.jit
def permute(X, Y, SHAPE: tl.constexpr, SIZE: tl.constexpr, ORDER: tl.constexpr):
    store_dense(Y, tl.permute(load_dense(X, SHAPE, SIZE), ORDER))


@pytest.mark.parametrize(
    ("shape", "order", "dtype"),
    [
        *zip(
            [(4, 32, 8), (3, 5, 7)] * 3,
            itertools.permutations(range(3)),
            ["i1", "i2", "i4", "i8", "i2", "i1"],
            strict=True,
        ),
        ((128, 128), (1, 0), "i1"),
        ((2, 1, 16, 4), (3, 0, 2, 1), "i4"),
    ],
    ids=str,
)
def test_permute(backend, rng, shape, order, dtype):
    x = make_random_integers(rng, shape, dtype, 127)
    y = make_poisoned_array(x.transpose(order).shape, dtype)
    backend.launch(permute, (1,), x, y, shape, x.size, order)
    assert_equal(y, x.transpose(order))


@tegula.jit
def rearrange(X, Y, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    x = tl.load(block(X, ROWS, COLUMNS))
    even, odd = tl.split(tl.reshape(x, (ROWS, COLUMNS // 2, 2)))
    store_dense(Y, tl.interleave(odd, even + 1))
    store_dense(Y + x.numel, tl.flip(x, 0))
    store_dense(Y + 2 * x.numel, tl.cat(tl.ravel(even), tl.ravel(odd.T)))
    store_dense(Y + 3 * x.numel, tl.reshape(x > 0, (COLUMNS, ROWS)).T)


@pytest.mark.parametrize("shape", [(1, 2), (32, 64), (5, 6), (24, 40)], ids=str)
def test_split_join_flip_and_reshape(backend, rng, shape):
    x, y = make_random_integers(rng, shape, np.int16, 999), make_poisoned_array((4, *shape), np.int16)
    backend.launch(rearrange, (1,), x, y, *shape)
    even, odd = x[:, ::2], x[:, 1::2]
    assert_equal(y[0], np.stack([odd, even + 1], -1).reshape(shape))
    assert_equal(y[1], x[::-1])
    assert_equal(y[2].ravel(), np.append(even, odd.T))
    assert_equal(y[3], (x > 0).reshape(shape[::-1]).T)


@tegula.jit
def gather(X, Indices, Y, SHAPE: tl.constexpr, PICKED: tl.constexpr, AXIS: tl.constexpr):
    x, indices = tl.load(block(X, SHAPE[0], SHAPE[1])), tl.load(block(Indices, PICKED[0], PICKED[1]))
    store_dense(Y, tl.gather(x, indices, AXIS))


@pytest.mark.parametrize(
    ("shape", "picked", "axis"), [((4, 32), (4, 64), 1), ((64, 16), (8, 16), 0), ((5, 9), (5, 3), 1)], ids=str
)
def test_gather(backend, rng, shape, picked, axis):
    x, y = make_random_integers(rng, shape, np.float32, 999), make_poisoned_array(picked, np.float32)
    indices = rng.integers(0, shape[axis], picked, np.int32)
    backend.launch(gather, (1,), x, indices, y, shape, picked, axis)
    assert_equal(y, np.take_along_axis(x, indices, axis))

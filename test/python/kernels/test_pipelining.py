"""Loops mean the same at any number of stages."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers
from tiles import block, store_dense

import tegula
import tegula.language as tl

TILES = 8
stages = pytest.mark.parametrize("stages", [1, 4])


@tegula.jit
def fetch(X, i):
    return tl.load(block(X + i * 4096, 64, 64))


@pytest.fixture
def operands(rng):
    """Two stacks of tiles, and a result."""
    return *make_random_integers(rng, (2, TILES, 64, 64), np.float16).copy(), make_poisoned_array(
        (64, 64), np.float32
    )


def products(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@tegula.jit
def any_range(A, B, C, start, stop, STEP: tl.constexpr):
    acc = tl.full((64, 64), 1, tl.float32)
    for i in range(start, stop, STEP):
        acc = tl.dot(fetch(A, i), fetch(B, i), acc)
    store_dense(C, acc)


@pytest.mark.parametrize(("stages", "step"), [(1, 1), (2, 1), (4, 1), (3, 2), (3, -1)])
def test_every_trip_count(backend, operands, stages, step):
    a, b, c = operands
    start = 1 if step > 0 else TILES - 2
    for distance in range(-1, 7):
        stop = start + distance * (1 if step > 0 else -1)
        backend.launch(any_range, (1,), a, b, c, start, stop, step, num_stages=stages)
        assert_equal(c, 1 + products(a, b)[list(range(start, stop, step))].sum(0))


@tegula.jit
def through_table(A, B, C, Table, n):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(n):
        acc = tl.dot(fetch(A, tl.load(Table + i)), fetch(B, i), acc)
    store_dense(C, acc)


@stages
def test_address_from_a_table(backend, operands, stages):
    (a, b, c), table = operands, np.array([7, 0, 3, 3, 5], np.int32)
    backend.launch(through_table, (1,), a, b, c, table, 5, num_stages=stages)
    assert_equal(c, products(a[table], b[:5]).sum(0))


@tegula.jit
def under_condition(A, B, C, Table, n):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(n):
        b, position = fetch(B, i), tl.load(Table + i)
        if position >= 0:
            acc = tl.dot(fetch(A, position), b, acc)
    store_dense(C, acc)


@stages
def test_load_under_a_run_time_if(backend, operands, stages):
    (a, b, c), table = operands, np.array([-99999, 2, 7, -99999, 0, -99999], np.int32)
    backend.launch(under_condition, (1,), a, b, c, table, 6, num_stages=stages)
    assert_equal(c, products(a[table[table >= 0]], b[:6][table >= 0]).sum(0))


@tegula.jit
def shared_load(A, B, C, n):
    left, right = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32)
    sums = tl.zeros((64,), tl.float32)
    for i in range(n):
        a, b = fetch(A, i), fetch(B, i)
        left = tl.dot(a, b, left)
        right = tl.dot(b.T, a, right)
        sums += tl.sum(a.to(tl.float32), 1)
    store_dense(C, left - 2 * right + sums[:, None])


@stages
def test_one_load_feeds_two_dots_and_a_sum(backend, operands, stages):
    a, b, c = operands
    backend.launch(shared_load, (1,), a, b, c, TILES, num_stages=stages)
    terms = products(a, b) - 2 * products(b.swapaxes(1, 2), a) + a.sum(2, keepdims=True)
    assert_equal(c, terms.sum(0))


@tegula.jit
def filled(A, B, C, n, width):
    acc, top = tl.zeros((64, 64), tl.float32), tl.full((64,), float("-inf"), tl.float32)
    live = tl.arange(0, 64)[None, :] < width
    for i in range(n):
        a = tl.load(block(A + i * 4096, 64, 64), live, other=2.0)
        acc = tl.dot(a, fetch(B, i), acc)
        top = tl.maximum(top, tl.max(tl.load(block(B + i * 4096, 64, 64), live, float("-inf")) - 9, 1))
    store_dense(C, acc + top[:, None])


@stages
def test_fills_other_than_zero(backend, operands, stages):
    a, b, c = operands
    backend.launch(filled, (1,), a, b, c, TILES, 21, num_stages=stages)
    a[..., 21:] = 2
    assert_equal(c, products(a, b).sum(0) + b[..., :21].max((0, 2))[:, None] - 9)


@tegula.jit
def filled_by_a_load(A, B, C, n, width):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(n):
        a = fetch(A, i)
        acc = tl.dot(a, tl.load(block(B + i * 4096, 64, 64), tl.arange(0, 64) < width, a), acc)
    store_dense(C, acc)


def test_one_load_fills_another(backend, operands):
    a, b, c = operands
    backend.launch(filled_by_a_load, (1,), a, b, c, TILES, 24)
    assert_equal(c, products(a, np.where(np.arange(64) < 24, b, a)).sum(0))


@tegula.jit
def until_large(A, B, C):
    """Until it is hoisted, the left operand seems to depend on the loop's dot."""
    a, acc, i = fetch(A, 0), tl.zeros((64, 128), tl.float32), 0
    while (i < 4) & (tl.max(acc) < 10**6):
        acc = tl.dot(-a, tl.load(block(B + i * 8192, 64, 128)), acc)
        i += 1
    store_dense(C, acc)


def test_invariant_operand_in_a_while_loop(backend, operands):
    (a, b, _), c = operands, make_poisoned_array((64, 128), np.float32)
    backend.launch(until_large, (1,), a, b, c)
    assert_equal(c, products(-a[0], b.reshape(4, 64, 128)).sum(0))


@tegula.jit
def late_use(A, B, C, n):
    """A tile outlives its iteration, and the accumulator is read between dots."""
    acc, previous = tl.zeros((64, 64), tl.float32), fetch(A, 0)
    for i in range(1, n):
        acc = tl.dot(previous, fetch(B, i), -acc)
        previous = fetch(A, i)
    store_dense(C, acc + previous)


@stages
def test_tile_carried_to_the_next_iteration(backend, operands, stages):
    a, b, c = operands
    backend.launch(late_use, (1,), a, b, c, TILES, num_stages=stages)
    terms = products(a[:-1], b[1:])
    assert_equal(c, terms[::2].sum(0) - terms[1::2].sum(0) + a[-1])


@tegula.jit
def feeds_itself(A, B, C, n):
    for i in range(n):
        tl.store(block(A + (i + 1) * 4096, 64, 64), tl.dot(fetch(A, i), fetch(B, i)) % 3)
    store_dense(C, fetch(A, n))


@stages
def test_loop_loads_what_it_stored(backend, operands, stages):
    a, b, c = operands
    expected = a[0].copy()
    backend.launch(feeds_itself, (1,), a, b, c, 5, num_stages=stages)
    for i in range(5):
        expected = np.fmod(products(expected, b[i]), 3)
    assert_equal(c, expected)


@tegula.jit
def triangle(A, B, C, n):
    total = tl.zeros((64, 64), tl.float32)
    for i in range(n):
        a, acc = fetch(A, i), tl.zeros((64, 64), tl.float32)
        for j in range(i):
            acc = tl.dot(a, fetch(B, j), acc)
        total = acc - total
    store_dense(C, total)


@stages
def test_inner_loops_of_growing_length(backend, operands, stages):
    a, b, c = operands
    backend.launch(triangle, (1,), a, b, c, 7, num_stages=stages)
    assert_equal(c, sum((-1) ** i * products(a[i], b[:i].sum(0)) for i in range(7)))


@tegula.jit
def store_one_iteration_late(X, Y, n):
    previous = tl.zeros((64,), tl.int32)
    for iteration in range(2, -1, -1):
        at = iteration * 64 + tl.arange(0, 64)
        tl.store(Y + at, previous, at < n)
        previous = tl.load(X + at % n)


def test_modulo_indices_that_a_later_iteration_stores(backend, rng):
    x, y = make_random_integers(rng, 101, np.int32, 999), make_poisoned_array(101, np.int32)
    backend.launch(store_one_iteration_late, (1,), x, y, 101)
    assert_equal(y, np.roll(x, -64))

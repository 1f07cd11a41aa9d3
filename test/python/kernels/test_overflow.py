"""Numbers that wrap or go negative, where an analysis would like to assume that they do not."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers
from tiles import block, store_dense

import tegula
import tegula.language as tl

LANES = np.arange(64)


@tegula.jit
def hashed(X, Y, seed, STYLE: tl.constexpr):
    lanes = tl.arange(0, 64)
    for iteration in range(8):
        if STYLE == "product":
            seed = seed * 1664525 + 1013904223
        elif STYLE == "sum":
            seed += 0x61C88640
        else:
            seed = (tl.program_id(0) + iteration) * 1000000000
        masked = tl.load(X + lanes, seed + lanes >= 0, 999)
        tl.store(Y + iteration * 64 + lanes, masked + tl.load(X + 64 + (seed * 16 + lanes) % 64))


@pytest.mark.parametrize("style", ["product", "sum", "grid"])
def test_hashes_go_negative(backend, rng, style):
    x, y = make_random_integers(rng, 128, np.int32, 99), make_poisoned_array((8, 64), np.int32)
    backend.launch(hashed, (1,), x, y, 1000, style)
    seed = 1000
    for iteration, row in enumerate(y):
        seed = {"product": seed * 1664525 + 1013904223, "sum": seed + 0x61C88640, "grid": iteration * 10**9}[
            style
        ]
        seed %= 2**32
        masked = np.where((seed + LANES).astype(np.int32) >= 0, x[:64], 999)
        assert_equal(row, masked + x[64 + np.fmod((seed * 16 + LANES).astype(np.int32), 64)])


@tegula.jit
def wrap_from(X, Y, first, n):
    at = first + tl.arange(0, 64)
    tl.store(Y + tl.arange(0, 64), tl.load(X + 64 + at % n), at < n)


def test_wrap_of_a_negative_index(backend, rng):
    x = make_random_integers(rng, 128, np.int32, 999)
    for first in (0, -40):
        y = make_poisoned_array(64, np.int32)
        backend.launch(wrap_from, (1,), x, y, first, 10)
        assert_equal(y, np.where(first + LANES < 10, x[64 + np.fmod(first + LANES, 10)], -1))


@tegula.jit
def chain_to_the_limit(A, B, C, start):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(start, 2**31 - 1, 4096):
        a, b = tl.load(block(A + (i - start), 64, 64)), tl.load(block(B + (i - start), 64, 64))
        acc = tl.dot(tl.dot(a, a).to(tl.float16), b, acc)
    store_dense(C, acc)


@pytest.mark.parametrize("trip_count", [1, 3])
def test_loop_whose_next_index_overflows(backend, rng, trip_count):
    a, b = (make_random_integers(rng, (trip_count, 64, 64), np.float16, 1) for _ in range(2))
    c = make_poisoned_array((64, 64), np.float32)
    backend.launch(chain_to_the_limit, (1,), a, b, c, 2**31 - trip_count * 4096)
    assert_equal(c, (a.astype(float) @ a @ b).sum(0))

"""Hints never make a kernel fail, and never change its result."""

import numpy as np
import pytest
from harness import assert_equal

import tegula
import tegula.language as tl

LARGEST = 2**31 - 1


@tegula.jit(noinline=True)
def subtract_row_maximum(x):
    return x - tl.max(x, 1, keep_dims=True)


@tegula.jit
def multiply(
    A, B, C, k, STAGES: tl.constexpr = None, UNROLL: tl.constexpr = None, FLAGS: tl.constexpr = False
):
    rows, inner, total = tl.arange(0, 128), tl.arange(0, 64), tl.zeros((128, 128), tl.float32)
    for start in tl.range(0, k, 64, STAGES, UNROLL, FLAGS, FLAGS, FLAGS, FLAGS):
        a = tl.load(A + rows[:, None] * k + start + inner)
        total += tl.dot(a, tl.load(B + (start + inner[:, None]) * 128 + rows))
    tl.store(C + rows[:, None] * 128 + rows, subtract_row_maximum(total))


@pytest.mark.backends("sm_80", "sm_90", "gpu")
@pytest.mark.parametrize(
    "hints",
    [
        {"num_warps": 0, "num_stages": 0, "num_ctas": 0, "maxnreg": 0},
        {"num_warps": 1, "num_stages": 1000, "maxnreg": 1000},
        {"num_warps": 3, "num_ctas": 7, "maxnreg": 1},
        {"num_warps": 32, "maxnreg": 255},
        {"num_warps": LARGEST, "num_stages": LARGEST, "num_ctas": LARGEST, "maxnreg": LARGEST},
        {"STAGES": 0, "UNROLL": 0, "FLAGS": True},
        {"STAGES": -1, "UNROLL": -1},
        {"STAGES": 2**40, "UNROLL": 2**40},
    ],
    ids=lambda hints: ",".join(f"{name}={value}" for name, value in hints.items()),
)
def test_extreme_hints(backend, rng, hints):
    a, b = (rng.integers(-3, 4, (128, 128)).astype(np.float16) for _ in range(2))
    c = np.zeros((128, 128), np.float32)
    backend.launch(multiply, (1,), a, b, c, 128, **hints)
    product = a.astype(np.float32) @ b.astype(np.float32)
    assert_equal(c, product - product.max(1, keepdims=True))

"""What may and may not change the last bits of a result."""

import os
from unittest import mock

import numpy as np
import pytest
from harness import assert_close, assert_equal, bfloat16, make_poisoned_array
from tiles import block, store_dense

import tegula
import tegula.language as tl


@tegula.jit
def row_sums(X, Out, n, stride, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += tl.load(X + tl.program_id(0) * stride + at, at < n)
    tl.store(Out + tl.program_id(0), tl.sum(total))


def sum_copies(backend, row, copies, pitch, size, **options):
    x, out = np.zeros((copies, pitch), np.float32), make_poisoned_array(copies, np.float32)
    x[:, : len(row)] = row
    backend.launch(row_sums, (copies,), x, out, len(row), pitch, size, **options)
    return out


@pytest.mark.backends("sm_80", "sm_90", "gpu")
def test_a_variant_repeats_its_bits(backend, rng):
    row, sums = rng.standard_normal(70_000, np.float32), set()
    for seed in range(4):
        with mock.patch.dict(os.environ, TEGULA_SIMULATE_SEED=str(seed)):
            sums.add(sum_copies(backend, row, 1, len(row), 2048, fixed_order=False).tobytes())
    assert len(sums) == 1


@tegula.jit
def spelled_out_product(A, B, C):
    store_dense(C, tl.sum(tl.load(block(A, 32, 32))[:, :, None] * tl.load(block(B, 32, 32))[None, :, :], 1))


def test_only_a_dot_uses_tf32(backend, rng):
    (a, b), c = rng.uniform(1, 2, (2, 32, 32)).astype(np.float32), make_poisoned_array((32, 32), np.float32)
    backend.launch(spelled_out_product, (1,), a, b, c)
    assert_close(c, a.astype(np.float64) @ b, 2**-21)


@tegula.jit
def carried_to_bfloat16(X, Y, trip_count):
    at = tl.arange(0, 4)
    total = tl.zeros((4,), X.dtype.element_ty)
    for _ in range(trip_count):
        tl.store(Y + at, total.to(tl.bfloat16).to(tl.float32))
        total += tl.load(X + at)


@pytest.mark.parametrize(("dtype", "top"), [("i4", 25), ("u4", 31), ("i8", 25), ("i8", 62), ("u8", 63)])
def test_integers_round_to_bfloat16_once(backend, dtype, top):
    """Each is at a tie or one past it, which a wider float would round back to."""
    tie, sign = 2**top + 2 ** (top - 8), -1 if dtype[0] == "i" else 1
    x, y = (
        np.array([tie + 1, tie, sign * (tie + 1), sign * (tie - 1)], dtype),
        make_poisoned_array(4, np.float32),
    )
    backend.launch(carried_to_bfloat16, (1,), x, y, 2)
    above = 2.0**top + 2.0 ** (top - 7)
    assert_equal(y, np.array([above, 2.0**top, sign * above, sign * 2.0**top]))


@tegula.jit
def subtract_maximum(X, Stored, Out, factor, FORM: tl.constexpr):
    """Stores exp(y - max(y)), or one more than the difference itself, for y = x * factor."""
    index = tl.arange(0, 128)
    x = tl.load(X + index)
    if FORM == "divide":
        result = tl.exp(x / factor - tl.max(x / factor))
    elif FORM == "scale the maximum":
        result = x * factor - tl.max(x) * factor + 1
    elif FORM == "stored maximum":
        result = tl.exp(x * factor - tl.load(Stored))
    elif FORM == "stored terms":
        result = tl.exp(-(tl.load(Stored) - x * factor - tl.load(X) * 0).reshape(8, 16).T).reshape(128)
    elif FORM == "two loops":
        maximum = float("-inf")
        for start in range(0, 128, 32):
            maximum = tl.maximum(maximum, tl.max(tl.load(X + start + tl.arange(0, 32)) * factor))
        result = -maximum + x * factor + 1
    else:
        result = tl.exp(x * factor - tl.max(x * factor))
    tl.store(Out + index, result)


@pytest.mark.parametrize(
    "form", ["multiply", "divide", "scale the maximum", "stored maximum", "stored terms", "two loops"]
)
def test_difference_is_zero_at_the_maximum(backend, form):
    x, factor, out = np.full(128, -1e30, np.float32), np.float32(1.3), make_poisoned_array(128, np.float32)
    backend.launch(subtract_maximum, (1,), x, x * factor, out, float(factor), form)
    assert_equal(out, 1)


@tegula.jit
def select_at_maximum(First, Second, Out, first_weight, second_weight, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    first = tl.load(First + index) * first_weight
    scores = first + tl.load(Second + index) * second_weight
    tl.store(Out + tl.program_id(0), tl.sum(tl.where(scores == tl.max(scores), first, 0)))


@tegula.jit
def select_at_maximum_in_loops(First, Second, Out, first_weight, second_weight, BLOCK: tl.constexpr):
    index, maximum, total = tl.program_id(0) * BLOCK + tl.arange(0, 128), 0.0, 0.0
    for start in range(0, BLOCK, 128):
        scores = (
            tl.load(First + index + start) * first_weight + tl.load(Second + index + start) * second_weight
        )
        maximum = tl.maximum(maximum, tl.max(scores))
    for start in range(0, BLOCK, 128):
        first = tl.load(First + index + start) * first_weight
        scores = first + tl.load(Second + index + start) * second_weight
        total += tl.sum(tl.where(scores == maximum, first, 0))
    tl.store(Out + tl.program_id(0), total)


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize(("kernel", "size"), [(select_at_maximum, 65536), (select_at_maximum_in_loops, 512)])
def test_recomputed_row_contains_its_maximum(backend, rng, kernel, size):
    (first, second), out = (
        rng.uniform(1, 2, (2, 12, size)).astype(np.float32),
        make_poisoned_array(12, np.float32),
    )
    backend.launch(kernel, (12,), first, second, out, 0.37, 0.73, size)
    assert (out >= 0.37).all()


@tegula.jit
def multiply_add(X, Out):
    a, b, c = tl.load(X), tl.load(X + 1), tl.load(X + 2)
    tl.store(Out, a * a - c)
    tl.store(Out + 1, c - b * b)


@pytest.mark.backends("sm_80", "sm_90", "gpu")
@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("fuse", [True, False])
def test_a_product_is_contracted_only_if_allowed(backend, dtype, fuse):
    epsilon = float(np.nextafter(dtype(1), dtype(2))) - 1
    x, out = np.array([1 + 4 * epsilon] * 2 + [1 + 8 * epsilon]).astype(dtype), make_poisoned_array(2, dtype)
    backend.launch(multiply_add, (1,), x, out, enable_fp_fusion=fuse)
    assert_equal(out, np.array([16, -16]) * epsilon**2 * fuse)


@tegula.jit
def scale_product(A, Scales, Out):
    product = tl.dot(tl.load(block(A, 64, 64)), tl.load(block(A, 64, 64))).to(Out.dtype.element_ty)
    store_dense(Out, product * tl.load(Scales) * tl.load(Scales + 1 + tl.arange(0, 64))[None, :])


@pytest.mark.parametrize(("dtype", "scale"), [(np.float16, 1e-4), (np.float32, 1e-21)])
def test_scales_are_not_multiplied_first(backend, dtype, scale):
    """Their product would underflow."""
    scales, out = np.full(65, scale, dtype), make_poisoned_array((64, 64), dtype)
    backend.launch(scale_product, (1,), np.full((64, 64), 30, np.int8), scales, out)
    assert_equal(out, dtype(57600) * scales[0] * scales[1])


@tegula.jit
def compute_remainder(X, Y, Out):
    index = tl.arange(0, 8)
    tl.store(Out + index, tl.load(X + index) % tl.load(Y + index))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_float_remainder_is_exact(backend, dtype):
    x = np.array([1, 6e4, -7.5, 5, 1, np.inf, -0.0, 3e4]).astype(dtype)
    y, out = np.array([0.1, 6.2831855, 2, np.inf, 0, 1, 3, 1e-3]).astype(dtype), make_poisoned_array(8, dtype)
    backend.launch(compute_remainder, (1,), x, y, out)
    with np.errstate(invalid="ignore"):
        assert_equal(out, np.fmod(x.astype(np.float64), y.astype(np.float64)))

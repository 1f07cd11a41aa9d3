"""Arithmetic and conversions give the same bits everywhere, whatever an operand is known to be."""

import math

import ml_dtypes
import numpy as np
import pytest
from harness import assert_equal, bfloat16, float8e4, float8e5, make_poisoned_array

import tegula
import tegula.language as tl

N = 512


@tegula.jit
def store_rows(Y, results):
    for row in tl.static_range(len(results)):
        tl.store(Y + row * 512 + tl.arange(0, 512), results[row])


@tegula.jit
def integer_results(a, b):
    shift = b & 7
    return (
        a + b, a - b, a * b, a // b, a % b, a & b, a | b, a ^ b, a << shift, a >> shift, a < b, a >= b,
        tl.minimum(a, b), tl.maximum(a, b), tl.abs(a),
    )  # fmt: skip


def expected_integer_results(a, b):
    shift, remainder = b & 7, np.fmod(a, b)
    return (
        a + b, a - b, a * b, (a - remainder) // b, remainder, a & b, a | b, a ^ b, a << shift, a >> shift,
        a < b, a >= b, np.minimum(a, b), np.maximum(a, b), abs(a),
    )  # fmt: skip


@tegula.jit
def on_tiles(A, B, Y, RESULTS: tl.constexpr):
    at = tl.arange(0, 512)
    store_rows(Y, RESULTS(tl.load(A + at), tl.load(B + at)))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers(backend, rng, dtype):
    limits = np.iinfo(dtype)
    a, b = rng.integers(limits.min + 1, limits.max, (2, N), dtype)
    b >>= rng.integers(0, limits.bits, N, dtype)
    b[b == 0] = 1
    y = make_poisoned_array((15, N), dtype)
    backend.launch(on_tiles, (1,), a, b, y, integer_results)
    assert_equal(y, np.array(expected_integer_results(a, b), dtype))


@tegula.jit
def on_each_kind_of_operand(A, Loaded, Y, argument, CONSTANT: tl.constexpr):
    a = tl.load(A + tl.arange(0, 512))
    store_rows(Y, integer_results(a, CONSTANT))
    store_rows(Y + 15 * 512, integer_results(a, argument.to(tl.int32)))
    store_rows(Y + 30 * 512, integer_results(a, tl.load(Loaded)))


@pytest.mark.parametrize("value", [1, 16, -7])
def test_constants_and_arguments_mean_what_loaded_values_do(backend, rng, value):
    a, b, y = (
        rng.integers(-(10**9), 10**9, N, np.int32),
        np.int32([value]),
        make_poisoned_array((3, 15, N), np.int32),
    )
    backend.launch(on_each_kind_of_operand, (1,), a, b, y, value, value)
    assert_equal(y, np.array(expected_integer_results(a, b), np.int32))


@tegula.jit
def float_results(a, b):
    keep: tl.constexpr = tl.PropagateNan.ALL
    return (
        a + b, a - b, a * b, tl.abs(a), a < b, a >= b, a == b, a != b, tl.minimum(a, b), tl.maximum(a, b),
        tl.minimum(a, b, keep), tl.maximum(a, b, keep), tl.where(a > 0, a, b),
    )  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_floats(backend, rng, dtype):
    limits = ml_dtypes.finfo(dtype)
    special = [0, 1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal, -limits.smallest_normal]
    a, b = rng.normal(3, 9, (2, N)).astype(dtype)
    a[:64], b[:64] = np.repeat(np.array(special, dtype), 8), np.tile(np.array(special, dtype), 8)
    y = make_poisoned_array((13, N), dtype)
    backend.launch(on_tiles, (1,), a, b, y, float_results)
    a, b = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(all="ignore"):
        expected = [a + b, a - b, a * b, abs(a), a < b, a >= b, a == b, a != b, np.fmin(a, b), np.fmax(a, b)]
        assert_equal(y, [*expected, np.minimum(a, b), np.maximum(a, b), np.where(a > 0, a, b)])


@tegula.jit
def math_results(a, b):
    return (
        a / b, tl.sqrt(b), tl.rsqrt(b), tl.exp(a), tl.exp2(a), tl.log(b), tl.log2(b), tl.sin(a), tl.cos(a),
        tl.erf(a), tl.floor(a), tl.ceil(a), tl.fma(b, b, b),
    )  # fmt: skip


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-15)])
def test_math(backend, rng, dtype, tolerance):
    a, b, y = (
        rng.uniform(-5, 5, N).astype(dtype),
        rng.uniform(0, 99, N).astype(dtype),
        make_poisoned_array((13, N), dtype),
    )
    backend.launch(on_tiles, (1,), a, b, y, math_results)
    a, b = a.astype(np.float64), b.astype(np.float64)
    expected = [a / b, b**0.5, b**-0.5, np.exp(a), np.exp2(a), np.log(b), np.log2(b), np.sin(a), np.cos(a)]
    np.testing.assert_allclose(
        y, [*expected, list(map(math.erf, a)), a // 1, -(-a // 1), b * b + b], tolerance
    )


@tegula.jit
def convert(X, Outputs, ROUNDING: tl.constexpr = None):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    for i in tl.static_range(len(Outputs)):
        tl.store(
            Outputs[i] + at, tl.load(X + at).to(Outputs[i].dtype.element_ty, fp_downcast_rounding=ROUNDING)
        )


def converted(backend, x, dtypes, rounding=None):
    outputs = tuple(np.zeros(x.size, dtype) for dtype in dtypes)
    backend.launch(convert, (x.size // 512,), x, outputs, rounding)
    return outputs


FLOATS = [float8e4, float8e5, np.float16, bfloat16, np.float32, np.float64]


@pytest.mark.parametrize("source", FLOATS)
def test_float_to_float(backend, rng, source):
    """Every FP8 value and a spread of others, with ties, overflows and subnormals."""
    with np.errstate(all="ignore"):
        x = np.ldexp(rng.integers(-4096, 4096, 4096) >> rng.integers(0, 10, 4096), rng.integers(-30, 9, 4096))
        x[:3] = np.inf, -np.inf, np.nan
        x = np.arange(512).astype(np.uint8).view(source) if source in FLOATS[:2] else x.astype(source)
        targets = [target for target in FLOATS if target != source]
        for y in converted(backend, x, targets):
            limit = float(ml_dtypes.finfo(y.dtype).max) if y.itemsize == 1 else np.inf
            assert_equal(y, np.clip(x.astype(np.float64), -limit, limit))


def test_rounding_toward_zero(backend, rng):
    x = rng.uniform(-999, 999, N).astype(np.float32)
    for y in converted(backend, x, [np.float16, bfloat16, float8e5], "rtz"):
        dropped = 23 - ml_dtypes.finfo(y.dtype).nmant
        assert_equal(y, (x.view(np.uint32) >> dropped << dropped).view(np.float32))


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
def test_float_to_integer(backend, rng, source):
    x = rng.uniform(-120, 120, N).astype(source)
    x[:3] = np.inf, -np.inf, 0
    narrow, word, unsigned, wide, truth = converted(
        backend, x, [np.int8, np.int32, np.uint32, np.int64, bool]
    )
    assert_equal(narrow[2:], x[2:])
    assert_equal(word, np.clip(x.astype(np.float64), -(2**31), 2**31 - 1))
    assert_equal(unsigned, np.clip(x.astype(np.float64), 0, 2**32 - 1))
    assert_equal(wide, [2**63 - 1, -(2**63), *map(int, x[2:])])
    assert_equal(truth, x != 0)


@pytest.mark.parametrize("source", ["i1", "u1", "i4", "u4", "i8", "u8"])
def test_from_integers(backend, rng, source):
    limits = np.iinfo(source)
    x = rng.integers(limits.min, limits.max, N, source) >> rng.integers(0, limits.bits, N, source)
    with np.errstate(over="ignore"):
        for y in converted(backend, x, ["?", "i1", "u2", "i8", "f2", "f4", "f8"]):
            assert_equal(y, x)


@tegula.jit
def tenths(X):
    named = 0.1
    tl.store(X + 1, tl.load(X) * 0.1)
    tl.store(X + 2, tl.load(X) * named)


def test_literals_keep_their_digits_beside_fp64(backend):
    x = np.array([3.0, 0, 0])
    backend.launch(tenths, (1,), x)
    assert_equal(x[1:], 3 * 0.1)


@tegula.jit
def masked_quotients(A, B, Total):
    at = tl.arange(0, 2048)
    a, b = tl.load(A + at, at < 100), tl.load(B + at, at < 100)
    tl.store(Total, tl.sum((a // b + a % b + (a << b - 1)) * (at < 100)))


def test_masked_off_division_by_zero_spoils_nothing_else(backend, rng):
    (a, b), total = rng.integers(1, 20, (2, 100), np.int32), make_poisoned_array(1, np.int32)
    backend.launch(masked_quotients, (1,), a, b, total)
    assert_equal(total, (a // b + a % b + (a << b - 1)).sum())


@tegula.jit
def complement_of_a_known_value(X, Y):
    x = tl.load(X)
    if x == 126:
        tl.store(Y, ~x & tl.load(X + 1))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_complement_past_a_comparison(backend, dtype):
    """ptxas gets `not` wrong here, which the simulator cannot show."""
    y = make_poisoned_array(1, dtype)
    kernel = backend.launch(complement_of_a_known_value, (1,), np.array([126, 0x1FF], dtype), y)
    assert y[0] == 0x181
    assert backend.is_executor or "not.b" not in kernel.ptx


@tegula.jit
def all_but_the_last(X, Y):
    at = tl.arange(0, 128)
    tl.store(Y + at, tl.load(X + at, at < 127, -2))


@pytest.mark.parametrize("dtype", [np.float16, np.int64])
def test_constant_bound_in_the_last_vector(backend, dtype):
    x, y = np.arange(127).astype(dtype), make_poisoned_array(128, dtype)
    backend.launch(all_but_the_last, (1,), x, y)
    assert_equal(y, [*x, -2])


@tegula.jit
def row_quotients(X, Divisors, Y):
    at = tl.arange(0, 8)[:, None] * 256 + tl.arange(0, 256)[None, :]
    tl.store(Y + at, tl.load(X + at) / tl.load(Divisors + tl.arange(0, 8))[:, None])


def test_shared_divisors_at_the_ends_of_the_range(backend, rng):
    divisors = np.array([3e38, -2e38, 1e-44, -1e-39, 0, np.inf, 3, 1e-38], np.float32)
    sizes = np.array([1e38, 1e30, 1e-40, 1e-10, 1, 1, 1e-30, 1], np.float32)
    x, y = (
        rng.uniform(-1, 1, (8, 256)).astype(np.float32) * sizes[:, None],
        make_poisoned_array((8, 256), np.float32),
    )
    backend.launch(row_quotients, (1,), x, divisors, y)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(y, x / divisors[:, None], rtol=2**-22)

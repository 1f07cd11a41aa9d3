"""Every kernel of the yardstick, at small and ragged sizes, against NumPy."""

import importlib
import math
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from harness import assert_close, assert_equal, bfloat16, float8e4, make_poisoned_array, make_random_integers

import tegula
from tegula import cdiv, next_power_of_2

DIRECTORY = Path(__file__).parents[3] / "python/benchmarks/yardstick/kernels"
ALIASES = {"dsl": tegula, "dsl.language": tegula.language}
with mock.patch.object(sys, "path", [str(DIRECTORY)]), mock.patch.dict(sys.modules, ALIASES):
    gemm, attention, rows = map(importlib.import_module, ("gemm", "attention", "rows"))

BF16_TOLERANCE = 2**-7


def to_float64(*arrays):
    return [array.astype(np.float64) for array in arrays]


def normal(rng, *shape, dtype=bfloat16):
    return rng.standard_normal(shape).astype(dtype)


def strides(array):
    return [step // array.itemsize for step in array.strides]


def tiles(m, n, config):
    return (cdiv(m, config["BM"]) * cdiv(n, config["BN"]),)


def blocks(bm, bn, bk, warps, stages):
    return {"BM": bm, "BN": bn, "BK": bk, "num_warps": warps, "num_stages": stages}


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype", "k_major", "config"),
    [
        (128, 256, 320, bfloat16, False, blocks(128, 256, 64, 8, 3)),
        (150, 136, 200, bfloat16, False, blocks(128, 128, 64, 4, 4)),
        (67, 45, 131, bfloat16, False, blocks(64, 32, 32, 4, 5)),
        (16, 128, 640, bfloat16, True, blocks(16, 64, 128, 4, 6)),
        (128, 64, 104, np.float32, False, blocks(64, 64, 32, 4, 3)),
        (100, 128, 160, np.float32, True, blocks(128, 128, 32, 8, 4)),
        (128, 128, 400, float8e4, True, blocks(128, 128, 128, 4, 3)),
        (70, 128, 256, float8e4, False, blocks(64, 128, 128, 4, 4)),
    ],
)
def test_matmul(backend, rng, m, n, k, dtype, k_major, config):
    a = make_random_integers(rng, (m, k), dtype)
    b = make_random_integers(rng, (n, k), dtype).T if k_major else make_random_integers(rng, (k, n), dtype)
    c = make_poisoned_array((m, n), bfloat16 if dtype == float8e4 else dtype)
    backend.launch(gemm.matmul, tiles(m, n, config), a, b, c, m, n, k, *strides(a), *strides(b), **config)
    assert_equal(c, np.matmul(*to_float64(a, b)))


@pytest.mark.backends("sm_80", "sm_90", "gpu", "gpu_as_80")
def test_matmul_on_two_warp_groups_with_a_ragged_end(backend, rng):
    """One group must not refill what the other reads. On a GPU, only a long run shows that."""
    m, k = (8192, 8200) if backend.is_gpu else (256, 520)
    a, b = make_random_integers(rng, (m, k), np.float16, 1), make_random_integers(rng, (k, m), np.float16, 1)
    c, config = make_poisoned_array((m, m), np.float16), blocks(128, 256, 64, 8, 3)
    backend.launch(gemm.matmul, tiles(m, m, config), a, b, c, m, m, k, *strides(a), *strides(b), **config)
    probe = make_random_integers(rng, (m, 2), np.float32, 1)
    assert_equal(c @ probe, a @ (b @ probe))


@pytest.mark.parametrize(("m", "n", "k"), [(128, 128, 192), (75, 140, 99)])
def test_matmul_alpha_beta(backend, rng, m, n, k):
    a, b, c = (make_random_integers(rng, shape, bfloat16) for shape in ((m, k), (n, k), (m, n)))
    alpha, beta, d = (
        make_random_integers(rng, m, np.float32),
        make_random_integers(rng, n, np.float32),
        make_poisoned_array((m, n), bfloat16),
    )
    config = blocks(64, 128, 64, 4, 4)
    arguments = a, b.T, c, d, alpha, beta, m, n, k, 1, k
    backend.launch(gemm.matmul_alpha_beta, tiles(m, n, config), *arguments, **config)
    assert_equal(d, alpha[:, None] * np.matmul(*to_float64(a, b.T)) + beta * c.astype(np.float64))


@pytest.mark.parametrize(("m", "n", "k"), [(256, 192, 128), (150, 136, 200)])
def test_matmul_descriptors(backend, rng, m, n, k):
    a, b, c = (
        make_random_integers(rng, (m, k), bfloat16),
        make_random_integers(rng, (n, k), bfloat16),
        make_poisoned_array((m, n), bfloat16),
    )
    backend.launch(gemm.matmul_descriptors, (2,), a, b, c, m, n, k, **blocks(128, 64, 64, 4, 3))
    assert_equal(c, np.matmul(*to_float64(a, b.T)))


@pytest.mark.parametrize("m", [128, 83])
def test_matmul_block_scaled(backend, rng, m):
    n, k, config = 256, 384, {"BM": 64, "BN": 128, "num_stages": 3}
    a, b, c = (
        make_random_integers(rng, (m, k), float8e4),
        make_random_integers(rng, (n, k), float8e4),
        make_poisoned_array((m, n), bfloat16),
    )
    sa, sb = (
        make_random_integers(rng, (m, k // 128), np.float32),
        make_random_integers(rng, (n // 128, k // 128), np.float32),
    )
    backend.launch(gemm.matmul_block_scaled, tiles(m, n, config), a, b, c, sa, sb, m, n, k, **config)
    a, b = to_float64(a, b)
    assert_equal(c, (a * sa.repeat(128, 1)) @ (b * sb.repeat(128, 0).repeat(128, 1)).T)


@pytest.mark.parametrize("m", [16, 5])
def test_matmul_int4(backend, rng, m):
    n, k = 128, 384
    a, scales = (
        make_random_integers(rng, (m, k), np.float16),
        make_random_integers(rng, (k // 128, n), np.float16),
    )
    words, c = rng.integers(-(2**31), 2**31, (k // 8, n), np.int32), make_poisoned_array((m, n), np.float16)
    backend.launch(gemm.matmul_int4, (n // 64, 1), a, words, scales, c, m, n, k, **blocks(16, 64, 128, 4, 4))
    nibbles = ((words[:, None] >> np.arange(0, 32, 4)[:, None]) & 15).reshape(k, n)
    assert_equal(c, np.matmul(*to_float64(a, (nibbles - 8) * scales.repeat(128, 0))))


def test_matmul_experts(backend, rng):
    t, n, k, config = 150, 128, 200, blocks(128, 64, 64, 4, 3)
    x, w, y = (
        make_random_integers(rng, (t, k), bfloat16),
        make_random_integers(rng, (2, n, k), bfloat16),
        make_poisoned_array((t, n), bfloat16),
    )
    owner = rng.integers(0, 2, t)
    tokens, experts = np.full((2, 128), t, np.int32), np.array([1, 0], np.int32)
    for slots, expert in zip(tokens, experts, strict=True):
        members = np.flatnonzero(owner == expert)
        slots[: len(members)] = members
    backend.launch(
        gemm.matmul_experts, tiles(256, n, config), x, w, y, tokens, experts, t, n, k, 256, **config
    )
    assert_equal(y, np.einsum("tk,tnk->tn", *to_float64(x, w[owner])))


def scale2(d):
    return math.log2(math.e) / math.sqrt(d)


def attention_weights(q, k, causal):
    """The softmax of the scores, and the base-2 logarithm of what it divides by."""
    q, k = to_float64(q, k)
    weights = np.exp(q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1]))
    weights = np.tril(weights) if causal else weights
    total = weights.sum(-1)
    return weights / total[..., None], np.log2(total)


@pytest.mark.parametrize(
    ("s", "d", "causal", "dtype", "config"),
    [
        (256, 128, False, bfloat16, {"BM": 128, "BN": 128, "num_warps": 8, "num_stages": 2}),
        (256, 128, True, bfloat16, {"BM": 128, "BN": 64, "num_warps": 8, "num_stages": 3}),
        (192, 64, False, bfloat16, {"BM": 128, "BN": 64, "num_warps": 4, "num_stages": 3}),
        (128, 128, False, float8e4, {"BM": 64, "BN": 64, "num_warps": 4, "num_stages": 3}),
    ],
)
def test_attention(backend, rng, s, d, causal, dtype, config):
    q, k, v = (normal(rng, 2, s, d, dtype=dtype) for _ in range(3))
    o, lse = make_poisoned_array((2, s, d), bfloat16), make_poisoned_array((2, s), np.float32)
    grid = cdiv(s, config["BM"]), 2
    backend.launch(attention.forward, grid, q, k, v, o, lse, s, scale2(d), d, causal, **config)
    p, expected = attention_weights(q, k, causal)
    assert_close(o, np.matmul(*to_float64(p, v)), 2**-3 if dtype == float8e4 else 2 * BF16_TOLERANCE)
    assert_close(lse, expected, 1e-3 if dtype == float8e4 else 1e-5)


@pytest.mark.parametrize(("d", "bm", "bn", "warps"), [(128, 128, 64, 8), (64, 64, 32, 4)])
def test_attention_backward(backend, rng, d, bm, bn, warps):
    s = 256
    q, k, v, do = (normal(rng, 1, s, d) for _ in range(4))
    dk, dv = make_poisoned_array((1, s, d), bfloat16), make_poisoned_array((1, s, d), bfloat16)
    p, lse = attention_weights(q, k, True)
    dp = np.matmul(*to_float64(do, v.swapaxes(1, 2)))
    delta = (p * dp).sum(-1)
    arguments = q, k, v, do, dk, dv, lse.astype(np.float32), delta.astype(np.float32), s, scale2(d), d, bm, bn
    backend.launch(attention.backward_kv, (s // bm, 1), *arguments, num_warps=warps)
    ds = p * (dp - delta[..., None]) / math.sqrt(d)
    assert_close(dk, np.matmul(*to_float64(ds.swapaxes(1, 2), q)), 4 * BF16_TOLERANCE)
    assert_close(dv, np.matmul(*to_float64(p.swapaxes(1, 2), do)), 4 * BF16_TOLERANCE)


def test_decode_paged(backend, rng):
    heads, group, d, page, per_seq = 2, 4, 128, 16, 12
    lengths = np.array([192, 1, 77], np.int32)
    q, o = normal(rng, 3, heads, group, d), make_poisoned_array((3, heads, group, d), bfloat16)
    k, v = (normal(rng, 3 * per_seq, page, heads, d) for _ in range(2))
    pages = rng.permutation(3 * per_seq).astype(np.int32).reshape(3, per_seq)
    arguments = q, k, v, o, pages, lengths, per_seq, scale2(d), heads, group, d, page
    backend.launch(attention.decode_paged, (3, heads), *arguments, BN=64)
    for seq, length in enumerate(lengths):
        keys, values = (cache[pages[seq]].reshape(-1, heads, d)[:length].swapaxes(0, 1) for cache in (k, v))
        p, _ = attention_weights(q[seq], keys, False)
        assert_close(o[seq], np.matmul(*to_float64(p, values)), 2 * BF16_TOLERANCE)


@pytest.mark.parametrize("s", [192, 150])
def test_linear_attention(backend, rng, s):
    q, k, v = (make_random_integers(rng, (2, s, 128), bfloat16, limit=1) for _ in range(3))
    o = make_poisoned_array((2, s, 128), bfloat16)
    backend.launch(attention.linear_chunked, (2, 2), q, k, v, o, s, 128, BV=64)
    q, k, v = to_float64(q, k, v)
    assert_equal(o, np.tril(q @ k.swapaxes(1, 2)) @ v)


@pytest.mark.parametrize("n", [4096, 3069, 1])
def test_add(backend, rng, n):
    x, y, z = normal(rng, n), normal(rng, n), make_poisoned_array(n, bfloat16)
    backend.launch(rows.add, (cdiv(n, 1024),), x, y, z, n, BLOCK=1024)
    assert_equal(z, np.add(*to_float64(x, y)))


@pytest.mark.parametrize(("n", "warps"), [(1024, 4), (781, 1), (20011, 16)])
def test_softmax(backend, rng, n, warps):
    x, y = normal(rng, 3, n), make_poisoned_array((3, n), bfloat16)
    backend.launch(rows.softmax, (3,), x, y, n, next_power_of_2(n), num_warps=warps)
    e = np.exp(x.astype(np.float64))
    assert_close(y, e / e.sum(1, keepdims=True), BF16_TOLERANCE)


def inverse_rms(x):
    return 1 / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6)


@pytest.mark.parametrize(("m", "n"), [(3, 5120), (37, 128), (5, 77)])
def test_rms_norm(backend, rng, m, n):
    x, w, y = normal(rng, m, n), normal(rng, n), make_poisoned_array((m, n), bfloat16)
    backend.launch(rows.rms_norm, (m,), x, w, y, n, 1e-6, next_power_of_2(n))
    x, w = to_float64(x, w)
    assert_close(y, x * inverse_rms(x) * w, BF16_TOLERANCE)


@pytest.mark.parametrize("n", [1024, 333])
def test_rms_norm_backward(backend, rng, n):
    m = 11
    x, w, dy = normal(rng, m, n), normal(rng, n), normal(rng, m, n)
    dx, dw = make_poisoned_array((m, n), bfloat16), make_poisoned_array((3, n), np.float32)
    backend.launch(rows.rms_norm_backward, (3,), x, w, dy, dx, dw, m, n, 1e-6, next_power_of_2(n))
    x, w, dy = to_float64(x, w, dy)
    unit = x * inverse_rms(x)
    assert_close(
        dx, inverse_rms(x) * (dy * w - unit * (dy * w * unit).mean(1, keepdims=True)), BF16_TOLERANCE
    )
    assert_close(dw.sum(0), (dy * unit).sum(0), 1e-5)


@pytest.mark.parametrize("n", [4096, 2503])
def test_cross_entropy(backend, rng, n):
    x, labels = normal(rng, 3, n), np.array([0, n - 1, 1234])
    loss, grad = make_poisoned_array(3, np.float32), make_poisoned_array((3, n), bfloat16)
    backend.launch(rows.cross_entropy, (3,), x, labels, loss, grad, n, BLOCK=1024, num_warps=8)
    p = np.exp(x.astype(np.float64))
    p /= p.sum(1, keepdims=True)
    assert_close(loss, -np.log(p[range(3), labels]), 1e-5)
    np.testing.assert_allclose(*to_float64(grad, p - (labels[:, None] == np.arange(n))), BF16_TOLERANCE)


def test_quantize_groups(backend, rng):
    x, q, scales = (
        normal(rng, 37, 128),
        make_poisoned_array((37, 128), float8e4),
        make_poisoned_array((37, 1), np.float32),
    )
    backend.launch(rows.quantize_groups, (37,), x, q, scales)
    x, q = to_float64(x, q)
    assert_close(scales, abs(x).max(1, keepdims=True) / 448, 1e-6)
    np.testing.assert_allclose(q, x / scales, rtol=2**-4, atol=2**-10)


def test_rotate_pairs(backend, rng):
    x, y = make_random_integers(rng, (5, 8, 64), bfloat16), make_poisoned_array((5, 8, 64), bfloat16)
    cos, sin = (make_random_integers(rng, (5, 1, 32), np.float32) for _ in range(2))
    backend.launch(rows.rotate_pairs, (5,), x, cos, sin, y, 8, 64)
    assert_equal(y, (x.astype(np.float64).view(np.complex128) * (cos + 1j * sin)).view(np.float64))


@pytest.mark.parametrize(("m", "n"), [(128, 64), (72, 200), (65, 33)])
def test_transpose(backend, rng, m, n):
    x, y = normal(rng, m, n), make_poisoned_array((n, m), bfloat16)
    backend.launch(rows.transpose, (cdiv(n, 64), cdiv(m, 64)), x, y, m, n, BLOCK=64)
    assert_equal(y, x.T)


@pytest.mark.parametrize("n", [2048, 100])
def test_recurrence(backend, rng, n):
    a, b = (
        make_random_integers(rng, (3, n), np.float32, limit=1),
        make_random_integers(rng, (3, n), np.float32),
    )
    h = make_poisoned_array((3, n), np.float32)
    backend.launch(rows.recurrence, (3,), a, b, h, n)
    for t in range(1, n):
        b[:, t] += a[:, t] * b[:, t - 1]
    assert_equal(h, b)

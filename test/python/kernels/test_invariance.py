"""A program's result bits do not depend on the grid, its index, addresses, num_warps or num_stages."""

from unittest import mock

import numpy as np
import pytest
from harness import EXECUTOR, assert_close, bfloat16, float8e4, make_poisoned_array
from tiles import block, store_dense

import tegula
import tegula.language as tl


@pytest.fixture(autouse=True)
def simulate_whole_gpu():
    with mock.patch("tegula.runtime.target._SIMULATED_SM_COUNT", 132):
        yield


def assert_same_bits(results):
    first, *others = results
    assert np.isfinite(first.astype(np.float64)).all()
    for index, other in enumerate(others):
        np.testing.assert_array_equal(other, np.broadcast_to(first, other.shape), f"launch {index + 1}")


@tegula.jit
def merge_moments(mean_a, square_a, count_a, mean_b, square_b, count_b):
    count, delta = count_a + count_b, mean_b - mean_a
    weight = count_b / count
    return mean_a + delta * weight, square_a + square_b + delta * delta * count_a * weight, count


@tegula.jit
def reduce_row(X, Y, Out, size, stride, KIND: tl.constexpr, BLOCK: tl.constexpr):
    """The fill is not zero, so the elements that the mask removes take part in the result."""
    offsets = tl.program_id(0) * stride + tl.arange(0, BLOCK)
    mask = tl.arange(0, BLOCK) < size
    x = tl.load(X + offsets, mask, 0.3).to(tl.float32)
    if KIND == "variance":
        _, result, _ = tl.reduce((x, tl.zeros_like(x), tl.zeros_like(x) + 1), 0, merge_moments)
    else:
        result = tl.sum(x * x + tl.arange(0, BLOCK) % 5 * 0.1 - 1.1)
    tl.store(Y + offsets, x, mask)
    tl.store(Out + tl.program_id(0), result)


def reduce_copies(backend, row, count, stride, kind, size, overlap=False, **options):
    storage = np.zeros(count * stride + 16, row.dtype)
    x, out = storage[16:].reshape(count, stride), make_poisoned_array(count, np.float32)
    x[:, : len(row)] = row
    y = storage if overlap else np.zeros_like(x)
    return out, backend.launch(reduce_row, (count,), x, y, out, len(row), stride, kind, size, **options)


@pytest.mark.backends("sm_80", "sm_90", "gpu", "gpu_as_80")
@pytest.mark.parametrize(
    ("length", "size", "dtype", "kind"),
    [
        (61, 64, np.float32, "sum"),
        (1001, 1024, bfloat16, "sum"),
        (1001, 1024, np.float32, "variance"),
        (8001, 8192, np.float32, "sum"),
        (16001, 16384, np.float16, "sum"),
        (40001, 49152, np.float16, "sum"),
    ],
    ids=str,
)
def test_reduction_ignores_alignment_and_warps(backend, rng, length, size, dtype, kind):
    row = rng.standard_normal(length).astype(dtype)
    launches = [(1, length + 7, {"num_warps": 1}), (3, length, {"num_warps": 4})]
    launches += [(8 if size <= 1024 else 2, length + 2, {"num_warps": 32}), (1, length, {"general": True})]
    results = [reduce_copies(backend, row, n, stride, kind, size, **how)[0] for n, stride, how in launches]
    assert_same_bits(results)
    assert_close(results[0], reduce_copies(EXECUTOR, row, 1, length, kind, size)[0], 1e-3)


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize("stride", [65528, 65521])
def test_long_row_gives_the_same_bits_streamed_held_and_kept(backend, rng, stride):
    row = rng.standard_normal(65521).astype(np.float16)
    streamed, compiled = reduce_copies(backend, row, 1, stride, "sum", 65536)
    assert "does not fit in registers" in compiled.explain()
    held, compiled = reduce_copies(backend, row, 1, stride, "sum", 65536, overlap=True)
    assert "does not fit in registers" not in compiled.explain()
    with mock.patch("tegula.runtime.target._SIMULATED_SM_COUNT", 2):
        kept, compiled = reduce_copies(backend, row, 300 if backend.is_gpu else 8, stride, "sum", 65536)
    assert "stay in shared memory" in compiled.explain()
    assert_same_bits([streamed, held, kept])


@pytest.mark.backends("sm_90", "gpu")
def test_packed_programs_give_the_same_bits(backend, rng):
    row = rng.standard_normal(256, np.float32)
    alone, _ = reduce_copies(backend, row, 1, 256, "sum", 256)
    with mock.patch("tegula.runtime.target._SIMULATED_SM_COUNT", 2):
        packed, compiled = reduce_copies(backend, row, 8192 if backend.is_gpu else 80, 256, "sum", 256)
    assert "share a CTA" in compiled.explain()
    assert_same_bits([alone, packed])


@tegula.jit
def combine_tile(
    X, Out, row_stride, column_stride, SHAPE: tl.constexpr, AXIS: tl.constexpr, KIND: tl.constexpr
):
    rows, columns = tl.arange(0, SHAPE[0])[:, None], tl.arange(0, SHAPE[1])[None, :]
    x = tl.load(X + rows * row_stride + columns * column_stride)
    store_dense(Out, tl.sum(x, AXIS) if KIND == "sum" else tl.cumsum(x, AXIS, KIND == "reverse"))


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize("kind", ["sum", "scan", "reverse"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(64, 32), (4, 600), (100, 6)], ids=str)
def test_tile_ignores_its_layout(backend, rng, shape, axis, kind):
    x = rng.standard_normal(shape, np.float32)
    unaligned = np.zeros((shape[0], shape[1] + 1), np.float32)[:, 1:]
    unaligned[:] = x

    def launch(where, array, **options):
        out = make_poisoned_array(shape[1 - axis] if kind == "sum" else shape, np.float32)
        strides = [stride // 4 for stride in array.strides]
        where.launch(combine_tile, (1,), array, out, *strides, shape, axis, kind, **options)
        return out

    launches = [(x, 1), (x, 8), (unaligned, 4), (np.asfortranarray(x), 16)]
    results = [launch(backend, array, num_warps=warps) for array, warps in launches]
    assert_same_bits(results)
    # The executor adds a sum's elements in the same order.
    assert_close(results[0], launch(EXECUTOR, x), 0 if kind == "sum" else 1e-5)


@tegula.jit
def accumulate(A, B, Out, size, INITIAL: tl.constexpr, KIND: tl.constexpr):
    """Every program computes the same values."""
    rows, inner = tl.arange(0, 16)[:, None], tl.arange(0, 128)
    total = tl.full((16, 64 if KIND == "dot" else 128), INITIAL, tl.float32)
    for start in range(0, size, 128):
        a = tl.load(A + rows * size + start + inner[None, :])
        if KIND == "dot":
            total += tl.dot(a, tl.load(B + tl.arange(0, 64)[None, :] * size + start + inner[:, None]))
        else:
            total += a.to(tl.float32) * 0.37
    store_dense(Out + tl.program_id(0) * total.numel, total)


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize(
    ("kind", "size", "initial", "split"),
    [("dot", 5248, 0.0, 3), ("dot", 3456, 0.7, 2), ("add", 16512, 0.7, 6), ("add", 1024, 0.7, 1)],
)
def test_loop_gives_the_same_bits_on_a_cluster_and_on_one_block(backend, rng, kind, size, initial, split):
    a, b = (rng.standard_normal((rows, size)).astype(np.float16) for rows in (16, 64))

    def launch(count, **options):
        out = make_poisoned_array((count, 16, 64 if kind == "dot" else 128), np.float32)
        return out, backend.launch(accumulate, (count,), a, b, out, size, initial, kind, **options)

    on_cluster, compiled = launch(1)
    assert compiled.metadata.num_ctas == split
    with mock.patch("tegula.runtime.target._SIMULATED_SM_COUNT", 1):
        on_block, compiled = launch(1001 if backend.is_gpu else 5, num_warps=2, num_stages=2)
    assert compiled.metadata.num_ctas == 1
    assert_same_bits([on_cluster, on_block, launch(1, general=True)[0]])
    wide = a.astype(np.float64)
    expected = wide @ b.astype(np.float64).T if kind == "dot" else 0.37 * wide.reshape(16, -1, 128).sum(1)
    assert_close(on_cluster[0], expected + initial, 1e-4)


@tegula.jit
def multiply_and_sum(A, B, C, Sums, M: tl.constexpr, N: tl.constexpr):
    product = tl.dot(tl.load(block(A, M, 128)), tl.load(block(B, N, 128)).T)
    store_dense(C, product)
    store_dense(Sums, tl.sum(product, 1))
    store_dense(Sums + M, tl.sum(product, 0))


@pytest.mark.backends("sm_80", "sm_90", "gpu", "gpu_as_80")
@pytest.mark.parametrize(
    "dtype", [np.float16, bfloat16, np.float32, float8e4], ids=lambda dtype: dtype.__name__
)
@pytest.mark.parametrize(("m", "n"), [(16, 64), (64, 16), (64, 64)])
def test_dot_ignores_warps(backend, rng, m, n, dtype):
    """One or two warps select mma.sync where more select WGMMA."""
    a, b = (rng.standard_normal((rows, 128)).astype(dtype) for rows in (m, n))
    results = []
    for warps in (1, 2, 8):
        out = make_poisoned_array(m * n + m + n, np.float32)
        backend.launch(multiply_and_sum, (1,), a, b, out, out[m * n :], m, n, num_warps=warps)
        results.append(out)
    assert_same_bits(results)


@tegula.jit
def divide_both_ways(X, Divisors, Out):
    x = tl.load(block(X, 64, 64))
    store_dense(Out, x / tl.load(Divisors + tl.arange(0, 64) * 64)[:, None])
    store_dense(Out + 4096, x / tl.load(block(Divisors, 64, 64)))


@pytest.mark.backends("gpu")
def test_shared_divisor_gives_the_same_bits(backend, rng):
    """The simulator rounds `div.full` correctly, so only a GPU can show this."""
    magnitudes = 2.0 ** np.r_[-140, -127, 125, 126, rng.integers(-20, 20, 60)][:, None]
    divisors = np.repeat(rng.uniform(1, 2, (64, 1)) * magnitudes, 64, 1).astype(np.float32)
    x, out = (
        (rng.uniform(-1, 1, (64, 64)) * magnitudes).astype(np.float32),
        make_poisoned_array((2, 64, 64), np.float32),
    )
    backend.launch(divide_both_ways, (1,), x, divisors, out)
    assert_same_bits(out)


@tegula.jit
def multiply_packed(A, W, C, depth):
    rows, columns, inner = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :], tl.arange(0, 64)
    total = tl.zeros((16, 64), tl.float32)
    for start in range(0, depth, 64):
        words = tl.load(W + ((start + inner) // 8)[:, None] * 64 + columns)
        weights = ((words >> (inner % 8 * 4)[:, None]) & 15).to(tl.float16) * 0.37
        total += tl.dot(tl.load(A + rows * depth + start + inner[None, :]), weights.to(tl.float16))
    store_dense(C, total)


@pytest.mark.backends("sm_80", "sm_90", "gpu", "gpu_as_80")
def test_packed_weights_ignore_how_they_are_loaded(backend, rng):
    a, words = rng.standard_normal((16, 256)).astype(np.float16), rng.integers(0, 2**31, (32, 64), np.int32)
    results = make_poisoned_array((3, 16, 64), np.float32)
    for result, options in zip(results, [{}, {"general": True}, {"num_warps": 1}], strict=True):
        backend.launch(multiply_packed, (1,), a, words, result, 256, **options)
    assert_same_bits(results)


@tegula.jit
def multiply_twice(A, B, V, C, row_stride, column_stride):
    scores = tl.dot(tl.load(block(A, 64, 64)), tl.load(block(B, 64, 64)).T) * 0.125
    v = tl.load(V + tl.arange(0, 64)[:, None] * row_stride + tl.arange(0, 32)[None, :] * column_stride)
    store_dense(C, tl.dot(scores.to(v.dtype), v))


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize("dtype", [np.float32, float8e4], ids=lambda dtype: dtype.__name__)
def test_chained_dots_ignore_strides(backend, rng, dtype):
    """The strides of V select the order along K within each instruction."""
    (a, b), v = rng.standard_normal((2, 64, 64)).astype(dtype), rng.standard_normal((64, 32)).astype(dtype)
    results = make_poisoned_array((2, 64, 32), np.float32)
    backend.launch(multiply_twice, (1,), a, b, v, results[0], 32, 1)
    backend.launch(multiply_twice, (1,), a, b, v.T.copy(), results[1], 1, 64)
    assert_same_bits(results)


@tegula.jit
def reduce_columns(X, Out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    x = tl.load(block(X, ROWS, COLUMNS)).to(tl.float32)
    _, squares, _ = tl.reduce((x, tl.zeros_like(x), tl.zeros_like(x) + 1), 0, merge_moments)
    store_dense(Out, squares)


@pytest.mark.backends("sm_89", "gpu")
@pytest.mark.parametrize(("shape", "warps"), [((128, 256), 16), ((128, 128), 32)], ids=str)
def test_ordered_column_reduction_fits_in_shared_memory(backend, rng, shape, warps):
    x, out = rng.standard_normal(shape).astype(np.float16), make_poisoned_array(shape[1], np.float32)
    backend.launch(reduce_columns, (1,), x, out, *shape, num_warps=warps)
    assert_close(out, x.astype(np.float64).var(0) * shape[0], 1e-5)

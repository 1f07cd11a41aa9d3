"""`tl.dot`: every operand type and orientation, awkward shapes, chains, and precision."""

import numpy as np
import pytest
from harness import (
    assert_close,
    assert_equal,
    bfloat16,
    float8e4,
    float8e5,
    make_poisoned_array,
    make_random_integers,
)
from tiles import block, load_dense, store_dense

import tegula
import tegula.language as tl


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@tegula.jit
def operand(X, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STORED: tl.constexpr):
    """A tile stored by rows, stored by columns, or stored by columns and transposed after the load."""
    if STORED == "rows":
        return tl.load(block(X, ROWS, COLUMNS))
    elif STORED == "columns":
        return tl.load(X + tl.arange(0, ROWS)[:, None] + tl.arange(0, COLUMNS)[None, :] * ROWS)
    else:
        return tl.load(block(X, COLUMNS, ROWS)).T


@tegula.jit
def one_dot(
    A,
    B,
    C,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    LHS: tl.constexpr = "rows",
    RHS: tl.constexpr = "rows",
    PRECISION: tl.constexpr = None,
):
    a, b = operand(A, M, K, LHS), operand(B, K, N, RHS)
    store_dense(C, tl.dot(a, b, input_precision=PRECISION, out_dtype=C.dtype.element_ty))


def multiply(backend, a, b, result, lhs="rows", rhs="rows", precision=None, **options):
    (m, k), n = a.shape, b.shape[1]
    a, b = (x.copy("C" if stored == "rows" else "F") for x, stored in ((a, lhs), (b, rhs)))
    c = make_poisoned_array((m, n), result)
    backend.launch(one_dot, (1,), a, b, c, m, n, k, lhs, rhs, precision, **options)
    return c


TYPES = {
    "fp16": (np.float16, np.float16, np.float32, None),
    "fp16-sum": (np.float16, np.float16, np.float16, None),
    "bf16": (bfloat16, bfloat16, np.float32, None),
    "tf32": (np.float32, np.float32, np.float32, "tf32"),
    "fp32": (np.float32, np.float32, np.float32, "ieee"),
    "fp64": (np.float64, np.float64, np.float64, None),
    "e4m3": (float8e4, float8e4, np.float32, None),
    "e5m2": (float8e5, float8e5, np.float32, None),
    "e4m3-e5m2": (float8e4, float8e5, np.float32, None),
    "int8": (np.int8, np.int8, np.int32, None),
}


def check_exact(backend, rng, types, m, n, k, *stored, **options):
    left, right, result, precision = TYPES[types]
    a, b = make_random_integers(rng, (m, k), left), make_random_integers(rng, (k, n), right)
    assert_equal(multiply(backend, a, b, result, *stored, precision=precision, **options), product(a, b))


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize(
    "stored",
    [("rows", "rows"), ("rows", "transposed"), ("columns", "columns"), ("transposed", "rows")],
    ids="-".join,
)
def test_types_and_orientations(backend, rng, types, stored):
    check_exact(backend, rng, types, 64, 32, 64, *stored)


@pytest.mark.parametrize(
    ("types", "m", "n", "k", "warps"),
    [
        ("fp16", 64, 8, 16, 4),
        ("fp16", 1, 1, 16, 4),
        ("fp16", 16, 16, 16, 32),
        ("fp16", 128, 32, 256, 32),
        ("fp16", 256, 64, 16, 1),
        ("bf16", 1, 64, 32, 2),
        ("bf16", 80, 24, 40, 4),
        ("bf16", 3, 5, 7, 1),
        ("int8", 64, 32, 32, 4),
        ("int8", 17, 9, 33, 8),
        ("tf32", 64, 1, 8, 4),
        ("e4m3", 96, 40, 48, 4),
        ("fp64", 5, 12, 3, 2),
    ],
)
def test_awkward_shapes(backend, rng, types, m, n, k, warps):
    check_exact(backend, rng, types, m, n, k, num_warps=warps)


@tegula.jit
def batched(A, B, C, BATCH: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    a, b = load_dense(A, (BATCH, M, K), BATCH * M * K), load_dense(B, (BATCH, K, N), BATCH * K * N)
    store_dense(C, tl.dot(a, b, input_precision="ieee"))


@pytest.mark.parametrize(
    ("dtype", "batch", "m"), [(np.float32, 4, 16), (np.float16, 2, 64), (bfloat16, 3, 16)]
)
def test_batches(backend, rng, dtype, batch, m):
    a, b = make_random_integers(rng, (batch, m, 32), dtype), make_random_integers(rng, (batch, 32, 16), dtype)
    c = make_poisoned_array((batch, m, 16), np.float32)
    backend.launch(batched, (1,), a, b, c, batch, m, 16, 32)
    assert_equal(c, product(a, b))


@tegula.jit
def chained(A, B, C, D):
    """A result that is cast, transposed and multiplied again, on either side."""
    a, b = tl.load(block(A, 64, 64)), tl.load(block(B, 64, 64))
    transposed = tl.dot(a, b).to(a.dtype).T
    store_dense(C, tl.dot(transposed, a))
    store_dense(D, tl.dot(b.T, transposed) + tl.dot(a, a.T))


@pytest.mark.parametrize(
    ("dtype", "warps"), [(np.float16, 2), (np.float16, 4), (np.float16, 8), (np.float32, 4)]
)
def test_dots_that_share_tiles(backend, rng, dtype, warps):
    a, b = make_random_integers(rng, (2, 64, 64), dtype)
    c, d = make_poisoned_array((2, 64, 64), np.float32)
    backend.launch(chained, (1,), a, b, c, d, num_warps=warps)
    assert_equal(c, product(product(a, b).T, a))
    assert_equal(d, product(b.T, product(a, b).T) + product(a, a.T))


@tegula.jit
def large_tile(A, B, C, K, DESCRIPTORS: tl.constexpr):
    acc = tl.zeros((128, 256), tl.float32)
    for k in range(0, K, 32):
        if DESCRIPTORS:
            a = tl.make_tensor_descriptor(A, [128, K], [K, 1], [128, 32]).load([0, k])
            b = tl.make_tensor_descriptor(B, [K, 256], [256, 1], [32, 256]).load([k, 0])
        else:
            a = tl.load(A + tl.arange(0, 128)[:, None] * K + k + tl.arange(0, 32)[None, :])
            b = tl.load(block(B + k * 256, 32, 256))
        acc = tl.dot(a, b, acc)
    store_dense(C, acc)


@pytest.mark.backends("executor", "sm_80", "sm_90", "gpu", "gpu_as_80")
@pytest.mark.parametrize("descriptors", [False, True])
@pytest.mark.parametrize("warps", [1, 2, 4, 8, 16])
def test_large_tf32_tile_at_any_warps(backend, rng, warps, descriptors):
    a, b = (
        make_random_integers(rng, (128, 192), np.float32),
        make_random_integers(rng, (192, 256), np.float32),
    )
    c = make_poisoned_array((128, 256), np.float32)
    backend.launch(large_tile, (1,), a, b, c, 192, descriptors, num_warps=warps, num_stages=4)
    assert_equal(c, product(a, b))


@pytest.mark.parametrize(("m", "n", "k"), [(64, 64, 32), (16, 8, 8), (3, 3, 3)])
def test_tf32_truncates_on_every_path(backend, rng, m, n, k):
    a = rng.uniform(1, 2, (m, k)).astype(np.float32)
    kept = (a.view(np.uint32) & ~np.uint32(0x1FFF)).view(np.float32)
    pick = np.eye(k, n, dtype=np.float32)
    assert_equal(multiply(backend, a, pick, np.float32), product(kept, pick))
    assert_equal(multiply(backend, pick.T, a.T, np.float32), product(kept, pick).T)


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("ieee", 2**-21), ("tf32x3", 2**-19), ("bf16x3", 2**-15)]
)
def test_precision_on_off_centre_data(backend, rng, precision, tolerance):
    a, b = rng.uniform(1, 2, (2, 64, 64)).astype(np.float32)
    assert_close(multiply(backend, a, b, np.float32, precision=precision), product(a, b), tolerance)


@tegula.jit
def long_sum(A, B, C, K, TERMS: tl.constexpr):
    acc = tl.zeros((64, 16), tl.float32)
    for k in range(0, K, 128):
        a, b = tl.load(block(A + k * 64, 64, 128)), tl.load(block(B + k * 16, 16, 128)).T
        if TERMS is None:
            acc += tl.dot(a, b)
        else:
            acc = tl.dot(a, b, acc, max_num_imprecise_acc=TERMS)
    store_dense(C, acc)


@pytest.mark.parametrize("terms", [None, 32, 128])
def test_promoted_fp8_sums_stay_accurate(backend, rng, terms):
    """Summed in Hopper's tensor cores alone, this loses several percent."""
    a, b = (rng.uniform(0.5, 2, (128, rows, 128)).astype(float8e4) for rows in (64, 16))
    c = make_poisoned_array((64, 16), np.float32)
    backend.launch(long_sum, (1,), a, b, c, 16384, terms)
    assert_close(c, product(a, b.swapaxes(1, 2)).sum(0), 2**-10)


@tegula.jit
def operand_as_accumulator(A, B, C):
    b = tl.load(block(B, 40, 64), tl.arange(0, 64) < 50, other=-2)
    store_dense(C, tl.dot(tl.load(block(A, 40, 40)), b, b.to(tl.int32)))


def test_padding_of_an_operand_and_of_the_accumulator(backend, rng):
    """Both hold the constant zero, which must not put them in one register."""
    a, b, c = (
        make_random_integers(rng, (40, 40), np.int8),
        make_random_integers(rng, (40, 64), np.int8),
        make_poisoned_array((40, 64), np.int32),
    )
    backend.launch(operand_as_accumulator, (1,), a, b, c)
    b[:, 50:] = -2
    assert_equal(c, product(a, b) + b)


def test_each_wgmma_has_descriptor_registers_of_its_own():
    """ptxas 13.3 to 13.5 delete WGMMAs whose descriptors are built in reused registers."""
    arrays = tl.float16, tl.float16, tl.float32
    ptx = one_dot.warmup(*arrays, 64, 32, 64, target="sm_90", kernel_config={"threads": 128}).asm["ptx"]
    assert ptx.count("wgmma.mma_async") == ptx.count(".reg .b64 left, right;") == 4

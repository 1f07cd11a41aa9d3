"""Hints never make a valid kernel fail to compile, and what cannot fit says why."""

import itertools

import numpy as np
import pytest
from harness import assert_equal, bfloat16, float8e4, make_poisoned_array, make_random_integers
from tiles import block, store_dense

import tegula
import tegula.language as tl


@tegula.jit
def matmul(A, B, C, K, sam, sak, sbk, sbn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), C.dtype.element_ty)
    for start in range(0, K, BK):
        ks = start + tl.arange(0, BK)
        a = tl.load(A + rows * sam + ks[None, :] * sak, ks[None, :] < K)
        acc = tl.dot(a, tl.load(B + ks[:, None] * sbk + columns * sbn, ks[:, None] < K), acc)
    store_dense(C, acc)


SHARED_BYTES = {"sm_80": 163 << 10, "sm_86": 99 << 10, "sm_90": 227 << 10}
TYPES = [(np.float16, "f4"), (bfloat16, "f4"), (np.float32, "f4"), (float8e4, "f4"), (np.int8, "i4")]
TILES = [(16, 16, 32), (64, 8, 32), (32, 128, 64), (128, 64, 128), (48, 24, 40)]


@pytest.mark.parametrize(("types", "tile"), list(itertools.product(TYPES, TILES)), ids=str)
def test_any_hints_compile_and_fit(types, tile):
    """Each pair of a type and a tile takes the next choice of everything else."""
    case_index = TYPES.index(types) * len(TILES) + TILES.index(tile)
    target, warps, stages = (
        list(SHARED_BYTES)[case_index % 3],
        1 << case_index // 2 % 6,
        (1, 2, 3, 4, 5, 8, 50)[case_index % 7],
    )
    x, c = np.zeros((256, 256), types[0]), np.zeros(tile[:2], types[1])
    strides = [(256, 1), (1, 256)]
    arguments = x, x, c, 256, *strides[case_index % 2], *strides[case_index // 2 % 2], *tile
    kernel = matmul.warmup(*arguments, grid=(1,), target=target, num_warps=warps, num_stages=stages)
    assert kernel.asm["cubin"].startswith(b"\x7fELF")
    assert kernel.metadata.shared <= SHARED_BYTES[target]


@tegula.jit
def three_wide_loads(X, Y):
    total = tl.load(block(X, 4, 65536)) + tl.load(block(X + 1, 4, 65536)) * tl.load(block(X + 2, 4, 65536))
    store_dense(Y, total)


@pytest.mark.backends("executor", "sm_90", "gpu")
def test_very_wide_tile(backend, rng):
    x, y = make_random_integers(rng, 2**18 + 2, np.float32), make_poisoned_array(2**18, np.float32)
    backend.launch(three_wide_loads, (1,), x, y)
    assert_equal(y, x[:-2] + x[1:-1] * x[2:])


def test_tile_that_cannot_fit_lists_its_buffers():
    x = np.zeros((2048, 2048), np.float32)
    with pytest.raises(tegula.OutOfResources, match=r"test_limits\.py:\d+"):
        matmul.warmup(x, x, x, 2048, 2048, 1, 2048, 1, 64, 64, 2048, grid=(1,), target="sm_90")

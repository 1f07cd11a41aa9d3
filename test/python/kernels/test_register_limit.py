"""`maxnreg` limits the registers of every thread, whichever schedule the kernel gets."""

import re

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl


def get_peak_register_count(kernel):
    """A warp-specialized kernel raises its consumers' count after it has started."""
    return max([kernel.n_regs, *map(int, re.findall(r"setmaxnreg\S* (\d+)", kernel.ptx))])


@tegula.jit
def multiply(A, B, C, K, BN: tl.constexpr):
    rows, columns, inner = tl.arange(0, 128)[:, None], tl.arange(0, BN)[None, :], tl.arange(0, 64)
    total = tl.zeros((128, BN), tl.float32)
    for start in range(0, K, 64):
        left = tl.load(A + rows * K + start + inner[None, :])
        total += tl.dot(left, tl.load(B + (start + inner[:, None]) * BN + columns))
    tl.store(C + rows * BN + columns, total)


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize(("width", "limit"), [(128, 42), (128, 100), (128, 128), (256, 128), (256, 203)])
def test_limit_in_a_warp_specialized_matmul(backend, rng, width, limit):
    a, b = (
        make_random_integers(rng, (128, 128), np.float16),
        make_random_integers(rng, (128, width), np.float16),
    )
    c = make_poisoned_array((128, width), np.float32)
    kernel = backend.launch(multiply, (1,), a, b, c, 128, width, maxnreg=limit)
    assert get_peak_register_count(kernel) <= limit
    assert_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@tegula.jit
def center_rows(X, Y, size, BLOCK: tl.constexpr):
    row, total = tl.program_id(0) * size, tl.zeros((BLOCK,), tl.float32)
    for start in range(0, size, BLOCK):
        total += tl.load(X + row + start + tl.arange(0, BLOCK))
    mean = tl.sum(total) / size
    for start in range(0, size, BLOCK):
        index = row + start + tl.arange(0, BLOCK)
        tl.store(Y + index, tl.load(X + index) - mean)


@pytest.mark.parametrize(("block_size", "limit"), [(16384, 32), (32768, 255)])
def test_limit_in_a_large_block(block_size, limit):
    arguments = tl.float32, tl.float32, 32768, block_size
    kernel = center_rows.warmup(*arguments, grid=(1024,), target="sm_90", maxnreg=limit, num_warps=32)
    declared_limit = int(re.search(r"\.maxnreg (\d+)", kernel.ptx)[1])
    assert kernel.n_regs <= declared_limit <= min(limit, 65536 // (32 * kernel.metadata.num_warps))

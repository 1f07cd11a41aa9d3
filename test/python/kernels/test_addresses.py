"""Addresses do not wrap at 32 bits, and any grid launches."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_sparse_zeros

import tegula
import tegula.language as tl

ROW, STRIDE = 524_288, 4096


@pytest.fixture
def huge():
    return make_sparse_zeros((ROW + 8) * STRIDE).reshape(-1, STRIDE)


@tegula.jit
def fill(X, first, n, BLOCK: tl.constexpr):
    at = (first + tl.program_id(0)) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + at, 1, at < n)


def test_offsets_and_their_mask(backend, huge):
    backend.launch(fill, (4,), huge, 2**21 - 1, 2**31 + 1500, 1024)
    assert_equal(huge.ravel()[2**31 - 2048 :][:8192], np.repeat([0, 1, 0], [1024, 2524, 4644]))


@tegula.jit
def sum_rows(X, Out, Hashes, first, count, stride):
    columns, total = tl.arange(0, 64), tl.zeros((64,), tl.int32)
    start = first * stride
    for row in range(first, first + count):
        total += tl.load(X + start + columns) + tl.load(X + row * stride + 64 + columns)
        start += stride
    tl.store(Out + columns, total)
    tl.store(Hashes, start)
    tl.store(Hashes + 1, start % 1000)


def test_loops_widen_and_other_uses_wrap(backend, rng, huge):
    rows = huge[ROW - 2 : ROW + 3, :128]
    rows[:] = rng.integers(-9, 9, rows.shape)
    out, hashes = make_poisoned_array(64, np.int32), make_poisoned_array(2, np.int64)
    backend.launch(sum_rows, (1,), huge, out, hashes, ROW - 2, 5, STRIDE)
    assert_equal(out, rows.reshape(10, 64).sum(0))
    wrapped = (ROW + 3) * STRIDE - 2**32
    assert_equal(hashes, [wrapped, np.fmod(wrapped, 1000)])


@tegula.jit
def constant_strides(X, Out, PAGES: tl.constexpr, STRIDE: tl.constexpr):
    """The constants' product alone exceeds 32 bits."""
    layer = tl.program_id(0)
    tl.store(Out + layer, tl.load(X + layer * PAGES * STRIDE))
    fixed = PAGES + 1
    tl.store(Out + 2, tl.load(X + fixed * STRIDE), layer == 0)


def test_folding_constants_does_not_wrap_addresses(backend, huge):
    huge[[0, ROW, ROW + 1], 0] = 3, 4, 5
    out = make_poisoned_array(3, np.int8)
    backend.launch(constant_strides, (2,), huge, out, ROW, STRIDE)
    assert_equal(out, [3, 4, 5])


@tegula.jit
def mark(X):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    tl.store(X + (z * tl.num_programs(1) + y) * tl.num_programs(0) + x, x + 3 * y + 5 * z)


@pytest.mark.backends("executor", "sm_90", "gpu")
@pytest.mark.parametrize("grid", [(3, 4, 5), (1, 65_537, 1), (1, 1, 65_537)], ids=str)
def test_any_grid(backend, grid):
    marks = make_poisoned_array(grid[::-1], np.int32)
    backend.launch(mark, grid, marks, num_warps=1)
    z, y, x = np.indices(marks.shape)
    assert_equal(marks, x + 3 * y + 5 * z)


@pytest.mark.gpu
def test_filling_billions_of_elements():
    import torch

    n = 3_270_000_001
    x = torch.zeros(n + 1024, dtype=torch.float16, device="cuda")
    fill[(tegula.cdiv(n, 1024),)](x, 0, n, 1024)
    assert x[:n].min() == 1
    assert x[n:].max() == 0


@pytest.mark.gpu
def test_billions_of_programs():
    import torch

    marks = torch.zeros(1024, 1024, 2048, dtype=torch.uint8, device="cuda")
    mark[(2048, 1024, 1024)](marks, num_warps=1)
    z, y, x = (torch.arange(size, device="cuda").to(torch.uint8) for size in marks.shape)
    assert torch.equal(marks, x + 3 * y[:, None] + 5 * z[:, None, None])

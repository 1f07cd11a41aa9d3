"""Flat indices that are split with `//` and `%`, as generated kernels write them."""

import numpy as np
import pytest
from harness import assert_equal

import tegula
import tegula.language as tl


@tegula.jit
def split_flat_index(Quotients, Remainders, start, divisor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Quotients + offsets, (start + offsets) // divisor)
    tl.store(Remainders + offsets, (start + offsets) % divisor)


@pytest.mark.parametrize(("start", "divisor"), [(0, 48), (32, 6), (3, 16), (-512, 16), (0, -16), (0, 49)])
def test_quotients_and_remainders_truncate(backend, start, divisor):
    quotients, remainders = np.empty((2, 1024), np.int32)
    backend.launch(split_flat_index, (2,), quotients, remainders, start, divisor, 512, num_warps=1)
    dividends = start + np.arange(1024)
    assert_equal(remainders, np.fmod(dividends, divisor))
    assert_equal(quotients, (dividends - np.fmod(dividends, divisor)) // divisor)


@tegula.jit
def permute(X, Y, ROWS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """[batch, row, column] to [batch, column, row], on a grid whose axis 1 may spill into axis 2."""
    lines = (tl.program_id(1) + tl.program_id(2) * tl.num_programs(1)) * BLOCK + tl.arange(0, BLOCK)[:, None]
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    x = tl.load(X + lines % WIDTH + WIDTH * rows + ROWS * WIDTH * (lines // WIDTH), rows < ROWS)
    tl.store(Y + rows + ROWS * lines, x, rows < ROWS)


@pytest.mark.parametrize(("rows", "width"), [(49, 48), (32, 49)])
def test_permutations(backend, rng, rows, width):
    x = rng.standard_normal((64, rows, width)).astype(np.float16)
    y = np.empty((64, width, rows), np.float16)
    backend.launch(permute, (tegula.cdiv(rows, 32), width, 2), x, y, rows, width, 32)
    assert_equal(y, x.transpose(0, 2, 1))


def test_an_index_over_two_grid_axes_loads_vectors():
    x = np.empty((64, 49, 48), np.float16)
    kernel = permute.warmup(
        x, np.empty_like(x), 49, 48, 32, grid=(2, 48, 2), target="sm_90", kernel_config={"threads": 128}
    )
    assert "ld.global.v4.b32" in kernel.asm["ptx"]
    assert "div.s64" not in kernel.asm["ptx"]

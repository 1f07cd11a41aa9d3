"""Slices of one array need no ordering where a program keeps them apart, and keep it where they meet."""

import numpy as np
import pytest
from harness import assert_equal, make_random_integers

import tegula
import tegula.language as tl

ROWS, PITCH = 16, 1024


@tegula.jit
def along_rows(X, Y, n, pitch, HOW: tl.constexpr):
    if HOW == "tiles":
        for first in range(0, 16, 4):
            columns = tl.arange(0, 512)[None, :]
            at = (first + tl.arange(0, 4)[:, None]) * pitch + columns
            tl.store(Y + at, tl.load(X + at, columns < n) + 1, columns < n)
    else:
        for row in range(1 if HOW == "own row" else 16):
            for start in range(0, n, 256):
                columns = start + tl.arange(0, 256)
                at = (tl.program_id(0) if HOW == "own row" else row) * pitch + columns
                tl.store(Y + at, tl.load(X + at, columns < n) + 1, columns < n)


@pytest.mark.parametrize("how", ["own row", "all rows", "tiles"])
def test_each_launch_gets_the_ordering_that_its_slices_need(backend, rng, how):
    """One kernel object, so that a variant for disjoint slices must refuse the others."""
    n, tall, wide = 300, 4 if how == "tiles" else 1, 512 if how == "tiles" else 256
    rows = 1 if how == "own row" else ROWS
    for shift in (300, -300, 724, 296, -296, 728, PITCH + 4, PITCH + 300):
        whole = make_random_integers(rng, (ROWS + 3) * PITCH, np.int32, 99)
        expected = whole.copy()
        for first in range(0, rows, tall):
            for start in range(0, n, wide):
                at = PITCH * (1 + first + np.arange(tall)[:, None]) + np.arange(start, min(start + wide, n))
                expected[at + shift] = expected[at] + 1
        x, y = whole[PITCH:], whole[PITCH + shift :]
        compiled = backend.launch(along_rows, (1,), x, y, n, PITCH, how, num_warps=2)
        assert_equal(whole, expected)
        if shift == 300 and not backend.is_executor:
            assert "earlier store" not in compiled.explain()

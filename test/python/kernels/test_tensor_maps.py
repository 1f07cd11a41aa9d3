"""On a GPU, these check the two properties of TMA that Conversion/Tma.cpp depends on."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl


@tegula.jit
def multiply(A, B, C, row_count, K):
    rows, columns, inner = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        left = tl.load(A + rows * K + start + inner[None, :], rows < row_count)
        total += tl.dot(left, tl.load(B + (start + inner[:, None]) * 128 + columns))
    tl.store(C + rows * 128 + columns, total)


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize("row_count", [0, 3, 128])
@pytest.mark.parametrize("order", [1, -1], ids=["ascending", "descending"])
def test_operands_on_either_side_of_the_base_address(backend, rng, order, row_count):
    a, b = make_random_integers(rng, (2, 128, 128), np.float16)[::order]
    c = make_poisoned_array((128, 128), np.float32)
    kernel = backend.launch(multiply, (1,), a, b, c, row_count, 128)
    assert kernel.metadata.tensor_maps > 0
    assert_equal(c, np.where(np.arange(128)[:, None] < row_count, a, 0).astype(np.float32) @ b)

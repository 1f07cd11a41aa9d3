"""An unrolled chain of dots needs the shared memory of two steps, however long it is."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl


@tegula.jit
def multiply_unrolled(A, B, C, repeat_count, K: tl.constexpr, BK: tl.constexpr, FORM: tl.constexpr):
    index, inner = tl.arange(0, 128), tl.arange(0, BK)
    even, odd = tl.zeros((128, 128), tl.float32), tl.zeros((128, 128), tl.float32)
    for _ in range(repeat_count if FORM == "in a loop" else 1):
        for start in tl.static_range(0, K, BK):
            left = tl.load(A + index[:, None] * K + start + inner[None, :])
            right = tl.load(B + (start + inner[:, None]) * 128 + index[None, :])
            if FORM == "two accumulators" and start // BK % 2:
                odd = tl.dot(left, right, odd)
            else:
                even += tl.dot(left + 0 if FORM == "computed operand" else left, right)
    tl.store(C + index[:, None] * 128 + index[None, :], even + odd)


@pytest.mark.backends("sm_80", "sm_90", "gpu")
@pytest.mark.parametrize(
    ("form", "step_size", "step_count"),
    [
        ("plain", 64, 10),
        ("plain", 256, 3),
        ("two accumulators", 64, 10),
        ("computed operand", 64, 16),
        ("in a loop", 64, 10),
    ],
)
def test_unrolled_matmul_fits_shared_memory(backend, rng, form, step_size, step_count):
    size = step_size * step_count
    a, b = (
        make_random_integers(rng, (128, size), np.float16),
        make_random_integers(rng, (size, 128), np.float16),
    )
    c = make_poisoned_array((128, 128), np.float32)
    backend.launch(multiply_unrolled, (1,), a, b, c, 1, size, step_size, form)
    assert_equal(c, a.astype(np.float32) @ b.astype(np.float32))

"""Operations that keep a narrow type, with Python numbers converted to it."""

import numpy as np
import pytest
from harness import assert_equal, bfloat16, float8e5

import tegula
import tegula.language as tl

FLOAT_TYPES = [np.float16, bfloat16, float8e5, np.float32]


@tegula.jit
def select_and_compare(X, Y):
    index = tl.arange(0, 256)
    x = tl.load(X + index)
    results = (
        tl.maximum(x, 0.1),
        tl.minimum(x, -x, tl.PropagateNan.ALL),
        tl.clamp(x, -1, 0.1),
        x == 0.1,
        tl.max(x, 0, return_indices=True)[0],
    )
    for row, result in enumerate(results):
        tl.store(Y + row * 256 + index, result)


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_numbers_take_the_type_of_the_tensor(backend, rng, dtype):
    x = np.concatenate([[0.1, np.nan], rng.normal(size=254)]).astype(dtype)
    y = np.zeros((5, 256), np.float32)
    backend.launch(select_and_compare, (1,), x, y)
    x, tenth = x.astype(np.float32), np.float32(x[0])
    clamped = np.fmin(np.fmax(x, -1), tenth)
    assert_equal(y, [np.fmax(x, tenth), -abs(x), clamped, x == tenth, np.full(256, np.nanmax(x))])


@tegula.jit
def negate(X):
    pointers = X + tl.arange(0, 512)
    tl.store(pointers, -tl.load(pointers))


@pytest.mark.parametrize("dtype", [*FLOAT_TYPES, np.float64])
def test_negation_flips_the_sign_of_zero(backend, dtype):
    values = np.resize([0.0, -0.0, 1.5, -np.inf], 512)
    x = values.astype(dtype)
    backend.launch(negate, (1,), x)
    assert x.tobytes() == (-values).astype(dtype).tobytes()


def test_an_integer_that_is_out_of_range_widens_a_comparison():
    assert tegula.evaluate(lambda: tl.full((1,), 100, tl.int8) < 300) == [True]
    assert tegula.evaluate(lambda: tl.maximum(tl.full((1,), 100, tl.uint8), 300)) == [300]


def test_a_bfloat16_scan_rounds_each_result_once():
    assert tegula.evaluate(lambda: tl.cumsum(tl.full((1024,), 1, tl.bfloat16))[-1]) == 1024


@tegula.jit
def copy_block(descriptor, Y):
    tl.store(Y + tl.arange(0, 4), descriptor.load([0]))


def test_a_descriptor_rounds_to_tf32(backend):
    x = np.array([1 + 2**-11, 1 + 3 * 2**-11, np.nan, -np.inf], np.float32)
    for rounds, expected in ((False, x), (True, [1, 1 + 2**-9, np.nan, -np.inf])):
        y = np.zeros(4, np.float32)
        descriptor = tegula.TensorDescriptor.from_tensor(x, [4], round_f32_to_tf32=rounds)
        backend.launch(copy_block, (1,), descriptor, y)
        assert_equal(y, expected)


@tegula.jit
def multiply_with_smallest_scale(Y):
    x, scales = tl.full((16, 32), 2.0**100, tl.bfloat16), tl.zeros((16, 1), tl.uint8)
    product = tl.dot_scaled(x, scales, "bf16", tl.full((32, 16), 1, tl.bfloat16), None, "bf16")
    tl.store(Y, tl.max(product))


def test_a_scale_of_zero_is_a_power_of_two(backend):
    y = np.zeros(1, np.float32)
    backend.launch(multiply_with_smallest_scale, (1,), y)
    assert_equal(y, 32 * 2.0**-27)

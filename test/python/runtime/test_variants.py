"""Variants and their guards are bounded, and `do_not_specialize` holds."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl
from tegula import _C


def add_vectors(Left, Right, Target, size, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = index < size
    tl.store(Target + index, tl.load(Left + index, mask=mask) + tl.load(Right + index, mask=mask), mask=mask)


def multiply(A, B, C, row_count, K: tl.constexpr):
    rows, columns = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 64)
    total = tl.zeros((128, 64), tl.float32)
    for start in range(0, K, 64):
        left = tl.load(A + rows * K + start + columns[None, :], rows < row_count)
        total += tl.dot(left, tl.load(B + (start + columns[:, None]) * 64 + columns[None, :]))
    tl.store(C + rows * 64 + columns[None, :], total, rows < row_count)


def sum_rows(X, Y, row_stride, size):
    total = tl.zeros((1024,), tl.float32)
    for start in range(0, size, 1024):
        index = start + tl.arange(0, 1024)
        total += tl.load(X + tl.program_id(0) * row_stride + index, index < size)
    tl.store(Y + tl.program_id(0), tl.sum(total))


def count_variants(kernel, launches):
    return len({id(kernel.warmup(*arguments, grid=grid, target="sm_90")) for grid, arguments in launches})


SIZES = (1, 2, 16, 17, 1000, 4096, 2**17 + 8, 2**22)


def test_unspecialized_size_and_its_grid_compile_once():
    kernel = tegula.jit(add_vectors, do_not_specialize=["size"])
    launches = [((tegula.cdiv(size, 128),), (*[tl.bfloat16] * 3, size, 128)) for size in SIZES]
    assert count_variants(kernel, launches) == 1


def test_unspecialized_row_count_of_a_matmul_compiles_once():
    kernel = tegula.jit(multiply, do_not_specialize=[3])
    launches = [
        ((tegula.cdiv(size, 128),), (tl.float16, tl.float16, tl.float32, size, 256)) for size in SIZES
    ]
    assert count_variants(kernel, launches) == 1


def test_unspecialized_stride_and_loop_bound_compile_once():
    kernel = tegula.jit(sum_rows, do_not_specialize=["row_stride", "size"])
    launches = [((2**22 // size,), (tl.float32, tl.float32, size, size)) for size in SIZES]
    assert count_variants(kernel, launches) == 1


@pytest.mark.parametrize("option", ["do_not_specialize", "do_not_specialize_on_alignment"])
def test_unspecialized_alignment_compiles_once(backend, rng, option):
    kernel = tegula.jit(add_vectors, **{option: ["Left", "size"]})
    left, right, results = (
        make_random_integers(rng, 1040, np.float16),
        make_random_integers(rng, 1024, np.float16),
        [],
    )
    for start, size in ((0, 1024), (1, 1023), (4, 1000), (2, 512)):
        target = make_poisoned_array(1024, np.float16)
        results.append(backend.launch(kernel, (1,), left[start:], right, target, size, 1024))
        assert_equal(target, np.where(np.arange(1024) < size, left[start : start + 1024] + right, np.nan))
    assert all(result is results[0] for result in results)


def test_variants_have_distinct_code(backend, rng):
    kernel, results = tegula.jit(add_vectors), []
    left, right = make_random_integers(rng, 1032, np.float16), make_random_integers(rng, 1032, np.float16)
    for first, second, third in ((0, 1, 1), (1, 0, 1), (1, 1, 0), (1, 1, 1), (0, 0, 0), (0, 1, 1)):
        target = make_poisoned_array(1032, np.float16)[third:]
        results.append(backend.launch(kernel, (1,), left[first:], right[second:], target, 1000, 1024))
        assert_equal(target[:1000], left[first:][:1000] + right[second:][:1000])
    code = {result.asm["tile" if backend.is_executor else "ptx"] for result in results}
    assert len(set(map(id, results))) == len(code)


@tegula.jit
def double_arrays(arrays, size):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    for array in arrays:
        tl.store(array + index, tl.load(array + index, mask=index < size) * 2, mask=index < size)


@pytest.mark.parametrize("is_one_buffer", [False, True])
def test_guard_count_is_linear_in_argument_count(is_one_buffer):
    arrays = tuple(np.zeros((100, 1024), np.float32)) if is_one_buffer else (tl.float32,) * 100
    kernel = double_arrays.warmup(arrays, 1000, grid=(8,), target="sm_90")
    assert len(kernel.record["plan"]["guards"]) <= 10 * 100


def test_arguments_past_the_guard_budget_may_alias(backend):
    arrays = [np.ones(129, np.int32) for _ in range(40)]
    backend.launch(double_arrays, (1,), tuple(arrays), 128)
    backend.launch(double_arrays, (1,), (*arrays[:39], arrays[38][1:]), 128)
    assert_equal(arrays[38], [4, *[8] * 127, 2])


def get_sample(kernel, grid, *arguments):
    prepared = kernel.prepare(grid, arguments, {}, "sm_90")
    return prepared.get_variant_set("sm_90"), prepared.sample


def test_fact_that_the_code_does_not_rely_on_is_only_a_hint():
    kernel, array = tegula.jit(add_vectors), np.zeros((3, 1040), np.float16)
    aligned, unaligned = (*[tl.float16] * 3, 1024, 128), (*array[:, 1:], 1023, 128)
    _, aligned_sample = get_sample(kernel, (8,), *aligned)
    _, unaligned_sample = get_sample(kernel, (8,), *unaligned)
    assert kernel.warmup(*unaligned, grid=(8,), target="sm_90").match(aligned_sample) == _C.Match.VALID
    assert kernel.warmup(*aligned, grid=(8,), target="sm_90").match(unaligned_sample) == _C.Match.INVALID


def test_fallback_is_vectorized_and_valid_at_every_size_of_its_key():
    kernel, array = tegula.jit(add_vectors), np.zeros(1040, np.float16)
    variants, sample = get_sample(kernel, (4,), *[tl.float16] * 3, 4096, 1024)
    fallback = variants.get_fallback_variant(sample)
    assert "ld.global.v" in fallback.ptx
    aliased = [array[-array.ctypes.data % 16 // 2 :]] * 3
    for grid, arrays, size in (((4,), aliased, 16), ((2**31 - 1, 2**20), [tl.float16] * 3, 2**31 - 16)):
        assert fallback.match(get_sample(kernel, grid, *arrays, size, 1024)[1]) == _C.Match.VALID


def test_loop_that_is_too_short_for_chunks_is_guarded_both_ways():
    """Whether the loop is chunked decides its rounding."""
    kernel, sizes = tegula.jit(sum_rows), (2**12, 2**22)
    launches = [(tl.float32, tl.float32, size, size) for size in sizes]
    for arguments, other in (launches, reversed(launches)):
        variant = kernel.warmup(*arguments, grid=(1024,), target="sm_90")
        assert variant.match(get_sample(kernel, (1024,), *other)[1]) == _C.Match.INVALID

"""Indices are exact and hashes wrap, whatever the arrays' sizes, the options and the backend."""

import re

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_sparse_zeros

import tegula
import tegula.language as tl

LANES = np.arange(128)
LANES32 = LANES.astype(np.int32)


@pytest.fixture(params=["small", "general", "large"])
def launch(request, backend):
    """Launches a kernel whose last argument is an array that it only marks, small or over 2^31 bytes."""
    marker = make_sparse_zeros(2**31 + 4096 if request.param == "large" else 4096)

    def launch_with_marker(kernel, grid, *arguments, **keywords):
        backend.launch(kernel, grid, *arguments, marker, general=request.param == "general", **keywords)

    return launch_with_marker


@tegula.jit
def load_by_flat_index(Table, Target, first_block, divisor, Marker, FORM: tl.constexpr):
    lanes = tl.arange(0, 128)
    index = (first_block + tl.program_id(0)) * 128 + lanes
    if FORM == "remainder":
        offsets = index % divisor
    elif FORM == "quotient":
        offsets = index // (divisor * 2**20)
    elif FORM == "both":
        offsets = index // divisor % divisor
    elif FORM == "right_shift":
        offsets = index >> 24
    elif FORM == "left_shift":
        offsets = ((first_block << 7) + lanes) % divisor
    elif FORM == "minimum":
        offsets = tl.minimum(index, divisor)
    else:
        start = 0
        for _ in range(128):
            start += first_block
        offsets = (start + lanes) % divisor
    tl.store(Target + lanes, tl.load(Table + offsets))
    tl.store(Marker, 1)


FLAT_INDEX_FORMS = {
    "remainder": lambda index: index % 24,
    "quotient": lambda index: index // (24 * 2**20),
    "both": lambda index: index // 24 % 24,
    "right_shift": lambda index: index >> 24,
    "left_shift": lambda index: index % 24,
    "minimum": lambda index: np.minimum(index, 24),
    "loop": lambda index: index % 24,
}


@pytest.mark.parametrize("form", FLAT_INDEX_FORMS)
def test_index_past_int32_is_exact(launch, form):
    table = np.arange(-256, 256, dtype=np.int32)[256:]
    for first_block in (5, 2**24 + 5):
        target = make_poisoned_array(128, np.int32)
        launch(load_by_flat_index, (1,), table, target, first_block, 24, FORM=form)
        assert_equal(target, FLAT_INDEX_FORMS[form](first_block * 128 + LANES))


@tegula.jit
def load_by_hash(Table, Keys, Target, size, multiplier, Marker, FORM: tl.constexpr):
    lanes = tl.arange(0, 128)
    key = tl.load(Keys + lanes)
    if FORM == "and":
        bucket = (key.to(tl.uint32) * 0x9E3779B1) & (size - 1)
    elif FORM == "abs":
        bucket = tl.abs((lanes + size) * multiplier) % 61
    elif FORM == "remainder":
        bucket = ((lanes + size) * 1103515245 + 12345) % 61
    elif FORM == "runtime_multiplier":
        bucket = (key * multiplier + 12345) % 61
    elif FORM == "shift":
        bucket = (key * 1103515245) >> 26
    elif FORM == "xorshift":
        key ^= key << 13
        key ^= key >> 17
        bucket = (key ^ (key << 5)) % 61
    elif FORM == "unsigned":
        bucket = ((lanes + size).to(tl.uint32) * multiplier).to(tl.int32) % 61
    else:
        for _ in range(size // 16):
            key = key * 33 + 7
        bucket = key % 61
    tl.store(Target + lanes, tl.load(Table + bucket))
    tl.store(Marker, 1)


def compute_buckets(form, key, multiplier):
    if form == "xorshift":
        key = key ^ (key << 13)
        key ^= key >> 17
        return np.fmod(key ^ (key << 5), 61)
    if form == "loop":
        for _ in range(4):
            key = key * 33 + 7
        return np.fmod(key, 61)
    return {
        "and": (key.astype(np.uint32) * np.uint32(0x9E3779B1)) & 63,
        "abs": np.abs((LANES32 + 64) * multiplier) % 61,
        "remainder": np.fmod((LANES32 + 64) * 1103515245 + 12345, 61),
        "runtime_multiplier": np.fmod(key * multiplier + 12345, 61),
        "shift": (key * 1103515245) >> 26,
        "unsigned": np.fmod((LANES32 + 64) * multiplier, 61),
    }[form]


@pytest.mark.parametrize(
    "form", ["and", "abs", "remainder", "runtime_multiplier", "shift", "xorshift", "unsigned", "loop"]
)
def test_hashed_table_index_wraps(launch, rng, form):
    keys, target = rng.integers(-(2**31), 2**31, 128, np.int32), make_poisoned_array(128, np.int32)
    table, multiplier = np.arange(-64, 64, dtype=np.int32)[64:], 1_540_483_477
    launch(load_by_hash, (1,), table, keys, target, 64, multiplier, FORM=form)
    assert_equal(target, compute_buckets(form, keys, multiplier))


@tegula.jit
def load_under_mask(Source, Target, seed, step, Marker, FORM: tl.constexpr):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    if FORM == "hash":
        keep = (index + seed) * 1103515245 + 12345 > 0
    elif FORM == "runtime_hash":
        keep = (index + seed) * step > 0
    elif FORM == "product":
        keep = seed * step + index >= 0
    elif FORM == "sum":
        keep = step + (step - 64) + tl.arange(0, 128) >= 0
    else:
        start = tl.full((), 0, tl.int64 if FORM == "int64_counter" else tl.int32)
        for _ in range(seed):
            start += step.to(tl.int64) << 32 if FORM == "int64_counter" else step
        keep = start + index >= 0
    tl.store(Target + index, tl.load(Source + index, keep, 0))
    tl.store(Marker, 1)


MASKS = {
    "hash": (LANES32 + 3) * 1103515245 + 12345 > 0,
    "runtime_hash": (LANES32 + 3) * 2**30 > 0,
    "product": False,
    "sum": LANES < 64,
    "counter": False,
    "int64_counter": False,
}


@pytest.mark.parametrize("form", MASKS)
def test_arithmetic_that_only_a_mask_reads_wraps(launch, form):
    target = make_poisoned_array(128, np.int32)
    launch(load_under_mask, (1,), np.ones(128, np.int32), target, 3, 2**30, FORM=form)
    assert_equal(target, MASKS[form])


@tegula.jit
def fill_tail(Values, first_block, row_count, column_count, size, FORM: tl.constexpr):
    start, lanes = (first_block + tl.program_id(0)) * 128, tl.arange(0, 128)
    if FORM == "two_offsets":
        tl.store(Values + start + lanes, 1, start + lanes < size)
    elif FORM == "product":
        tl.store(Values + (start + lanes), 1, start + lanes < row_count * column_count)
    elif FORM == "remaining":
        tl.store(Values + start + lanes, 1, lanes <= row_count * column_count - start - 1)
    else:
        tl.store(Values + first_block.to(tl.int64) * 128 + lanes, 1, start + lanes < size)


@pytest.mark.parametrize("form", ["two_offsets", "product", "remaining", "int64_offset"])
def test_bound_of_an_index_past_int32_is_exact(backend, form):
    values = make_sparse_zeros(2**31 + 4096)
    backend.launch(fill_tail, (1,), values, 2**24, 2**30 + 25, 2, 2**31 + 50, form)
    assert_equal(values[2**31 :][:128], LANES < 50)


@tegula.jit
def sum_last_rows(Source, Bounds, Target, row_count, stride, IS_LOADED: tl.constexpr):
    rows = (tl.load(Bounds) if IS_LOADED else row_count) - 256 + tl.arange(0, 256)
    columns = tl.arange(0, 16)
    values = tl.load(Source + (rows[:, None] * stride + columns[None, :]), rows[:, None] >= 0, 0)
    tl.store(Target + columns, tl.sum(values.to(tl.int32), 0))


@pytest.mark.parametrize("is_loaded", [False, True])
def test_int32_overflow_in_masked_rows_only(backend, is_loaded):
    source, target = make_sparse_zeros(4 * 2**24).reshape(4, -1), make_poisoned_array(16, np.int32)
    source[:, :16] = 1
    backend.launch(sum_last_rows, (1,), source, np.array([4], np.int32), target, 4, 2**24, is_loaded)
    assert_equal(target, 4)


@tegula.jit
def load_through_table(Table, Target, stride):
    source = tl.load(Table).to(tl.pointer_type(tl.int8))
    tl.store(Target + tl.program_id(0), tl.load(source + tl.program_id(0) * stride))


@pytest.mark.backends("executor", "sm_80", "sm_90")
def test_offset_from_loaded_pointer_does_not_wrap(backend):
    source, target = make_sparse_zeros(2**32 + 4096)[2**31 :], make_poisoned_array(3, np.int8)
    source[:: 2**30] = 1, 2, 3
    backend.launch(load_through_table, (3,), np.array([source.ctypes.data]), target, 2**30)
    assert_equal(target, [1, 2, 3])


@tegula.jit
def load_between(Source, Bounds, Target):
    lanes = tl.arange(0, 128)
    start, lower, upper = tl.load(Bounds), tl.load(Bounds + 1), tl.load(Bounds + 2)
    start = start // 128 * 128
    tl.store(Target + lanes, tl.load(Source + lanes, (start + lanes >= lower) & (start + lanes < upper), 0))


@pytest.mark.parametrize(
    "bounds",
    [(-(2**63), -(2**63), 2**63 - 1), (2**63 - 128, -(2**63), 2**63 - 9), (-(2**62), 2**62, 2**63 - 1)],
)
def test_int64_bounds_whose_distance_overflows(backend, bounds):
    target = make_poisoned_array(128, np.int32)
    backend.launch(load_between, (1,), np.ones(128, np.int32), np.array(bounds, np.int64), target)
    assert_equal(target, [bounds[1] <= bounds[0] + lane < bounds[2] for lane in range(128)])


@tegula.jit
def add_bias(Values, Bias, size, channel_count):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    bias = tl.load(Bias + index % channel_count, index < size)
    tl.store(Values + index, tl.load(Values + index, index < size) + bias, index < size)


def test_one_variant_with_32_bit_division_serves_all_sizes_below_int32():
    variants = [
        add_bias.warmup(tl.int8, tl.int8, size, 24, grid=(tegula.cdiv(size, 1024),), target="sm_90")
        for size in (2**26, 2**30, 2**31 - 1024)
    ]
    assert variants[0] is variants[1] is variants[2]
    assert "rem.u32" in variants[0].ptx
    assert not re.search(r"rem\.[su]64", variants[0].ptx)

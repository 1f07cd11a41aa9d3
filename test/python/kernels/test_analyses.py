"""Kernels on which an unsound analysis would drop a mask, misalign a vector or reorder accesses."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array

import tegula
import tegula.language as tl


@tegula.jit
def copy_with_halo(Source, Target, halo, step_count, FORM: tl.constexpr):
    lanes, start, step = tl.arange(0, 128), -halo, 0
    if FORM == "for":
        for step in range(step_count):
            tl.store(Target + step * 128 + lanes, tl.load(Source + (start + lanes), start + lanes >= 0, 0))
            start += 128
    elif FORM == "while":
        while step < step_count:
            tl.store(Target + step * 128 + lanes, tl.load(Source + start + lanes, start + lanes >= 0, 0))
            start, step = start + 128, step + 1
    elif FORM == "tile":
        index = start + lanes
        for step in range(step_count):
            tl.store(Target + step * 128 + lanes, tl.load(Source + index, index >= 0, 0))
            index += 128
    else:
        for step in range(step_count):
            if step == 0:
                start = -halo
            else:
                start = step * 128 - halo if FORM == "branch" else 124
            tl.store(Target + step * 128 + lanes, tl.load(Source + (start + lanes), start + lanes >= 0, 0))


@pytest.mark.parametrize("form", ["for", "while", "tile", "branch", "constant_branch"])
def test_lower_bound_with_negative_start_from_control_flow(backend, form):
    storage, target = np.arange(1, 513, dtype=np.int32), make_poisoned_array(256, np.int32)
    backend.launch(copy_with_halo, (1,), storage[16:], target, 4, 2, form)
    assert_equal(target, [0] * 4 + list(range(17, 269)))


@tegula.jit
def gather_rows(Source, Indices, Target, stride, FORM: tl.constexpr):
    index, columns = tl.arange(0, 32), tl.arange(0, 64)
    rows = tl.load(Indices + index)
    if FORM == "nested":
        rows = tl.max_contiguous(tl.multiple_of(rows, 16), 16)
    elif FORM == "reversed":
        rows = tl.multiple_of(tl.max_contiguous(rows, 16), 16)
    elif FORM == "cast":
        rows = tl.max_contiguous(tl.multiple_of(rows, 16).to(tl.int64), 16)
    else:
        tl.multiple_of(rows, 16)
        tl.max_contiguous(rows, 16)
    values = tl.load(Source + rows[:, None] * stride + columns[None, :])
    tl.store(Target + index[:, None] * 64 + columns[None, :], values)


@pytest.mark.parametrize("form", ["nested", "reversed", "cast", "statements"])
def test_multiple_of_describes_only_the_start_of_a_contiguous_run(backend, form):
    source = np.arange(64 * 65, dtype=np.float32).reshape(64, 65)
    indices, target = (
        np.array([*range(32, 48), *range(16)], np.int32),
        make_poisoned_array((32, 64), np.float32),
    )
    backend.launch(gather_rows, (1,), source, indices, target, 65, form)
    assert_equal(target, source[indices, :64])


@tegula.jit
def update_between_loads(Pairs, View, Target, size, FIRST: tl.constexpr):
    for start in range(0, size, 128):
        index = start + tl.arange(0, 128)
        tl.store(View + 2 * index, tl.load(Pairs + 2 * index + FIRST) * 10)
        tl.store(Target + index, tl.load(Pairs + 2 * index + (1 - FIRST)))


@pytest.mark.parametrize("first", [0, 1])
def test_interleaved_load_follows_store_through_view(backend, first):
    pairs, target = np.arange(512, dtype=np.int32), make_poisoned_array(256, np.int32)
    backend.launch(update_between_loads, (1,), pairs, pairs[1 - first :], target, 256, first)
    assert_equal(target, np.arange(first, 512, 2) * 10)


@tegula.jit
def read_between_stores(Quads, View, Target):
    index = tl.arange(0, 128)
    for way in tl.static_range(4):
        tl.store(Quads + 4 * index + way, index + way)
        if way == 2:
            tl.store(Target + index, tl.load(View + 4 * index))


@pytest.mark.parametrize("way", [0, 1, 2, 3])
def test_interleaved_store_keeps_its_order_with_load_through_view(backend, way):
    quads, target = make_poisoned_array(512, np.int32), make_poisoned_array(128, np.int32)
    backend.launch(read_between_stores, (1,), quads, quads[way:], target)
    assert_equal(target, np.arange(128) + way if way < 3 else -1)

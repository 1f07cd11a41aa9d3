"""A bool is a byte in memory, but every conversion to it compares with zero."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

VALUES = {
    np.int32: [0, 1, 2, 512, -256, -(2**31), 255, 256],
    np.int64: [0, 1, 2**32, 2**40, -1, 128, 0, 256],
    np.float32: [0, -0.0, 0.5, 256, np.nan, np.inf, -1e-30, 2],
    np.float16: [0, -0.0, 0.5, 256, np.nan, np.inf, -1e-3, 2],
}


@tegula.jit
def convert_to_bool(Source, Flags):
    offsets = tl.arange(0, 8)
    values = tl.load(Source + offsets)
    tl.store(Flags + offsets, values)
    tl.store(tl.make_block_ptr(Flags, (16,), (1,), (8,), (8,), (0,)), values, boundary_check=(0,))
    descriptor = tl.make_tensor_descriptor(Flags, (5, 8), (8, 1), (1, 8))
    descriptor.store((2, 0), values[None, :])
    descriptor.scatter(values[None, :], tl.full((1,), 3, tl.int32), 0)
    tl.store(Flags + 32 + offsets, tl.load(Flags + offsets, offsets < tl.program_id(0), other=values))


@pytest.mark.parametrize("dtype", VALUES)
def test_stores_and_other(backend, dtype):
    source, flags = np.array(VALUES[dtype], dtype), np.zeros((5, 8), bool)
    backend.launch(convert_to_bool, (1,), source, flags)
    assert flags.view(np.uint8).tolist() == [(source != 0).tolist()] * 5


@pytest.mark.parametrize("value", [512, 0.25, 2, 0])
def test_literals(backend, value):
    @tegula.jit
    def store_literal(Flags, VALUE: tl.constexpr):
        tl.store(Flags, VALUE)
        tl.store(Flags + 1, tl.load(Flags + 2, tl.program_id(0) > 0, other=VALUE))

    flags = np.zeros(3, bool)
    backend.launch(store_literal, (1,), flags, value)
    assert flags.view(np.uint8).tolist() == [value != 0, value != 0, 0]


@tegula.jit
def add_atomically(Flags, Bytes):
    tl.atomic_add(Flags, 1)


@tegula.jit
def select_pointer(Flags, Bytes):
    tl.store(tl.where(tl.program_id(0) == 0, Flags, Bytes), 512)


@tegula.jit
def merge_pointers(Flags, Bytes: tl.const):
    tl.load(Flags if tl.program_id(0) == 0 else Bytes)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (add_atomically, "does not apply to int1"),
        (select_pointer, "no common type"),
        (merge_pointers, "one side is"),
    ],
)
def test_bool_pointer_is_not_a_byte_pointer(kernel, message):
    with pytest.raises(tegula.CompilationError, match=message):
        kernel[(1,)](np.zeros(1, bool), np.zeros(1, np.int8))

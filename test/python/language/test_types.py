"""Promotion, literals and constants."""

import math
from typing import NamedTuple

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula import evaluate


def operands():
    names = {"b": "int1", "i8": "int8", "u8": "uint8", "i32": "int32", "u32": "uint32", "i64": "int64"}
    names |= {"e4": "fp8e4nv", "e5": "fp8e5", "f16": "fp16", "bf16": "bf16", "f32": "fp32", "f64": "fp64"}
    return {"tl": tl} | {name: tl.full((2, 2), 1, tl.dtype(type)) for name, type in names.items()}


@pytest.mark.parametrize(
    ("type", "expressions"),
    {
        "int1": "b + b; b & True; f16 < 0.1",
        "int8": "i8 + 1; i8 + b; -i8; tl.minimum(i8, 1); tl.clamp(i8, 0, 5)",
        "uint8": "i8 + u8",
        "int32": "b + 1; u8 + i32; tl.sum(i8); tl.max(u8); tl.argmax(f16, 0); tl.dot(i8, i8);"
        "tl.minimum(i8, 300); tl.cumprod(i8)",
        "uint32": "i32 + u32; tl.sum(b); tl.cumsum(u8); tl.to_tensor(2**31)",
        "int64": "u32 + i64; tl.to_tensor(2**32)",
        "uint64": "tl.to_tensor(2**63)",
        "fp16": "f16 + 1.0; f16 + bf16; f16 * i64; e4 + e5; tl.sum(f16); tl.exp(f16); tl.maximum(f16, 0.0);"
        "tl.clamp(f16, 0, 1.5); tl.fma(f16, 2.0, 1); tl.cumprod(i8, dtype=tl.float16);"
        "tl.max(f16, 0, return_indices=True)[0];"
        "tl.dot(f16, f16, out_dtype=tl.float16); tl.where(b, f16, 0)",
        "bf16": "bf16 * 2; tl.sum(bf16); tl.dot(bf16, bf16, out_dtype=tl.bfloat16);"
        "tl.extra.libdevice.tanh(bf16); tl.maximum(bf16, bf16); tl.cumsum(bf16);"
        "tl.max(bf16, 0, return_indices=True)[0]",
        "fp32": "i32 + 1.0; i64 / i64; bf16 + i8; f16 / f16; f16 % 2; tl.fdiv(f16, f16); tl.max(f16);"
        "tl.maximum(i8, 0.5); tl.clamp(f16, 0, f32);"
        "tl.dot(e4, e5); tl.dot(bf16, bf16, out_dtype=tl.float16)",
        "fp64": "f64 + f32; tl.to_tensor(1e-40); tl.clamp(i8, 1.0, 1e-40);"
        "tl.dot(f64, f64); tl.extra.libdevice.pow(f32, f64)",
    }.items(),
)
def test_result_types(type, expressions):
    def types():
        for expression in expressions.split(";"):
            assert eval(expression.strip(), operands()).dtype == tl.dtype(type), expression
        return 0

    evaluate(types)


def scalar(value, type=tl.int32):
    """A value that the front end does not know."""
    return tl.program_id(0).to(type) + value


@pytest.mark.parametrize("known", [tl.to_tensor, scalar])
def test_integers_truncate_and_wrap_whether_known_or_not(known):
    assert evaluate(lambda: known(-7) // 2) == -3
    assert evaluate(lambda: known(-7) % 2) == -1
    assert evaluate(lambda: known(2**31 - 1) + 1) == -(2**31)
    assert evaluate(lambda: known(-8) >> 1) == -4
    assert evaluate(lambda: known(-8).to(tl.uint32) >> 28) == 15
    assert evaluate(lambda: known(300).to(tl.int8)) == 44
    assert evaluate(lambda: known(2).to(tl.int1)) is True
    assert evaluate(lambda: known(-1) < known(1).to(tl.uint32)) is False
    assert evaluate(lambda: known(3) ** 5) == 243


def test_constants_floor_until_they_are_assigned():
    @tegula.jit
    def kernel(Out, N: tl.constexpr):
        n = N
        kept: tl.constexpr = N
        tl.store(Out + tl.arange(0, 3), tl.cat(tl.join(N // 2, n // 2), tl.full((1,), kept // 2, tl.int32)))

    out = np.zeros(3, np.int32)
    kernel[(1,)](out, -7)
    assert out.tolist() == [-4, -3, -4]


def test_an_assigned_constant_is_a_size_and_has_a_type():
    @tegula.jit
    def kernel(Out):
        BLOCK = 12
        half = tl.cdiv(BLOCK, 2)
        tl.static_assert((tl.zeros((half,), tl.int8) + half).dtype == tl.int32)
        tl.store(Out + tl.arange(0, half), tegula.next_power_of_2(half))

    out = np.zeros(8, np.int32)
    kernel[(1,)](out)
    assert out.tolist() == [8] * 6 + [0, 0]


def test_a_float_literal_keeps_its_digits_for_fp64():
    @tegula.jit
    def kernel(X):
        tenth = 0.1
        x = tl.load(X)
        tl.store(X + 1, x * tenth)
        tl.store(X + 2, tl.maximum(-x, -tenth))
        tl.store(X + 3, math.pi)
        tl.store(X + 4, tl.load(X, mask=x < 0, other=0.3))
        tl.store(X + 5, tenth.to(tl.float32))

    x = np.ones(6)
    kernel[(1,)](x)
    assert x.tolist() == [1, 0.1, -0.1, math.pi, 0.3, float(np.float32(0.1))]


def test_a_masked_load_keeps_a_negative_zero_fill():
    @tegula.jit
    def kernel(X):
        tl.store(X, tl.load(X, mask=tl.program_id(0) > 0, other=-0.0))

    x = np.ones(1, np.float32)
    kernel[(1,)](x)
    assert np.signbit(x[0]) and x[0] == 0


@tl.aggregate
class Mean:
    total: tl.tensor
    count: tl.tensor
    weight: tl.constexpr = 1

    @tegula.jit
    def including(self, x):
        return Mean(self.total + x * self.weight, self.count + self.weight, self.weight)


class Row(NamedTuple):
    base: object
    length: object


@tegula.constexpr_function
def doubled(n):
    return 2 * n


def test_records_and_named_tuples():
    @tegula.jit
    def kernel(row):
        mean = Mean(tl.zeros((), tl.float32), tl.zeros((), tl.int32), weight=doubled(2))
        for i in range(row.length):
            if i != 1:
                mean = mean.including(tl.load(row.base + i))
        tl.store(row.base, mean.total / mean.count)
        tl.store(row.base + 1, mean.count + sum([n * n for n in range(4) if n != 2]))

    x = np.array([1, 100, 2, 6], np.float32)
    kernel[(1,)](Row(x, 4))
    assert x[:2].tolist() == [3, 12 + 10]

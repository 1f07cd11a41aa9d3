"""Integer division by zero is an error exactly where its result is used."""

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import ExecutionError


@tegula.jit
def divide_if_positive(x, y):
    return 1 if x // y > 0 else 0


def run_statements(statements, dtype=np.int32):
    """Element 2 of `y` is zero, and `is_valid` masks it."""
    body = statements.replace("\n", "\n    ")
    namespace = {}
    source = f"""
@tegula.jit
def divide(Divisors, Target):
    offsets = tl.arange(0, 4)
    y = tl.load(Divisors + offsets)
    is_valid = y != 0
    quotient = 12 // y
    {body}
"""
    exec(source, globals(), namespace)
    target = np.zeros(16, np.int32)
    namespace["divide"][(3,)](np.array([4, 6, 0, 12], dtype), target)
    return target[:4].tolist()


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.int64])
@pytest.mark.parametrize(
    ("statements", "use"),
    [
        ("tl.store(Target + offsets, quotient)", "a store"),
        ("tl.store(Target + offsets, (7 % y).to(tl.float32) * 2 + 1, offsets < 3)", "a store"),
        ("tl.store(Target + offsets, 1, quotient == 3)", "a store"),
        ("tl.store(Target, tl.sum(quotient))", "a store"),
        ("tl.store(Target, tl.cumsum(quotient)[3])", "a store"),
        ("tl.store(Target + offsets, tl.flip(quotient), is_valid)", "a store"),
        ("tl.store(Target + offsets, tl.gather(quotient, offsets // 3 * 2, 0), is_valid)", "a store"),
        ("tl.store(Target + offsets, tl.histogram(quotient.to(tl.int32), 4))", "a store"),
        ("tl.store(Target + offsets, tl.load(Divisors + offsets, is_valid, quotient))", "a store"),
        ("tl.store(Target + offsets, tl.map_elementwise(divide_if_positive, y, y))", "a store"),
        ("row = quotient.to(tl.float32)[None, :]\ntl.store(Target, tl.dot(row, row.T))", "a store"),
        (
            "total = y\nfor _ in range(y[0]):\n    total += quotient\ntl.store(Target + offsets, total)",
            "a store",
        ),
        ("tl.store(Target + offsets, tl.load(Divisors + (quotient & 3)), is_valid)", "a load"),
        ("tl.atomic_add(Target + offsets, quotient)", "an atomic"),
        ("if quotient[2] > 0:\n    tl.store(Target, 1)", "a branch condition"),
        ("for _ in range(quotient[2]):\n    tl.store(Target, 1)", "the bounds of a loop"),
        ("while tl.load(Target) < quotient[2]:\n    tl.store(Target, 255)", "a loop condition"),
    ],
)
def test_used_result_is_reported(statements, use, dtype):
    with pytest.raises(
        ExecutionError, match=rf"program \(0, 0, 0\) divides an integer by zero.* reaches {use}"
    ):
        run_statements(statements, dtype)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("tl.store(Target + offsets, quotient, is_valid)", [3, 2, 0, 1]),
        ("tl.store(Target + offsets, tl.where(is_valid, quotient, 9))", [3, 2, 9, 1]),
        ("tl.store(Target + offsets, quotient * is_valid)", [3, 2, 0, 1]),
        ("tl.store(Target + offsets, 1, is_valid & (quotient > 1))", [1, 1, 0, 0]),
        ("tl.store(Target + offsets, 1, ~is_valid | (quotient > 2))", [1, 0, 1, 0]),
        ("tl.store(Target + offsets, tl.load(Divisors + quotient, is_valid))", [12, 0, 0, 6]),
        ("tl.store(Target + offsets, tl.flip(quotient), tl.flip(is_valid))", [1, 0, 2, 3]),
        ("tl.store(Target + offsets, tl.cumsum(quotient), offsets < 2)", [3, 5, 0, 0]),
        (
            "tl.store(Target + offsets, tl.sum(quotient[:, None] + offsets[None, :], 1), is_valid)",
            [18, 14, 0, 10],
        ),
        ("tl.store(Target + offsets, tl.histogram(quotient, 4, is_valid))", [0, 1, 1, 1]),
        ("tl.store(Target + offsets, tl.map_elementwise(divide_if_positive, y, y), is_valid)", [1, 1, 0, 1]),
        (
            "tl.store(Target, tl.dot(quotient.to(tl.float32)[None, :], y.to(tl.float32)[:, None]))",
            [36, 0, 0, 0],
        ),
        ("for index in range(y[0]):\n    tl.store(Target + index, quotient[3])", [1, 1, 1, 1]),
    ],
)
def test_discarded_result_is_not_reported(statements, expected):
    assert run_statements(statements) == expected


def test_report_names_the_division_and_its_use():
    @tegula.jit
    def store_quotient(Target, divisor):
        quotient = 1 // divisor
        tl.store(Target, quotient)

    line = store_quotient.fn.__code__.co_firstlineno + 2
    with pytest.raises(
        ExecutionError, match=rf"a store on line {line + 1}\n  at .*:{line}: quotient = 1 // divisor"
    ):
        store_quotient[(1,)](np.zeros(1, np.int32), 0)

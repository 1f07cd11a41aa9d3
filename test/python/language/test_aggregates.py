"""Aggregates, assignment expressions, declarations and variadic kernels."""

import numpy as np
import pytest

import tegula
import tegula.language as tl


@tegula.aggregate
class Interval:
    low: tl.tensor
    high: tl.tensor

    @tegula.jit
    def __radd__(self, shift):
        return tl.aggregate_replace(self, low=self.low + shift, high=self.high + shift)

    @tegula.jit
    def __gt__(self, value):
        return self.low > value

    @tegula.jit
    def __not__(self):
        return self.high <= self.low

    @tegula.jit
    def logical_and(self, other):
        return Interval(max(self.low, other.low), min(self.high, other.high))


@tegula.aggregate
class StridedInterval(Interval):
    step: tl.constexpr = 2

    @tegula.jit
    def count_elements(self):
        return tl.cdiv(self.high - self.low, self.step)


def run_kernel(kernel, *args, **kwargs):
    results = np.zeros(4, np.int32)
    kernel[(1,)](results, *args, **kwargs)
    return results.tolist()


def test_inheritance_and_operators():
    @tegula.jit
    def kernel(Results, n):
        interval = StridedInterval(n, 3 * n)
        for _ in range(2):
            interval = n + interval
        tl.store(Results, interval.count_elements())
        tl.store(Results + 1, n < interval)
        tl.store(Results + 2, (interval and Interval(n, 4 * n)).high)
        tl.store(Results + 3, not (interval and Interval(n, 2 * n)))

    assert run_kernel(kernel, 5) == [5, 1, 20, 1]


def test_python_code_sees_constant_fields_as_constexprs():
    @tegula.aggregate
    class Shape:
        rank: tl.constexpr = 2
        sizes: tl.tuple

        @tegula.constexpr_function
        def count_elements(self):
            return self.sizes[0].value * self.sizes[1].value

    @tegula.jit
    def kernel(Results, n):
        shape = Shape(sizes=(3, 4))
        for _ in range(n):
            shape = tl.aggregate_replace(shape, rank=2)
        tl.store(Results, shape.count_elements() + shape.rank)

    assert Shape(sizes=()).rank.value == 2 and run_kernel(kernel, 2) == [14, 0, 0, 0]


def test_replacing_an_unknown_field():
    with pytest.raises(TypeError, match="Interval has no field 'middle'"):
        tl.aggregate_replace(Interval(0, 1), middle=2)


def test_assignment_expressions():
    @tegula.jit
    def kernel(Results, n):
        total = 0
        for index in range(n):
            if (total := total + index) > 3:
                tl.store(Results + 1, total)
        tl.store(Results, total)

    assert run_kernel(kernel, 5) == [10, 10, 0, 0]


@pytest.mark.parametrize(
    "statement",
    ["while (n := n - 1) > 0: pass", "x = (n := 1) if n > 0 else 2", "x = [n := i for i in (1, 2)]"],
)
def test_an_assignment_expression_that_would_be_lost_is_an_error(statement):
    namespace = {"tegula": tegula}
    exec(f"@tegula.jit\ndef kernel(Results, n):\n    {statement}\n", namespace)
    with pytest.raises(tegula.CompilationError, match="`:=` cannot assign in"):
        run_kernel(namespace["kernel"], 5)


def test_a_declared_constexpr_stays_a_constant():
    @tegula.jit
    def kernel(Results):
        constant: tl.constexpr
        constant, scalar = -7, -7
        tl.store(Results + tl.arange(0, 2), tl.join(constant // 2, scalar // 2))

    assert run_kernel(kernel) == [-4, -3, 0, 0]


def test_variadic_and_keyword_only_parameters():
    @tegula.jit
    def kernel(Results, *values, scale=1):
        for index, value in enumerate(values):
            tl.store(Results + index, value * scale)

    assert run_kernel(kernel) == [0, 0, 0, 0]
    assert run_kernel(kernel, 2, 3.5, True, scale=2) == [4, 7, 2, 0]


def test_expect_zero_is_checked_in_debug_mode():
    @tegula.jit
    def kernel(Results, n):
        index = tl.arange(0, 4)
        tl.store(Results + index, tl.expect_zero(index // 2, index < n))

    assert run_kernel(kernel, 2, debug=True) == run_kernel(kernel, 3) == [0, 0, 1, 1]
    with pytest.raises(AssertionError, match="non-zero"):
        run_kernel(kernel, 3, debug=True)

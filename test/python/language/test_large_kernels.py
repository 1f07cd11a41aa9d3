"""Long and deeply nested source compiles, and past the documented limits the error is clear."""

import sys
import textwrap
import traceback
from unittest import mock

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.frontend.loops import LoopLowering


@tegula.jit
def add_recursively(value, count, DEPTH: tl.constexpr):
    if DEPTH > 0:
        for _ in range(count):
            if count > 0:
                value = add_recursively(value + 1, count, DEPTH - 1)
    return value


def run_body(body, count=1):
    """Returns what `body` leaves in `x`, or has stored before it returns."""
    namespace, target = {}, np.zeros(1, np.int32)
    body = textwrap.indent(f"x = count\n{body}\ntl.store(Target, x)", "    ")
    exec(f"@tegula.jit\ndef kernel(Target, count):\n{body}\n", globals(), namespace)
    namespace["kernel"][(1,)](target, count)
    return target[0]


def make_elif_chain(length):
    return "if count < 0:\n    pass\n" + "".join(f"elif count == {i}:\n    x = -{i}\n" for i in range(length))


def test_long_sum():
    assert run_body("x = " + " + ".join(["x"] * 2000), 3) == 6000


def test_long_method_chain():
    assert run_body("x = x" + ".abs()" * 450, -3) == 3


def test_long_elif_chain():
    assert run_body(make_elif_chain(300), 299) == -299


@pytest.mark.parametrize("count", [5, 130, 1000])
def test_many_early_returns(count):
    body = "".join(f"if count == {i}:\n    return\nx += 1\ntl.store(Target, x)\n" for i in range(600))
    assert run_body(body, count) == count + min(count, 600)


def test_many_early_exits_from_a_loop():
    exits = "".join(
        f"    if row == {i}:\n        {('continue', 'break')[i == 70]}\n    x += 1\n" for i in range(100)
    )
    assert run_body(f"for row in range(count):\n{exits}", 90) == 90 + sum(range(71))


def test_deepest_calls_inside_control_flow():
    limit = sys.getrecursionlimit()
    assert run_body("x = add_recursively(x, count, 47)") == 48
    assert sys.getrecursionlimit() == limit


def test_widened_loop_variables_do_not_multiply_the_builds():
    """Each sum starts as an integer and becomes a float, so each loop's body is built twice."""
    depth, body = 12, "inner = 1.0"
    for level in range(depth):
        loop_body = textwrap.indent(f"{body}\nsum{level} += inner", "    ")
        body = f"sum{level} = 0\nfor _ in range(count):\n{loop_body}\ninner = sum{level}"
    with mock.patch.object(LoopLowering, "follow", autospec=True, side_effect=LoopLowering.follow) as follow:
        assert run_body(f"{body}\nx = inner + 1") == 2
    assert follow.call_count <= 3 * depth


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (make_elif_chain(600), "nest more than 1024 deep"),
        ("x = x" + ".abs()" * 600, "nest more than 1024 deep"),
        ("x = add_recursively(x, count, 48)", "calls nest more than 48 deep"),
        ("for _ in tl.static_range(10**12):\n    x += 1", "at most 32768"),
        ("t = ()\nfor _ in tl.static_range(20000):\n    t = (t,)", "tuples nest more than 256 deep"),
    ],
    ids=["branches", "expression", "calls", "unrolling", "tuple"],
)
def test_limits(body, message):
    with pytest.raises(tegula.CompilationError, match=message) as caught:
        run_body(body, 2)
    report = "".join(traceback.format_exception(caught.value))
    assert "RecursionError" not in report and report.count("\n") < 200

"""An error in a kernel is a CompilationError that shows where it is."""

import re

import pytest

import tegula
import tegula.language as tl
from tegula.errors import CompilationError, CompileTimeAssertionFailure
from tegula.frontend import build_tile_ir


def build(kernel):
    return build_tile_ir(kernel, [tl.pointer_type(tl.float32), tl.int32])


def kernel_of(body):
    namespace = {"tl": tl, "tegula": tegula}
    lines = ["x = tl.load(X + tl.arange(0, 8))", *body.split("\n")]
    exec("@tegula.jit\ndef kernel(X, n):\n    " + "\n    ".join(lines), namespace)
    return namespace["kernel"]


@pytest.mark.parametrize(
    ("body", "marked", "message"),
    [
        ("y = x + tl.arange(0, 4)", "x + tl.arange(0, 4)", "cannot broadcast shapes [8] and [4]"),
        ("tl.arange(0, n)", "tl.arange(0, n)", "annotate it as `tl.constexpr`"),
        ("tl.zeros((2048, 1024), tl.int8)", "tl.zeros((2048, 1024), tl.int8)", "the limit is 1048576"),
        ("y = 1 + missing", "missing", "`missing` is not defined"),
        ("x.to(tl.int8) + 200", "x.to(tl.int8) + 200", "200 is out of range for int8"),
        ("x // 2", "x // 2", "`//` does not apply to fp32"),
        ("n % n.to(tl.uint32)", "n % n.to(tl.uint32)", "one is signed and one is not"),
        ("X + x", "X + x", "can only move by an integer"),
        ("tl.load(n)", "tl.load(n)", "expected a pointer"),
        ("tl.load(X, mask=n)", "tl.load(X, mask=n)", "a mask must be boolean"),
        ("tl.load(X, cache_modifier='.wt')", "tl.load(X, cache_modifier='.wt')", "must be one of '.ca'"),
        ("tl.store(X, x)", "tl.store(X, x)", "cannot write a tile of shape [8]"),
        ("y = (X + x.to(tl.int8)).store(x[:, None])", "(X + x.to(tl.int8)).store(x[:, None])", "[8, 8]"),
        ("tl.sum(x, axis=1)", "tl.sum(x, axis=1)", "axis 1 is out of range"),
        ("tl.sum(x, axes=0)", "tl.sum(x, axes=0)", "unexpected keyword argument 'axes'"),
        ("tl.dot(x[:, None], x[:, None])", "tl.dot(x[:, None], x[:, None])", "cannot multiply fp32[8, 1]"),
        ("tl.exp(n)", "tl.exp(n)", "cast with `.to(tl.float32)`"),
        ("x[n]", "x[n]", "`tl.gather` takes others"),
        ("x[0] = 1", "x[0] = 1", "cannot be changed in place"),
        ("a, b = 1, 2, 3", "a, b = 1, 2, 3", "cannot unpack 3 values into 2 names"),
        ("if x > 0:\n    pass", "if x > 0:", "a condition must be a scalar"),
        ("if n:\n    y = x\nx = y", "y", "`y` is set on only one side"),
        ("if n:\n    x = n\ny = x", "x", "`x` is int32 on one path and fp32[8] on another"),
        ("for i in range(n):\n    x = tl.sum(x)", "x", "`x` is fp32[8] before the loop on line 4 but fp32"),
        ("for i in range(n):\n    y = i\nx = y", "y", "a variable first set in a loop ends with it"),
        ("for i in range(x):\n    pass", "for i in range(x):", "expected a single element"),
        ("for i in tl.static_range(10**9):\n    pass", "for i in tl.static_range(10**9):", "at most 32768"),
        ("y = x if n else n", "x if n else n", "one side is fp32[8] and the other int32"),
        ("with x:\n    pass", "with x:", "do not support this syntax (With)"),
        ("f = lambda: x", "lambda: x", "inner functions; define it outside, under `@jit`"),
        ("y = tl.math.tanh(x)", "tl.math.tanh", "use `tl.extra.libdevice.tanh`"),
        ("y = x.rehsape(2, 4)", "x.rehsape", "fp32[8] has no attribute `rehsape`; did you mean `reshape`?"),
        ("y = x @ x", "x @ x", "use `tl.dot`"),
        ("y = x.reshape(2, 4)[[0, 1]]", "x.reshape(2, 4)[[0, 1]]", "a list cannot pick elements"),
        ("raise ValueError('no')", "raise ValueError('no')", "ValueError('no')"),
        ("kernel(X, n)", "kernel(X, n)", "only a constant can end a recursion"),
        ("kernel(X)", "kernel(X)", "missing a required argument: 'n'"),
        ("é = '字' + x", "'字' + x", "expected a tensor or a number"),
    ],
)
def test_message_and_carets(body, marked, message):
    with pytest.raises(CompilationError, match=re.escape(message)) as caught:
        build(kernel_of(body))
    line, carets = str(caught.value).replace("字", "字 ").split("\n")[2:4]
    assert line[carets.index("^") : len(carets)].replace("字 ", "字") == marked


@tegula.jit
def inner(width):
    tl.static_assert(width <= 4, f"{width} is too wide")


def test_the_call_chain():
    @tegula.jit
    def outer(X, n):
        for _ in range(n):
            inner(2 * 4)

    with pytest.raises(CompileTimeAssertionFailure) as caught:
        build(outer)
    assert str(caught.value).split("\n") == [
        "static assertion failed: 8 is too wide",
        f"at {__file__}:{inner.fn.__code__.co_firstlineno + 2}:5: in inner",
        '    tl.static_assert(width <= 4, f"{width} is too wide")',
        "    " + "^" * 52,
        f"called from {__file__}:{outer.fn.__code__.co_firstlineno + 3}:13: in outer",
        "    inner(2 * 4)",
        "    ^^^^^^^^^^^^",
    ]


def test_a_const_pointer_takes_no_stores():
    @tegula.jit
    def kernel(X: tl.const, n):
        tl.store(X + n, 0)

    with pytest.raises(CompilationError, match="cannot store through"):
        build(kernel)


def test_an_unused_block_pointer_warns():
    with pytest.warns(UserWarning, match="`advance` returns a new one"):
        build(kernel_of("tl.advance(tl.make_block_ptr(X, (n,), (1,), (0,), (8,), (0,)), (8,))"))


def test_the_language_works_only_in_kernels():
    with pytest.raises(RuntimeError, match="only inside a kernel"):
        tl.arange(0, 4)


@pytest.mark.parametrize(
    ("body", "written", "elsewhere"),
    [
        ("pass", False, False),
        ("for i in range(n):\n    X += 1\ntl.atomic_add(X, 1.0)", True, False),
        ("tl.store(x.to(tl.int64).to(X.dtype), x)", False, True),
    ],
)
def test_what_a_kernel_writes(body, written, elsewhere):
    module = build(kernel_of(body))
    assert (module.written, module.writes_unknown_pointer) == ([written, False], elsewhere)

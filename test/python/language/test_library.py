"""The functions that the front end composes from simpler ops."""

import doctest
import importlib
import inspect
import math
import pkgutil
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import assert_close, assert_equal, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl
from tegula import evaluate
from tegula.language.extra import libdevice

MODULES = [module.name for module in pkgutil.walk_packages(tl.__path__, "tegula.language.")]


def test_docstring_examples():
    modules = map(importlib.import_module, [*MODULES, "tegula.frontend.evaluate"])
    results = [doctest.testmod(module, extraglobs={"tegula": tegula, "tl": tl}) for module in modules]
    assert sum(result.failed for result in results) == 0 < sum(result.attempted for result in results)


@pytest.mark.parametrize("name", ["tegula", "tegula.language", *MODULES])
def test_exported_names_exist_and_functions_are_documented(name):
    module = importlib.import_module(name)
    for export in getattr(module, "__all__", ()):
        value = getattr(module, export)
        assert not inspect.isfunction(value) or (value.__doc__ and value.__annotations__), export


def test_the_manual_s_examples():
    manual = (Path(__file__).parents[3] / "docs/language.md").read_text()
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, namespace)
    assert namespace["out"].tolist() == [70, -1]


@tegula.jit
def cells(X, shape):
    return X + tl.arange(0, math.prod(shape)).reshape(shape)


@tegula.jit
def transform(Out, inputs, shapes: tl.constexpr, function: tl.constexpr):
    result = function(*[tl.load(cells(X, shape)) for X, shape in zip(inputs, shapes)])  # noqa: B905
    tl.store(cells(Out, result.shape), result)


def applied(backend, function, like, *inputs):
    out = make_poisoned_array(like.shape, like.dtype)
    backend.launch(transform, (1,), out, inputs, tuple(x.shape for x in inputs), function)
    return out


@pytest.mark.parametrize(
    ("seed", "offset", "word", "uniform", "normal"),
    [
        (0, 0, 0x6627E8D5, 0.7980929, 0.04655153),
        (42, 1, 0xFCDB2127, 0.024562696, -1.5427135),
        (2**40 + 5, 2**33, 0x6647B618, 0.7990634, -0.18370543),
        (-3, 0, 0xDFA2406F, 0.25286093, 1.5337783),
    ],
)
def test_random_numbers_match_triton(seed, offset, word, uniform, normal):
    assert evaluate(lambda: tl.randint(seed, offset)) == word
    assert evaluate(lambda: tl.rand(seed, offset)) == np.float32(uniform)
    assert evaluate(lambda: tl.randn(seed, offset)) == pytest.approx(normal, rel=1e-5)


@pytest.mark.parametrize(("dtype", "shape", "dim"), [(np.float16, (3, 21), 1), (np.uint32, (16, 2), 0)])
def test_sort(backend, rng, dtype, shape, dim):
    x = (rng.normal(size=shape) * 50).astype(np.int32).astype(dtype)
    if dtype == np.float16:
        x[0, :3] = np.nan, -np.inf, np.inf
    assert_equal(applied(backend, lambda x: tl.sort(x, dim), x, x), np.sort(x, dim))


@pytest.mark.parametrize(("n", "k"), [(32, 1), (32, 8), (20, 5), (1, 1)])
def test_topk(n, k):
    expected = sorted((i * 7 % 13 - 5.5 for i in range(n)), reverse=True)[:k]
    assert evaluate(lambda: tl.topk(tl.arange(0, n) * 7 % 13 - 5.5, k)) == expected


def test_bitonic_merge():
    assert evaluate(lambda: tl.bitonic_merge(tl.abs(tl.arange(0, 8) - 3))) == [0, 1, 1, 2, 2, 3, 3, 4]


@pytest.mark.parametrize(
    "index", [np.s_[1], np.s_[:, 2:], np.s_[..., -1], np.s_[None, 1:, ::-2], np.s_[2, 3], np.s_[..., None]]
)
def test_indexing_as_in_numpy(index):
    assert (
        evaluate(lambda: tl.arange(0, 15).reshape(3, 5)[index]) == np.arange(15).reshape(3, 5)[index].tolist()
    )


def test_join_split_and_flip(backend, rng):
    def shuffle(a, b):
        first, second = tl.split(tl.interleave(a, b).reshape(4, 8, 2))
        return tl.cat(tl.flip(first, 0), tl.flip(second), dim=1)

    a, b = make_random_integers(rng, (2, 4, 8), np.float32, 99)
    expected = np.hstack([a[::-1], b[:, ::-1]])
    assert_equal(applied(backend, shuffle, expected, a, b), expected)


def test_argmax_takes_the_first_and_ignores_nan(backend):
    x = np.array([[1, 7, 7, 2], [np.nan, 3, np.nan, 3], [np.nan] * 4, [-np.inf] * 4], np.float32)
    assert applied(backend, lambda x: tl.argmax(x, 1), np.zeros(4, np.int32), x).tolist() == [1, 1, 0, 0]


def test_softmax_along_either_axis(backend, rng):
    x = rng.normal(size=(4, 8)).astype(np.float32)
    expected = np.exp(x) / np.exp(x).sum(0) + np.exp(x) / np.exp(x).sum(1, keepdims=True)
    assert_close(applied(backend, lambda x: tl.softmax(x) + tl.softmax(x, 1), x, x), expected, 1e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("tf32x3", 2e-6), ("bf16x3", 5e-5), ("bf16x6", 2e-6)])
def test_split_precision_dots(backend, rng, precision, tolerance):
    a, b = rng.normal(size=(2, 16, 16)).astype(np.float32)
    product = applied(backend, lambda a, b: tl.dot(a, b, input_precision=precision), a, a, b)
    assert_close(product, a.astype(np.float64) @ b, tolerance)


def test_split_precision_dots_keep_infinity():
    def product():
        return tl.dot(tl.full((1, 1), math.inf, tl.float32), tl.full((1, 1), 2, tl.float32), None, "tf32x3")

    assert evaluate(product) == [[math.inf]]


def test_dot_scaled(backend, rng):
    nibbles, b = (
        rng.integers(0, 16, (16, 64), np.uint8),
        make_random_integers(rng, (64, 16), ml_dtypes.float8_e4m3fn),
    )
    scales = rng.integers(125, 130, (2, 16, 2), np.uint8)
    factors = np.repeat(2.0 ** (scales - 127.0), 32, axis=2)
    expected = (nibbles.view(ml_dtypes.float4_e2m1fn).astype(float) * factors[0]) @ (
        b.astype(float) * factors[1].T
    )

    def product(a, a_scale, b, b_scale):
        return tl.dot_scaled(a, a_scale, "e2m1", b, b_scale, "e4m3")

    packed = nibbles[:, ::2] | nibbles[:, 1::2] << 4
    assert_equal(applied(backend, product, expected, packed, scales[0], b, scales[1]), expected)


def test_map_elementwise_branches_for_each_element(backend):
    @tegula.jit
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    x = np.arange(1, 9, dtype=np.int32)
    assert applied(backend, lambda x: tl.map_elementwise(collatz, x), x, x).tolist() == [
        0,
        1,
        7,
        2,
        5,
        8,
        16,
        3,
    ]


def test_map_elementwise_in_packs():
    assert evaluate(lambda: tl.map_elementwise(lambda a, b: (b, a), tl.arange(0, 4), pack=2)) == [1, 0, 3, 2]


def test_fp8_with_bias_15_round_trips():
    def codes():
        return tl.cat(tl.arange(0, 0x7F), tl.arange(0x80, 0xFF)).to(tl.uint8)

    def values():
        return codes().to(tl.float8e4b15, bitcast=True).to(tl.float32)

    assert evaluate(lambda: values()[0x78]) == 1
    assert evaluate(lambda: values().to(tl.float8e4b15).to(tl.uint8, bitcast=True)) == evaluate(codes)


def test_every_libdevice_overload_runs():
    """At 0.5 or 1, all but a few are finite."""
    odd = set()
    for name, rows in libdevice.OVERLOADS.items():
        for _, signature in rows:

            def call(name=name, types=signature[:-2]):
                arguments = [tl.full((1,), 0.5 if t in "fd" else 1, libdevice._TYPES[t]) for t in types]
                return getattr(libdevice, name)(*arguments)

            if not math.isfinite(evaluate(call)[0]):
                odd.add(name)
    assert odd == {"acosh"}


def test_float_atomic_max_and_min(backend):
    @tegula.jit
    def kernel(X, Extremes):
        x = tl.load(X + tl.program_id(0) * 2 + tl.arange(0, 2))
        tl.atomic_max(Extremes + tl.arange(0, 2), x)
        tl.atomic_min(Extremes + 2 + tl.arange(0, 2), x)

    extremes = np.array([-np.inf, -np.inf, np.inf, np.inf], np.float32)
    backend.launch(kernel, (3,), np.array([[-2, -4], [3, -1], [-0.5, -9]], np.float32), extremes)
    assert extremes.tolist() == [3, -1, -2, -9]


def test_descriptors_pad_gather_and_drop_writes(backend):
    @tegula.jit
    def kernel(X, Out):
        rows = tl.make_tensor_descriptor(X, [3, 4], [4, 1], [1, 4], "nan")
        tl.make_tensor_descriptor(Out, [4, 3], [4, 1], [4, 4]).store(
            [0, 0], rows.gather(3 - tl.arange(0, 4), -1)
        )

    x, out = np.arange(12, dtype=np.float32), np.full((4, 4), 99, np.float32)
    backend.launch(kernel, (1,), x, out)
    nan = np.nan
    assert_equal(out, [[nan, nan, nan, 99], [nan, 8, 9, 99], [nan, 4, 5, 99], [nan, 0, 1, 99]])


def test_descriptors_take_the_maximum_of_16_bit_floats(backend, rng):
    @tegula.jit
    def kernel(X, Top):
        x = tl.load(X + tl.program_id(0) * 8 + tl.arange(0, 8))
        tl.make_tensor_descriptor(Top, [6], [1], [8]).atomic_max([0], x)

    x, top = make_random_integers(rng, (5, 8), np.float16, 50), np.full(8, -60, np.float16)
    backend.launch(kernel, (5,), x, top)
    assert_equal(top, [*x.max(0)[:6], -60, -60])

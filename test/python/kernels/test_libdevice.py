"""The executor's libdevice is written from the mathematics; the other backends run NVIDIA's. They agree."""

import collections
import math
from statistics import NormalDist

import numpy as np
import pytest
from harness import EXECUTOR, assert_equal

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice

N = 64
TYPES = {"f": "f4", "d": "f8", "i": "i4", "l": "i8", "I": "u4", "L": "u8"}
NAMES_BY_SIGNATURE = collections.defaultdict(list)
for name, overloads in libdevice.OVERLOADS.items():
    for _, signature in overloads:
        NAMES_BY_SIGNATURE[signature].append(name)


@tegula.jit
def apply(Inputs, Y, FUNCTIONS: tl.constexpr):
    at = tl.arange(0, 64)
    operands = [tl.load(X + at) for X in Inputs]
    for i in tl.static_range(len(FUNCTIONS)):
        tl.store(Y + i * 64 + at, FUNCTIONS[i](*operands))


def results(backend, names, inputs, dtype):
    y = np.zeros((len(names), N), dtype)
    backend.launch(
        apply, (1,), tuple(inputs), y, tuple(getattr(libdevice, name) for name in names), num_warps=2
    )
    return y


def operand(rng, letter, is_order):
    if letter in "fd":
        return np.append(rng.uniform(0.1, 1, N // 2), rng.uniform(-9, 9, N // 2)).astype(TYPES[letter])
    limits = np.iinfo(TYPES[letter])
    return rng.integers(*((0, 5) if is_order else (limits.min, limits.max)), N, TYPES[letter])


def tolerance(name, dtype):
    if name[-3:] in ("_rn", "_rz", "_rd", "_ru"):
        return 0
    # NVIDIA's is good to about twelve digits: J2(0.97045) comes out 8e-14 too large.
    if name == "jn" and dtype == np.float64:
        return 5e-12
    return 2e-5 if name.startswith(("fast_", "rcp64h")) else 40 * np.finfo(dtype).eps


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize("signature", NAMES_BY_SIGNATURE)
def test_every_function_agrees_with_the_executor(backend, rng, signature):
    names, letters, dtype = NAMES_BY_SIGNATURE[signature], signature[:-2], np.dtype(TYPES[signature[-1]])
    inputs = [operand(rng, letter, is_order=bool(set(letters) & set("fd"))) for letter in letters]
    actual, expected = (results(each, names, inputs, dtype) for each in (backend, EXECUTOR))
    for name, actual_values, expected_values in zip(names, actual, expected, strict=True):
        if dtype.kind == "f":
            limit = tolerance(name, dtype)
            np.testing.assert_allclose(actual_values, expected_values, limit, limit, err_msg=name)
        else:
            np.testing.assert_array_equal(actual_values, expected_values, name)


def test_functions_that_the_host_library_lacks():
    references = {
        "normcdfinv": NormalDist().inv_cdf,
        "erfinv": lambda x: NormalDist().inv_cdf((1 + x) / 2) / math.sqrt(2),
        "erfcinv": lambda x: -NormalDist().inv_cdf(x / 2) / math.sqrt(2),
        "erfcx": lambda x: math.exp(x * x) * math.erfc(x),
        "cyl_bessel_i0": np.i0,
        "sinpi": lambda x: math.sin(math.pi * x),
        "cospi": lambda x: math.cos(math.pi * x),
    }
    x = np.linspace(0.01, 0.99, N)
    expected = [[reference(value) for value in x] for reference in references.values()]
    np.testing.assert_allclose(results(EXECUTOR, references, [x], "f8"), expected, 1e-13)


def test_rounding_modes():
    x = np.linspace(-7.25, 8.5, N, dtype="f4")
    rounded = results(EXECUTOR, [f"float2int_{mode}" for mode in ("rn", "rz", "rd", "ru")], [x], "i4")
    assert_equal(rounded, [np.rint(x), np.trunc(x), np.floor(x), np.ceil(x)])
    down, up = results(EXECUTOR, ["add_rd", "add_ru"], [x, np.full(N, 1e-30, "f4")], "f4")
    assert_equal(down, np.where(x, x, 1e-30))
    assert_equal(up, np.where(x, np.nextafter(x, np.inf), 1e-30))

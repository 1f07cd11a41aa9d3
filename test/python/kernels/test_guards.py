"""One kernel meets many unlike launches in turn, so that a missing guard lets a variant serve one that it
does not suit. GUARD_ROUNDS makes the search longer."""

import os

import numpy as np
import pytest
from harness import EXECUTOR, assert_equal, make_random_integers

import tegula
import tegula.language as tl

ROUNDS = int(os.environ.get("GUARD_ROUNDS", "1"))
MIDDLE = 1 << 16


@tegula.jit
def window(X, rows, columns, down, across, low, high, STYLE: tl.constexpr):
    """The tile at `rows` and `columns`, with zeros outside `low <= index < high`."""
    if STYLE == "wrap":
        rows = (rows + high[0]) % high[0]
    inside = (rows < high[0])[:, None] & (columns < high[1])[None, :]
    if STYLE == "interval":
        inside &= (rows >= low)[:, None] & (columns >= low)[None, :]
    return tl.load(X + rows[:, None] * down + columns[None, :] * across, inside, 0)


@tegula.jit
def product(A, B, C, a_strides, b_strides, c_strides, first, low, m, n, k, STYLE: tl.constexpr):
    rows, columns = first + tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 32), tl.float32)
    for start in range(first, k, 32):
        steps = start + tl.arange(0, 32)
        a = window(A, rows, steps, a_strides[0], a_strides[1], low, (m, k), STYLE)
        total += tl.dot(a, window(B, steps, columns, b_strides[0], b_strides[1], low, (k, n), STYLE))
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(C + rows[:, None] * c_strides[0] + columns[None, :] * c_strides[1], total, inside)


@tegula.jit
def sweep(A, B, C, a_strides, b_strides, c_strides, first, low, m, n, k, STYLE: tl.constexpr):
    """One program, so that its arguments may overlap in any way."""
    rows = first + tl.arange(0, 16)
    for start in range(first, k, 32):
        steps = start + tl.arange(0, 32)
        a = window(A, rows, steps, a_strides[0], a_strides[1], low, (m, k), STYLE)
        b = window(B, rows, steps, b_strides[0], b_strides[1], low, (n, k), STYLE)
        inside = (rows < m)[:, None] & (steps < k)[None, :]
        tl.store(C + rows[:, None] * c_strides[0] + steps[None, :] * c_strides[1], a - b, inside)


def launches(rng, count):
    """Each differs in one or two numbers from a usual launch, or from the one before."""
    usual = {"a": 0, "b": 0, "c": 0, "first": 0, "low": 0, "m": 128, "n": 32, "k": 96, "target": 2}
    usual |= {"a_strides": (192, 1), "b_strides": (192, 1), "c_strides": (192, 1)}
    written = [(193, 1), (196, 1), (1, 192), (1, 194), (-192, 1), (192, -1), (384, 2)]
    choices = dict.fromkeys(("a", "b", "c"), (1, 2, 4, 8, 32))
    choices |= dict.fromkeys(("first", "low"), (-32, -8, -1, 1, 4, 8, 32))
    choices |= dict.fromkeys(("m", "n", "k"), (1, 7, 8, 30, 64, 100))
    choices |= dict.fromkeys(("a_strides", "b_strides"), (*written, (0, 1), (192, 0), (1, 1), (8, 1)))
    choices |= {"c_strides": written, "target": (0, 1)}
    launch = usual
    for _ in range(count):
        yield launch
        launch = dict(usual if rng.random() < 0.5 else launch)
        for name in rng.choice(list(choices), rng.integers(1, 3)):
            launch[name] = choices[name][rng.integers(len(choices[name]))]


def run(backend, kernel, memory, launch, style):
    memory = [array.copy() for array in memory]
    owners = (0, 1, launch["target"] if kernel is sweep else 2)
    views = [memory[owner][MIDDLE + launch[name] :] for owner, name in zip(owners, "abc", strict=True)]
    numbers = [launch[name] for name in kernel.arg_names[3:-1]]
    backend.launch(kernel, (1 if kernel is sweep else 2,), *views, *numbers, style)
    return np.stack(memory)


@pytest.mark.backends("sm_80", "sm_90", "gpu", "gpu_as_80")
@pytest.mark.parametrize("style", ["upper", "interval", "wrap"])
@pytest.mark.parametrize("kernel", [product, sweep], ids=["product", "sweep"])
def test_variants_serve_only_launches_that_suit_them(backend, rng, kernel, style):
    memory = [make_random_integers(rng, 2 * MIDDLE, np.float16) for _ in range(3)]
    for launch in launches(rng, 10 * ROUNDS):
        print(launch)
        assert_equal(
            run(backend, kernel, memory, launch, style), run(EXECUTOR, kernel, memory, launch, style)
        )

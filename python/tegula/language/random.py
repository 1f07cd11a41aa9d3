"""Counter-based random numbers: Philox (Salmon, Moraes, Dror and Shaw, SC 2011), bit for bit as in Triton."""

from __future__ import annotations

from tegula.language import math
from tegula.language.arithmetic import maximum, where
from tegula.language.constants import look_up_option, to_integer
from tegula.language.conversion import broadcast_all, cast, to_tensor
from tegula.language.dtypes import get_int_dtype, uint32, uint64
from tegula.language.math import umulhi
from tegula.language.values import Operand, tensor

FourWords = tuple[tensor, tensor, tensor, tensor]

# Word size: the multipliers of words 0 and 2, and what the two keys gain in each round.
_PHILOX = {
    32: (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85),
    64: (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
}
# Word size: the largest float32 that keeps every non-negative word below one.
_UNIFORM_SCALES = {32: 4.6566127342e-10, 64: 1.0842020432385337e-19}


def _get_word_width(word: tensor) -> int:
    if not word.dtype.is_int():
        raise TypeError(f"random numbers are made from integers, not {word.dtype}")
    look_up_option(_PHILOX, word.dtype.int_bitwidth, "a word's width")
    return word.dtype.int_bitwidth


def philox_impl(
    c0: tensor, c1: tensor, c2: tensor, c3: tensor, k0: tensor, k1: tensor, n_rounds: int = 10
) -> FourWords:
    """Philox on four unsigned counter words and two key words."""
    m0, m2, gain0, gain1 = _PHILOX[_get_word_width(c0)]
    for _ in range(to_integer(n_rounds, "`n_rounds`")):
        c0, c1, c2, c3 = umulhi(c2, m2) ^ c1 ^ k0, c2 * m2, umulhi(c0, m0) ^ c3 ^ k1, c0 * m0
        k0, k1 = k0 + gain0, k1 + gain1
    c0, c1, c2, c3 = broadcast_all(c0, c1, c2, c3)
    return c0, c1, c2, c3


def philox(
    seed: Operand, c0: Operand, c1: Operand, c2: Operand, c3: Operand, n_rounds: int = 10
) -> FourWords:
    """Four random words for each counter of four 32- or 64-bit words."""
    if not to_tensor(seed).dtype.is_int():
        raise TypeError(f"a seed must be an integer, not {to_tensor(seed).dtype}")
    key, word = cast(seed, uint64), get_int_dtype(_get_word_width(to_tensor(c0)), signed=False)
    a, b, c, d = (cast(counter, word) for counter in (c0, c1, c2, c3))
    return philox_impl(a, b, c, d, cast(key, word), cast(key >> 32 if word == uint32 else 0, word), n_rounds)


def randint4x(seed: Operand, offset: Operand, n_rounds: int = 10) -> FourWords:
    """Four random `uint32` for each offset."""
    offset = to_tensor(offset)
    high = offset >> 32 if offset.dtype.primitive_bitwidth > 32 else 0
    return philox(seed, cast(offset, uint32), high, 0, 0, n_rounds)


def randint(seed: Operand, offset: Operand, n_rounds: int = 10) -> tensor:
    """A random `uint32` for each offset.

    >>> hex(tegula.evaluate(lambda: tl.randint(42, 1)))
    '0xfcdb2127'
    """
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x: tensor) -> tensor:
    """A random 32- or 64-bit word as a `float32` from 0 up to but not including 1."""
    width = _get_word_width(x := to_tensor(x))
    signed = cast(x, get_int_dtype(width, signed=True))
    return where(signed < 0, ~signed, signed) * _UNIFORM_SCALES[width]


def rand(seed: Operand, offset: Operand, n_rounds: int = 10) -> tensor:
    """A uniform `float32` from 0 up to but not including 1 for each offset."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def rand4x(seed: Operand, offsets: Operand, n_rounds: int = 10) -> FourWords:
    """Four times what `rand` gives, for the same work."""
    a, b, c, d = map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds))
    return a, b, c, d


def pair_uniform_to_normal(u1: tensor, u2: tensor) -> tuple[tensor, tensor]:
    """Two standard normal numbers from two uniform ones, by the Box-Muller transform."""
    radius, angle = math.sqrt(-2.0 * math.log(maximum(1e-7, u1))), 6.283185307179586 * u2
    return radius * math.cos(angle), radius * math.sin(angle)


def randn(seed: Operand, offset: Operand, n_rounds: int = 10) -> tensor:
    """A standard normal `float32` for each offset."""
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]


def randn4x(seed: Operand, offset: Operand, n_rounds: int = 10) -> FourWords:
    """Four times what `randn` gives, for the same work."""
    a, b, c, d = rand4x(seed, offset, n_rounds)
    return (*pair_uniform_to_normal(a, b), *pair_uniform_to_normal(c, d))

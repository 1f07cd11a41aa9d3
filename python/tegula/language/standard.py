"""The language under the path of Triton's standard library, with the helpers that others import."""

from tegula.language import arithmetic, constants

_sum_combine, _prod_combine = arithmetic.add, arithmetic.mul
_elementwise_max, _elementwise_min = arithmetic.maximum, arithmetic.minimum


def _log2(n: int) -> int:
    return (constants.to_integer(n, "the argument") >> 1).bit_length()

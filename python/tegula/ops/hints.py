"""Types for the parameters of kernels. A type checker cannot follow what the language does with them."""

from typing import TYPE_CHECKING, Any, TypeAlias

from tegula.language import constexpr as _constexpr
from tegula.language import float64 as _float64

Tile: TypeAlias = Any
"""A tile, a scalar or a pointer; or None for an array that is left out."""

if TYPE_CHECKING:
    constexpr: TypeAlias = Any
    float64: TypeAlias = Any
else:
    constexpr, float64 = _constexpr, _float64

"""From a Python function to Tile IR.

The front end interprets the function's syntax tree. Constants are ordinary Python values, so whatever
depends on them alone is simply computed; an operation on a `tl.tensor` appends to the IR. Calls are inlined,
and all control flow comes out structured.
"""

from tegula.frontend.dependencies import Dependencies
from tegula.frontend.evaluate import evaluate
from tegula.frontend.function import (
    ConstexprFunction,
    KernelFunction,
    Parameter,
    constexpr_function,
    must_use_result,
)
from tegula.frontend.kernel import TileModule, build_tile_ir
from tegula.frontend.triton_signature import DescriptorType

__all__ = [
    "ConstexprFunction",
    "Dependencies",
    "DescriptorType",
    "KernelFunction",
    "Parameter",
    "TileModule",
    "build_tile_ir",
    "constexpr_function",
    "evaluate",
    "must_use_result",
]

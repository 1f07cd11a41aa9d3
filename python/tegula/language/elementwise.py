"""Applying code from outside the language to each element: PTX, library functions and scalar functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tegula.language.constants import to_integer, unwrap
from tegula.language.conversion import (
    broadcast_all,
    broadcast_to_shape,
    cast,
    emit_elementwise,
    get_common_type,
    to_tensor,
)
from tegula.language.dtypes import dtype, float32, float64, to_element_type
from tegula.language.shapes import cat, expand_dims, reshape, zeros
from tegula.language.values import (
    Operand,
    add_argument,
    emit_many,
    get_builder,
    ignore_semantic,
    insert_into,
    tensor,
)

Overloads = Mapping[tuple[dtype, ...], tuple[str, dtype]]


def inline_asm_elementwise(
    asm: str,
    constraints: str,
    args: Sequence[Operand],
    dtype: dtype | Sequence[dtype],
    is_pure: bool,
    pack: int,
) -> Any:
    """Runs PTX on `pack` elements of each argument at a time. Elements under 32 bits share registers.

    `constraints` are LLVM's, results first, and `$0`, `$1`, ... name them in `asm`. A sequence of types as
    `dtype` gives a tuple.
    """
    asm, constraints, args, requested = unwrap((asm, constraints, args, dtype))
    types = [to_element_type(type) for type in (requested if isinstance(requested, tuple) else (requested,))]
    operands, pack = broadcast_all(*map(to_tensor, args)), to_integer(pack, "`pack`")
    if not isinstance(asm, str) or not isinstance(constraints, str) or not types or pack < 1:
        raise ValueError(
            "inline PTX needs its text and constraints as strings, a result, and a positive `pack`"
        )
    registers = sum(
        _count_registers(type, pack) for type in (*types, *(operand.dtype for operand in operands))
    )
    given = [constraint for constraint in constraints.split(",") if not constraint.strip().startswith("~")]
    if len(given) != registers:
        raise ValueError(
            f"the results and arguments fill {registers} registers, but there are {len(given)} constraints"
        )
    shape = operands[0].shape if operands else ()
    attributes = {"text": asm, "constraints": constraints, "pack": pack, "pure": bool(is_pure)}
    results = emit_many("tile.inline_ptx", operands, [(type, shape) for type in types], (), **attributes)
    return tuple(results) if isinstance(requested, tuple) else results[0]


def _count_registers(type: dtype, pack: int) -> int:
    return math.ceil(pack / max(1, 32 // type.primitive_bitwidth))


def _can_widen(source: dtype, to: dtype) -> bool:
    if source.is_floating() or to.is_floating():
        return to.is_floating() and get_common_type(get_common_type(source, float32), to) == to
    return source.is_int() and source.int_bitwidth <= to.int_bitwidth


def call_library(name: str, overloads: Overloads, args: Sequence[Operand]) -> tensor:
    """Calls the overload that takes the arguments as they are, or else the first that they widen to."""
    values = [to_tensor(arg) for arg in args]
    types = tuple(value.dtype for value in values)
    fitting = (key for key in overloads if len(key) == len(types) and all(map(_can_widen, types, key)))
    signature = types if types in overloads else next(fitting, None)
    if signature is None:
        takes = " or ".join(f"({', '.join(map(str, key))})" for key in overloads)
        raise TypeError(f"`{name}` takes {takes}, not ({', '.join(map(str, types))})")
    symbol, type = overloads[signature]
    result = emit_elementwise("tile.libdevice", type, *map(cast, values, signature), symbol=symbol)
    # Narrow floats keep their type; a constant beside them does not count.
    floats = [value.dtype for value in values if value.dtype.is_floating() and value._literal is None]
    return (
        cast(result, functools.reduce(get_common_type, floats))
        if type == float32 and floats and float64 not in floats
        else result
    )


@ignore_semantic
def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Sequence[Operand],
    arg_type_symbol_dict: Overloads,
    is_pure: bool,
) -> tensor:
    """Calls a function of libdevice by its symbol. Other libraries cannot be linked."""
    symbols = [symbol for symbol, _ in arg_type_symbol_dict.values()]
    if not all(symbol.startswith("__nv_") for symbol in symbols):
        raise ValueError(f"only functions of libdevice can be called, not {', '.join(symbols)}")
    return call_library(symbols[0], arg_type_symbol_dict, args)


def map_elementwise(scalar_fn: Callable[..., Any], *args: Operand, pack: int = 1) -> Any:
    """Calls a function of scalars on each element, so that each may take its own branches.

    With `pack`, the function takes that many elements of the first argument, then of the second and so on,
    and returns its results in the same manner.
    """
    tiles, pack = broadcast_all(*map(to_tensor, args)), to_integer(pack, "`pack`")
    if not tiles or pack < 1 or tiles[0].numel % pack:
        raise ValueError(f"cannot take {list(tiles)} {pack} elements at a time")
    lanes = tiles if pack == 1 else [reshape(tile, -1, pack)[:, i] for tile in tiles for i in range(pack)]
    results = _map_scalar_function(scalar_fn, lanes)
    if len(results) % pack:
        raise ValueError(f"the function must return a multiple of {pack} values, not {len(results)}")
    packs = [
        functools.reduce(functools.partial(cat, dim=-1), results[i : i + pack])
        for i in range(0, len(results), pack)
    ]
    packs = [reshape(each, tiles[0].shape) for each in packs]
    return packs[0] if len(packs) == 1 else tuple(packs)


def _map_scalar_function(function: Callable[..., Any], tiles: list[tensor]) -> list[tensor]:
    """A reduction over two copies of each element runs its combiner once for each. Results keep that axis."""
    block = get_builder().new_block()
    with insert_into(block):
        inputs = [add_argument(block, tile.dtype) for tile in tiles]
        returned = function(*inputs)
        outputs = list(map(to_tensor, returned if isinstance(returned, tuple) else (returned,)))
        if any(output.shape for output in outputs):
            raise TypeError(f"the function must return scalars, not {returned}")
        for value in (*outputs, *inputs, *outputs):
            add_argument(block, value.dtype)
        emit_many("tile.yield", [*inputs, *outputs])
    shape = tiles[0].shape
    sources = [broadcast_to_shape(expand_dims(tile, -1), (*shape, 2)) for tile in tiles]
    sources += [zeros((*shape, 2), output.dtype) for output in outputs]
    results = emit_many(
        "tile.reduce", sources, [(source.dtype, shape) for source in sources], [block], axis=len(shape)
    )
    return [expand_dims(result, -1) for result in results[len(tiles) :]]

"""Program ids, loop ranges, compiler hints and debugging."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from tegula.errors import CompileTimeAssertionFailure
from tegula.language.arithmetic import minimum
from tegula.language.constants import get_constant_value, to_integer, to_integers
from tegula.language.conversion import cast, to_tensor
from tegula.language.dtypes import float32, int1, int32, uint64
from tegula.language.values import Operand, emit, emit_many, get_builder, make_array_attribute, tensor


def _emit_grid_query(name: str, axis: int) -> tensor:
    if to_integer(axis, "the grid's axis") not in (0, 1, 2):
        raise ValueError(f"the grid has axes 0, 1 and 2, not {get_constant_value(axis)}")
    return emit(name, (), int32, (), axis=int(get_constant_value(axis)))


def program_id(axis: int) -> tensor:
    """This program's position along an axis of the grid."""
    return _emit_grid_query("tile.program_id", axis)


def num_programs(axis: int) -> tensor:
    """The size of an axis of the grid."""
    count = _emit_grid_query("tile.num_programs", axis)
    count._positive = True
    return count


def swizzle2d(
    i: Operand, j: Operand, size_i: Operand, size_j: Operand, size_g: Operand
) -> tuple[tensor, tensor]:
    """Renumbers a row-major grid to run down the columns of each band of `size_g` rows."""
    index, band = to_tensor(i * size_j + j), size_g * size_j
    first = index // band * size_g
    height = minimum(size_i - first, size_g)
    return first + index % band % height, index % band // height


class range:
    """A run-time loop, like Python's `range`. The keywords are hints and never change results."""

    def __init__(
        self,
        arg1: Operand,
        arg2: Operand | None = None,
        step: Operand | None = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        self.start, self.end = (0, arg1) if arg2 is None else (arg1, arg2)
        self.step = 1 if step is None else step
        self.num_stages = None
        if num_stages is not None:
            self.num_stages = min(max(to_integer(num_stages, "`num_stages`"), 0), 2**31 - 1)

    def __iter__(self) -> Iterator[Any]:
        """Outside a `for` statement, as in a comprehension, the bounds must be constants."""
        return iter(
            builtins.range(*to_integers((self.start, self.end, self.step), "the bound of an unrolled loop"))
        )


class static_range(range):
    """A loop that is unrolled at compile time, so that its index is a constant."""

    def __init__(self, arg1: int, arg2: int | None = None, step: int | None = None) -> None:
        super().__init__(arg1, arg2, step)


def condition(arg1: Operand, disable_licm: bool = False) -> Operand:
    """The condition of a `while` loop, with a hint."""
    return arg1


def _emit_hint(kind: str, input: Operand, values: int | Sequence[int]) -> Any:
    if not isinstance(input, tensor) or input._literal is not None:
        return input
    numbers = to_integers(values, "a hint")
    if len(numbers) != max(1, len(input.shape)):
        raise ValueError(f"{input} needs one hint for each axis, not {list(numbers)}")
    if input.dtype.is_floating() or min(numbers) < 1:
        return input
    return emit(
        "tile.hint", (input,), input.dtype, input.shape, **{kind: make_array_attribute("i64", numbers)}
    )


def multiple_of(input: tensor, values: int | Sequence[int]) -> Any:
    """`input`, with the assumption that each run of consecutive values starts at a multiple of `values`.

    In a loaded tile, each element counts as a run unless `max_contiguous` says otherwise.
    """
    return _emit_hint("multiple", input, values)


def max_contiguous(input: tensor, values: int | Sequence[int]) -> Any:
    """`input`, with the assumption that it comes in runs of `values` consecutive numbers."""
    return _emit_hint("contiguous", input, values)


def max_constancy(input: tensor, values: int | Sequence[int]) -> Any:
    """`input`, with the assumption that it comes in runs of `values` equal numbers."""
    return _emit_hint("constant", input, values)


def assume(cond: Operand) -> None:
    """Assumes that `cond` holds. The compiler does not rely on it, and debug mode checks it."""
    device_assert(cond, "an assumption is false")


def expect_zero(x: tensor, mask: Operand) -> tensor:
    """`x`, which debug mode checks to be zero wherever `mask` holds."""
    device_assert(x == 0, "`expect_zero` found a non-zero element", mask)
    return x


def debug_barrier() -> None:
    """Orders all of this program's earlier accesses before its later ones, which is the rule anyway."""
    emit_many("tile.barrier", ())


def static_print(
    *values: object, sep: str = " ", end: str = "\n", file: TextIO | None = None, flush: bool = False
) -> None:
    """Prints while the kernel compiles: constants by value, and tensors by type."""
    print(*values, sep=sep, end=end, file=file, flush=flush)


def static_assert(cond: object, msg: str = "") -> None:
    """Stops compilation unless the constant `cond` holds."""
    if not cond:
        raise CompileTimeAssertionFailure(f"static assertion failed{': ' if msg else ''}{msg}")


def device_print(prefix: str, *args: Operand, hex: bool = False) -> None:
    """Prints each element of each argument when the kernel runs. Also spelled `print`."""
    if not isinstance(prefix, str):
        raise TypeError(f"the first argument must be a string, not {prefix!r}")
    values = [to_tensor(arg) for arg in args]
    values = [
        cast(x, uint64) if x.dtype.is_ptr() else cast(x, float32) if x.dtype.is_fp8() else x for x in values
    ]
    label = f" {prefix.strip(': ')}".rstrip()
    signed = make_array_attribute("i1", [value.dtype.is_int_signed() for value in values])
    emit_many("tile.print", values, prefix=f"{label}: " if values else label, isSigned=signed, hex=bool(hex))


def device_assert(cond: Operand, msg: str = "", mask: Operand | None = None) -> None:
    """In debug mode, stops the launch unless `cond` holds wherever `mask` does. Also spelled `assert`."""
    if get_builder().debug:
        holds = cast(cond, int1) if mask is None else cast(cond, int1) | ~cast(mask, int1)
        emit_many("tile.assert", (holds,), message=str(msg))

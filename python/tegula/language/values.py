"""Run-time values, and the builder that their operations go to."""

from __future__ import annotations

import contextvars
import functools
import math
import typing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from tegula import _C
from tegula.language import dtypes
from tegula.language.constants import to_integer

Shape = tuple[int, ...]
Number = bool | int | float
Function = TypeVar("Function", bound=Callable[..., Any])


class tensor:
    """A run-time scalar or tile. Operators apply to each element and broadcast as in NumPy.

    Most functions of `tl` whose first parameter is a tensor are also its methods: `x.sum(0)`.
    """

    __slots__ = ("_literal", "_positive", "dtype", "handle", "shape")

    def __init__(
        self, handle: int, dtype: dtypes.dtype, shape: Shape = (), literal: Number | None = None
    ) -> None:
        self.handle = handle
        self.dtype = dtype
        self.shape = shape
        # The value of a scalar that is computed from constants alone, so that it can also serve as a size.
        self._literal = literal
        # Whether the value is known to be above zero, which saves a loop from asking about its step.
        self._positive = literal is not None and literal > 0

    @property
    def type(self) -> dtypes.dtype:
        return dtypes.block_type(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> tensor:
        """The tile with its last two axes swapped."""
        return self.trans()

    def __repr__(self) -> str:
        return dtypes.format_type(self.dtype, self.shape)

    def __hash__(self) -> int:
        return self.handle

    def __bool__(self) -> bool:
        if self._literal is None:
            raise TypeError(f"this {self} is not known at compile time")
        return bool(self._literal)

    def __index__(self) -> int:
        return to_integer(self, "this value")

    def __iter__(self) -> Iterator[tensor]:
        raise TypeError(f"cannot unpack or iterate over {self}; index it, or use `tl.split`")

    if TYPE_CHECKING:  # Each family of functions adds its own methods and operators.

        def __getattr__(self, name: str) -> Callable[..., tensor]: ...
        def __getitem__(self, index: object) -> tensor: ...
        def __neg__(self) -> tensor: ...
        def __invert__(self) -> tensor: ...
        def __add__(self, other: Operand) -> tensor: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __lshift__ = __rlshift__ = __rshift__ = __add__
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__

        def __eq__(self, other: Operand) -> tensor: ...  # type: ignore[override]
        def __ne__(self, other: Operand) -> tensor: ...  # type: ignore[override]


Operand = tensor | Number


def ignore_semantic(function: Function) -> Function:
    """Builtins that were written for Triton pass `_semantic` and `_generator` to each function they call."""

    @functools.wraps(function)
    def call(*args: Any, _semantic: object = None, _generator: object = None, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return typing.cast(Function, call)


def tensor_method(function: Function) -> Function:
    """Makes `function` a method of `tensor` too."""
    setattr(tensor, function.__name__, ignore_semantic(function))
    return function


class Builder(_C.Builder):  # type: ignore[misc]
    """One kernel under construction."""

    def __init__(self, debug: bool, num_warps: int, get_capability: Callable[[], int] | None) -> None:
        super().__init__()
        self.debug, self.num_warps, self.get_capability = debug, num_warps, get_capability


_current: contextvars.ContextVar[Builder] = contextvars.ContextVar("builder")


def get_builder() -> Builder:
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("this function works only inside a kernel; did you forget `@jit`?") from None


def is_building() -> bool:
    """Whether a kernel is being compiled."""
    return _current.get(None) is not None


def get_compile_capability() -> int | None:
    """The capability of the target for which a kernel is compiling, if one is."""
    ir = _current.get(None)
    return ir.get_capability() if ir and ir.get_capability else None


@contextmanager
def use_builder(ir: Builder) -> Iterator[None]:
    token = _current.set(ir)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def insert_into(block: int) -> Iterator[None]:
    """Sends ops to the end of `block`."""
    ir = get_builder()
    outer, ir.block = ir.block, block
    try:
        yield
    finally:
        ir.block = outer


@functools.cache
def _format_type(element: str, shape: Shape) -> str:
    return f"tensor<{'x'.join(map(str, dtypes.to_shape(shape)))}x{element}>" if shape else element


def add_argument(block: int, dtype: dtypes.dtype, shape: Shape = ()) -> tensor:
    """A new argument of `block`."""
    return tensor(get_builder().add_argument(block, _format_type(dtype.mlir, shape)), dtype, shape)


def emit(
    name: str, operands: Sequence[tensor], dtype: dtypes.dtype, shape: Shape, **attributes: object
) -> tensor:
    """Appends an op with one result. An attribute given as bytes is in MLIR's syntax."""
    handles = [operand.handle for operand in operands]
    return tensor(
        get_builder().create(name, handles, (_format_type(dtype.mlir, shape),), attributes, ()), dtype, shape
    )


def emit_many(
    name: str,
    operands: Sequence[tensor],
    results: Sequence[tuple[dtypes.dtype, Shape]] = (),
    regions: Sequence[int] = (),
    **attributes: object,
) -> list[tensor]:
    """Appends an op with any number of results and regions."""
    types = [_format_type(dtype.mlir, shape) for dtype, shape in results]
    first = get_builder().create(name, [operand.handle for operand in operands], types, attributes, regions)
    return [tensor(first + i, dtype, shape) for i, (dtype, shape) in enumerate(results)]


def get_types(values: Sequence[tensor]) -> list[tuple[dtypes.dtype, Shape]]:
    return [(value.dtype, value.shape) for value in values]


def make_array_attribute(element: str, items: Sequence[object]) -> bytes:
    """A dense array attribute."""
    return f"array<{element}{': ' if items else ''}{', '.join(map(str, items)).lower()}>".encode()


def make_constant(value: Number, dtype: dtypes.dtype, shape: Shape = ()) -> tensor:
    """`value` in an integer type, where it wraps, or in a float type of 16 bits or more."""
    bits: Number
    if dtype.is_floating():
        bits = value = float(value)
    elif dtype.is_bool():
        value = bool(value)
        bits = int(value)
    else:
        bits = value = int(value) & (1 << dtype.primitive_bitwidth) - 1
        if value > dtype.get_int_max_value():
            value -= 1 << dtype.primitive_bitwidth
    return tensor(
        get_builder().constant(_format_type(dtype.mlir, shape), bits), dtype, shape, None if shape else value
    )

"""The types of scalars, pointers and tiles."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any, ClassVar

from tegula.language.constants import to_integers, unwrap

TRITON_MAX_TENSOR_NUMEL = 2**20

# Name: width, MLIR's name, stored mantissa bits, exponent bias. Those that the IR lacks are bytes.
_FLOATS = {
    "fp8e4b15": (8, "i8", 3, 15),
    "fp8e4nv": (8, "f8E4M3FN", 3, 7),
    "fp8e4b8": (8, "i8", 3, 8),
    "fp8e5": (8, "f8E5M2", 2, 15),
    "fp8e5b16": (8, "i8", 2, 16),
    "fp16": (16, "f16", 10, 15),
    "bf16": (16, "bf16", 7, 127),
    "fp32": (32, "f32", 23, 127),
    "fp64": (64, "f64", 52, 1023),
}


class dtype:
    """The type of one element, such as `tl.float32`, and the base of pointer and tile types.

    Each scalar type has a predicate named after it:

    >>> tl.float16.is_fp16(), tl.float16.is_int8(), tl.float16.primitive_bitwidth
    (True, False, 16)
    """

    SINT_TYPES: ClassVar = ["int8", "int16", "int32", "int64"]
    UINT_TYPES: ClassVar = ["int1", "uint8", "uint16", "uint32", "uint64"]
    FP_TYPES: ClassVar = list(_FLOATS)
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]
    OTHER_TYPES: ClassVar = ["void"]
    module: ClassVar = "tl"
    """What `repr` puts before a type's name."""

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(enum.Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    element_ty: dtype
    name: str
    mlir: str
    primitive_bitwidth: int

    def __init__(self, name: str) -> None:
        self.name = name = unwrap(name)
        if name in _FLOATS:
            self.primitive_bitwidth, self.mlir, self.fp_mantissa_width, self.exponent_bias = _FLOATS[name]
        elif self.is_int():
            self.int_bitwidth = self.primitive_bitwidth = int(name.partition("int")[2])
            self.int_signedness = self.SIGNEDNESS(int(self.is_int_unsigned()))
            self.mlir = f"i{self.int_bitwidth}"
        elif name == "void":
            self.primitive_bitwidth, self.mlir = 0, "none"
        else:
            raise ValueError(f"{name!r} names no type")

    @property
    def scalar(self) -> dtype:
        return self

    @property
    def itemsize(self) -> int:
        return self.primitive_bitwidth // 8

    def is_floating(self) -> bool:
        return self.name in _FLOATS

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_int(self) -> bool:
        return self.name in self.SINT_TYPES or self.name in self.UINT_TYPES

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_ptr(self) -> bool:
        return False

    def is_block(self) -> bool:
        return False

    def is_const(self) -> bool:
        return False

    @staticmethod
    def is_dtype(name: str) -> bool:
        return name in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES

    def kind(self) -> dtype.KIND:
        return self.KIND(0 if self.is_bool() else 1 if self.is_int() else 2)

    def get_int_max_value(self) -> int:
        return (1 << self.int_bitwidth - self.is_int_signed()) - 1

    def get_int_min_value(self) -> int:
        return -(1 << self.int_bitwidth - 1) if self.is_int_signed() else 0

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return element_ty

    def codegen_name(self) -> str:
        """The type's name in `tl`."""
        return self.name.replace("fp", "float").replace("bf", "bfloat")

    @property
    def cache_key_part(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        other = other if isinstance(other, dtype) else unwrap(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"{self.module}.{self.codegen_name()}" if type(self) is dtype else self.name


def _add_predicates() -> None:
    for name in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES:
        setattr(dtype, f"is_{name}", lambda self, name=name: self.name == name)


_add_predicates()


class pointer_type(dtype):
    """The type of an address in global memory. Nothing can be stored through a `const` one."""

    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty = to_element_type(element_ty)
        self.address_space, self.const = address_space, const
        self.name = f"{'const_' if const else ''}pointer<{self.element_ty}>"
        self.mlir = f"!tile.ptr<{'i8' if self.element_ty.is_bool() else self.element_ty.mlir}>"
        self.primitive_bitwidth = 64

    def is_ptr(self) -> bool:
        return True

    def is_const(self) -> bool:
        return self.const


class block_type(dtype):
    """The type of a tile."""

    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty = to_element_type(element_ty)
        self.shape = to_shape(shape)
        self.numel = math.prod(self.shape)
        self.name = format_type(self.element_ty, self.shape)

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize

    def is_fp8(self) -> bool:
        return False

    def is_block(self) -> bool:
        return True

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, self.shape)


class const:
    """As a parameter's annotation: the kernel may not store through this pointer."""


def format_type(element: dtype, shape: tuple[int, ...]) -> str:
    """A type as messages print it: `fp32`, `fp32[16, 64]`."""
    return f"{element}{list(shape)}" if shape else str(element)


def to_element_type(value: Any) -> dtype:
    value = value if isinstance(value, dtype) else unwrap(value)
    if not isinstance(value, dtype):
        raise TypeError(f"expected a type such as `tl.float32`, not {value!r}")
    return value.scalar


def to_shape(shape: Any) -> tuple[int, ...]:
    sizes = to_integers(shape, "a tile's size")
    if any(size < 1 for size in sizes):
        raise ValueError(f"a tile's sizes must be positive, not {list(sizes)}")
    if math.prod(sizes) > TRITON_MAX_TENSOR_NUMEL:
        raise ValueError(
            f"a {list(sizes)} tile has {math.prod(sizes)} elements, and the limit is "
            f"{TRITON_MAX_TENSOR_NUMEL}; loop over smaller tiles"
        )
    return sizes


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """The integer type of that width.

    >>> tl.get_int_dtype(16, signed=False)
    tl.uint16
    """
    return dtype(f"{'' if signed or bitwidth == 1 else 'u'}int{unwrap(bitwidth)}")


def str_to_ty(name: str, constants: object = None) -> dtype:
    """The type named by a string such as `"*fp16"` or `"i32"`."""
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k")), const=name.startswith("*k"))
    if name in ("B", "u1"):
        return int1
    return dtype({"i": "int", "u": "uint"}[name[0]] + name[1:] if name[1:].isdigit() else name)


void = dtype("void")
int1, int8, int16, int32, int64 = (dtype(f"int{width}") for width in (1, 8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (dtype(f"uint{width}") for width in (8, 16, 32, 64))
float8e4b15, float8e4nv, float8e4b8, float8e5, float8e5b16 = map(dtype, dtype.FP_TYPES[:5])
float16, bfloat16, float32, float64 = map(dtype, dtype.STANDARD_FP_TYPES)
float8e4m3fn, float8e5m2 = float8e4nv, float8e5
pi32_t = pointer_type(int32)

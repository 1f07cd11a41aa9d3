"""Loads, stores and atomics."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tegula.language.arithmetic import where
from tegula.language.constants import look_up_option
from tegula.language.conversion import broadcast_to_shape, cast, get_broadcast_shape, to_tensor
from tegula.language.dtypes import dtype, get_int_dtype, int1, int8, pointer_type
from tegula.language.structure import base_value
from tegula.language.values import (
    Operand,
    Shape,
    emit,
    emit_many,
    make_array_attribute,
    tensor,
    tensor_method,
)

# The values of the Tile dialect's enums.
_LOAD_CACHES = {"": 0, None: 0, ".ca": 1, ".cg": 2, ".cs": 3, ".cv": 4}
_STORE_CACHES = {"": 0, None: 0, ".cg": 2, ".cs": 3, ".wb": 5, ".wt": 6}
_EVICTIONS = {"": 0, None: 0, "evict_normal": 0, "evict_first": 1, "evict_last": 2}
_ORDERINGS = {"relaxed": 0, "acquire": 1, "release": 2, "acq_rel": 3}
_SCOPES = {"cta": 0, "gpu": 1, "sys": 2}
_ATOMIC_KINDS = ["add", "max", "min", "umax", "umin", "and", "or", "xor", "xchg", "load", "store"]


class BlockReference(base_value):
    """A block of a larger array, which `load` and `store` take in place of pointers."""

    def expand(self, checked: Sequence[int] | int) -> tuple[tensor, tensor | None]:
        """The pointers, and a mask that keeps the `checked` axes in bounds."""
        raise NotImplementedError


def get_padding_value(option: str, element: dtype) -> float | None:
    fill: float | None = look_up_option(
        {"": None, None: None, "zero": None, "nan": float("nan")}, option, "the padding"
    )
    if fill is not None and not element.is_floating():
        raise ValueError(f"{element} cannot be padded with NaN")
    return fill


def check_pointers(pointer: Any, writes: bool) -> tensor:
    if not isinstance(pointer, tensor) or not pointer.dtype.is_ptr():
        raise TypeError(f"expected a pointer or a tile of pointers, not {pointer!r}")
    if writes and pointer.dtype.is_const():
        raise ValueError("cannot store through a `tl.const` pointer")
    return pointer


def _get_mask_operands(mask: Operand | None) -> list[tensor]:
    """No mask or one, as operands."""
    if mask is None:
        return []
    mask = to_tensor(mask)
    if not mask.dtype.is_bool():
        raise TypeError(f"a mask must be boolean, not {mask.dtype}; compare it with zero")
    return [] if mask._literal else [mask]


def _get_storage_type(pointer: tensor) -> dtype:
    return int8 if pointer.dtype.element_ty.is_bool() else pointer.dtype.element_ty


def _to_storage_type(value: Operand, pointer: tensor) -> tensor:
    """Casts to the element type before the storage type: 512 is `True`, although its low byte is 0."""
    return cast(cast(value, pointer.dtype.element_ty), _get_storage_type(pointer))


def _broadcast_operands(values: Sequence[tensor], shape: Shape) -> list[tensor]:
    return [broadcast_to_shape(value, shape) for value in values]


def load(
    pointer: tensor | BlockReference,
    mask: Operand | None = None,
    other: Operand | None = None,
    boundary_check: Sequence[int] = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> tensor:
    """Reads memory where `mask` holds; other elements are `other`, or zero.

    A block pointer takes the axes to keep in bounds as `boundary_check`, and `"zero"` or `"nan"` as
    `padding_option`.
    """
    if isinstance(pointer, BlockReference):
        if mask is not None or other is not None:
            raise ValueError(
                "a block pointer takes `boundary_check` and `padding_option`, not `mask` or `other`"
            )
        pointer, mask = pointer.expand(boundary_check)
        other = get_padding_value(padding_option, pointer.dtype.element_ty)
    elif boundary_check or padding_option:
        raise ValueError(
            "`boundary_check` and `padding_option` are for block pointers; use `mask` and `other`"
        )
    pointer, masks = check_pointers(pointer, writes=False), _get_mask_operands(mask)
    fills = [] if other is None or not masks else [to_tensor(other)]
    shape = get_broadcast_shape(pointer, *masks, *fills)
    fills = [
        _to_storage_type(fill, pointer) for fill in fills if str(fill._literal) not in ("0", "0.0", "False")
    ]
    loaded = emit(
        "tile.load",
        _broadcast_operands([pointer, *masks, *fills], shape),
        _get_storage_type(pointer),
        shape,
        operandSegmentSizes=make_array_attribute("i32", (1, len(masks), len(fills))),
        cache=look_up_option(_LOAD_CACHES, cache_modifier, "`cache_modifier`"),
        eviction=look_up_option(_EVICTIONS, eviction_policy, "`eviction_policy`"),
        isVolatile=bool(volatile),
    )
    return cast(loaded, pointer.dtype.element_ty)


@tensor_method
def store(
    pointer: tensor | BlockReference,
    value: Operand,
    mask: Operand | None = None,
    boundary_check: Sequence[int] = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Writes `value`, cast to the type pointed to, where `mask` holds."""
    if isinstance(pointer, BlockReference):
        if mask is not None:
            raise ValueError("a block pointer takes `boundary_check`, not `mask`")
        pointer, mask = pointer.expand(boundary_check)
    elif boundary_check:
        raise ValueError("`boundary_check` is for block pointers; use `mask`")
    pointer = check_pointers(pointer, writes=True)
    emit_many(
        "tile.store",
        _get_write_operands(pointer, [value], mask),
        cache=look_up_option(_STORE_CACHES, cache_modifier, "`cache_modifier`"),
        eviction=look_up_option(_EVICTIONS, eviction_policy, "`eviction_policy`"),
    )


def _get_write_operands(pointer: tensor, values: Sequence[Operand], mask: Operand | None) -> list[tensor]:
    operands = [pointer, *(_to_storage_type(value, pointer) for value in values), *_get_mask_operands(mask)]
    shape = get_broadcast_shape(*operands)
    if math.prod(shape) > pointer.numel:
        raise ValueError(
            f"cannot write a tile of shape {list(shape)} through pointers of shape {list(pointer.shape)}"
        )
    return _broadcast_operands(operands, shape)


def _get_ordering_attributes(sem: str | None, scope: str | None) -> dict[str, int]:
    return {
        "ordering": look_up_option(_ORDERINGS, sem or "acq_rel", "`sem`"),
        "scope": look_up_option(_SCOPES, scope or "gpu", "`scope`"),
    }


def emit_atomic(
    kind: str, pointer: tensor, val: Operand, mask: Operand | None, sem: str | None, scope: str | None
) -> tensor:
    element = check_pointers(pointer, writes=kind != "load").dtype.element_ty
    min_width = 1 if kind in ("load", "store") else 16 if kind == "add" and element.is_floating() else 32
    is_bitwise_on_floats = element.is_floating() and kind in ("and", "or", "xor")
    if element.primitive_bitwidth < min_width or element.is_ptr() or is_bitwise_on_floats:
        raise TypeError(f"`atomic_{kind}` does not apply to {element}")
    if kind in ("max", "min") and element.is_floating():
        return _emit_float_extremum(kind, pointer, cast(val, element), mask, sem, scope)
    if kind in ("max", "min") and element.is_int_unsigned():
        kind = f"u{kind}"
    operands = _get_write_operands(pointer, [val], mask)
    attributes = {"kind": _ATOMIC_KINDS.index(kind), **_get_ordering_attributes(sem, scope)}
    return cast(
        emit("tile.atomic", operands, _get_storage_type(pointer), operands[0].shape, **attributes), element
    )


def _emit_float_extremum(
    kind: str, pointer: tensor, val: tensor, mask: Operand | None, *synchronization: str | None
) -> tensor:
    """Positive floats are in the order of their bits, and negative ones in the opposite order."""
    signed, unsigned = (get_int_dtype(val.dtype.primitive_bitwidth, sign) for sign in (True, False))
    bits = cast(val, signed, bitcast=True)
    live, negative = cast(True if mask is None else mask, int1), bits < 0
    opposite = "min" if kind == "max" else "max"
    old_positive = emit_atomic(
        kind, cast(pointer, pointer_type(signed)), bits, live & ~negative, *synchronization
    )
    old_negative = emit_atomic(
        opposite, cast(pointer, pointer_type(unsigned)), bits, live & negative, *synchronization
    )
    return cast(where(negative, old_negative, old_positive), val.dtype, bitcast=True)


def _define_atomic(kind: str, effect: str) -> Callable[..., tensor]:
    def atomic(
        pointer: tensor,
        val: Operand,
        mask: Operand | None = None,
        sem: str | None = None,
        scope: str | None = None,
    ) -> tensor:
        return emit_atomic(kind, pointer, val, mask, sem, scope)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{kind}"
    atomic.__doc__ = f"""Atomically {effect} where `mask` holds, and returns what memory held before.

    `sem` is `"acq_rel"` (the default), `"acquire"`, `"release"` or `"relaxed"`. `scope` is `"gpu"` (the
    default), `"cta"` or `"sys"`.
    """
    return tensor_method(atomic)


atomic_add = _define_atomic("add", "adds `val` to memory")
atomic_max = _define_atomic("max", "raises memory to at least `val`")
atomic_min = _define_atomic("min", "lowers memory to at most `val`")
atomic_and = _define_atomic("and", "clears the bits that `val` lacks")
atomic_or = _define_atomic("or", "sets the bits of `val`")
atomic_xor = _define_atomic("xor", "flips the bits of `val`")
atomic_xchg = _define_atomic("xchg", "writes `val`")


@tensor_method
def atomic_cas(
    pointer: tensor, cmp: Operand, val: Operand, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Atomically writes `val` where memory has the bits of `cmp`, and returns what memory held before."""
    element = check_pointers(pointer, writes=True).dtype.element_ty
    if element.primitive_bitwidth < 16:
        raise TypeError(f"`atomic_cas` takes elements of 16, 32 or 64 bits, not {element}")
    operands = _get_write_operands(pointer, [cmp, val], None)
    return emit(
        "tile.compare_swap", operands, element, operands[0].shape, **_get_ordering_attributes(sem, scope)
    )

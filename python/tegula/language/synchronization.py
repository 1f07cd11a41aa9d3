"""Atomic loads and stores, and polling: how programs wait for each other."""

from __future__ import annotations

from tegula.language import memory
from tegula.language.constants import look_up_option
from tegula.language.conversion import broadcast_all, broadcast_to_shape, cast, to_tensor
from tegula.language.dtypes import int1, int32, pointer_type, uint64
from tegula.language.extra.cuda import globaltimer
from tegula.language.reductions import reduce_or
from tegula.language.values import (
    Operand,
    add_argument,
    emit_many,
    get_builder,
    get_types,
    insert_into,
    make_constant,
    tensor,
    tensor_method,
)


def _get_ordering(sem: str | None, default: str) -> str:
    ordering: str = look_up_option({default: default, "relaxed": "relaxed"}, sem or default, "`sem`")
    return ordering


@tensor_method
def atomic_load(
    pointer: tensor, mask: Operand | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Atomically reads each element where `mask` holds; the others are zero.

    `sem` is `"acquire"` (the default) or `"relaxed"`. `scope` is `"gpu"` (the default), `"cta"` or `"sys"`.
    """
    if mask is not None:
        pointer = broadcast_all(to_tensor(pointer), to_tensor(mask))[0]
    return memory.emit_atomic("load", pointer, 0, mask, _get_ordering(sem, "acquire"), scope)


@tensor_method
def atomic_store(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: str | None = None,
    scope: str | None = None,
) -> None:
    """Atomically writes each element where `mask` holds. `sem` is `"release"` (default) or `"relaxed"`."""
    memory.emit_atomic("store", pointer, val, mask, _get_ordering(sem, "release"), scope)


@tensor_method
def atomic_poll(
    pointer: tensor,
    expected_value: Operand,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: Operand | None = None,
) -> tensor:
    """Repeats `atomic_load` until each integer has equalled `expected_value`, or `timeout_ns` has passed.

    Returns whether each did. Every element is read at least once.
    """
    element = memory.check_pointers(pointer, writes=False).dtype.element_ty
    if not element.is_int() or element.int_bitwidth < 16:
        raise TypeError(f"`atomic_poll` takes integers of 16, 32 or 64 bits, not {element}")
    expected = broadcast_to_shape(cast(expected_value, element), pointer.shape)
    timeout = None if timeout_ns is None else to_tensor(timeout_ns)
    if timeout is not None and (timeout.shape or not timeout.dtype.is_int() or (timeout._literal or 0) < 0):
        raise ValueError(f"`timeout_ns` must be a non-negative integer scalar, not {timeout_ns!r}")
    start_time = None if timeout is None else globaltimer()
    attempt, retry = get_builder().new_block(), get_builder().new_block()
    with insert_into(attempt):
        pending = add_argument(attempt, int1, pointer.shape)
        pending &= atomic_load(pointer, pending, sem, scope) != expected
        continues = reduce_or(pending, None)
        if timeout is not None and start_time is not None:
            continues &= _make_uniform(cast(globaltimer() - start_time, uint64) < cast(timeout, uint64))
        emit_many("scf.condition", [continues, pending])
    with insert_into(retry):
        emit_many("scf.yield", [add_argument(retry, int1, pointer.shape)])
    initial = [make_constant(True, int1, pointer.shape)]
    return ~emit_many("scf.while", initial, get_types(initial), [attempt, retry])[0]


def _make_uniform(condition: tensor) -> tensor:
    """One thread's value of a scalar on which threads may disagree, such as a comparison with the timer.

    One thread executes a scalar atomic and broadcasts the result, which is the fill of a masked-out load.
    """
    return memory.emit_atomic("load", cast(0, pointer_type(int32)), condition, False, "relaxed", "cta") != 0

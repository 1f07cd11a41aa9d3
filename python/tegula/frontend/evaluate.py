"""Trying out an expression of the language without writing a kernel."""

from __future__ import annotations

import array
from collections.abc import Callable
from typing import Any

import tegula.language as tl
from tegula import _C
from tegula.frontend.builder import KernelBuilder, extend_recursion_limit
from tegula.frontend.dependencies import Dependencies
from tegula.language.values import add_argument, emit_many, use_builder


def evaluate(expression: Callable[[], Any]) -> Any:
    """Runs `expression()` on the CPU executor, and returns its tensor as a number or as nested lists.

    >>> tegula.evaluate(lambda: tl.arange(0, 2)[:, None] * 10 + tl.arange(0, 3))
    [[0, 1, 2], [10, 11, 12]]
    """
    ir = KernelBuilder(debug=True, num_warps=4, get_capability=None, dependencies=Dependencies())
    with use_builder(ir), extend_recursion_limit():
        value = tl.to_tensor(expression())
        code, wide = ("d", tl.float64) if value.dtype.is_floating() else ("q", tl.int64)
        code = "Q" if value.dtype == tl.uint64 else code
        tl.store(add_argument(0, tl.pointer_type(wide)) + tl.arange(0, value.numel), tl.ravel(value))
        emit_many("func.return", ())
        text = ir.finish("evaluate", [{"tile.name": "result"}])[0]
    result = array.array(code, bytes(8 * value.numel))
    address = result.buffer_info()[0]
    _C.Executor(text).run([(address, address, address + 8 * value.numel)], [1, 1, 1])
    items: list[Any] = list(map(bool, result)) if value.dtype.is_bool() else result.tolist()
    for size in reversed(value.shape):
        items = [items[i : i + size] for i in range(0, len(items), size)]
    return items[0]

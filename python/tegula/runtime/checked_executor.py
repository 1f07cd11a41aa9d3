"""The executor under `TEGULA_CHECK_ANALYSES=1`, which asserts the claims of the compiler's analyses."""

from __future__ import annotations

import ctypes
from collections import deque
from typing import Any

from tegula import _C
from tegula.runtime.arrays import Argument

_MAX_VARIANTS = 8


class CheckedExecutor:
    """Reuses a checked kernel while its guards hold, as the launcher reuses a compiled variant."""

    def __init__(self, tile_ir: str) -> None:
        self._tile_ir = tile_ir
        self._variants: deque[tuple[Any, Any]] = deque(maxlen=_MAX_VARIANTS)

    def _find_variant(self, arguments: list[Argument], grid: list[int]) -> tuple[Any, Any]:
        for kernel, executor in tuple(self._variants):
            if kernel.evaluate_bounds(arguments, grid) is not None:
                return kernel, executor
        kernel = _C.CheckedKernel(self._tile_ir, arguments, grid)
        self._variants.append(variant := (kernel, _C.Executor(kernel.tile_ir)))
        return variant

    def run(self, arguments: list[Argument], grid: list[int]) -> None:
        kernel, executor = self._find_variant(arguments, grid)
        scratch = ctypes.create_string_buffer(kernel.scratch_bytes)
        address = ctypes.addressof(scratch)
        bounds = [(bound, 0, 0) for bound in kernel.evaluate_bounds(arguments, grid)]
        executor.run([*arguments, (address, address, address + len(scratch)), *bounds], grid)

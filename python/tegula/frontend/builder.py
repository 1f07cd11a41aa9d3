"""The front end's state for one kernel, and the limits that keep its time and its stack bounded."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tegula.language.values import Builder

if TYPE_CHECKING:
    from tegula.frontend.dependencies import Dependencies

MAX_UNROLLED = 2**15
MAX_CALL_DEPTH = 48
MAX_NESTING_DEPTH = 1024
NESTING_ERROR = (
    f"expressions, statements and calls nest more than {MAX_NESTING_DEPTH} deep; "
    "use intermediate variables or a loop"
)

_FRAMES_PER_NESTING_LEVEL = 8


@dataclass
class LoopState:
    """What `loops.py` keeps between builds of a loop. Memos are keyed by the loop and its input types."""

    depth: int = 0
    widened_types: dict[object, dict[Hashable, dict[str, Any]]] = field(default_factory=dict)
    results: dict[Hashable, tuple[dict[str, Any], frozenset[int]]] = field(default_factory=dict)
    """The assignments and the possible exits."""
    skips_known_loops: bool = False
    has_skipped: bool = False
    """Whether the IR of the outermost loop is incomplete."""
    may_skip: bool = True
    """False during the last build of the outermost loop."""


class KernelBuilder(Builder):
    def __init__(
        self,
        debug: bool,
        num_warps: int,
        get_capability: Callable[[], int] | None,
        dependencies: Dependencies,
    ) -> None:
        super().__init__(debug, num_warps, get_capability)
        self.dependencies = dependencies
        self.call_depth = 0
        self.nesting_depth = 0
        self.unrolled_count = 0
        """The calls and the iterations of unrolled loops so far."""
        self.loops = LoopState()


class _RecursionLimit:
    """Python's limit belongs to the process, so it is restored when the last thread leaves the front end."""

    def __init__(self) -> None:
        self._thread_ids: list[int] = []
        self._original = 0
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def extend(self) -> Iterator[None]:
        with self._lock:
            if not self._thread_ids:
                self._original = sys.getrecursionlimit()
                sys.setrecursionlimit(self._original + MAX_NESTING_DEPTH * _FRAMES_PER_NESTING_LEVEL)
            self._thread_ids.append(threading.get_ident())
        try:
            yield
        finally:
            with self._lock:
                self._thread_ids.remove(threading.get_ident())
                if not self._thread_ids:
                    sys.setrecursionlimit(self._original)


extend_recursion_limit = _RecursionLimit().extend

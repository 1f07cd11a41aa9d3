"""The variables of one call."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

_UNSET = object()


class Variables(dict[str, Any]):
    """A scoped symbol table. Entering and leaving a scope cost only as much as the assignments in it."""

    def __init__(self) -> None:
        super().__init__()
        self._shadowed: dict[str, Any] = {}
        """For each name that the innermost scope has assigned, its value before that scope."""

    def __setitem__(self, name: str, value: Any) -> None:
        self._shadowed.setdefault(name, self.get(name, _UNSET))
        super().__setitem__(name, value)

    def assign_all(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self[name] = value

    @contextlib.contextmanager
    def open_scope(self, values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Assigns `values`. On exit, undoes all assignments and moves them into the yielded dictionary."""
        outer_shadowed, self._shadowed = self._shadowed, {}
        self.assign_all(values)
        assignments: dict[str, Any] = {}
        yield assignments
        for name, previous in self._shadowed.items():
            assignments[name] = self.pop(name)
            if previous is not _UNSET:
                super().__setitem__(name, previous)
        self._shadowed = outer_shadowed

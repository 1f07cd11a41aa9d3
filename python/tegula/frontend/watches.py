"""Watches: the checks by which a launch detects that a value read at compile time has changed.

A watch is a tuple `(source, key, expected)`, which the launcher evaluates in C++. `source` is one of:

- a dictionary, whose item `key` is read;
- a closure cell;
- a function without parameters, which is called.

The value of a missing item or of an empty cell is `ABSENT`.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable
from typing import Any

Watch = tuple[Any, Any, Any]

ABSENT: Any = ...

ALWAYS_STALE: Watch = (object, None, None)
"""Fails on every launch, for state that no watch can observe."""


class WatchSet(dict[Hashable, Watch]):
    """At most one watch for each location. Each method watches a location and returns its current value."""

    def watch_item(self, dictionary: dict[Any, Any], key: Hashable) -> Any:
        value = dict.get(dictionary, key, ABSENT)
        self.setdefault((id(dictionary), "item", key), (dictionary, key, value))
        return value

    def watch_cell(self, cell: types.CellType) -> Any:
        value = ABSENT if cell == types.CellType() else cell.cell_contents
        self.setdefault(id(cell), (cell, None, value))
        return value

    def watch_call(self, function: Callable[..., Any], owner: Any, *arguments: Hashable) -> Any:
        """For a `function(owner, *arguments)` without side effects."""
        getter = functools.partial(function, owner, *arguments)
        value = getter()
        self.setdefault((id(owner), function, *arguments), (getter, None, value))
        return value

    def watch_attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is types.ModuleType and name in vars(owner):
            return self.watch_item(vars(owner), name)
        return self.watch_call(getattr, owner, name, ABSENT)

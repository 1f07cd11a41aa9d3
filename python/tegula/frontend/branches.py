"""Sequences of statements and branches.

The IR has no jumps, so `return`, `break` and `continue` only record that control has left, in the hidden
variable `EXIT`. What follows a branch is then placed where control may still reach it:

    if a:                    if a:
        return                   pass
    rest            ==>      else:
                                 rest

Where both sides may continue but one may also have left, `rest` runs under a test of `EXIT`.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tegula.frontend.expressions import Evaluator, is_run_time
from tegula.frontend.merging import TypeMismatch, Undefined, make_placeholder, unify
from tegula.language.conversion import cast
from tegula.language.dtypes import int1
from tegula.language.shapes import item
from tegula.language.structure import get_leaves, materialize_numbers, replace_leaves
from tegula.language.values import emit_many, get_types, insert_into, tensor

if TYPE_CHECKING:
    from tegula.frontend.function import KernelFunction

# Hidden variables: the kind of exit that control has taken, and the return value.
EXIT, RESULT = "<exit>", "<result>"
RUNNING, CONTINUED, BROKE, RETURNED = range(4)

# Each early exit nests the statements after it, and MLIR's canonicalizer takes cubic time in that depth.
# After this many, the remaining statements continue at the outer level, under a test of `EXIT`.
_MAX_NESTED_EXITS = 48

# A statement, or a piece of an unrolled loop. Both are given the steps still to come, last first.
Step = ast.stmt | Callable[[list[Any]], None]


@dataclass
class Path:
    """One side of a branch: its block, its assignments, and the values that `EXIT` may have at its end."""

    block: int
    assignments: dict[str, Any]
    exits: frozenset[int]


class BranchLowering(Evaluator):
    """Runs statements, on both sides of each run-time condition."""

    def __init__(self, function: KernelFunction) -> None:
        super().__init__(function)
        self.set_exit(RUNNING)

    def set_exit(self, exit_kind: int) -> None:
        self.variables[EXIT], self.exits = exit_kind, frozenset({exit_kind})

    def execute(self, steps: Sequence[Step]) -> None:
        pending = list(reversed(steps))
        while pending and RUNNING in self.exits:
            if len(self.exits) > 1:
                self._resume(pending)
            elif isinstance(step := pending.pop(), ast.stmt):
                self.visit(step, pending)
            else:
                step(pending)

    def _resume(self, pending: list[Step]) -> None:
        """Runs the pending steps unless control has left."""
        running = self.variables[EXIT] == RUNNING
        left = self.fork()
        left.assignments[EXIT], left.exits = self.variables[EXIT], self.exits - {RUNNING}
        self.set_exit(RUNNING)
        self.join(running, self.follow(self.fork(), _take_steps(pending)), left)

    def fork(self) -> Path:
        return Path(self.ir.new_block(), {}, self.exits)

    def follow(self, path: Path, steps: Sequence[Step]) -> Path:
        """`path` continued by `steps`."""
        outer_exits, self.exits = self.exits, path.exits
        self.ir.nesting_depth += 1
        with insert_into(path.block), self.variables.open_scope(path.assignments) as assignments:
            self.execute(steps)
        self.ir.nesting_depth -= 1
        path, self.exits = Path(path.block, assignments, self.exits), outer_exits
        return path

    def evaluate_condition(self, node: ast.expr) -> Any:
        """A Python bool, or a run-time one."""
        value = self.visit(node)
        if not is_run_time(value):
            return bool(value)
        if value.numel != 1:
            raise ValueError(f"a condition must be a scalar, not {value}; use `tl.where` or a mask")
        return cast(item(value), int1)

    def If(self, node: ast.If, pending: list[Step]) -> None:
        condition = self.evaluate_condition(node.test)
        if isinstance(condition, bool):
            pending.extend(reversed(node.body if condition else node.orelse))
            return
        paths = [self.follow(self.fork(), side) for side in (node.body, node.orelse)]
        running = [i for i, path in enumerate(paths) if RUNNING in path.exits]
        if len(running) == 1:
            paths[running[0]] = self.follow(paths[running[0]], _take_steps(pending))
        self.locate(node)
        self.join(condition, *paths)

    def IfExp(self, node: ast.IfExp) -> Any:
        condition = self.evaluate_condition(node.test)
        if isinstance(condition, bool):
            return self.visit(node.body if condition else node.orelse)
        blocks, values = [self.ir.new_block(), self.ir.new_block()], []
        for block, side in zip(blocks, (node.body, node.orelse), strict=True):
            with insert_into(block), self.forbid_assignments("one side of a run-time conditional expression"):
                values.append(self.visit(side))
        self.locate(node)
        try:
            return self.select(condition, blocks, *unify(*values))
        except TypeMismatch:
            first, second = map(materialize_numbers, values)
            raise TypeError(f"one side is {first!r} and the other {second!r}") from None

    def select(self, condition: tensor, blocks: Sequence[int], a: Any, b: Any) -> Any:
        """Makes the `scf.if` of two blocks that end with the unified values `a` and `b`."""
        pairs = list(zip(get_leaves(a), get_leaves(b), strict=True))
        differing = [pair for pair in pairs if pair[0].handle != pair[1].handle]
        for side, block in enumerate(blocks):
            with insert_into(block):
                emit_many("scf.yield", [pair[side] for pair in differing])
        results = iter(emit_many("scf.if", (condition,), get_types([pair[0] for pair in differing]), blocks))
        return replace_leaves(a, (x if x.handle == y.handle else next(results) for x, y in pairs))

    def join(self, condition: tensor, first: Path, second: Path) -> None:
        self.exits = first.exits | second.exits
        names = (EXIT, RESULT) if self.exits == {RETURNED} else first.assignments | second.assignments
        pairs = {name: self._join_types(name, first, second) for name in names}
        sides = [tuple(pair[side] for pair in pairs.values()) for side in (0, 1)]
        merged = self.select(condition, (first.block, second.block), *sides)
        self.variables.assign_all(dict(zip(pairs, merged, strict=True)))

    def _join_types(self, name: str, first: Path, second: Path) -> tuple[Any, Any]:
        """The values of a variable on two paths, unified."""
        missing = Undefined("is set on only one side of a run-time `if`; give it a value before")
        a, b = (path.assignments.get(name, self.variables.get(name, missing)) for path in (first, second))
        try:
            return unify(a, b)
        except TypeMismatch:
            pass
        if _is_unread(name, second, b):
            return a, self._make_placeholder(a, second)
        if _is_unread(name, first, a):
            return self._make_placeholder(b, first), b
        undefined = next((value for value in (a, b) if isinstance(value, Undefined)), None)
        undefined = undefined or Undefined(
            f"is {materialize_numbers(a)!r} on one path and {materialize_numbers(b)!r} on another"
        )
        return undefined, undefined

    def _make_placeholder(self, model: Any, path: Path) -> Any:
        with insert_into(path.block):
            return make_placeholder(model)


def _is_unread(name: str, path: Path, value: Any) -> bool:
    """Whether nothing after `path` can read the variable."""
    if name == RESULT:
        return RETURNED not in path.exits
    return path.exits == {RETURNED} or (RUNNING not in path.exits and isinstance(value, Undefined))


@functools.lru_cache(maxsize=1024)
def _may_exit(statement: ast.stmt) -> bool:
    return any(isinstance(node, (ast.Return, ast.Break, ast.Continue)) for node in ast.walk(statement))


def _take_steps(pending: list[Step]) -> list[Step]:
    """Removes the next steps from `pending`, and returns them in order."""
    steps: list[Step] = []
    exit_count = 0
    while pending and exit_count < _MAX_NESTED_EXITS:
        steps.append(step := pending.pop())
        exit_count += isinstance(step, ast.stmt) and _may_exit(step)
    return steps

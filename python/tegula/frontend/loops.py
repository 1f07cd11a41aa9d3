"""Loops.

A run-time loop carries the variables that exist before it and are assigned in it. Its body is built first,
as a free block. If control can only fall off the end or `continue`, a `for` becomes `scf.for`; with `break`
or `return` it becomes an `scf.while` that carries `EXIT` too.

A variable may have to be widened to enter a loop, as `total = 0` is before a sum of tiles. That shows only at
the end of the body, which is then built again. Two memos keep the number of builds linear in the nesting
depth. One has the widened types of each loop. The other has its results, so that a rebuild can skip the loops
nested in it; the outermost loop then builds its body a last time, skipping nothing.
"""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from tegula.frontend.branches import (
    BROKE,
    CONTINUED,
    EXIT,
    RESULT,
    RETURNED,
    RUNNING,
    BranchLowering,
    Path,
    Step,
)
from tegula.frontend.constant_keys import compute_constant_key
from tegula.frontend.merging import TypeMismatch, Undefined, make_placeholder, unify
from tegula.frontend.ranges import NormalizedRange, normalize_range
from tegula.language import program
from tegula.language.arithmetic import where
from tegula.language.conversion import to_tensor
from tegula.language.dtypes import int1
from tegula.language.structure import get_fields, get_leaves, map_leaves, materialize_numbers, replace_leaves
from tegula.language.values import add_argument, emit_many, get_types, insert_into, tensor

# Hidden variables of a `for`: its counter, and whether the range has another index.
COUNTER, HAS_NEXT = "<counter>", "<has next>"


@functools.lru_cache(maxsize=1024)
def _collect_names(loop: ast.For | ast.While) -> tuple[dict[str, None], dict[str, None]]:
    """The names that occur in `loop` and those that it assigns, as ordered sets."""
    used: dict[str, None] = {}
    assigned: dict[str, None] = {}
    nodes = list(ast.iter_child_nodes(loop))
    for node in nodes:
        if isinstance(node, (ast.For, ast.While)):
            nested_used, nested_assigned = _collect_names(node)
            used |= nested_used
            assigned |= nested_assigned
        elif isinstance(node, ast.Name):
            used[node.id] = None
        else:
            nodes.extend(ast.iter_child_nodes(node))
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Name):
                assigned[node.id] = None
    return used, assigned


def _compute_type_key(value: Any) -> Hashable:
    """Equal for values from which the same code builds IR of the same types."""
    if isinstance(value, tensor):
        return value.dtype, value.shape, repr(value._literal)
    fields = get_fields(value)
    return compute_constant_key(value) if fields is None else (type(value), *map(_compute_type_key, fields))


@dataclass
class _Body:
    """A loop's body, with each carried variable's value before the loop and at the end of an iteration."""

    path: Path
    initial: dict[str, Any]
    final: dict[str, Any]

    @property
    def exits_early(self) -> bool:
        return not self.path.exits <= {RUNNING, CONTINUED}


def _flatten_variables(variables: dict[str, Any]) -> list[tensor]:
    return get_leaves(tuple(variables.values()))


def _add_arguments(block: int, variables: dict[str, Any]) -> dict[str, Any]:
    declare = functools.partial(map_leaves, lambda leaf: add_argument(block, leaf.dtype, leaf.shape))
    return {name: declare(value) for name, value in variables.items()}


class LoopLowering(BranchLowering):
    """Runs loops."""

    def Break(self, node: ast.Break, pending: list[Step]) -> None:
        self.set_exit(BROKE)

    def Continue(self, node: ast.Continue, pending: list[Step]) -> None:
        self.set_exit(CONTINUED)

    def For(self, node: ast.For, pending: list[Step]) -> None:
        if node.orelse:
            raise SyntaxError("kernels do not support `else` on a loop")
        iterable = self.visit(node.iter)
        self.locate(node)
        if type(iterable) is program.range:
            self._lower_loop(node, functools.partial(self._lower_range, node, iterable))
        else:
            self._unroll(node, self.unroll_items(iterable))

    def While(self, node: ast.While, pending: list[Step]) -> None:
        if node.orelse:
            raise SyntaxError("kernels do not support `else` on a loop")
        self._lower_loop(node, functools.partial(self._lower_while, node))

    def _lower_loop(self, node: ast.For | ast.While, lower: Callable[[], None]) -> None:
        """Calls `lower`, unless only the types of the loop's results are needed and they are known."""
        state = self.ir.loops
        key = (node, self._compute_input_key(node)) if state.depth else None
        if state.skips_known_loops and key in state.results:
            state.has_skipped = True
            assignments, self.exits = state.results[key]
        else:
            state.depth += 1
            with self.variables.open_scope({}) as assignments:
                lower()
            state.depth -= 1
            for name in (COUNTER, HAS_NEXT):
                assignments.pop(name, None)
            state.results[key] = assignments, self.exits
        self.variables.assign_all(assignments)

    def _lower_range(self, node: ast.For, iterable: program.range) -> None:
        if not isinstance(node.target, ast.Name):
            raise SyntaxError("the index of a range must be one name")
        name, indices = node.target.id, normalize_range(iterable)

        def assign_index(pending: list[Step]) -> None:
            self.variables[name] = indices.compute_index(self.variables[COUNTER])

        first_index = indices.compute_index(indices.start)
        self.variables[name] = _get_initial_index(self.variables.get(name), first_index)
        self.variables[COUNTER] = indices.start
        body = self._build_body(node, [COUNTER], [assign_index, *node.body])
        self.locate(node)
        if body.exits_early:
            self._emit_range_as_while(body, indices)
        else:
            self._emit_for(body, indices, iterable.num_stages)

    def _lower_while(self, node: ast.While) -> None:
        body = self._build_body(node, [], node.body)
        self.locate(node)
        with self.forbid_assignments("the condition of a `while` loop"):
            self._emit_while(body, lambda: self.evaluate_condition(node.test))
        is_endless = isinstance(node.test, ast.Constant) and node.test.value and BROKE not in body.path.exits
        if is_endless and RETURNED in self.exits:
            self.set_exit(RETURNED)

    def _unroll(self, node: ast.For, items: Iterator[Any]) -> None:
        def run_iteration(item: Any, pending: list[Step]) -> None:
            self.assign(node.target, item)
            self.execute(node.body)
            self._clear_exits(CONTINUED)

        for value in items:  # One at a time, so that the tests of `EXIT` follow each other and do not nest.
            self.execute([functools.partial(run_iteration, value)])
        self._clear_exits(BROKE)

    def _clear_exits(self, *kinds: int) -> None:
        """Control that took one of these kinds of exit runs again from here."""
        if self.exits.isdisjoint(kinds):
            return
        self.exits = self.exits.difference(kinds) | {RUNNING}
        taken = self.variables[EXIT]
        self.variables[EXIT] = RUNNING if len(self.exits) == 1 else where(taken > max(kinds), taken, RUNNING)

    def _build_body(self, node: ast.For | ast.While, hidden: list[str], steps: list[Any]) -> _Body:
        """Builds the body until each variable ends an iteration with the type that it entered with."""
        state, names = self.ir.loops, (*hidden, *_collect_names(node)[1])
        initial = {name: self.variables[name] for name in names if name in self.variables}
        if known_types := state.widened_types.get(node):
            for name, model in known_types.get(self._compute_input_key(node), {}).items():
                initial[name] = self._unify_carried(node, initial[name], model)[0]
        outer_skips = state.skips_known_loops
        widened: dict[str, Any] = {}
        while True:
            body, changed = self._build_body_once(node, hidden, steps, initial)
            if changed:
                initial |= changed
                widened |= changed
                state.widened_types.setdefault(node, {})[self._compute_input_key(node)] = widened
                state.skips_known_loops = state.may_skip
            elif state.has_skipped and state.depth == 1:
                state.may_skip = state.skips_known_loops = state.has_skipped = False
            else:
                break
        state.skips_known_loops = outer_skips
        state.may_skip |= state.depth == 1
        return body

    def _build_body_once(
        self, node: ast.For | ast.While, hidden: list[str], steps: list[Any], initial: dict[str, Any]
    ) -> tuple[_Body, dict[str, Any]]:
        """Also returns the initial values that have to be widened, which make the body obsolete."""
        path = self.fork()
        path.assignments = entering = _add_arguments(path.block, initial)
        path = self.follow(path, steps)
        final, changed = {}, {}
        for name, before in initial.items():
            after = (entering if name in hidden else path.assignments)[name]
            widened, final[name] = self._unify_carried(node, before, after)
            if widened is not before:
                changed[name] = widened
        return _Body(path, initial, final), changed

    def _compute_input_key(self, node: ast.For | ast.While) -> Hashable:
        names = sorted(self.variables.keys() & _collect_names(node)[0].keys())
        return tuple((name, _compute_type_key(self.variables[name])) for name in names)

    def _unify_carried(self, node: ast.stmt, before: Any, after: Any) -> tuple[Any, Any]:
        """How a variable must enter the loop (as `before`, if that will do), and how it ends an iteration."""
        if isinstance(before, Undefined):
            return before, before
        try:
            widened, final = unify(map_leaves(_drop_literal, before), after)
            return (
                before if len(get_leaves(widened)) == len(get_leaves(before)) else unify(before, after)[0]
            ), final
        except TypeMismatch:
            pass
        try:
            widened, final = unify(before, after)
            return map_leaves(_drop_literal, widened), final
        except TypeMismatch:
            line = node.lineno + self.source.line_offset
            if isinstance(after, Undefined):
                return after, None
            before, after = materialize_numbers(before), materialize_numbers(after)
            reason = f"is {before!r} before the loop on line {line} but {after!r} inside it"
            return Undefined(f"{reason}; a loop keeps each variable's type"), None

    def _assign_results(self, variables: dict[str, Any], results: list[tensor]) -> None:
        values = replace_leaves(tuple(variables.values()), iter(results))
        self.variables.assign_all(dict(zip(variables, values, strict=True)))

    def _emit_for(self, body: _Body, indices: NormalizedRange, stages: int | None) -> None:
        del body.initial[COUNTER], body.final[COUNTER]
        with insert_into(body.path.block):
            emit_many("scf.yield", _flatten_variables(body.final))
        initial = _flatten_variables(body.initial)
        operands, hints = [indices.start, indices.end, indices.step, *initial], {"tile.num_stages": stages}
        self._assign_results(
            body.initial, emit_many("scf.for", operands, get_types(initial), [body.path.block], **hints)
        )

    def _emit_range_as_while(self, body: _Body, indices: NormalizedRange) -> None:
        counter = body.final[COUNTER]
        with insert_into(body.path.block):
            body.final[COUNTER] = counter + indices.step
        if not indices.may_overflow:
            self._emit_while(body, lambda: self.variables[COUNTER] < indices.end)
            return
        body.initial[HAS_NEXT], threshold = indices.start < indices.end, indices.compute_last_threshold()
        add_argument(body.path.block, int1)
        with insert_into(body.path.block):
            body.final[HAS_NEXT] = counter < threshold
        self._emit_while(body, lambda: self.variables[HAS_NEXT])

    def _emit_while(self, body: _Body, test: Callable[[], Any]) -> None:
        if body.exits_early:
            hidden = {
                name: materialize_numbers(body.path.assignments[name])
                for name in (EXIT, RESULT)
                if name in body.path.assignments
            }
            _add_arguments(body.path.block, hidden)
            body.final |= hidden
            body.initial |= {name: make_placeholder(value) for name, value in hidden.items()}
        with insert_into(body.path.block):
            emit_many("scf.yield", _flatten_variables(body.final))
        head = self.ir.new_block()
        entering = _add_arguments(head, body.initial)
        with insert_into(head), self.variables.open_scope(entering):
            continues = self._test_unless_exited(test) if body.exits_early else to_tensor(test())
            emit_many("scf.condition", [continues, *_flatten_variables(entering)])
        initial = _flatten_variables(body.initial)
        self._assign_results(
            body.initial, emit_many("scf.while", initial, get_types(initial), [head, body.path.block])
        )
        self.exits = body.path.exits | {RUNNING} if body.exits_early else self.exits
        self._clear_exits(CONTINUED, BROKE)

    def _test_unless_exited(self, test: Callable[[], Any]) -> Any:
        """The loop's condition, which is not evaluated after `break` or `return`."""
        blocks = [self.ir.new_block(), self.ir.new_block()]
        with insert_into(blocks[0]):
            continues = to_tensor(test())
        return self.select(self.variables[EXIT] < BROKE, blocks, continues, to_tensor(False))


def _get_initial_index(previous: Any, first_index: tensor) -> tensor:
    """The index after a loop with no iterations: its previous value if that has the index's type."""
    if isinstance(previous, (tensor, int)):
        with contextlib.suppress(TypeMismatch):
            initial: tensor = unify(previous, _drop_literal(first_index))[0]
            return initial
    return first_index


def _drop_literal(leaf: tensor) -> tensor:
    """The same value, no longer known to be a constant."""
    return tensor(leaf.handle, leaf.dtype, leaf.shape)

"""Evaluating expressions."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tegula.errors import CompilationError, CompilerFault
from tegula.frontend import diagnostics
from tegula.frontend.builder import MAX_NESTING_DEPTH, MAX_UNROLLED, NESTING_ERROR, KernelBuilder
from tegula.frontend.builtins import BUILTINS, get_constant_attribute
from tegula.frontend.merging import Undefined
from tegula.frontend.variables import Variables
from tegula.frontend.watches import ABSENT
from tegula.language import arithmetic
from tegula.language.constants import get_constant_value, rebuild_tuple, unwrap
from tegula.language.conversion import cast
from tegula.language.dtypes import int1
from tegula.language.structure import base_value, materialize_numbers
from tegula.language.values import get_builder, tensor

if TYPE_CHECKING:
    from tegula.frontend.function import KernelFunction


def _negate_truth(value: Any) -> Any:
    if isinstance(value, tensor):
        return ~cast(value, int1)
    return value.__not__() if isinstance(value, base_value) and hasattr(value, "__not__") else not value


def _combine_truths(method_name: str, left: Any, right: Any) -> Any:
    """`logical_and` or `logical_or`, which a record may define."""
    for owner, other in ((left, right), (right, left)):
        if isinstance(owner, base_value) and hasattr(owner, method_name):
            return getattr(owner, method_name)(other)
    return getattr(arithmetic, method_name)(left, right)


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda a, b: get_constant_value(a) in get_constant_value(b),
    ast.NotIn: lambda a, b: get_constant_value(a) not in get_constant_value(b),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: _negate_truth,
}


def is_run_time(value: Any) -> bool:
    return isinstance(value, tensor) and value._literal is None


class Evaluator:
    """Evaluates the expressions of one call. `visit` finds the method named after a node's class."""

    def __init__(self, function: KernelFunction) -> None:
        ir = get_builder()
        assert isinstance(ir, KernelBuilder)
        self.ir, self.dependencies, self.watches = ir, ir.dependencies, ir.dependencies.watches
        self.function, self.source = function, function.source
        self.variables = Variables()
        self.constexpr_names: set[str] = set()
        """The names that were declared as `name: tl.constexpr`, without a value."""
        self._read_only_construct = ""

    def locate(self, node: ast.stmt | ast.expr) -> None:
        self.ir.locate(self.source.encoded_file, node.lineno + self.source.line_offset, node.col_offset + 1)

    def visit(self, node: ast.stmt | ast.expr, *arguments: Any, escapes: bool = True) -> Any:
        """Pass `escapes=False` only if the value is just passed on, or read through `self.dependencies`."""
        self.ir.nesting_depth += 1
        try:
            if self.ir.nesting_depth > MAX_NESTING_DEPTH:
                raise CompilationError(NESTING_ERROR)
            value = getattr(self, type(node).__name__, self._reject_syntax)(node, *arguments)
        except CompilerFault:
            raise
        except Exception as error:
            if getattr(error, "frame", None) is self:
                raise
            is_internal = isinstance(error, (CompilationError, RecursionError))
            raise self._add_location(error, node) from (error.__cause__ if is_internal else error)
        finally:
            self.ir.nesting_depth -= 1
        if escapes and value is not None and type(value) is not tensor:
            self.dependencies.record_escape(value)
        return value

    def _add_location(self, error: Exception, node: ast.stmt | ast.expr) -> CompilationError:
        """The error with this call's line added to its message. Each call adds the innermost node alone."""
        if isinstance(error, RecursionError):
            error = CompilationError("a value or a call to a Python function nests too deeply")
        preposition = "called from" if hasattr(error, "frame") else "at"
        error_type = type(error) if isinstance(error, CompilationError) else CompilationError
        located = error_type(f"{error}\n{preposition} {self.source.format_excerpt(node)}")
        located.frame = self  # type: ignore[attr-defined]
        return located

    def _reject_syntax(self, node: ast.AST, *arguments: Any) -> None:
        raise SyntaxError(diagnostics.format_syntax_error(node))

    def consume_unroll_budget(self, count: int) -> None:
        """Counts copies of code against the kernel's limit."""
        self.ir.unrolled_count += count
        if self.ir.unrolled_count > MAX_UNROLLED:
            raise ValueError(
                f"a kernel may have at most {MAX_UNROLLED} calls and unrolled iterations; use `range`"
            )

    def unroll_items(self, items: Any) -> Iterator[Any]:
        """The items of a loop that runs at compile time."""
        items = list(itertools.islice(items, MAX_UNROLLED + 1))
        self.consume_unroll_budget(len(items))
        return map(unwrap, items)

    @contextlib.contextmanager
    def forbid_assignments(self, construct: str) -> Iterator[None]:
        """For a `construct` from which the value of `:=` could not reach later statements."""
        outer, self._read_only_construct = self._read_only_construct, construct
        yield
        self._read_only_construct = outer

    def assign(self, target: ast.expr, value: Any, materializes: bool = False) -> None:
        """With `materializes`, numbers become scalars unless their name was declared a constexpr."""
        if isinstance(target, ast.Name):
            materializes &= target.id not in self.constexpr_names
            self.variables[target.id] = materialize_numbers(value) if materializes else value
        elif isinstance(target, (ast.Tuple, ast.List)):
            if not isinstance(value, tuple):
                self.dependencies.record_escape(value)
            self._unpack(target.elts, tuple(value), materializes and isinstance(value, tuple))
        elif isinstance(target, ast.Subscript) and isinstance(owner := self.visit(target.value), tuple):
            items = list(owner)
            items[self.visit(target.slice)] = materialize_numbers(value) if materializes else value
            self.assign(target.value, rebuild_tuple(owner, items))
        else:
            raise TypeError(
                "tiles and records cannot be changed in place; "
                "make a new one, as with `tl.where` or `tl.aggregate_replace`"
            )

    def _unpack(self, targets: list[ast.expr], values: tuple[Any, ...], materializes: bool) -> None:
        for i, target in enumerate(targets):
            if isinstance(target, ast.Starred) and (end := len(values) - len(targets) + i + 1) >= i:
                values = (*values[:i], values[i:end], *values[end:])
        if len(values) != len(targets):
            raise ValueError(f"cannot unpack {len(values)} values into {len(targets)} names")
        for target, value in zip(targets, values, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, value, materializes)

    def NamedExpr(self, node: ast.NamedExpr) -> Any:
        if self._read_only_construct:
            raise SyntaxError(f"`:=` cannot assign in {self._read_only_construct}; assign in a statement")
        self.assign(node.target, self.visit(node.value, escapes=False), materializes=True)
        return self.variables[node.target.id]

    def Constant(self, node: ast.Constant) -> Any:
        return node.value

    def Name(self, node: ast.Name) -> Any:
        name = node.id
        if name in self.variables:
            value = self.variables[name]
            if isinstance(value, Undefined):
                raise NameError(f"`{name}` {value.reason}")
            return value
        if name in self.function.local_names:
            raise NameError(f"`{name}` is not defined here; a variable first set in a loop ends with it")
        if name in self.function.cells:
            value = self.watches.watch_cell(self.function.cells[name])
        else:
            value = self.watches.watch_item(self.function.__globals__, name)
            if name in BUILTINS and (value is ABSENT or value is getattr(builtins, name)):
                return BUILTINS[name]
        if value is ABSENT:
            raise NameError(f"`{name}` is not defined")
        return self.dependencies.unwrap(value)

    def Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value, escapes=False)
        if not isinstance(owner, types.ModuleType):
            self.locate(node)
        try:
            return self.dependencies.read_attribute(owner, node.attr)
        except AttributeError:
            return get_constant_attribute(owner, node.attr)

    def Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.visit(node.value, escapes=False), self.visit(node.slice)
        self.locate(node)
        if isinstance(owner, tensor) and isinstance(node.slice, ast.List):
            raise TypeError("a list cannot pick elements of a tile; use `tl.gather`")
        return (
            owner[index]
            if isinstance(owner, tensor)
            else self.dependencies.read_item(owner, get_constant_value(index))
        )

    def Slice(self, node: ast.Slice) -> slice:
        return slice(*(bound and self.visit(bound) for bound in (node.lower, node.upper, node.step)))

    def _evaluate_items(self, nodes: list[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items.extend(self.visit(node.value))
            else:
                items.append(self.visit(node, escapes=False))
        return tuple(items)

    def Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self._evaluate_items(node.elts)

    List = Tuple

    def ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
        def generate(clauses: list[ast.comprehension]) -> Iterator[Any]:
            if not clauses:
                yield self.visit(node.elt)
                return
            for item in self.unroll_items(self.visit(clauses[0].iter)):
                self.assign(clauses[0].target, item)
                if all(self.visit(test) for test in clauses[0].ifs):
                    yield from generate(clauses[1:])

        with self.variables.open_scope({}), self.forbid_assignments("a comprehension"):
            return tuple(generate(node.generators))

    GeneratorExp = ListComp

    def JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(map(self.visit, node.values))

    def FormattedValue(self, node: ast.FormattedValue) -> str:
        value = get_constant_value(self.visit(node.value))
        value = (
            {"r": repr, "s": str, "a": ascii}[chr(node.conversion)](value) if node.conversion > 0 else value
        )
        return format(value, self.visit(node.format_spec) if node.format_spec else "")

    def BinOp(self, node: ast.BinOp, *evaluated_left: Any) -> Any:
        """`a + b + c + ...` nests to the left. It is evaluated in a loop, so its length has no limit."""
        if evaluated_left:
            [left] = evaluated_left
        else:
            chain, first = [], node.left
            while isinstance(first, ast.BinOp):
                chain.append(first)
                first = first.left
            left = self.visit(first)
            for operation in reversed(chain):
                left = self.visit(operation, left)
        right = self.visit(node.right)
        self.locate(node)
        if isinstance(node.op, ast.MatMult):
            raise TypeError("kernels do not support `@`; use `tl.dot`")
        if isinstance(left, tuple) or isinstance(right, tuple):
            left, right = (x if isinstance(x, tuple) else get_constant_value(x) for x in (left, right))
        return OPERATORS[type(node.op)](left, right)

    def UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.visit(node.operand)
        self.locate(node)
        return OPERATORS[type(node.op)](operand)

    def _evaluate_comparisons(self, node: ast.Compare) -> Iterator[Any]:
        escapes = not all(isinstance(op, (ast.Is, ast.IsNot)) for op in node.ops)
        left = self.visit(node.left, escapes=escapes)
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.visit(comparator, escapes=escapes)
            self.locate(node)
            yield OPERATORS[type(op)](left, right)
            left = right

    def Compare(self, node: ast.Compare) -> Any:
        return self._evaluate_boolean(node, self._evaluate_comparisons(node), False)

    def BoolOp(self, node: ast.BoolOp) -> Any:
        return self._evaluate_boolean(node, map(self.visit, node.values), isinstance(node.op, ast.Or))

    def _evaluate_boolean(self, node: ast.expr, operands: Iterator[Any], decisive: bool) -> Any:
        """`or` if `decisive` is true, else `and`. Constants may end it early. Tensors never do."""
        method_name, run_time_values = "logical_or" if decisive else "logical_and", []
        for value in operands:
            if isinstance(value, tensor) or (isinstance(value, base_value) and hasattr(value, method_name)):
                run_time_values.append(value)
            elif bool(value) == decisive:
                return value
        if len(run_time_values) > 1:
            self.locate(node)
        return functools.reduce(functools.partial(_combine_truths, method_name), run_time_values or [value])

    def Call(self, node: ast.Call) -> Any:
        callee, args = self.visit(node.func, escapes=False), self._evaluate_items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.visit(keyword.value, escapes=keyword.arg is None)
            kwargs.update(value if keyword.arg is None else {keyword.arg: value})
        self.locate(node)
        if isinstance(callee, types.BuiltinFunctionType) and callee is not len:
            args = get_constant_value(args)
        return self.dependencies.call(callee, args, kwargs)

"""Calls and simple statements."""

from __future__ import annotations

import ast
import warnings
from typing import TYPE_CHECKING, Any

import tegula.language as tl
from tegula.frontend.branches import RESULT, RETURNED, Step
from tegula.frontend.builder import MAX_CALL_DEPTH
from tegula.frontend.expressions import OPERATORS, is_run_time
from tegula.frontend.loops import LoopLowering
from tegula.frontend.merging import Undefined
from tegula.frontend.source import get_dotted_name
from tegula.language import program
from tegula.language.blocks import block_pointer
from tegula.language.structure import materialize_numbers

if TYPE_CHECKING:
    from tegula.frontend.function import KernelFunction

_HINTS = (tl.multiple_of, tl.max_contiguous, tl.max_constancy)


class Interpreter(LoopLowering):
    """Runs one call of a kernel function."""

    @classmethod
    def call(cls, function: KernelFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        callee = cls(function)
        try:
            bound = function.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"cannot call `{function.__name__}`: {error}") from None
        bound.apply_defaults()
        callee.variables.assign_all(
            {name: callee.dependencies.unwrap(value) for name, value in bound.arguments.items()}
        )
        ir = callee.ir
        if ir.call_depth == MAX_CALL_DEPTH:
            raise ValueError(
                f"calls nest more than {MAX_CALL_DEPTH} deep; only a constant can end a recursion"
            )
        callee.consume_unroll_budget(1)
        ir.call_depth += 1
        ir.enter_call()
        result = callee.run()
        ir.leave_call()
        ir.call_depth -= 1
        if isinstance(result, Undefined):
            raise TypeError(f"the result of `{function.__name__}` {result.reason}")
        return result

    def run(self) -> Any:
        self.execute([*self.source.tree.body, lambda pending: self._return(None)])
        return self.variables[RESULT]

    def _return(self, value: Any) -> None:
        self.variables[RESULT] = materialize_numbers(value)
        self.set_exit(RETURNED)

    def Return(self, node: ast.Return, pending: list[Step]) -> None:
        self._return(node.value and self.visit(node.value, escapes=False))

    def Pass(self, node: ast.Pass, pending: list[Step]) -> None:
        pass

    def Expr(self, node: ast.Expr, pending: list[Step]) -> None:
        value = self.visit(node.value)
        if isinstance(node.value, ast.Call) and get_dotted_name(node.value.func):
            self._check_unused_result(self.visit(node.value.func, escapes=False), node.value.args, value)
        if isinstance(value, block_pointer):
            location = self.source.format_excerpt(node)
            warnings.warn(
                f"this block pointer is not used; `advance` returns a new one\nat {location}", stacklevel=1
            )

    def _check_unused_result(self, callee: Any, args: list[ast.expr], result: Any) -> None:
        """A call stands as a statement. A hint then applies to the variable that it names."""
        if callee in _HINTS and args and isinstance(args[0], ast.Name):
            self.assign(args[0], result)
        if (message := getattr(callee, "unused_result_message", None)) is not None:
            raise ValueError(f"the result of `{callee.__name__}` is not used. {message}".strip())

    def Assign(self, node: ast.Assign, pending: list[Step]) -> None:
        value = self.visit(node.value, escapes=False)
        # `x = tl.constexpr(...)` asks for a constant as plainly as an annotation does.
        is_constexpr = isinstance(node.value, ast.Call) and "constexpr" in get_dotted_name(node.value.func)
        for target in node.targets:
            self.assign(target, value, materializes=not is_constexpr)

    def AnnAssign(self, node: ast.AnnAssign, pending: list[Step]) -> None:
        is_constexpr = _is_constexpr_annotation(node.annotation)
        if node.value is not None:
            self.assign(node.target, self.visit(node.value, escapes=False), materializes=not is_constexpr)
        elif is_constexpr and isinstance(node.target, ast.Name):
            self.constexpr_names.add(node.target.id)

    def AugAssign(self, node: ast.AugAssign, pending: list[Step]) -> None:
        current, value = self.visit(node.target), self.visit(node.value)
        self.locate(node)
        self.assign(node.target, materialize_numbers(OPERATORS[type(node.op)](current, value)))

    def Assert(self, node: ast.Assert, pending: list[Step]) -> None:
        if self.ir.debug:
            holds = self.visit(node.test)
            message = self.visit(node.msg) if node.msg else ast.unparse(node.test)
            self.locate(node)
            program.device_assert(holds if is_run_time(holds) else bool(holds), message)

    def Raise(self, node: ast.Raise, pending: list[Step]) -> None:
        raise ValueError(f"compilation reached `raise`: {node.exc and self.visit(node.exc)!r}")


def _is_constexpr_annotation(node: ast.expr) -> bool:
    return "constexpr" in (get_dotted_name(node) or ast.unparse(node))

"""Error messages for unsupported syntax and missing attributes, with a suggested replacement."""

from __future__ import annotations

import ast
import difflib
import types
from typing import Any

from tegula.language.extra import libdevice
from tegula.language.values import tensor

_SYNTAX: list[tuple[tuple[type, ...], str, str]] = [
    ((ast.Lambda, ast.FunctionDef), "inner functions", "define it outside, under `@jit`"),
    ((ast.ClassDef,), "inner classes", "define it outside, under `@tl.aggregate`"),
    ((ast.Import, ast.ImportFrom), "`import`", "import it outside"),
    ((ast.Try,), "`try`", "check with `tl.static_assert` or `tl.device_assert`"),
    ((ast.Match,), "`match`", "use `if` and `elif`"),
    ((ast.Dict, ast.DictComp, ast.Set, ast.SetComp), "dictionaries and sets", "use a tuple or a named tuple"),
    ((ast.Global, ast.Nonlocal), "`global` and `nonlocal`", "outer variables can be read, but never set"),
    ((ast.Delete,), "`del`", "a value is freed after its last use"),
    ((ast.Yield, ast.YieldFrom), "`yield`", "return a tuple"),
]


def format_syntax_error(node: ast.AST) -> str:
    for kinds, name, instead in _SYNTAX:
        if isinstance(node, kinds):
            return f"kernels do not support {name}; {instead}"
    return f"kernels do not support this syntax ({type(node).__name__})"


def format_attribute_error(owner: Any, name: str) -> str:
    is_module = isinstance(owner, types.ModuleType)
    problem = f"{owner.__name__ if is_module else repr(owner)} has no attribute `{name}`"
    is_ours = owner.__name__.startswith(("tegula", "triton")) if is_module else isinstance(owner, tensor)
    if is_ours and hasattr(libdevice, name):
        return f"{problem}; use `tl.extra.libdevice.{name}`"
    similar = difflib.get_close_matches(name, [each for each in dir(owner) if each[0] != "_"], 1, 0.8)
    return f"{problem}; did you mean `{similar[0]}`?" if similar else problem

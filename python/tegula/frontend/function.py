"""Functions that kernels are made of, and what they depend on."""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import os
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tegula.errors import CompilationError
from tegula.frontend.builtins import BUILTINS
from tegula.frontend.source import Source, get_dotted_name
from tegula.frontend.source_lookup import make_source_reader
from tegula.frontend.statements import Interpreter
from tegula.frontend.triton_signature import describe_arguments
from tegula.language import dtypes
from tegula.language.constants import get_constant_value, unwrap
from tegula.language.structure import base_value

# A namespace or a closure's cell, a name, and the value found there.
Binding = tuple[dict[str, Any] | types.CellType, str, Any]

source_version = types.CellType(0)
"""Counts the replacements of any function's source. These are rare, so one watch covers all functions."""


@dataclass(frozen=True)
class Parameter:
    """A kernel's parameter. `annotation` is the annotation's text."""

    num: int
    name: str
    default: Any
    annotation: str
    do_not_specialize: bool
    do_not_specialize_on_alignment: bool

    @property
    def has_default(self) -> bool:
        return self.default is not inspect.Parameter.empty

    @property
    def is_constexpr(self) -> bool:
        return "constexpr" in self.annotation

    @property
    def is_const(self) -> bool:
        return "const" in self.annotation and not self.is_constexpr

    @property
    def annotation_type(self) -> dtypes.dtype | None:
        """The scalar type that the annotation fixes."""
        name = self.annotation.rpartition(".")[2]
        found = getattr(dtypes, {"int": "int32", "float": "float32", "bool": "int1"}.get(name, name), None)
        if found is None and (dtypes.dtype.is_dtype(name) or name in _SHORT_NAMES):
            return dtypes.str_to_ty(name)
        return found if type(found) is dtypes.dtype else None


_SHORT_NAMES = {f"{sign}{width}" for sign in "iu" for width in (1, 8, 16, 32, 64)}


def _get_annotation_text(annotation: Any) -> str:
    if annotation is inspect.Parameter.empty:
        return ""
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)


class _Function:
    """A Python function with its source."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        if not isinstance(fn, types.FunctionType):
            raise TypeError(f"expected a function, not {fn!r}")
        self.fn = fn
        self.__name__, self.__qualname__ = fn.__name__, fn.__qualname__
        self.__module__, self.__doc__ = fn.__module__, fn.__doc__
        self._defined = inspect.unwrap(fn)
        self.__globals__: dict[str, Any] = self._defined.__globals__
        self._read_source = make_source_reader(self._defined)
        self.signature = inspect.signature(fn)
        self.hash: str | None = None
        self.module, self._fn_name = fn.__module__, f"{fn.__module__}.{fn.__qualname__}"
        self.used_global_vals: dict[Any, Any] = {}
        """Always empty: the launcher checks the globals itself."""

    @functools.cached_property
    def source(self) -> Source:
        return self._read_source()

    @property
    def src(self) -> str:
        return self.source.get_definition()

    @src.setter
    def src(self, text: str) -> None:
        self._unsafe_update_src(text)

    def _unsafe_update_src(self, text: str) -> None:
        """Replaces the function's source. Every kernel runs the front end again on its next launch."""
        old = self.source
        self.source = Source(old.name, old.file, self.def_file_line_number, text, is_replacement=True)
        for name in ("local_names", "_paths"):
            vars(self).pop(name, None)
        source_version.cell_contents += 1
        self.invalidate()

    def parse(self) -> ast.Module:
        """A new syntax tree of `src`."""
        return ast.parse(self.src)

    @functools.cached_property
    def raw_src(self) -> list[str]:
        """The lines of the definition with its decorators, from `starting_line_number` on."""
        return self.source.text.splitlines(keepends=True)

    @functools.cached_property
    def starting_line_number(self) -> int:
        return int(self._defined.__code__.co_firstlineno)

    @functools.cached_property
    def def_file_col_number(self) -> int:
        return self.source.tree.col_offset + 1

    @property
    def def_file_line_number(self) -> int:
        """Code generators set this and `file_name`, so that locations point into their template."""
        return self.source.tree.lineno + self.source.line_offset

    @def_file_line_number.setter
    def def_file_line_number(self, line: int) -> None:
        self.source.line_offset = line - self.source.tree.lineno

    @property
    def file_name(self) -> str:
        return self.source.file

    @file_name.setter
    def file_name(self, file: str) -> None:
        self.source.file, self.source.encoded_file = file, os.fsencode(file)

    def get_capture_scope(self) -> dict[str, Any]:
        """The globals and the closure variables."""
        cells = {name: cell.cell_contents for name, cell in self.cells.items() if cell != types.CellType()}
        return self.__globals__ | cells if cells else self.__globals__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.__module__}:{self.__qualname__})"

    @functools.cached_property
    def cells(self) -> dict[str, types.CellType]:
        return dict(zip(self._defined.__code__.co_freevars, self._defined.__closure__ or (), strict=True))

    @functools.cached_property
    def local_names(self) -> set[str]:
        """The parameters and assigned names, but for those of built-ins, which stay usable until assigned."""
        code = self._defined.__code__
        names = {*code.co_varnames, *code.co_cellvars}
        if self.source.is_replacement:
            targets = (node for node in ast.walk(self.source.tree) if isinstance(node, ast.Name))
            names = {
                *self.signature.parameters,
                *(node.id for node in targets if isinstance(node.ctx, ast.Store)),
            }
        return names - BUILTINS.keys()

    @functools.cached_property
    def _paths(self) -> list[tuple[str, ...]]:
        """The dotted names in the body that do not start at a local variable."""
        paths = {
            path
            for statement in self.source.tree.body
            for node in ast.walk(statement)
            if (path := get_dotted_name(node))
        }
        return sorted(path for path in paths if path[0] not in self.local_names)

    def _list_bindings(self) -> Iterator[Binding]:
        for first, *attributes in self._paths:
            if first in self.cells and self.cells[first] != types.CellType():
                binding: Binding = (self.cells[first], first, self.cells[first].cell_contents)
            elif first in self.__globals__:
                binding = (self.__globals__, first, self.__globals__[first])
            else:
                continue
            for name in attributes:
                owner = binding[2]
                if not isinstance(owner, types.ModuleType) or _is_builtin(owner) or name not in vars(owner):
                    break
                binding = (vars(owner), name, vars(owner)[name])
            yield binding

    def _collect_dependencies(self) -> tuple[list[_Function], list[Binding]]:
        """This function with all that it can call, and the globals that they name."""
        functions, bindings = [self], {}
        for function in functions:
            found = list(function._list_bindings())
            bindings.update({(id(binding[0]), binding[1]): binding for binding in found})
            defaults = [parameter.default for parameter in function.signature.parameters.values()]
            for callee in _find_functions([*(binding[2] for binding in found), *defaults]):
                if callee not in functions:
                    functions.append(callee)
        return functions, list(bindings.values())

    @property
    def cache_key(self) -> str:
        """A digest of the source of this function and its callees, and of the globals that they name.

        This is Triton's attribute, for libraries that key their own caches on it. Tegula does not use it.
        """
        if self.hash is None:
            functions, bindings = self._collect_dependencies()
            parts = [
                (f.source.file, f.source.line_offset, f.source.text, _get_stable_key(f.fn.__defaults__))
                for f in functions
            ]
            values = [(name, _get_stable_key(value)) for _, name, value in bindings]
            self.hash = hashlib.sha256(repr((parts, values)).encode()).hexdigest()
        return self.hash

    def invalidate(self) -> None:
        """Has `cache_key` look at the globals again."""
        self.hash = None


def _is_builtin(module: types.ModuleType) -> bool:
    return module.__name__.startswith(("tegula.language", "triton.language"))


def _find_functions(values: Iterable[Any]) -> Iterator[_Function]:
    for value in map(unwrap, values):
        if isinstance(value, _Function):
            yield value
        elif isinstance(value, tuple):
            yield from _find_functions(value)
        elif isinstance(value, type) and issubclass(value, base_value):
            members = [member for base in value.__mro__ for member in vars(base).values()]
            yield from _find_functions(getattr(member, "__func__", member) for member in members)


def _get_stable_key(value: Any) -> Any:
    """What identifies a constant from one process to the next."""
    value = unwrap(value)
    if isinstance(value, tuple):
        return [_get_stable_key(item) for item in value]
    if isinstance(value, types.FunctionType):
        return (
            value.__module__,
            value.__qualname__,
            value.__code__.co_code,
            _get_stable_key(value.__code__.co_consts),
        )
    return value.co_code if isinstance(value, types.CodeType) else repr(value)


class KernelFunction(_Function):
    """A function in the tile language. Calling it from a kernel inlines it."""

    def __init__(
        self,
        fn: Callable[..., Any],
        do_not_specialize: Iterable[int | str] | None = (),
        do_not_specialize_on_alignment: Iterable[int | str] | None = (),
        noinline: bool | None = False,
        repr: Callable[[Any], str] | None = None,
    ) -> None:
        super().__init__(fn)
        self.noinline, self._repr = noinline, repr
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.arg_names = list(self.signature.parameters)
        self.params = [
            Parameter(
                num,
                name,
                parameter.default,
                _get_annotation_text(parameter.annotation),
                not {num, name}.isdisjoint(self.do_not_specialize),
                not {num, name}.isdisjoint(self.do_not_specialize_on_alignment),
            )
            for num, (name, parameter) in enumerate(self.signature.parameters.items())
        ]

    @property
    def constexprs(self) -> list[int]:
        return [parameter.num for parameter in self.params if parameter.is_constexpr]

    def is_gluon(self) -> bool:
        return False

    def repr(self, specialization: Any) -> str:
        """The qualified name, or `jit(repr=)` applied to an object with `signature` and `constants`."""
        return self._repr(specialization) if self._repr else self._fn_name

    def get_kernel_name(self, arguments: Sequence[Any]) -> str:
        """The name of the kernel that `build_tile_ir` builds for `arguments`."""
        if not self._repr:
            return self.__name__
        signature, by_path = describe_arguments(self.arg_names, arguments)
        constants = {
            name: unwrap(entry)
            for index, (name, entry) in enumerate(zip(self.arg_names, arguments, strict=True))
            if (index,) in by_path
        }
        try:
            name = self.repr(types.SimpleNamespace(signature=signature, constants=constants))
        except KeyError as error:  # The launcher then tries with the arguments that equal 1 as constants.
            raise CompilationError(
                f"the `repr` of `{self.__name__}` reads the missing key {error}"
            ) from error
        return name.rpartition(".")[2]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return Interpreter.call(self, args, kwargs)


class ConstexprFunction(_Function):
    """Ordinary Python that kernels may call on constants. Its result is a constant."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(
            *get_constant_value(args), **{name: get_constant_value(value) for name, value in kwargs.items()}
        )


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Marks `fn` as running at compile time, on the Python values of its arguments."""
    return ConstexprFunction(fn)


def must_use_result(function: Any, message: str = "") -> Any:
    """Makes it an error to call `function` as a statement. `@must_use_result("message")` says why."""
    if isinstance(function, str):
        return functools.partial(must_use_result, message=function)
    function.unused_result_message = message
    return function

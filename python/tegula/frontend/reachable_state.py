"""Finds the mutable state that ordinary Python code can read, starting from a function and its arguments.

The front end does not interpret plain functions, constexpr functions or operators on objects, so it cannot
record their reads. This analysis over-approximates them:

- A function reads the globals and closure variables in its bytecode. An access path such as `a.b["c"]` is
  followed exactly, and the object at its end is read as a whole.
- A container or an instance that is read as a whole exposes all its items and fields.
- A class or a module exposes its special methods, and the members whose names some reachable function uses.

The analysis gives up on native code that may have hidden state, such as files or PyTorch's settings.
"""

from __future__ import annotations

import builtins
import collections
import dis
import enum
import functools
import inspect
import operator
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tegula.frontend.constant_keys import compute_constant_key, is_immutable_native
from tegula.frontend.function import ConstexprFunction, KernelFunction
from tegula.frontend.watches import ABSENT, WatchSet
from tegula.language.constants import constexpr
from tegula.language.dtypes import block_type, dtype, pointer_type
from tegula.language.structure import base_value
from tegula.language.values import tensor

IMMUTABLE_TYPES = frozenset(
    {type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range, tensor}
    | {dtype, pointer_type, block_type}
)

_MAX_OBJECT_COUNT = 10_000

# The results of these modules' functions depend on their arguments alone.
_STATELESS_MODULES = frozenset(
    """__future__ _abc _bisect _collections _functools _heapq _operator _struct _thread _warnings abc bisect
    builtins cmath collections copy dataclasses enum fractions functools heapq itertools logging math numbers
    operator re reprlib string struct types typing warnings""".split()  # noqa: SIM905
)
_STATEFUL_BUILTINS = (builtins.__import__, eval, exec, globals, input, open)
_REFLECTIVE_NAMES = frozenset(
    {"getattr", "hasattr", "vars", "dir", "attrgetter", "methodcaller", "format", "format_map", "__dict__"}
)
_WRITE_ONLY_METHODS = frozenset({"add", "append", "extend"})
_WRAPPER_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    slice: ("start", "stop", "step"),
    ConstexprFunction: ("fn",),
}
_COLLECTIONS: tuple[type[Any], ...] = (
    list,
    set,
    collections.deque,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)
_PLAIN_BASES = (object, types.SimpleNamespace, int, float, str, bytes)
_NATIVE_FLAGS, _HEAP_TYPE = 1 << 7 | 1 << 8, 1 << 9  # CPython's flags: not instantiable, or immutable.

_get_function_state = operator.attrgetter("__code__", "__defaults__", "__kwdefaults__")


class _UnobservableState(Exception):
    """The code may read state that no watch can observe."""


def is_stateless_module(name: str | None) -> bool:
    """Whether the module's functions and constants are fixed, and read nothing but their arguments."""
    name = name or ""
    return (
        name.startswith(("tegula.language", "triton.language", "tegula.frontend", "namedtuple_"))
        or name == "tegula"
        or name.partition(".")[0] in _STATELESS_MODULES
    )


def find_reachable_state(roots: Iterable[Any]) -> WatchSet | None:
    """Watches on all that code can read through `roots`; None if some of that cannot be watched."""
    try:
        return _Traversal(roots).run()
    except _UnobservableState:
        return None


def _is_native(kind: type) -> bool:
    """Whether a class is implemented in C, where instances may have state outside their attributes."""
    has_native_constructor = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return has_native_constructor or kind.__flags__ & (_NATIVE_FLAGS | _HEAP_TYPE) != _HEAP_TYPE


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_generated_member(member: Any) -> bool:
    """Whether a library, such as `namedtuple` or `aggregate`, made this member of a class."""
    function = getattr(member, "__func__", member)
    if type(function) is types.FunctionType and not hasattr(function, "__wrapped__"):
        return is_stateless_module(function.__globals__.get("__name__"))
    return type(member).__name__ == "_tuplegetter"


def _walk_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _walk_code(constant)


class _Traversal:
    def __init__(self, roots: Iterable[Any]) -> None:
        self.watches, self.pending = WatchSet(), list(roots)
        self.visited: dict[int, Any] = {}
        self.namespaces: dict[int, type | types.ModuleType] = {}
        self.names: set[str] = set()

    def run(self) -> WatchSet:
        while self.pending:
            while self.pending:
                value = self.pending.pop()
                if type(value) not in IMMUTABLE_TYPES and id(value) not in self.visited:
                    self.visited[id(value)] = value
                    self._visit(value)
            if len(self.visited) > _MAX_OBJECT_COUNT:
                raise _UnobservableState
            for namespace in self.namespaces.values():
                self._visit_members(namespace)
            self.pending = [
                value
                for value in self.pending
                if type(value) not in IMMUTABLE_TYPES and id(value) not in self.visited
            ]
        return self.watches

    def _visit(self, value: Any) -> None:
        if type(value) in _WRAPPER_ATTRIBUTES:
            self.pending += [getattr(value, name) for name in _WRAPPER_ATTRIBUTES[type(value)]]
        elif isinstance(value, KernelFunction):
            pass  # The front end records its reads when it is called.
        elif isinstance(value, constexpr):
            self.pending.append(self.watches.watch_item(vars(value), "value"))
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.BuiltinFunctionType):
            self._visit_builtin(value)
        elif isinstance(value, types.ModuleType):
            if not is_stateless_module(value.__name__):
                self.namespaces[id(value)] = value
        elif isinstance(value, type):
            self._visit_class(value)
        else:
            self._visit_instance(value)

    def _visit_builtin(self, function: Any) -> None:
        if not isinstance(function.__self__, (types.ModuleType, type(None))):
            self.pending.append(function.__self__)
        elif function in _STATEFUL_BUILTINS or not is_stateless_module(function.__module__ or "builtins"):
            raise _UnobservableState
        self.names.add(function.__name__)

    def _visit_class(self, kind: type) -> None:
        for base in filter(_is_native, kind.__mro__):
            if not is_stateless_module(base.__module__) and base.__module__ not in ("numpy", "ml_dtypes"):
                raise _UnobservableState
        self._add_class(kind)
        self._add_class(type(kind))

    def _add_class(self, kind: type) -> None:
        if not is_stateless_module(kind.__module__) and not _is_native(kind):
            self.namespaces[id(kind)] = kind

    def _visit_instance(self, value: Any) -> None:
        kind: type = type(value)
        if is_immutable_native(kind):
            return
        self._visit_contents(value)
        self._add_class(kind)
        if isinstance(value, enum.Enum):
            self.pending.append(value.value)
        elif isinstance(value, base_value) or kind.__module__.startswith("tegula."):
            self.pending += getattr(value, "__dict__", {}).values()
        elif kind.__module__ != "logging":
            self._visit_fields(value)

    def _visit_fields(self, value: Any) -> None:
        if type(value).__dictoffset__:
            self.pending.append(self.watches.watch_attribute(value, "__dict__"))
        for base in type(value).__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, types.MemberDescriptorType):
                    self.pending.append(self.watches.watch_attribute(value, name))

    def _visit_contents(self, value: Any) -> None:
        """The state that `value` has in its native base class."""
        native_base = next(filter(_is_native, type(value).__mro__))
        if isinstance(value, (tuple, frozenset)):
            self.pending += value
        elif isinstance(value, (dict, types.MappingProxyType)):
            self.pending += self.watches.watch_call(tuple, value)
            self.pending += self.watches.watch_call(tuple, value.values())
            self.pending.append(getattr(value, "default_factory", None))
        elif isinstance(value, _COLLECTIONS):
            self.pending += self.watches.watch_call(tuple, value)
        elif native_base.__name__ in ("ndarray", "bytearray", "array"):
            self.watches.watch_call(compute_constant_key, value)
        elif isinstance(value, Iterator) and is_stateless_module(native_base.__module__):
            pass  # Reading consumes it, so there is no value to compare.
        elif native_base not in _PLAIN_BASES:
            raise _UnobservableState

    def _visit_members(self, namespace: type | types.ModuleType) -> None:
        bases = namespace.__mro__ if isinstance(namespace, type) else (namespace,)
        scopes = [
            base
            for base in bases
            if not isinstance(base, type) or not (_is_native(base) or is_stateless_module(base.__module__))
        ]
        is_reflective = not _REFLECTIVE_NAMES.isdisjoint(self.names)
        for index, scope in enumerate(scopes):
            members = vars(scope)
            if is_reflective:
                self.watches.watch_call(_list_member_names, scope)
            for name, member in members.items():
                if _is_special(name):
                    is_read = isinstance(member, (types.FunctionType, staticmethod, classmethod))
                else:  # The generated constructor of a record reads the defaults of its fields.
                    is_read = (
                        is_reflective or name in self.names or name in members.get("__annotations__", ())
                    )
                if is_read and not _is_generated_member(member):
                    for shadowing_scope in scopes[: index + 1]:
                        self.watches.watch_call(_get_member, shadowing_scope, name)
                    self.pending.append(member)

    def _visit_function(self, function: types.FunctionType) -> None:
        module_name = function.__globals__.get("__name__") or ""
        if is_stateless_module(module_name):
            if hasattr(function, "__wrapped__") and not module_name.startswith("tegula"):
                self.pending += [cell.cell_contents for cell in function.__closure__ or ()]
            return
        if module_name.startswith("tegula.runtime"):
            raise _UnobservableState
        self.pending += self.watches.watch_call(_get_function_state, function)
        if vars(function):
            self.pending.append(vars(function))
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for code in _walk_code(function.__code__):
            self.names.update(code.co_names)
            instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
            for index, instruction in enumerate(instructions):
                name = instruction.argval
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    value = self.watches.watch_item(function.__globals__, name)
                    value = vars(builtins).get(name) if value is ABSENT else value
                elif instruction.opname.endswith("_DEREF") and name in cells:
                    value = self.watches.watch_cell(cells[name])
                elif instruction.opname == "IMPORT_NAME" and not is_stateless_module(name):
                    raise _UnobservableState
                else:
                    continue
                self.pending.append(self._follow_access_path(value, instructions, index + 1))

    def _follow_access_path(self, value: Any, instructions: Sequence[dis.Instruction], index: int) -> Any:
        """The result of the attribute reads and constant subscripts of `value` that start at `index`."""
        while True:
            operation, operand = instructions[index].opname, instructions[index].argval
            if operation in ("LOAD_ATTR", "LOAD_METHOD"):
                if type(value) in _COLLECTIONS and operand in _WRITE_ONLY_METHODS:
                    return None
                member = inspect.getattr_static(value, operand, ABSENT)
                is_module = isinstance(value, types.ModuleType)
                if not is_module and (member is ABSENT or hasattr(type(member), "__get__")):
                    return value
                if is_module and is_stateless_module(value.__name__):
                    value = getattr(value, operand, None)
                else:
                    value = self.watches.watch_attribute(value, operand)
                index += 1
            elif (
                type(value) is dict
                and operation == "LOAD_CONST"
                and instructions[index + 1].opname == "BINARY_SUBSCR"
            ):
                value, index = self.watches.watch_item(value, operand), index + 2
            else:
                return value


def _get_member(scope: object, name: str) -> Any:
    return vars(scope).get(name, ABSENT)


def _list_member_names(scope: object) -> tuple[str, ...]:
    return tuple(vars(scope))

"""The steps of Triton's `JITFunction.run`, which libraries call one by one to precompile kernels.

Tegula's launcher uses none of this. The keys are Triton's, so a library that warms up one case for each
key warms up the same cases as it does under Triton.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tegula
import tegula.language as tl
from tegula.compat.backends import BaseBackend, CUDABackend
from tegula.frontend import DescriptorType, KernelFunction
from tegula.frontend.triton_signature import Path, format_type, parse_specialization_data
from tegula.language.constants import rebuild_tuple
from tegula.runtime import driver, hooks
from tegula.runtime.arrays import ELEMENTS, TensorDescriptor, get_element, is_constant
from tegula.runtime.jit import JITFunction

type_canonicalisation_dict = {
    name: element.name
    for framework_name, element in ELEMENTS.items()
    for name in (framework_name, element.name, element.dtype.codegen_name())
}


def _get_element_type(array: Any) -> tl.dtype:
    if element := get_element(getattr(array, "dtype", None)):
        return element.dtype
    raise TypeError(f"a kernel cannot take {type(array).__name__} with this element type as an argument")


def native_specialize_impl(
    backend: Any, value: Any, is_const: bool, specialize: bool, align: bool
) -> tuple[Any, Any]:
    """The type of an argument, with its value if it is a constant and otherwise with its divisibility."""
    if is_constant(value) or (specialize and type(value) is int and value == 1):
        return "constexpr", value.cache_key if isinstance(value, KernelFunction) else value
    if isinstance(value, bool | float):
        return "u1" if isinstance(value, bool) else "fp32", None
    if isinstance(value, int):
        type_name = "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"
        return type_name, backend.get_int_specialization(value, align=align) if specialize else None
    if isinstance(value, tuple):
        items = [native_specialize_impl(backend, item, is_const, specialize, align) for item in value]
        return rebuild_tuple(value, [item[0] for item in items]), tuple(item[1] for item in items)
    if isinstance(value, TensorDescriptor):
        return format_type(DescriptorType(_get_element_type(value.base), value.block_shape)), None
    type_name = format_type(tl.pointer_type(_get_element_type(value), const=is_const))
    return type_name, backend.get_tensor_specialization(value, align=align) if specialize else None


def mangle_type(value: Any, specialize: bool = False) -> Any:
    return native_specialize_impl(BaseBackend, value, False, specialize, True)[0]


def compute_cache_key(key_cache: object, specialization: Sequence[Any], options: Mapping[str, Any]) -> str:
    return f"{specialization}{options}"


def get_iterable_path(nested: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, nested)


def _list_leaves(nested: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(nested, list | tuple):
        for index, item in enumerate(nested):
            yield from _list_leaves(item, (*path, index))
    else:
        yield path, nested


def find_paths_if(nested: Any, predicate: Callable[[Path, Any], bool]) -> list[Path]:
    return [path for path, leaf in _list_leaves(nested) if predicate(path, leaf)]


def _bind(fn: JITFunction, /, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """The arguments by name, their specialization, and the launch options."""
    options = {name: kwargs.pop(name) for name in list(kwargs) if name not in fn.arg_names}
    bound = fn.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    specialization = []
    for parameter, value in zip(fn.params, bound.arguments.values(), strict=True):
        if parameter.is_constexpr:
            specialization.append(("constexpr", value))
            continue
        flags = not parameter.do_not_specialize, not parameter.do_not_specialize_on_alignment
        type_name, fact = native_specialize_impl(BaseBackend, value, parameter.is_const, *flags)
        annotation = parameter.annotation_type
        specialization.append((format_type(annotation) if annotation else type_name, fact))
    return dict(bound.arguments), specialization, options


class _DeviceCaches(dict[Any, tuple[Any, ...]]):
    def __init__(self, fn: Any) -> None:
        super().__init__()
        self._create_binder = fn.create_binder

    def __missing__(self, device: object) -> tuple[Any, ...]:
        return self.setdefault(device, self._create_binder())


class _JITFunctionInternals:
    """The members that `extend_jit_function` adds to `JITFunction`."""

    ASTSource = tegula.ASTSource
    compile = staticmethod(tegula.compile)

    @functools.cached_property
    def device_caches(self: Any) -> _DeviceCaches:
        return _DeviceCaches(self)

    def create_binder(self: Any) -> tuple[Any, ...]:
        """The first item lists the live variants. Changing it does not affect launches."""
        target = driver.active.get_current_target()
        kernels = hooks.compiled_kernels.setdefault(self, weakref.WeakValueDictionary())
        return kernels, {}, target, CUDABackend(target), functools.partial(_bind, self)

    def _pack_args(
        self: Any,
        backend: CUDABackend,
        kwargs: Mapping[str, Any],
        bound_args: Mapping[str, Any],
        specialization: Sequence[Any],
        options: object,
    ) -> tuple[Any, ...]:
        """The options, and the signature, constants and attributes of an `ASTSource`."""
        types, facts = zip(*specialization[: len(self.params)], strict=True) if self.params else ((), ())
        values, constants, attrs = list(bound_args.values()), {}, {}
        for path, type_name in _list_leaves(types):
            if type_name == "constexpr":
                constants[path] = get_iterable_path(values, path)
            elif isinstance(fact := get_iterable_path(facts, path), str):
                attrs[path] = backend.parse_attr(fact)
        return backend.parse_options(kwargs), dict(zip(self.arg_names, types, strict=True)), constants, attrs

    def preload(self: Any, specialization_data: str) -> Any:
        """Compiles for the types, constants and options that a compilation hook has received."""
        data = parse_specialization_data(specialization_data)
        if data["name"] != self._fn_name:
            raise RuntimeError(f"the specialization data is for {data['name']}, not for {self._fn_name}")
        source = tegula.ASTSource(self, data["signature"], data["constants"], data["attrs"] or None)
        return tegula.compile(source, data["target"]["arch"], data["options"])


def extend_jit_function() -> None:
    for name in ("ASTSource", "compile", "device_caches", "create_binder", "_pack_args", "preload"):
        setattr(JITFunction, name, vars(_JITFunctionInternals)[name])

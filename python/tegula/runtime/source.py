"""`compile`: a kernel from declared types and facts, where `warmup` takes sample arguments.

The back end always compiles for a sample launch. Here that launch is built from what the caller declares:

    attrs={(0,): [["tt.divisibility", 16]], (2,): [["tegula.size_hint", 4096]]}

says that parameter 0 is aligned to 16 bytes, and that parameter 2 is about 4096. The alignment of any other
parameter is not specialized on, so the variant serves every launch that Triton's would, given sizes of that
magnitude. With no `attrs`, arrays are aligned and sizes are round. Arrays are disjoint, except that
`["tegula.alias_hint", [0, 64]]` puts one 64 bytes after parameter 0, in the same storage.
"""

from __future__ import annotations

import ast
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tegula.language as tl
from tegula.runtime import target as targets
from tegula.runtime.arrays import Argument, TensorDescriptor, create_placeholder
from tegula.runtime.compiled import CompiledKernel
from tegula.runtime.jit import JITFunction
from tegula.runtime.runner import Path
from tegula.runtime.specialization import OPTIONS, Specialization

DIVISIBILITY, SIZE_HINT, ALIAS_HINT = "tt.divisibility", "tegula.size_hint", "tegula.alias_hint"
DEFAULT_SIZE_HINT = 4096

_LITERAL_MAPPING = {"programs_per_cta": 1, "split_k": 1, "persistent": 0}


@dataclass
class ASTSource:
    """`signature` gives each run-time parameter a type such as "*fp16" or "i32", or a tuple of types.

    `constexprs` and `attrs` are keyed by a parameter's name, or by a tuple of its index and indices into it.
    """

    fn: JITFunction
    signature: Mapping[str, Any]
    constexprs: Mapping[Any, Any] | None = None
    attrs: Mapping[Any, Any] | None = None

    @property
    def name(self) -> str:
        return self.fn.__name__

    @property
    def constants(self) -> dict[Path, Any]:
        return self._key_by_path(self.constexprs)

    def _key_by_path(self, entries: Mapping[Any, Any] | None) -> dict[Path, Any]:
        paths = {name: (index,) for index, name in enumerate(self.fn.arg_names)}
        return {paths.get(key, key): value for key, value in (entries or {}).items()}


class _PortableSpecialization(Specialization):
    """Pickles as its Tile IR and options, from which another process can launch it and compile variants."""

    def __getstate__(self) -> dict[str, Any]:
        local = ("fn", "_front_end", "constants", "_executor", "_checked_executor")
        return {name: value for name, value in vars(self).items() if name not in local} | {"variants": {}}


class _SampleBuilder:
    """Walks the signature in the launcher's order, and collects each run-time leaf's type and value."""

    def __init__(self, src: ASTSource) -> None:
        self._name, self._has_facts = src.name, src.attrs is not None
        self._constants, self._addresses = src.constants, itertools.count(1)
        self._facts = {path: dict(facts) for path, facts in src._key_by_path(src.attrs).items()}
        self.leaf_types: list[str] = []
        self.arguments: list[Argument] = []
        self.unaligned_parameters: set[int] = set()
        self._parameter_arguments: dict[int, Argument] = {}

    def add_value(self, path: Path, name: str, type: Any) -> Any:
        """Returns a value with the structure of `type`, as `Signature` expects it."""
        if path in self._constants:
            return tl.constexpr(self._constants[path])
        if isinstance(type, tuple):
            items = [self.add_value((*path, i), f"{name}[{i}]", item) for i, item in enumerate(type)]
            return type._make(items) if hasattr(type, "_make") else tuple(items)
        if type in (None, "constexpr"):
            raise TypeError(f"argument '{name}' of {self._name} has neither a type nor a value")
        if descriptor := re.fullmatch(r"tensordesc<(\w+)(\[[\d, ]+\]).*>", type):
            return self._add_descriptor(descriptor[1], ast.literal_eval(descriptor[2]))
        facts = self._facts.get(path, {})
        if self._has_facts and DIVISIBILITY not in facts:
            self.unaligned_parameters.add(path[0])
        self._add_leaf(
            type, _round_size_hint(facts.get(SIZE_HINT, DEFAULT_SIZE_HINT), facts.get(DIVISIBILITY))
        )
        if ALIAS_HINT in facts:
            parameter, offset = facts[ALIAS_HINT]
            self._add_alias(parameter, offset, facts.get(DIVISIBILITY, 1))
        self._parameter_arguments[path[0]] = self.arguments[-1]
        return 0

    def _add_alias(self, parameter: int, offset: int, alignment: int) -> None:
        address, begin, end = self._parameter_arguments[parameter]
        address += offset // alignment * alignment
        self.arguments[-1] = address, min(begin, address), max(end, address + 1)

    def _add_leaf(self, type: str, size_hint: int) -> None:
        self.leaf_types.append(type)
        is_size = type in ("i32", "i64", "u32", "u64")
        is_pointer = type.startswith("*")
        self.arguments.append(
            create_placeholder(next(self._addresses)) if is_pointer else (size_hint * is_size, 0, 0)
        )

    def _add_descriptor(self, element: str, block_shape: list[int]) -> TensorDescriptor:
        shape = [DEFAULT_SIZE_HINT] * len(block_shape)
        strides = [DEFAULT_SIZE_HINT] * (len(block_shape) - 1) + [1]
        self._add_leaf(f"*{element}", 0)
        for type, value in (*zip(itertools.repeat("i32"), shape), *zip(itertools.repeat("i64"), strides)):
            self._add_leaf(type, value)
        return TensorDescriptor(None, shape, strides, block_shape)


def _round_size_hint(hint: int, divisor: int | None) -> int:
    """An odd multiple of `divisor`, so that the variant relies on no more than was declared."""
    return ((hint - 1) // divisor | 1) * divisor if divisor and hint else hint


def _copy_function(fn: JITFunction, unaligned_parameters: set[int]) -> JITFunction:
    if not unaligned_parameters:
        return fn
    copy = JITFunction(
        fn.fn,
        do_not_specialize=fn.do_not_specialize,
        do_not_specialize_on_alignment=[*fn.do_not_specialize_on_alignment, *unaligned_parameters],
        debug=fn.debug,
    )
    copy.source = fn.source
    return copy


def _resolve_target(target: Any, sm_count: int | None) -> targets.Target:
    if getattr(target, "backend", None) == "cpu":
        return targets.get_simulated_target() or targets.get_target_by_name()
    if getattr(target, "backend", None) == "cuda" and os.environ.get("TEGULA_TARGET"):
        resolved = targets.get_target_by_name()._replace(assembler_capability=int(target.arch))
    else:
        resolved = targets.get_target_by_name(target)
    return resolved._replace(sm_count=sm_count or resolved.sm_count)


def _list_default_constants(fn: JITFunction) -> Iterator[tuple[str, Any]]:
    return ((p.name, p.default) for p in fn.params if p.is_constexpr and p.has_default)


def compile(
    src: ASTSource, target: object = None, options: Mapping[str, Any] | None = None
) -> CompiledKernel:
    """The variant for disjoint arrays and the facts in `src.attrs`. Launching it checks that they hold.

    Besides launch options, `options` may have a `grid_hint` and the GPU's `sm_count`. With `triton_abi`, the
    cubin can be launched as Triton's are: on the grid itself, with each run-time argument as a parameter.
    """
    if not isinstance(src, ASTSource):
        raise TypeError(f"`compile` takes an `ASTSource`, not {src!r}; Tegula does not read Triton's IR")
    options, names, sample = options or {}, src.fn.arg_names, _SampleBuilder(src)
    values = {name: options[name] for name in OPTIONS if name in options}
    defaults = dict(_list_default_constants(src.fn)) | values
    for index, name in enumerate(names):
        type = src.signature.get(name)
        is_defaulted = name in defaults and type in (None, "constexpr") and (index,) not in src.constants
        values[name] = defaults[name] if is_defaulted else sample.add_value((index,), name, type)
    resolved_target = _resolve_target(target, options.get("sm_count"))
    specialization = _PortableSpecialization(
        _copy_function(src.fn, sample.unaligned_parameters),
        values,
        sample.leaf_types,
        fold_ones=False,
        get_capability=lambda: resolved_target.capability,
    )
    specialization.watches = ()
    if options.get("triton_abi"):
        config = _LITERAL_MAPPING | {"threads": 32 * (specialization.options.get("num_warps") or 4)}
        specialization.options |= {"triton_abi": True, "kernel_config": config}
    grid = [max(size, 1) for size in options.get("grid_hint") or (DEFAULT_SIZE_HINT, 1, 1)]
    kernel = specialization.get_variant(resolved_target, (sample.arguments, grid))
    kernel.src = src
    return kernel

"""A kernel's argument types and constants in Triton's notation, for `jit(repr=)`, hooks and `preload`."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tegula.language import dtypes
from tegula.language.constants import constexpr, rebuild_tuple, unwrap

Path = tuple[int, ...]
"""A parameter's index, followed by indices into nested tuples."""


@dataclass(frozen=True)
class DescriptorType:
    """A descriptor made on the host, which is passed as its base, `int32` sizes and `int64` strides."""

    dtype: dtypes.dtype
    block_shape: Sequence[int]
    padding: str = "zero"
    rounds_to_tf32: bool = False


def format_type(type: dtypes.dtype | DescriptorType) -> str:
    """A name such as "i32", "*fp16" or "tensordesc<bf16[64, 32]>"."""
    if isinstance(type, DescriptorType):
        return f"tensordesc<{format_type(type.dtype)}{list(type.block_shape)}>"
    if type.is_ptr():
        return f"*{'k' * type.is_const()}{format_type(type.element_ty)}"
    return f"{'i' if type.is_int_signed() else 'u'}{type.int_bitwidth}" if type.is_int() else type.name


def describe_arguments(
    names: Sequence[str], arguments: Sequence[Any]
) -> tuple[dict[str, Any], dict[Path, Any]]:
    """The type of each parameter and the value of each constant, from the arguments of `build_tile_ir`."""
    constants: dict[Path, Any] = {}

    def describe(path: Path, entry: Any) -> Any:
        if isinstance(entry, tuple):
            return rebuild_tuple(entry, [describe((*path, i), item) for i, item in enumerate(entry)])
        if isinstance(entry, dtypes.dtype | DescriptorType):
            return format_type(entry)
        constants[path] = unwrap(entry)
        return "constexpr"

    return dict(zip(names, describe((), tuple(arguments)), strict=True)), constants


def _encode_constant(value: Any) -> Any:
    if isinstance(value, constexpr):
        return {"constexpr": value.value}
    if isinstance(value, dtypes.dtype):
        return str(value)
    if hasattr(value, "arg_names"):
        return {"jit_function": f"{value.__module__}:{value.__qualname__}"}
    return {"unserializable": repr(value)}


def _decode_constant(value: Any) -> Any:
    match value:
        case {"constexpr": inner}:
            return _decode_constant(inner)
        case {"jit_function": str(name)}:
            module, _, attribute = name.partition(":")
            if function := getattr(sys.modules.get(module), attribute, None):
                return function
        case list():
            return tuple(map(_decode_constant, value))
        case str() if dtypes.dtype.is_dtype(value):
            return dtypes.dtype(value)
    if isinstance(value, dict):
        raise ValueError(f"cannot restore the constant {value} from specialization data")
    return value


def _decode_type(type: Any) -> Any:
    return tuple(map(_decode_type, type)) if isinstance(type, list) else type


def serialize_specialization_data(
    name: str,
    signature: Mapping[str, Any],
    constants: Mapping[Path, Any],
    attrs: Mapping[Path, Any],
    options: Any,
    key: str,
    target: Any,
) -> str:
    """The JSON that compilation hooks receive and `preload` takes."""
    data = {"name": name, "signature": signature, "key": key, "options": vars(options)}
    data["target"] = {field: getattr(target, field) for field in ("backend", "arch", "warp_size")}
    for prefix, entries in (("constant", constants), ("attrs", attrs)):
        data |= {f"{prefix}_keys": list(entries), f"{prefix}_vals": list(entries.values())}
    return json.dumps(data, default=_encode_constant, skipkeys=True)


def parse_specialization_data(text: str) -> dict[str, Any]:
    """The fields of the JSON, with "signature", "constants" and "attrs" as `ASTSource` takes them."""
    data: dict[str, Any] = json.loads(text)
    constants = map(_decode_constant, data["constant_vals"])
    return data | {
        "signature": {name: _decode_type(type) for name, type in data["signature"].items()},
        "constants": dict(zip(map(tuple, data["constant_keys"]), constants, strict=True)),
        "attrs": dict(zip(map(tuple, data["attrs_keys"]), data["attrs_vals"], strict=True)),
    }

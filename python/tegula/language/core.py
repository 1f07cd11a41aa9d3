"""The language under the path that Triton defines it in. The package adds its public names."""

import functools
import inspect
import types
from typing import Any

from tegula.language import constants, conversion, elementwise, structure, values

CONSTEXPR_0 = constants.constexpr(0)
_aggregate = structure.aggregate
_unwrap_if_constexpr = _unwrap_shape = constants.unwrap
base_value = structure.base_value
extern_elementwise = elementwise.extern_elementwise


def _unwrap_iterable(items: Any) -> Any:
    """The sizes of `f(2, 3)` and of `f((2, 3))`."""
    items = constants.unwrap(items)
    return items[0] if len(items) == 1 and isinstance(items[0], tuple) else items


def _create_assert(condition_handle: int, message: str) -> None:
    """An assertion that holds outside debug mode too."""
    values.get_builder().create("tile.assert", [condition_handle], [], {"message": message}, ())


_SEMANTIC = types.SimpleNamespace(
    to_tensor=conversion.to_tensor, builder=types.SimpleNamespace(create_assert=_create_assert)
)
"""The parts of Triton's `_semantic` that the language has no public equivalent for."""


def builtin(function: Any) -> Any:
    """Marks a plain Python function of tensors. If it has a `_semantic` parameter, it is passed one."""
    if "_semantic" not in inspect.signature(function).parameters:
        return function

    @functools.wraps(function)
    def call_with_semantic(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs | {"_semantic": _SEMANTIC})

    return call_with_semantic


extern = builtin

"""The few array operations that PyTorch and NumPy name differently, and autograd."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any
"""A PyTorch tensor or a NumPy array."""


def get_dtype_by_name(name: str, like: Array) -> Any:
    """NumPy knows bfloat16 and FP8 once `ml_dtypes` is imported."""
    return np.dtype(name) if isinstance(like, np.ndarray) else getattr(sys.modules["torch"], name)


def get_dtype_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def empty(like: Array, shape: Sequence[int], dtype: Any = None) -> Array:
    """A dense array on the device of `like`. `dtype` may be a name."""
    if dtype is None:
        return np.empty(shape, like.dtype) if isinstance(like, np.ndarray) else like.new_empty(shape)
    dtype = get_dtype_by_name(dtype, like) if isinstance(dtype, str) else dtype
    return np.empty(shape, dtype) if isinstance(like, np.ndarray) else like.new_empty(shape, dtype=dtype)


def full(like: Array, shape: Sequence[int], value: Any, dtype: Any = None) -> Array:
    array = empty(like, shape, dtype)
    array[...] = float(value)
    return array


def empty_like(array: Array) -> Array:
    """For a dense `array`. PyTorch does this faster than it reads a shape."""
    return (
        np.empty(array.shape, array.dtype)
        if isinstance(array, np.ndarray)
        else sys.modules["torch"].empty_like(array)
    )


def get_strides(array: Array) -> tuple[int, ...]:
    """In elements."""
    if isinstance(array, np.ndarray):
        if any(stride % array.itemsize for stride in array.strides):
            raise ValueError(
                f"the strides {array.strides} are not multiples of the element size {array.itemsize}"
            )
        return tuple(stride // array.itemsize for stride in array.strides)
    return array.stride()  # type: ignore[no-any-return]


def make_contiguous(array: Array) -> Array:
    return np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array.contiguous()


def broadcast(array: Array, shape: Sequence[int]) -> Array:
    return np.broadcast_to(array, shape) if isinstance(array, np.ndarray) else array.expand(shape)


def is_on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray) or bool(array.is_cpu)


def get_default_precision(array: Array) -> str | None:
    """The `input_precision` for float32 operands: IEEE, unless they are PyTorch's and PyTorch allows TF32."""
    if array.itemsize != 4:
        return None
    if isinstance(array, np.ndarray):
        return "ieee"
    return "tf32" if sys.modules["torch"].backends.cuda.matmul.fp32_precision == "tf32" else "ieee"


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def needs_gradient(*values: Any) -> bool:
    for value in values:
        if value is not None and getattr(value, "requires_grad", False):
            return bool(sys.modules["torch"].is_grad_enabled())
    return False


def make_differentiable(
    forward: Callable[..., tuple[Array, tuple[Array, ...]]], backward: Callable[..., Any]
) -> Callable[..., Array]:
    """`forward(*inputs)` returns the result and the arrays to save. `backward(gradient, saved, *inputs)`
    returns the gradients of the first inputs. Where nothing needs a gradient, autograd is not involved."""

    def call(*inputs: Any) -> Array:
        if needs_gradient(*inputs):
            return _create_autograd_function(forward, backward).apply(*inputs)
        return forward(*inputs)[0]

    return call


@functools.cache
def _create_autograd_function(forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
    import torch

    def record(context: Any, *inputs: Any) -> Array:
        result, saved_arrays = forward(*inputs)
        context.others = [None if torch.is_tensor(value) else value for value in inputs]
        context.save_for_backward(
            *(value if torch.is_tensor(value) else None for value in inputs), *saved_arrays
        )
        return result

    def differentiate(context: Any, gradient: Array) -> tuple[Array, ...]:
        saved, count = context.saved_tensors, len(context.others)
        inputs = [other if x is None else x for x, other in zip(saved, context.others, strict=False)]
        gradients = backward(gradient, saved[count:], *inputs)
        return (*gradients, *[None] * (count - len(gradients)))

    once = torch.autograd.function.once_differentiable
    methods = {"forward": staticmethod(record), "backward": staticmethod(once(differentiate))}
    return type(forward.__name__.strip("_"), (torch.autograd.Function,), methods)

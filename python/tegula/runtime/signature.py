"""From a call's arguments to what the front end compiles for: types and constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tegula.language as tl
from tegula.frontend import DescriptorType, KernelFunction
from tegula.frontend.function import Parameter
from tegula.language.constants import rebuild_tuple
from tegula.runtime.arrays import TensorDescriptor, get_type_by_name, is_a, is_constant

_IS_ALIGNED, _IS_ONE = 1, 2
"""The bits of a key mask, as `computeTritonKey` in python/src/Launch/KernelStage.cpp reads them."""


def may_fold(parameter: Parameter) -> bool:
    """Whether Triton would make this parameter a constexpr when it equals 1."""
    return not (parameter.is_constexpr or parameter.do_not_specialize or parameter.annotation_type)


def _get_key_mask(parameter: Parameter, type_name: str) -> int:
    if parameter.do_not_specialize or type_name.startswith(("fp", "bf")) or type_name in ("u1", "i1"):
        return 0
    return _IS_ONE if parameter.do_not_specialize_on_alignment else _IS_ALIGNED | _IS_ONE


class Signature:
    """Walks the arguments in the launcher's order, taking each leaf's type from `leaf_types`."""

    def __init__(
        self, fn: KernelFunction, values: Mapping[str, Any], leaf_types: Sequence[str], fold_ones: bool
    ) -> None:
        self._leaf_types = iter(leaf_types)
        self._fold_ones = fold_ones
        self.leaf_parameters: list[str] = []
        """For each run-time leaf, the parameter that it is part of."""
        self.key_masks: list[int] = []
        """For each run-time leaf, the facts about it that are in Triton's specialization key."""
        self.arguments = [self._add_argument(parameter, values[parameter.name]) for parameter in fn.params]

    def _add_leaf(self, parameter: Parameter, is_in_descriptor: bool = False) -> tl.dtype:
        name = next(self._leaf_types)
        # A descriptor's extents are its 32-bit leaves. Its strides are 1 or aligned.
        is_extent = is_in_descriptor and name == "i32"
        self.leaf_parameters.append(parameter.name)
        self.key_masks.append(0 if is_extent else _get_key_mask(parameter, name))
        return get_type_by_name(name)

    def _add_argument(self, parameter: Parameter, value: Any) -> Any:
        if parameter.is_constexpr or is_constant(value):
            return tl.constexpr(value)
        is_integer = is_a(value, "numpy", "integer") or (isinstance(value, int) and value is not True)
        if self._fold_ones and is_integer and value == 1 and may_fold(parameter):
            return tl.constexpr(1)
        if isinstance(value, tuple):
            return rebuild_tuple(value, [self._add_argument(parameter, item) for item in value])
        if isinstance(value, TensorDescriptor):
            base, *_ = (self._add_leaf(parameter, True) for _ in range(1 + 2 * len(value.block_shape)))
            block_shape, rounds_to_tf32 = tuple(value.block_shape), bool(value.round_f32_to_tf32)
            return DescriptorType(base.element_ty, block_shape, value.padding, rounds_to_tf32)
        return self._add_leaf(parameter)

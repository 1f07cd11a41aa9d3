"""The entry point: a kernel and its argument types in, a Tile IR module out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tegula.errors import CompilationError
from tegula.frontend.builder import KernelBuilder, extend_recursion_limit
from tegula.frontend.dependencies import Dependencies
from tegula.frontend.foreign import convert_foreign
from tegula.frontend.function import KernelFunction, Parameter
from tegula.frontend.statements import Interpreter
from tegula.frontend.triton_signature import DescriptorType
from tegula.language import dtypes
from tegula.language.blocks import tensor_descriptor
from tegula.language.constants import rebuild_tuple, unwrap
from tegula.language.values import add_argument, emit_many, tensor, use_builder


@dataclass(frozen=True)
class TileModule:
    """A kernel after the tile pipeline."""

    name: str
    text: str
    written: list[bool]
    """For each run-time argument, whether the kernel may write through it."""
    writes_unknown_pointer: bool
    """Whether it may write through a pointer that it loads, or makes from an integer."""
    follows_pointers: bool
    """Whether it has any such pointer."""


class _Signature:
    """The kernel's run-time arguments, as they are declared."""

    def __init__(self) -> None:
        self.attributes: list[dict[str, object]] = []

    def _declare_scalar(self, parameter: Parameter, name: str, type: dtypes.dtype) -> tensor:
        self.attributes.append(
            {
                "tile.name": name,
                "tile.unspecialized": parameter.do_not_specialize,
                "tile.unspecialized_alignment": parameter.do_not_specialize_on_alignment,
            }
        )
        if type.is_ptr() and parameter.is_const:
            type = dtypes.pointer_type(type.element_ty, const=True)
        return add_argument(0, type)

    def declare(self, parameter: Parameter, name: str, entry: Any) -> Any:
        if isinstance(entry, dtypes.dtype):
            return self._declare_scalar(parameter, name, entry)
        if isinstance(entry, tuple):
            return rebuild_tuple(
                entry, [self.declare(parameter, f"{name}[{i}]", item) for i, item in enumerate(entry)]
            )
        if not isinstance(entry, DescriptorType):
            return convert_foreign(unwrap(entry))
        axes = range(len(entry.block_shape))
        base = self._declare_scalar(parameter, name, dtypes.pointer_type(entry.dtype))
        shape = [self._declare_scalar(parameter, f"{name}.shape[{axis}]", dtypes.int32) for axis in axes]
        strides = [self._declare_scalar(parameter, f"{name}.strides[{axis}]", dtypes.int64) for axis in axes]
        return tensor_descriptor(base, shape, strides, entry.block_shape, entry.padding, entry.rounds_to_tf32)


def build_tile_ir(
    fn: KernelFunction,
    arguments: Sequence[Any],
    debug: bool = False,
    num_warps: int = 4,
    get_capability: Callable[[], int] | None = None,
    dependencies: Dependencies | None = None,
) -> TileModule:
    """Compiles `fn` to Tile IR. `debug` keeps its assertions; `num_warps` is for kernels that ask.

    `arguments` has one entry per parameter: a `tl.dtype`, a `tl.constexpr`, a `DescriptorType`, or a tuple of
    such. The run-time leaves become the kernel's arguments, in order. `get_capability` answers `target_info`,
    and `dependencies` records the Python state that the kernel reads, also if compilation fails.
    """
    signature, ir = (
        _Signature(),
        KernelBuilder(debug, num_warps, get_capability, dependencies or Dependencies()),
    )
    with use_builder(ir), extend_recursion_limit():
        interpreter = Interpreter(fn)
        interpreter.locate(fn.source.tree)
        for parameter, entry in zip(fn.params, arguments, strict=True):
            try:
                interpreter.variables[parameter.name] = signature.declare(parameter, parameter.name, entry)
            except (TypeError, ValueError) as error:
                raise CompilationError(f"argument `{parameter.name}` of `{fn.__name__}`: {error}") from error
        try:
            interpreter.run()
        except CompilationError as error:
            # The message has the kernel's call chain. The interpreter's frames may number thousands.
            raise error.with_traceback(None) from error.__cause__
        interpreter.locate(fn.source.tree)
        emit_many("func.return", ())
        name = fn.get_kernel_name(arguments)
        return TileModule(name, *ir.finish(name, signature.attributes))

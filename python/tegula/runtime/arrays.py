"""Tells the launcher what an argument is, where it cannot see that for itself."""

from __future__ import annotations

import dataclasses
import itertools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import tegula.language as tl
from tegula import _C
from tegula.errors import LaunchError
from tegula.frontend import KernelFunction

Argument = tuple[int, int, int]
"""A run-time argument: its bits and, for a pointer, where its storage begins and ends."""

HOST = -1
_NO_DEVICE = -2
_UNKNOWN_EXTENT = (0, 2**63 - 1)


class Element(NamedTuple):
    name: str
    dtype: tl.dtype
    size: int


ELEMENTS = {
    "bool": Element("u1", tl.int1, 1),
    **{f"int{n}": Element(f"i{n}", getattr(tl, f"int{n}"), n // 8) for n in (8, 16, 32, 64)},
    **{f"uint{n}": Element(f"u{n}", getattr(tl, f"uint{n}"), n // 8) for n in (8, 16, 32, 64)},
    **{f"float{n}": Element(f"fp{n}", getattr(tl, f"float{n}"), n // 8) for n in (16, 32, 64)},
    "bfloat16": Element("bf16", tl.bfloat16, 2),
    "float8_e4m3fn": Element("fp8e4nv", tl.float8e4nv, 1),
    "float8_e5m2": Element("fp8e5", tl.float8e5, 1),
    "float8e4b15": Element("fp8e4b15", tl.float8e4b15, 1),
}
"""By the name that NumPy and PyTorch agree on."""

_TYPES = {element.name: element.dtype for element in ELEMENTS.values()} | {"i1": tl.int1}


_POINTER_NAMES = {element.name: sys.intern(f"*{element.name}") for element in ELEMENTS.values()}
"""The launcher keys on the addresses of these strings, so they have to stay alive."""


def get_type_by_name(name: str) -> tl.dtype:
    """The language's type for a name such as "i32" or "*fp16"."""
    return tl.pointer_type(get_type_by_name(name[1:])) if name.startswith("*") else _TYPES[name]


def get_element(dtype: object) -> Element | None:
    """Takes a dtype of the language, of NumPy or of PyTorch."""
    if isinstance(dtype, tl.dtype):
        return next((element for element in ELEMENTS.values() if element.dtype == dtype), None)
    return ELEMENTS.get(dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch."))


class Array(NamedTuple):
    """What the launcher needs of an array. `stream` is None where the framework names none."""

    type: str
    argument: Argument
    device: int
    stream: int | None
    read_only: bool
    capsule: object
    """A DLPack capsule that must outlive the launch, or None."""


@dataclass
class TensorDescriptor:
    """A tensor with its shape, strides and block shape, passed to a kernel as one argument."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    @classmethod
    def from_tensor(
        cls, tensor: Any, block_shape: Sequence[int], padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> TensorDescriptor:
        strides = (
            tensor.stride() if hasattr(tensor, "stride") else [s // tensor.itemsize for s in tensor.strides]
        )
        return cls(tensor, tensor.shape, strides, block_shape, padding, round_f32_to_tf32)


@dataclass
class TensorWrapper:
    """An array's memory, seen as another element type."""

    base: Any
    dtype: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("base"), name)


def reinterpret(tensor: Any, dtype: Any) -> TensorWrapper:
    """Passes `tensor` to a kernel as a pointer to `dtype`."""
    return TensorWrapper(tensor.base if isinstance(tensor, TensorWrapper) else tensor, dtype)


@dataclass
class MockTensor:
    """Replaces a tensor in `warmup`, as a bare dtype does."""

    dtype: Any
    shape: Sequence[int] = (1,)

    @staticmethod
    def wrap_dtype(value: Any) -> Any:
        return MockTensor(value) if is_a(value, "torch", "dtype") else value

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def data_ptr(self) -> int:
        return 0


@dataclass
class _Placeholder:
    dtype: Any
    argument: Argument


def create_placeholder(number: int) -> Argument:
    """An aligned array of 1 GiB, which overlaps none with another number."""
    return number << 40, number << 40, (number << 40) + 2**30


def _is_mock(value: Any) -> bool:
    """Whether `value` imitates a tensor for `warmup`, with an address that only tells its alignment."""
    return hasattr(value, "data_ptr") and not is_a(value, "torch", "Tensor") and 0 <= value.data_ptr() < 4096


def replace_dtypes(value: Any, addresses: itertools.count[int]) -> Any:
    """Replaces each dtype with an array that has no memory."""
    if type(value) is tuple:
        return tuple(replace_dtypes(item, addresses) for item in value)
    if isinstance(value, TensorDescriptor):
        return dataclasses.replace(value, base=replace_dtypes(value.base, addresses))
    if _is_mock(value) and (element := get_element(value.dtype)):
        address, begin, end = create_placeholder(next(addresses))
        return _Placeholder(value.dtype, (address + element.size * bool(value.data_ptr() % 16), begin, end))
    dtype = value.dtype if isinstance(value, MockTensor) else value
    is_dtype = isinstance(dtype, tl.dtype | type) or "dtype" in type(dtype).__name__.lower()
    return _Placeholder(dtype, create_placeholder(next(addresses))) if is_dtype else value


def _create_array(dtype: object, address: int, storage: tuple[int, int], device: int, **rest: Any) -> Array:
    element = get_element(dtype)
    if element is None:
        raise LaunchError(f"has elements of type {dtype}, which kernels cannot use")
    if address % element.size:
        raise LaunchError(f"is not aligned to its {element.size}-byte elements")
    name = _POINTER_NAMES[element.name]
    read_only = bool(rest.get("read_only"))
    return Array(name, (address, *storage), device, rest.get("stream"), read_only, rest.get("capsule"))


def _compute_extent(
    address: int, shape: Sequence[int], byte_strides: Sequence[int] | None, size: int
) -> tuple[int, int]:
    if byte_strides is None or 0 in shape:
        return address, address + math.prod(shape) * size
    spans = [(extent - 1) * stride for extent, stride in zip(shape, byte_strides, strict=True)]
    return address + sum(r for r in spans if r < 0), address + sum(r for r in spans if r > 0) + size


_native_types: set[type] = set()


def _locate_torch_storage(tensor: Any) -> Argument:
    """Raises `LaunchError` unless memory holds the value of every element."""
    kind, size = type(tensor).__name__, tensor.element_size()
    if tensor.is_neg() or tensor.is_conj():
        raise LaunchError("is a lazily negated or conjugated view: call resolve_neg() or resolve_conj()")
    try:
        address, storage_bytes = tensor.data_ptr(), tensor.untyped_storage().nbytes()
    except RuntimeError as error:
        raise LaunchError(f"is a {kind} with no memory of its own ({error})") from None
    begin = address - tensor.storage_offset() * size
    if not tensor.numel():
        return (address, begin, begin + storage_bytes) if address else (0, 0, 0)
    if not address or not begin:
        raise LaunchError(
            f"is a {kind} with no memory of its own: it wraps other tensors, or its storage was freed"
        )
    end = _compute_extent(address, tensor.shape, [stride * size for stride in tensor.stride()], size)[1]
    if end > begin + storage_bytes:
        raise LaunchError(f"is a view of {end - begin} bytes of a storage that has only {storage_bytes}")
    return address, begin, begin + storage_bytes


def _read_torch(tensor: Any) -> Array:
    torch, kind = sys.modules["torch"], type(tensor)
    if tensor.device.type not in ("cpu", "cuda") or tensor.layout != torch.strided:
        raise LaunchError(
            f"is a {tensor.layout} tensor on {tensor.device}, not a dense one on the CPU or a GPU"
        )
    if tensor.is_nested:
        raise LaunchError("is a nested tensor, not a dense one")
    is_plain = all(getattr(kind, m) is getattr(torch.Tensor, m) for m in ("data_ptr", "__torch_dispatch__"))
    if is_plain and kind not in _native_types:
        _native_types.add(kind)
        elements = {name: ("*" + element.name, element.size) for name, element in ELEMENTS.items()}
        _C.read_natively(tensor, torch._C.__file__, elements)
    argument = _locate_torch_storage(tensor)
    address, storage = argument[0], argument[1:]
    if not tensor.is_cuda:
        return _create_array(tensor.dtype, address, storage, HOST)
    stream = torch.cuda.current_stream(tensor.device).cuda_stream
    return _create_array(tensor.dtype, address, storage, tensor.device.index, stream=stream)


def find_owner(array: Any) -> Any:
    """The outermost NumPy array that `array` is a view of."""
    owner = view = array
    while (view := getattr(view, "base", None)) is not None:
        owner = view if isinstance(view, sys.modules["numpy"].ndarray) else owner
    return owner


def _read_numpy(array: Any) -> Array:
    owner = find_owner(array)
    storage = _compute_extent(owner.ctypes.data, owner.shape, owner.strides, owner.itemsize)
    return _create_array(array.dtype, array.ctypes.data, storage, HOST, read_only=not array.flags.writeable)


def _read_cupy(array: Any) -> Array:
    memory, device = array.data.mem, array.device.id
    stream = sys.modules["cupy"].cuda.get_current_stream(device).ptr
    return _create_array(
        array.dtype, array.data.ptr, (memory.ptr, memory.ptr + memory.size), device, stream=stream
    )


def _read_address(dtype: object, address: int, **rest: Any) -> Array:
    """For memory that a GPU can reach. The driver knows the allocation, which bounds the storage."""
    if not address:
        return _create_array(dtype, 0, (0, 0), _NO_DEVICE)
    device, begin, end = _C.locate(address)
    if begin == end and device == HOST:
        raise LaunchError("points to memory that no GPU can reach")
    return _create_array(
        dtype, address, (begin, end) if begin <= address < end else _UNKNOWN_EXTENT, device, **rest
    )


def _read_cuda_interface(array: Any) -> Array:
    import numpy as np

    interface = array.__cuda_array_interface__
    address, read_only = interface["data"]
    if interface.get("mask") is not None:
        raise LaunchError("is a masked array, which kernels cannot use")
    if not address and math.prod(interface["shape"]):
        raise LaunchError("has elements, but a null data pointer")
    dtype = array.dtype if hasattr(array, "dtype") else np.dtype(interface["typestr"])
    return _read_address(dtype, address, stream=interface.get("stream"), read_only=read_only)


_DLPACK_KINDS = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
}
_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 1, 2, 3, 13
_LEGACY_STREAM = 1


def _export_capsule(array: Any, stream: int | None) -> object:
    """The exporter orders its pending work before later work on `stream`."""
    options = {} if stream is None else {"stream": stream or _LEGACY_STREAM}
    try:
        try:
            return array.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # The protocol's way to detect an exporter older than DLPack 1.
            return array.__dlpack__(**options)
    except BufferError as error:
        raise LaunchError(f"cannot be exported through DLPack: {error}") from None


def _read_dlpack(array: Any) -> Array:
    device_type, device = array.__dlpack_device__()
    if device_type not in (_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED):
        raise LaunchError(f"is on DLPack device type {int(device_type)}, not on the CPU or an NVIDIA GPU")
    stream = _get_current_stream(device) if device_type in (_DLPACK_CUDA, _DLPACK_MANAGED) else None
    capsule = _export_capsule(array, stream)
    address, code, bits, shape, strides, read_only = _C.read_dlpack(capsule)
    if not address and math.prod(shape):
        raise LaunchError("has elements, but a null data pointer")
    # Not every exporter declares a copy, but two copies that are both alive have different addresses.
    if not read_only and math.prod(shape):
        read_only = _C.read_dlpack(_export_capsule(array, stream))[0] != address
    dtype = _DLPACK_KINDS.get(code, f"DLPack code {code}").format(bits)
    if device_type != _DLPACK_CPU:
        return _read_address(dtype, address, stream=stream, read_only=read_only, capsule=capsule)
    storage = _compute_extent(
        address, shape, strides and [stride * bits // 8 for stride in strides], bits // 8
    )
    return _create_array(dtype, address, storage, HOST, read_only=read_only, capsule=capsule)


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a framework that the program does not use."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def read_array(value: Any) -> Array | None:
    """None for what is no array."""
    if is_a(value, "torch", "Tensor"):
        return _read_torch(value)
    if is_a(value, "numpy", "ndarray"):
        return _read_numpy(value)
    if is_a(value, "cupy", "ndarray"):
        return _read_cupy(value)
    if isinstance(value, _Placeholder):
        return _create_array(value.dtype, value.argument[0], value.argument[1:], _NO_DEVICE)
    if isinstance(value, TensorWrapper):
        base = read_array(value.base)
        return base and base._replace(
            type=_create_array(value.dtype, base.argument[0], _UNKNOWN_EXTENT, HOST).type
        )
    if hasattr(value, "__cuda_array_interface__"):
        return _read_cuda_interface(value)
    if hasattr(value, "__dlpack__"):
        return _read_dlpack(value)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype") and not isinstance(value, MockTensor):
        array = _read_address(value.dtype, value.data_ptr())
        return array._replace(stream=_get_current_stream(array.device)) if array.device >= 0 else array
    return None


def is_constant(value: object) -> bool:
    """Whether `value` is known at compile time, even if its parameter is not declared so."""
    return value is None or isinstance(value, tl.constexpr | tl.dtype | KernelFunction | str)


def interpret(value: Any, description: str) -> Array | int | float | None:
    """What the launcher should take `value` for: an array, a number, or (None) a constant."""
    if is_constant(value):
        return None
    if is_a(value, "numpy", "generic") and isinstance(number := value.item(), int | float):
        return number
    try:
        array = read_array(value)
    except LaunchError as error:
        raise LaunchError(f"{description} {error}") from None
    if array is None:
        raise LaunchError(
            f"{description} is a {type(value).__name__}; a kernel takes arrays, numbers, None, "
            "tensor descriptors and tuples of these, unless the parameter is a tl.constexpr"
        )
    return array


def _get_current_stream(device: int) -> int:
    """PyTorch's or else CuPy's current stream on `device`, or else the default stream."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return int(torch.cuda.current_stream(device).cuda_stream)
    cupy = sys.modules.get("cupy")
    return int(cupy.cuda.get_current_stream(device).ptr) if cupy else 0


def get_current_device_and_stream() -> tuple[int, int]:
    """The device and the stream for a launch that has no array to tell them."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_available():
        return torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream
    if cupy := sys.modules.get("cupy"):
        return cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr
    return HOST, 0

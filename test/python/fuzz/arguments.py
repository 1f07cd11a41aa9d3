"""Descriptions of a kernel's arguments, from which every launch makes the same data."""

import functools
import zlib
from dataclasses import dataclass, fields, replace

import ml_dtypes
import numpy as np
from harness import bfloat16, float8e4, float8e5, make_poisoned_array, make_sparse_zeros

NUMPY_TYPES = {"bfloat16": bfloat16, "float8e4nv": float8e4, "float8e5": float8e5, "int1": bool}
MAX_DENSE_SIZE = 2**24
"""A storage with more elements is sparse: only the pages that get written exist on the host."""


def get_numpy_type(dtype):
    return np.dtype(NUMPY_TYPES.get(dtype, dtype))


def allocate_zeros(size, dtype):
    if size <= MAX_DENSE_SIZE:
        return np.zeros(size, dtype)
    return make_sparse_zeros(size * np.dtype(dtype).itemsize).view(dtype)


@dataclass(frozen=True, repr=False)
class Array:
    """A view `start` elements into a storage, whose other elements are poison, or zero if it is sparse.

    The kernel does not receive an array whose name starts with an underscore: a `PointerTable` leads to it.
    """

    dtype: str
    shape: tuple
    strides: tuple
    bound: float
    """The largest magnitude of integers; the standard deviation of real numbers."""
    start: int = 0
    minimum: int | None = None
    """The smallest integer, if that is not `-bound`."""
    distribution: str = "integers"
    run_length: int = 1
    padding: int = 0
    """Unused elements at the end of the storage."""

    def __repr__(self):
        values = [repr(getattr(self, field.name)) for field in fields(self)[:4]]
        changed = (field.name for field in fields(self)[4:] if getattr(self, field.name) != field.default)
        return f"Array({', '.join(values + [f'{name}={getattr(self, name)!r}' for name in changed])})"

    @property
    def storage_size(self):
        span = sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        return self.start + span + 1 + self.padding

    @property
    def is_sparse(self):
        return self.storage_size > MAX_DENSE_SIZE

    def make_values(self, name):
        """Depends on neither the strides nor the alignment."""
        return draw_values(name, replace(self, strides=(), start=0, padding=0))

    def make_storage(self, name):
        storage = (allocate_zeros if self.is_sparse else make_poisoned_array)(
            self.storage_size, get_numpy_type(self.dtype)
        )
        self.get_view(storage)[...] = self.make_values(name)
        return storage

    def get_view(self, storage):
        strides = [stride * storage.itemsize for stride in self.strides]
        return np.ndarray(self.shape, storage.dtype, storage, self.start * storage.itemsize, strides)

    def get_checked_elements(self, storage):
        """All of a dense storage, so that stray stores show; the view alone of a sparse one."""
        return self.get_view(storage).copy() if self.is_sparse else storage


@dataclass(frozen=True)
class Alias:
    """The storage of the array `name` again, from `start` elements past that array's view."""

    name: str
    start: int


@dataclass(frozen=True)
class PointerTable:
    """An int64 array of addresses, which lie `offsets` elements past the view of the array `name`."""

    name: str
    offsets: tuple


@dataclass(frozen=True)
class Constant:
    """A `tl.constexpr` argument: the value of `code` in the kernel's module."""

    code: str


def draw_integers(rng, array):
    if array.distribution == "integers":
        return rng.integers(
            -array.bound if array.minimum is None else array.minimum, array.bound + 1, array.shape
        )
    [size], length = array.shape, array.run_length
    indices = np.arange(size)
    multiples = rng.integers(0, (array.bound + 1) // length, size) * length
    return {
        "multiples": multiples,
        "constant_runs": multiples[indices // length],
        "consecutive_runs": multiples[indices // length] + indices % length,
    }[array.distribution]


def draw_reals(rng, array):
    limits = ml_dtypes.finfo(get_numpy_type(array.dtype))
    largest, values = float(limits.max), rng.standard_normal(array.shape) * array.bound
    sentinel = -min(1e30, largest)
    if array.distribution == "positive":
        values = np.abs(values) + array.bound / 8
    elif array.distribution == "wide_range":
        values = values * 10 ** rng.uniform(-4, 7, array.shape)
    elif array.distribution == "sentinels":
        row_shape = (*array.shape[:-1], 1)[: len(array.shape)]
        values = np.where(rng.random(array.shape) < rng.choice([0, 0.5, 1], row_shape), sentinel, values)
    values = np.clip(values, -largest, largest)
    if array.distribution == "special":
        specials = [np.nan, np.inf, -np.inf, -np.inf, -0.0, 0.0, sentinel, float(limits.smallest_subnormal)]
        probability = rng.choice([0.05, 3 / values.size])
        values = np.where(rng.random(array.shape) < probability, rng.choice(specials, array.shape), values)
    return values


REAL_DISTRIBUTIONS = ("normal", "positive", "wide_range", "sentinels", "special")


@functools.lru_cache(128)
def draw_values(name, array):
    rng = np.random.default_rng(zlib.crc32(f"{name}{array.shape}".encode()))
    draw = draw_reals if array.distribution in REAL_DISTRIBUTIONS else draw_integers
    return np.asarray(draw(rng, array)).astype(get_numpy_type(array.dtype))

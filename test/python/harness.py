"""The back ends on which a kernel can run, behind one call that takes NumPy arrays."""

import copy
import functools
import mmap
import os
from dataclasses import dataclass
from unittest import mock

import ml_dtypes
import numpy as np

import tegula
from tegula import _C
from tegula.errors import DriverError

bfloat16, float8e4, float8e5 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


@functools.cache
def has_gpu():
    try:
        _C.Device(0)
    except DriverError:
        return False
    return True


def get_storage(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class DeviceCopies:
    """Copies whole storages to the GPU, so that views keep their alignment and still alias."""

    def __init__(self):
        self.storages = {}

    def upload(self, value):
        import torch

        if type(value) is tuple:
            return tuple(map(self.upload, value))
        if isinstance(value, tegula.TensorDescriptor):
            value = copy.copy(value)
            value.base = self.upload(value.base)
        if not isinstance(value, np.ndarray):
            return value
        storage = get_storage(value)
        if id(storage) not in self.storages:
            host = torch.from_numpy(storage.ravel("K").view(np.uint8))
            self.storages[id(storage)] = host, host.cuda()
        elements = self.storages[id(storage)][1].view(getattr(torch, value.dtype.name))
        start = (value.ctypes.data - storage.ctypes.data) // value.itemsize
        return elements.as_strided(value.shape, [step // value.itemsize for step in value.strides], start)

    def download(self):
        for host, device in self.storages.values():
            host.copy_(device)


@dataclass(frozen=True)
class Backend:
    name: str
    simulate: str = ""
    target: str = ""
    is_gpu: bool = False

    @property
    def is_executor(self):
        return not self.simulate and not self.is_gpu

    def launch(self, kernel, grid, *args, **kwargs):
        """`kernel[grid](*args, **kwargs)`, with the results in the same NumPy arrays."""
        settings = {"TEGULA_SIMULATE": self.simulate, "TEGULA_TARGET": self.target}
        # The check adds code to the kernel, so the other backends run without it.
        if self.simulate == "sm_89":
            settings["TEGULA_CHECK_UNIFORMITY"] = "1"
        with mock.patch.dict(os.environ, settings):
            if not self.is_gpu:
                return kernel[grid](*args, **kwargs)
            copies = DeviceCopies()
            compiled = kernel[grid](*copies.upload(args), **{k: copies.upload(v) for k, v in kwargs.items()})
            copies.download()
            return compiled


EXECUTOR = Backend("executor")
SIMULATORS = [Backend(target, simulate=target) for target in ("sm_80", "sm_89", "sm_90")]
GPUS = [Backend("gpu", is_gpu=True), Backend("gpu_as_80", target="sm_80", is_gpu=True)]
BACKENDS = {backend.name: backend for backend in (EXECUTOR, *SIMULATORS, *GPUS)}


def make_random_integers(rng, shape, dtype, limit=3):
    """Small whole numbers, whose sums and products are exact in any order."""
    return rng.integers(-limit, limit + 1, shape).astype(dtype)


def make_poisoned_array(shape, dtype):
    """An output whose bits are all ones: NaN or -1 wherever the kernel writes nothing."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = 0xFF
    return array


def make_sparse_zeros(size):
    """Bytes of which only the pages that get written ever exist."""
    no_reserve = 0x4000
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | no_reserve), np.int8)


def assert_equal(actual, expected):
    """Equal values, or NaN in both, after rounding `expected` to the type of `actual`."""
    comparison_dtype = actual.dtype if actual.dtype.kind in "biu" else np.float64
    expected = np.broadcast_to(np.asarray(expected).astype(actual.dtype), actual.shape)
    np.testing.assert_array_equal(actual.astype(comparison_dtype), expected.astype(comparison_dtype))


def assert_close(actual, expected, tolerance):
    """Each error is at most `tolerance` times the element's size plus the typical size."""
    expected = np.asarray(expected, np.float64)
    typical = np.sqrt(np.mean(expected**2))
    np.testing.assert_allclose(actual.astype(np.float64), expected, tolerance, tolerance * typical, False)

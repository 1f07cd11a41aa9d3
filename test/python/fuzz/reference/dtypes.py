"""Element types and their promotion, as docs/language.md states it."""

import functools

import ml_dtypes
import numpy as np

from fuzz.arguments import get_numpy_type


class DType:
    def __init__(self, name, element_ty=None):
        self.name, self.element_ty, self.numpy = name, element_ty, get_numpy_type(name)
        self.itemsize, self.is_float = self.numpy.itemsize, "float" in name
        self.kind = 2 if self.is_float else int(name != "int1")
        """Booleans rank below integers, and those below floats."""
        self.limits = ml_dtypes.finfo(self.numpy) if self.is_float else None

    def round(self, values, saturates=True):
        """Rounds to the nearest float of this type, as float64. Only FP8 `saturates`, and only in a cast."""
        if saturates and self.itemsize == 1:
            values = np.clip(values, float(self.limits.min), float(self.limits.max))
        return np.asarray(values).astype(self.numpy).astype(np.float64)


INTEGER_NAMES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOAT_NAMES = ["float8e4nv", "float8e5", "float16", "bfloat16", "float32", "float64"]
DTYPES = {name: DType(name) for name in ("int1", *INTEGER_NAMES, *FLOAT_NAMES)}
int1, int32, uint32, int64 = (DTYPES[name] for name in ("int1", "int32", "uint32", "int64"))
float16, bfloat16, float32, float64 = (DTYPES[name] for name in FLOAT_NAMES[2:])


@functools.cache
def get_pointer_type(element_type):
    return DType("int64", element_type)


def get_literal_type(value):
    if isinstance(value, bool | float):
        return int1 if isinstance(value, bool) else float32
    return int32 if -(2**31) <= value < 2**31 else uint32 if 0 <= value < 2**32 else int64


def get_common_type(a, b):
    if a is b:
        return a
    if not a.is_float and not b.is_float:
        return max(a, b, key=lambda dtype: (dtype.kind, dtype.itemsize, dtype.numpy.kind == "u"))
    for dtype in (float64, float32, float16):
        if dtype in (a, b):
            return dtype
    return float32 if bfloat16 in (a, b) else float16

"""NVIDIA's libdevice: each function under its name without `__nv_` and without the letters that mark a type.

>>> tegula.evaluate(lambda: tl.extra.libdevice.pow(tl.arange(1, 4).to(tl.float32), 2))
[1.0, 4.0, 9.0]
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from tegula.language.conversion import cast
from tegula.language.dtypes import float32, float64, int1, int32, int64, uint32, uint64
from tegula.language.elementwise import call_library
from tegula.language.values import Operand, tensor

_TYPES = {"f": float32, "d": float64, "i": int32, "l": int64, "I": uint32, "L": uint64}

# Signature: the functions whose symbols are `namef` for floats and `name` for doubles. `x` is either type.
_FLOAT_AND_DOUBLE = {
    "x>x": """acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf erfc
        erfcinv erfcx erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2 logb nearbyint
        normcdf normcdfinv rcbrt rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma trunc y0 y1""",
    "xx>x": "atan2 copysign fdim fmod hypot nextafter pow remainder rhypot",
    "xxx>x": "fma norm3d rnorm3d",
    "xxxx>x": "norm4d rnorm4d",
    "xi>x": "ldexp scalbn",
    "ix>x": "jn yn",
    "x>i": "ilogb",
    "x>l": "llrint llround",
}

# Name: each symbol, followed by its signature.
_IRREGULAR = {
    "abs": "abs i>i llabs l>l fabsf f>f fabs d>d",
    "pow": "powif fi>f powi di>d",
    "clz": "clz i>i clzll l>i",
    "ffs": "ffs i>i ffsll l>i",
    "popc": "popc i>i popcll l>i",
    "brev": "brev i>i brevll l>l",
    "mulhi": "mulhi ii>i umulhi II>I mul64hi ll>l umul64hi LL>L",
    "mul24": "mul24 ii>i umul24 II>I",
    "sad": "sad iiI>i usad III>I",
    "hadd": "hadd ii>i uhadd II>I",
    "rhadd": "rhadd ii>i urhadd II>I",
    "isnan": "isnanf f>i isnand d>i",
    "isinf": "isinff f>i isinfd d>i",
    "signbit": "signbitf f>i signbitd d>i",
    "rsqrt_rn": "frsqrt_rn f>f",
    "fast_dividef": "fast_fdividef ff>f",
}

# Signature: the functions that have no other.
_SINGLE = {
    "f>f": "saturatef fast_cosf fast_exp10f fast_expf fast_log10f fast_log2f fast_logf fast_sinf fast_tanf",
    "ff>f": "fast_powf",
    "d>d": "rcp64h",
    "iii>i": "byte_perm",
    "f>i": "finitef float_as_int float_as_uint",
    "d>i": "isfinited double2hiint double2loint",
    "d>l": "double_as_longlong",
    "i>f": "int_as_float",
    "I>f": "uint_as_float",
    "i>d": "int2double_rn",
    "I>d": "uint2double_rn",
    "l>d": "longlong_as_double",
    "ii>d": "hiloint2double",
}

# Each of these comes in four rounding modes. As in Triton, conversions to unsigned types give signed ones.
_ROUNDED_ARITHMETIC = {
    "add": "xx>x",
    "sub": "xx>x",
    "mul": "xx>x",
    "div": "xx>x",
    "rcp": "x>x",
    "sqrt": "x>x",
}
_ROUNDED_CONVERSIONS = {
    "d>f": "double2float",
    "d>i": "double2int double2uint",
    "d>l": "double2ll double2ull",
    "f>i": "float2int float2uint",
    "f>l": "float2ll float2ull",
    "i>f": "int2float",
    "I>f": "uint2float",
    "l>f": "ll2float",
    "L>f": "ull2float",
    "l>d": "ll2double",
    "L>d": "ull2double",
}

_PREDICATES = ("finitef", "isfinited", "isinf", "isnan")


def _list_signatures(table: dict[str, str]) -> Iterator[tuple[str, str]]:
    return ((name, signature) for signature, names in table.items() for name in names.split())


def _list_overloads() -> Iterator[tuple[str, str, str]]:
    """Each overload's name, symbol and signature."""
    for name, signature in _list_signatures(_FLOAT_AND_DOUBLE):
        yield name, f"{name}f", signature.replace("x", "f")
        yield name, name, signature.replace("x", "d")
    for name, text in _IRREGULAR.items():
        yield from zip(itertools.repeat(name), text.split()[::2], text.split()[1::2])
    yield from ((name, name, signature) for name, signature in _list_signatures(_SINGLE))
    for mode in ("rn", "rz", "rd", "ru"):
        yield f"fma_{mode}", f"fmaf_{mode}", "fff>f"
        yield f"fma_{mode}", f"fma_{mode}", "ddd>d"
        for (name, signature), type in itertools.product(_ROUNDED_ARITHMETIC.items(), "fd"):
            yield f"{name}_{mode}", f"{type}{name}_{mode}", signature.replace("x", type)
        yield from (
            (f"{name}_{mode}", f"{name}_{mode}", signature)
            for name, signature in _list_signatures(_ROUNDED_CONVERSIONS)
        )


def _define_function(name: str, rows: list[tuple[str, str]]) -> Callable[..., tensor]:
    def function(*args: Operand, _semantic: object = None) -> tensor:
        overloads = {
            tuple(map(_TYPES.__getitem__, text[:-2])): (f"__nv_{symbol}", _TYPES[text[-1]])
            for symbol, text in rows
        }
        result = call_library(name, overloads, args)
        return cast(result, int1) if name in _PREDICATES else result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Calls {' or '.join(f'`__nv_{symbol}`' for symbol, _ in rows)} on each element."
    return function


OVERLOADS: dict[str, list[tuple[str, str]]] = {}
for _name, _symbol, _signature in _list_overloads():
    OVERLOADS.setdefault(_name, []).append((_symbol, _signature))
globals().update({name: _define_function(name, rows) for name, rows in OVERLOADS.items()})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., tensor]: ...

"""Triton's `tools.mxfp`: the OCP microscaling formats E2M1 and E8M0, as PyTorch tensors of codes."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, Self

__all__ = ["MXFP4Tensor", "MXScaleTensor", "fp8e8m0_to_float32"]

_E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_E8M0_BIAS, _E8M0_NAN = 127, 255


def _import_torch() -> Any:
    import torch

    return torch


class _EncodedTensor:
    """`data` has one code in each byte. It is encoded from floats, or drawn by `random` for a `size`."""

    def __init__(
        self, data: Any = None, size: int | tuple[int, ...] | None = None, device: Any = None
    ) -> None:
        if data is None and size is None:
            raise ValueError(f"{type(self).__name__} needs `data` or `size`")
        if data is None:
            self.size, self.device = size if isinstance(size, tuple) else (size,), device
        else:
            self.size, self.device, self.data = tuple(data.shape), data.device, self._encode(data).byte()

    def to(self, dtype: Any) -> Any:
        """The values that the codes stand for."""
        return self._decode().to(dtype)

    def _draw_codes(self, low: int, high: int) -> Any:
        torch = _import_torch()
        return torch.randint(low, high + 1, self.size, dtype=torch.uint8, device=self.device)

    def _encode(self, values: Any) -> Any:
        raise NotImplementedError

    def _decode(self) -> Any:
        raise NotImplementedError


class MXFP4Tensor(_EncodedTensor):
    def random(self) -> Self:
        self.data = self._draw_codes(0, 15)
        return self

    def _encode(self, values: Any) -> Any:
        """Rounds to the nearest, ties to the even code. Infinity and NaN saturate."""
        magnitudes, codes = values.float().abs().nan_to_num(math.inf), values.signbit().byte() << 3
        for code in range(1, len(_E2M1_MAGNITUDES)):
            midpoint = (_E2M1_MAGNITUDES[code - 1] + _E2M1_MAGNITUDES[code]) / 2
            codes += magnitudes > midpoint if code % 2 else magnitudes >= midpoint
        return codes

    def _decode(self) -> Any:
        table = [sign * magnitude for sign in (1.0, -1.0) for magnitude in _E2M1_MAGNITUDES]
        return _import_torch().tensor(table, device=self.data.device)[(self.data & 15).long()]

    def to_packed_tensor(self, dim: int) -> Any:
        """Two codes in each byte along `dim`, the first in the low half. Odd lengths are padded."""
        codes = self.data.movedim(dim, -1)
        codes = _import_torch().nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., ::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(self, packed_tensor: Any, dim: int, original_shape: Sequence[int]) -> Any:
        packed = packed_tensor.movedim(dim, -1)
        codes = _import_torch().stack((packed & 15, packed >> 4 & 15), -1).flatten(-2)
        return codes[..., : original_shape[dim]].movedim(-1, dim).byte().contiguous()


def fp8e8m0_to_float32(scale: Any) -> Any:
    torch = _import_torch()
    table = [*(2.0 ** (code - _E8M0_BIAS) for code in range(_E8M0_NAN)), math.nan]
    return torch.tensor(table, dtype=torch.float32, device=scale.device)[scale.view(torch.uint8).long()]


class MXScaleTensor(_EncodedTensor):
    def random(self, low: float | None = None, high: float | None = None) -> Self:
        """Uniform exponents between those of `low` and `high`, each rounded toward zero."""
        first, last = (
            min(max(int(math.log2(bound)) + _E8M0_BIAS, 0), _E8M0_NAN - 1)
            for bound in (low or sys.float_info.min, high or sys.float_info.max)
        )
        self.data = self._draw_codes(first, last)
        return self

    def _encode(self, values: Any) -> Any:
        """Rounds down to a power of two. Whatever is not positive and finite becomes NaN."""
        codes = (values.float().frexp().exponent - 1 + _E8M0_BIAS).clamp(0, _E8M0_NAN - 1)
        return codes.where(values.isfinite() & (values > 0), _E8M0_NAN)

    def _decode(self) -> Any:
        return fp8e8m0_to_float32(self.data)

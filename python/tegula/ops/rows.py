"""Operators along the last axis: softmax, the two norms and cross entropy."""

from __future__ import annotations

import functools
import math

import tegula
import tegula.language as tl
from tegula.ops.frameworks import Array, empty, empty_like, make_contiguous, make_differentiable, require
from tegula.ops.hints import Tile, constexpr, float64

_GRADIENT_PROGRAMS = 256
"""The programs that share the rows of a norm's backward pass, each with its own partial sums."""


@functools.lru_cache(1024)
def _get_launch_shape(shape: tuple[int, ...], dtype: object) -> tuple[int, int, dict[str, int]]:
    """The rows, their width, and the launch's keywords for one row per program."""
    require("float" in str(dtype), f"the elements must be floats, not {dtype}")
    require(shape and shape[-1], "the last axis must not be empty")
    block = tegula.next_power_of_2(shape[-1])
    return math.prod(shape[:-1]), shape[-1], {"BLOCK": block, "num_warps": min(max(block // 1024, 1), 16)}


@tegula.jit
def _load(Pointers: Tile, mask: Tile, other: constexpr = 0.0) -> Tile:
    """Arithmetic is in float32, or in float64 for float64."""
    x = tl.load(Pointers, mask, other)
    return x if x.dtype == tl.float64 else x.to(tl.float32)


@tegula.jit
def softmax_forward(X: Tile, Y: Tile, width: int, BLOCK: constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    offsets, mask = tl.program_id(0) * width + columns, columns < width
    x = _load(X + offsets, mask, -math.inf)
    weights = tl.exp(x - tl.max(x))
    tl.store(Y + offsets, weights * (1 / tl.sum(weights)), mask)


@tegula.jit
def softmax_backward(Y: Tile, DY: Tile, DX: Tile, width: int, BLOCK: constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    offsets, mask = tl.program_id(0) * width + columns, columns < width
    y, dy = _load(Y + offsets, mask), _load(DY + offsets, mask)
    tl.store(DX + offsets, y * (dy - tl.sum(y * dy)), mask)


def _compute_softmax(x: Array) -> tuple[Array, tuple[Array]]:
    (rows, width, keywords), y = _get_launch_shape(x.shape, x.dtype), empty_like(x := make_contiguous(x))
    softmax_forward[(rows,)](x, y, width, **keywords)
    return y, (y,)


def _compute_softmax_gradient(dy: Array, saved_arrays: tuple[Array], x: Array) -> tuple[Array]:
    (rows, width, keywords), dx = _get_launch_shape(x.shape, x.dtype), empty(x, x.shape)
    softmax_backward[(rows,)](*saved_arrays, make_contiguous(dy), dx, width, **keywords)
    return (dx,)


_differentiable_softmax = make_differentiable(_compute_softmax, _compute_softmax_gradient)


def softmax(x: Array) -> Array:
    """Over the last axis."""
    return _differentiable_softmax(x)


@tegula.jit
def _normalize(x: Tile, mask: Tile, width: int, eps: Tile, CENTRE: constexpr) -> tuple[Tile, Tile]:
    """The normalized row, and the factor that scaled it."""
    if CENTRE:
        x = tl.where(mask, x - tl.sum(x) / width, 0.0)
    factor = tl.rsqrt(tl.sum(x * x) / width + eps.to(x.dtype))
    return x * factor, factor


@tegula.jit
def norm_forward(
    X: Tile, W: Tile, B: Tile, Y: Tile,
    width: int, eps: float64, CENTRE: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    columns = tl.arange(0, BLOCK)
    offsets, mask = tl.program_id(0) * width + columns, columns < width
    y, _ = _normalize(_load(X + offsets, mask), mask, width, eps, CENTRE)
    if W is not None:
        y *= _load(W + columns, mask)
    if B is not None:
        y += _load(B + columns, mask)
    tl.store(Y + offsets, y, mask)


@tegula.jit
def norm_backward(
    X: Tile, W: Tile, DY: Tile, DX: Tile, DW: Tile, DB: Tile,
    rows: int, width: int, eps: float64, CENTRE: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    columns = tl.arange(0, BLOCK)
    mask = columns < width
    dw = tl.zeros([BLOCK], DW.dtype.element_ty)
    db = tl.zeros_like(dw)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        offsets = row * width + columns
        y, factor = _normalize(_load(X + offsets, mask), mask, width, eps, CENTRE)
        dy = _load(DY + offsets, mask)
        dw += dy * y
        db += dy
        if W is not None:
            dy *= _load(W + columns, mask)
        dx = dy - y * (tl.sum(dy * y) / width)
        if CENTRE:
            dx -= tl.sum(dy) / width
        tl.store(DX + offsets, dx * factor, mask)
    tl.store(DW + tl.program_id(0) * width + columns, dw, mask)
    if DB is not None:
        tl.store(DB + tl.program_id(0) * width + columns, db, mask)


def _check_vector(vector: Array, width: int) -> Array:
    if vector is None:
        return None
    require(vector.shape == (width,), "weight and bias must match the last axis")
    return make_contiguous(vector)


def _get_accumulator_dtype(x: Array) -> str:
    return "float64" if x.itemsize == 8 else "float32"


def _compute_norm(x: Array, weight: Array, bias: Array, eps: float, center: bool) -> tuple[Array, tuple[()]]:
    (rows, width, keywords), y = _get_launch_shape(x.shape, x.dtype), empty_like(x := make_contiguous(x))
    norm_forward[(rows,)](
        x, _check_vector(weight, width), _check_vector(bias, width), y, width, eps, center, **keywords
    )
    return y, ()


def _compute_norm_gradients(
    dy: Array, saved_arrays: tuple[()], x: Array, weight: Array, bias: Array, eps: float, center: bool
) -> tuple[Array, ...]:
    (rows, width, keywords), dx = _get_launch_shape(x.shape, x.dtype), empty(x, x.shape)
    programs = min(rows, _GRADIENT_PROGRAMS)
    dw = empty(x, (programs, width), _get_accumulator_dtype(x))
    db = None if bias is None else empty(dw, dw.shape)
    norm_backward[(programs,)](
        make_contiguous(x),
        _check_vector(weight, width),
        make_contiguous(dy),
        dx,
        dw,
        db,
        rows,
        width,
        eps,
        center,
        **keywords,
    )
    return dx, None if weight is None else dw.sum(0), None if db is None else db.sum(0)


_differentiable_norm = make_differentiable(_compute_norm, _compute_norm_gradients)


def rms_norm(x: Array, weight: Array = None, eps: float = 1e-6) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight`, over the last axis."""
    return _differentiable_norm(x, weight, None, eps, False)


def layer_norm(x: Array, weight: Array = None, bias: Array = None, eps: float = 1e-5) -> Array:
    """`(x - mean(x)) / sqrt(var(x) + eps) * weight + bias`, over the last axis."""
    return _differentiable_norm(x, weight, bias, eps, True)


@tegula.jit
def cross_entropy_forward(
    Logits: Tile, Labels: Tile, Loss: Tile, RowMax: Tile, LogSum: Tile,
    width: int, ignored: int, BLOCK: constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0)
    row_max = tl.full([], -math.inf, Loss.dtype.element_ty)
    row_sum = tl.zeros_like(row_max)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = _load(Logits + row * width + columns, columns < width, -math.inf)
        new_max = tl.maximum(row_max, tl.max(x))
        shift = tl.where(new_max == -math.inf, 0.0, new_max)  # A block of -inf must not give inf - inf.
        row_sum = row_sum * tl.exp(row_max - shift) + tl.sum(tl.exp(x - shift))
        row_max = new_max
    label = tl.load(Labels + row)
    is_valid = (label >= 0) & (label < width)
    label_logit = _load(Logits + row * width + label, is_valid)
    # The two terms stay separate, since a large maximum would absorb the logarithm.
    log_sum = tl.where(is_valid, tl.log(row_sum), math.nan)
    tl.store(RowMax + row, row_max)
    tl.store(LogSum + row, log_sum)
    tl.store(Loss + row, tl.where(label == ignored, 0.0, row_max - label_logit + log_sum))


@tegula.jit
def cross_entropy_backward(
    Logits: Tile, Labels: Tile, RowMax: Tile, LogSum: Tile, DLoss: Tile, DLogits: Tile,
    width: int, ignored: int, BLOCK: constexpr,
) -> None:  # fmt: skip
    row, columns = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    offsets, mask, label = row * width + columns, columns < width, tl.load(Labels + row)
    log_probability = _load(Logits + offsets, mask) - tl.load(RowMax + row) - tl.load(LogSum + row)
    gradient = tl.exp(log_probability) - (columns == label).to(tl.float32)
    tl.store(DLogits + offsets, tl.where(label == ignored, 0.0, gradient * tl.load(DLoss + row)), mask)


def _compute_cross_entropy(logits: Array, labels: Array, ignored: int) -> tuple[Array, tuple[Array, Array]]:
    require(labels.shape == logits.shape[:-1], "there must be one label for each row of logits")
    rows, width, keywords = _get_launch_shape(logits.shape, logits.dtype)
    loss = empty(logits, labels.shape, _get_accumulator_dtype(logits))
    row_max, log_sum = empty_like(loss), empty_like(loss)
    block = min(keywords["BLOCK"], 4096)
    cross_entropy_forward[(rows,)](
        make_contiguous(logits),
        make_contiguous(labels),
        loss,
        row_max,
        log_sum,
        width,
        ignored,
        block,
        num_warps=8,
    )
    return loss, (row_max, log_sum)


def _compute_cross_entropy_gradient(
    dloss: Array, saved_arrays: tuple[Array, Array], logits: Array, labels: Array, ignored: int
) -> tuple[Array]:
    (rows, width, keywords), dlogits = (
        _get_launch_shape(logits.shape, logits.dtype),
        empty(logits, logits.shape),
    )
    block = min(keywords["BLOCK"], 4096)
    arrays = make_contiguous(logits), make_contiguous(labels), *saved_arrays, make_contiguous(dloss), dlogits
    cross_entropy_backward[(tegula.cdiv(width, block), rows)](*arrays, width, ignored, block)
    return (dlogits,)


_differentiable_cross_entropy = make_differentiable(_compute_cross_entropy, _compute_cross_entropy_gradient)


def cross_entropy(logits: Array, labels: Array, ignore_index: int = -100) -> Array:
    """Each row's loss, unreduced. It is 0 for an ignored label, and NaN for one that is out of range."""
    return _differentiable_cross_entropy(logits, labels, ignore_index)

"""`activation(alpha * A @ B + beta * C + bias)` in one kernel."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tegula
import tegula.language as tl
from tegula.ops.frameworks import (
    Array,
    broadcast,
    empty,
    full,
    get_default_precision,
    get_dtype_name,
    get_strides,
    make_differentiable,
    needs_gradient,
    require,
)
from tegula.ops.hints import Tile, constexpr

Operand = tuple[Any, ...]
"""A pointer and its batch, row and column strides. A stride is None along an axis of size 1."""

_SCALE_BLOCK = 128
_GROUP_SIZE = 8
_NUMBERS = (int, float, np.generic)
_WIDTHS = {128: (128, 256, 192, 96), 256: (128, 192), 64: (128, 64, 32), 16: (64, 32, 128)}
"""Of the tiles of each height. Those between powers of two can avoid a half-empty last wave."""
_NO_EPILOGUE = (*[None] * 6, False)
_ACCUMULATORS = {tl.int8: tl.int32, tl.float64: tl.float64}


@tegula.jit
def relu(x: Tile) -> Tile:
    return tl.where(x < 0, 0, x)


@tegula.jit
def silu(x: Tile) -> Tile:
    return x * tl.sigmoid(x)


@tegula.jit
def gelu(x: Tile) -> Tile:
    return 0.5 * x * (1 + tl.erf(x * 0.5**0.5))


_ACTIVATIONS = {"relu": relu, "silu": silu, "gelu": gelu}


@tegula.jit
def _load_tile(X: Operand, batch: Tile, rows: Tile, columns: Tile, M: int, N: int) -> Tile:
    rows, columns = rows[:, None], columns[None, :]
    return tl.load(X[0] + batch * X[1] + rows * X[2] + columns * X[3], (rows < M) & (columns < N))


@tegula.jit
def _load_factor(operand: Any, batch: Tile, rows: Tile, columns: Tile, M: int, N: int) -> Any:
    """A number as it is, or as much of an array as the tile needs: a scalar, a row, a column or all."""
    if not isinstance(operand, tuple):
        return 1.0 if operand is None else operand
    pointer, batch_stride, row_stride, column_stride = operand
    pointer += batch * batch_stride
    if row_stride is None and column_stride is None:
        return tl.load(pointer)
    if column_stride is None:
        return tl.load(pointer + rows * row_stride, rows < M)[:, None]
    if row_stride is None:
        return tl.load(pointer + columns * column_stride, columns < N)[None, :]
    return _load_tile(operand, batch, rows, columns, M, N)


def _prune_configs(configs: list[tegula.Config], arguments: dict[str, Any], **_: Any) -> list[tegula.Config]:
    """Tiles no taller than the matmul needs, and small enough for FP8's two accumulators or for FMA."""
    a = arguments["A"][0]
    needs_registers = (
        "float8" in get_dtype_name(a)
        or a.itemsize == 8
        or (a.itemsize == 4 and arguments["PRECISION"] != "tf32")
    )
    limit = 128 * 128 if needs_registers else math.inf
    height = min(tegula.next_power_of_2(arguments["M"]), 128)
    fits = [c for c in configs if c.kwargs["BM"] * c.kwargs["BN"] <= limit]
    return [
        c for c in fits if (c.kwargs["BM"] == 16) == (height <= 32) and c.kwargs["BM"] <= max(2 * height, 16)
    ]


@tegula.autotune(
    [
        tegula.Config({"BM": m, "BN": n}, num_warps=8 if m >= 128 else 4, num_stages=4)
        for m, widths in _WIDTHS.items()
        for n in widths
    ],
    key=["height", "N", "K", "form", "BLOCK_SCALED", "PRECISION"],
    prune_configs_by={"early_config_prune": _prune_configs},
)
@tegula.jit
def matmul_kernel(
    A: Operand, B: Operand, D: Tile, C: Operand | None, Bias: Operand | None, alpha: Any, beta: Any,
    ScaleA: Any, ScaleB: Any, BLOCK_SCALED: constexpr, M: int, N: int, K: int, height: int, form: int,
    ACTIVATION: constexpr, PRECISION: constexpr, BM: constexpr, BN: constexpr,
) -> None:  # fmt: skip
    """`height` (the bits of M) and `form` only tell the tuner which problems are alike."""
    BK: constexpr = 128 // A[0].dtype.element_ty.itemsize
    # Tiles are ordered in groups of rows, so that those that run together share operands in L2.
    group, index_in_group = (
        tl.program_id(0) // (_GROUP_SIZE * tl.cdiv(N, BN)),
        tl.program_id(0) % (_GROUP_SIZE * tl.cdiv(N, BN)),
    )
    group_height = tl.minimum(tl.cdiv(M, BM) - group * _GROUP_SIZE, _GROUP_SIZE)
    rows = (group * _GROUP_SIZE + index_in_group % group_height) * BM + tl.arange(0, BM)
    columns = index_in_group // group_height * BN + tl.arange(0, BN)
    batch = tl.program_id(1)

    accumulator = tl.zeros((BM, BN), _ACCUMULATORS.get(A[0].dtype.element_ty, tl.float32))
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a, b = _load_tile(A, batch, rows, k, M, K), _load_tile(B, batch, k, columns, K, N)
        if BLOCK_SCALED:
            step = start // BK + tl.arange(0, 1)
            scale_a = _load_factor(ScaleA, batch, rows, step, M, K)
            scale_b = _load_factor(ScaleB, batch, step, columns // _SCALE_BLOCK, K, tl.cdiv(N, _SCALE_BLOCK))
            accumulator += tl.dot(a, b) * (scale_a * scale_b)
        else:
            # The tensor cores sum FP8 in fewer bits than float32 has, so each block is added outside them.
            accumulator = tl.dot(
                a, b, accumulator, PRECISION, max_num_imprecise_acc=BK, out_dtype=accumulator.dtype
            )

    for factor in (alpha,) if BLOCK_SCALED else (alpha, ScaleA, ScaleB):
        if factor is not None:
            accumulator = accumulator * _load_factor(factor, batch, rows, columns, M, N)
    if C is not None:
        c = _load_factor(C, batch, rows, columns, M, N)
        if beta is not None:
            c = c.to(tl.float64 if c.dtype == tl.float64 else tl.float32)
            c = c * _load_factor(beta, batch, rows, columns, M, N)
        accumulator = accumulator + c
    if Bias is not None:
        accumulator = accumulator + _load_factor(Bias, batch, rows, columns, M, N)
    if ACTIVATION is not None:
        accumulator = ACTIVATION(accumulator)
    rows, columns = rows[:, None], columns[None, :]
    tl.store(D + (batch * M + rows) * N + columns, accumulator, (rows < M) & (columns < N))


def _flatten_batches(array: Array, batches: tuple[int, ...]) -> Operand:
    """With exactly one batch axis. Copies only where the batch axes have no common stride."""
    if len(steps := get_strides(array)) <= 2:
        return array, *(0, 0, 0, *steps)[-3:]
    matrix = tuple(array.shape[-2:])
    array = broadcast(array, batches + matrix).reshape(math.prod(batches), *matrix)
    return array, *get_strides(array)


def _prepare_operand(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    """For what broadcasts to `shape`. A factor of exactly 1 is left out."""
    if value is None or isinstance(value, _NUMBERS):
        return None if value is None or value == 1 else float(value)
    sizes = (1,) * (len(shape) - value.ndim) + tuple(value.shape)
    if len(sizes) > len(shape) or any(size not in (1, full) for size, full in zip(sizes, shape, strict=True)):
        raise ValueError(f"{name} has shape {tuple(value.shape)}, which does not broadcast to {shape}")
    array, batch_stride, row_stride, column_stride = _flatten_batches(value, shape[:-2])
    return (
        array,
        batch_stride,
        row_stride if sizes[-2] > 1 else None,
        column_stride if sizes[-1] > 1 else None,
    )


def _prepare_scales(a: Array, scale_a: Any, scale_b: Any, shape: tuple[int, ...]) -> tuple[Any, Any, bool]:
    """The two operands, and whether they vary along K."""
    *batches, m, n = shape
    (_, along_a), (along_b, across_b) = ((1, 1, *getattr(x, "shape", ()))[-2:] for x in (scale_a, scale_b))
    blocks = tegula.cdiv(a.shape[-1], _SCALE_BLOCK), tegula.cdiv(n, _SCALE_BLOCK)
    is_blocked = along_a > 1 or along_b > 1 or 1 < across_b == blocks[1]
    require(not is_blocked or "float8" in get_dtype_name(a), "block scales need FP8")
    k_blocks, n = blocks if is_blocked else (1, n)
    left = _prepare_operand("scale_a", scale_a, (*batches, m, k_blocks))
    right = _prepare_operand("scale_b", scale_b, (*batches, k_blocks, n))
    return left, right, is_blocked


def _prepare_epilogue(
    a: Array, shape: tuple[int, ...], c: Array, alpha: Any, beta: Any, bias: Array, scale_a: Any, scale_b: Any
) -> tuple[Any, ...]:
    """The kernel's arguments from `C` to `BLOCK_SCALED`."""
    require(not isinstance(c, _NUMBERS) and not isinstance(bias, _NUMBERS), "c and bias must be arrays")
    addends = _prepare_operand("c", c, shape), _prepare_operand("bias", bias, shape)
    if isinstance(beta, _NUMBERS) and beta == 0:  # As in BLAS, c may then hold anything.
        addends = None, addends[1]
    if a.itemsize == 8:  # A number would reach the kernel as a float32.
        alpha, beta = (full(a, (), x) if isinstance(x, _NUMBERS) else x for x in (alpha, beta))
    factors = _prepare_operand("alpha", alpha, shape), _prepare_operand("beta", beta, shape)
    return *addends, *factors, *_prepare_scales(a, scale_a, scale_b, shape)


@functools.lru_cache(1024)
def _compute_sizes(
    a: tuple[int, ...], b: tuple[int, ...], a_type: Any, b_type: Any
) -> tuple[tuple[int, ...], tuple[int, int, int, int], int]:
    """The result's shape; M, N, K and the batch count; and the bytes of an operand's element."""
    require(len(a) >= 2 and len(b) >= 2, "a and b must have at least two axes")
    require(
        a[-1] == b[-2] and a_type == b_type, f"cannot multiply {(*a,)} of {a_type} by {(*b,)} of {b_type}"
    )
    batches = np.broadcast_shapes(a[:-2], b[:-2])
    return (*batches, a[-2], b[-1]), (a[-2], b[-1], a[-1], math.prod(batches)), a_type.itemsize


def _choose_result_dtype(a: Array, addends: Sequence[Array], others: Sequence[Any]) -> str:
    """The result's type for 8-bit operands. `others` would make an integer result inexact."""
    if "float" in get_dtype_name(a):
        return "bfloat16"
    is_whole = all(x is None for x in others) and all(
        x is None or "int" in get_dtype_name(x) for x in addends
    )
    return "int32" if is_whole else "float32"


def _compute_matmul(
    a: Array, b: Array, c: Array, alpha: Any, beta: Any, bias: Array,
    scale_a: Any = None, scale_b: Any = None, activation: Any = None, out_dtype: Any = None,
    precision: str | None = None,
) -> tuple[Array, tuple[()]]:  # fmt: skip
    shape, (m, n, k, count), width = _compute_sizes(a.shape, b.shape, a.dtype, b.dtype)
    left, right = _flatten_batches(a, shape[:-2]), _flatten_batches(b, shape[:-2])
    epilogue = _NO_EPILOGUE
    if not (c is bias is scale_a is scale_b is None and type(alpha) is int and alpha == 1):
        epilogue = _prepare_epilogue(a, shape, c, alpha, beta, bias, scale_a, scale_b)
    if out_dtype is None and width == 1:
        out_dtype = _choose_result_dtype(a, (c, bias), (*epilogue[2:6], activation))
    d = empty(a, shape, out_dtype)
    form = (left[3] == 1) + 2 * (right[3] == 1) + 4 * width + 64 * count.bit_length()
    launch = matmul_kernel[lambda tile: (-(-m // tile["BM"]) * -(-n // tile["BN"]), count)]
    launch(
        left,
        right,
        d,
        *epilogue,
        m,
        n,
        k,
        m.bit_length(),
        form,
        activation,
        precision or get_default_precision(a),
    )
    return d, ()


def _compute_matmul_gradients(dd: Array, saved_arrays: tuple[()], *inputs: Any) -> list[Array]:
    a, b, c, alpha, beta, _, _, _, _, _, precision = inputs

    def multiply(x: Array, y: Array) -> Array:
        return _compute_matmul(x.to(a.dtype), y.to(a.dtype), None, 1, 1, None, precision=precision)[0]

    scaled = dd if isinstance(alpha, int) and alpha == 1 else dd * alpha
    rules: tuple[Callable[[], Array], ...] = (
        lambda: multiply(scaled, b.mT),
        lambda: multiply(a.mT, scaled),
        lambda: dd * beta,
        lambda: dd * multiply(a, b),
        lambda: dd * (0 if c is None else c),
        lambda: dd,
    )
    requires_gradient = [getattr(value, "requires_grad", False) for value in inputs]
    return [
        rule().sum_to_size(x.shape) if is_required else None
        for rule, x, is_required in zip(rules, inputs, requires_gradient, strict=False)
    ]


_differentiable_matmul = make_differentiable(_compute_matmul, _compute_matmul_gradients)


def matmul(
    a: Array, b: Array, c: Array = None, alpha: Any = 1, beta: Any = 1, *,
    bias: Array = None, activation: Any = None, scale_a: Any = None, scale_b: Any = None,
    out_dtype: Any = None, precision: str | None = None,
) -> Array:  # fmt: skip
    """`activation(alpha * a @ b + beta * c + bias)`, for any strides, with batch axes broadcast.

    `c`, `bias`, `alpha` and `beta` broadcast to the result, and the last two may be numbers. `activation` is
    "relu", "silu", "gelu" or a `@jit` function of one tile. `scale_a` and `scale_b` undo a quantization:
    scalars, (M, 1) and (1, N), or for FP8 (M, K / 128) and (K / 128, N / 128). `precision` is `tl.dot`'s
    `input_precision`. By default float32 is multiplied as IEEE, or as TF32 where PyTorch's settings allow it.
    """
    is_named = isinstance(activation, str)
    require(not is_named or activation in _ACTIVATIONS, "the activations with names are relu, silu and gelu")
    operands = a, b, c, alpha, beta, bias, scale_a, scale_b
    if not needs_gradient(*operands):
        return _compute_matmul(
            *operands, _ACTIVATIONS[activation] if is_named else activation, out_dtype, precision
        )[0]
    is_plain = a.itemsize > 1 and scale_a is None and scale_b is None and (is_named or activation is None)
    require(is_plain, "there are no gradients for 8-bit operands, scales or an activation of your own")
    # The gradient needs the activation's input, so here the activation is a step of its own.
    result = _differentiable_matmul(*operands, None, out_dtype, precision)
    return getattr(sys.modules["torch"].nn.functional, activation)(result) if is_named else result

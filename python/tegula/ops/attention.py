"""Attention that never stores its scores: the forward pass and both halves of the backward pass.

Scores are kept in base 2, where the exponential is one instruction. Under `causal`, the last query
sees the last key.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import tegula
import tegula.language as tl
from tegula.ops.frameworks import (
    Array,
    empty,
    full,
    get_default_precision,
    get_dtype_name,
    get_strides,
    is_on_host,
    make_contiguous,
    make_differentiable,
    require,
)
from tegula.ops.hints import Tile, constexpr

Heads = tuple[Any, ...]
"""A pointer, and its strides between sequences, heads and tokens. Features are adjacent."""

_LOG2_E = math.log2(math.e)
_FP8_LARGEST = 448.0


@tegula.jit
def _get_sequence_span(Offsets: Tile, sequence: Any, length: Any) -> tuple[Any, Any]:
    """The first token of a sequence, and its length.

    With `Offsets`, `length` counts the tokens of all sequences, and the offsets are clamped to it.
    """
    if Offsets is None:
        return 0, length
    first = tl.minimum(tl.maximum(tl.load(Offsets + sequence), 0), length).to(tl.int32)
    end = tl.minimum(tl.maximum(tl.load(Offsets + sequence + 1), 0), length).to(tl.int32)
    return first, end - first


@tegula.jit
def _get_first_block(Offsets: Tile, sequence: Any, BLOCK: constexpr) -> Any:
    """Numbers the blocks of all sequences. The term `sequence` reserves each one's partial last block."""
    return tl.maximum(tl.load(Offsets + sequence), 0).to(tl.int32) // BLOCK + sequence


@tegula.jit
def _locate_program(
    Offsets: Tile, sequence_count: Tile, head_count: Any, BLOCK: constexpr
) -> tuple[Any, ...]:
    """This program's block, the block count of its sequence, its head and its sequence.

    With `Offsets` the grid has one axis, whose size follows from the token count alone. A binary search finds
    the sequence. The block may then lie past the sequence's end.
    """
    if Offsets is None:
        return tl.program_id(0), tl.num_programs(0), tl.program_id(1), tl.program_id(2)
    sequence, end = tl.zeros_like(sequence_count), sequence_count
    for _ in range(32 - tl.extra.libdevice.clz(sequence_count - 1)):
        middle = (sequence + end) // 2
        is_before = tl.program_id(0) // head_count < _get_first_block(Offsets, middle, BLOCK)
        sequence, end = tl.where(is_before, sequence, middle), tl.where(is_before, middle, end)
    first_block = _get_first_block(Offsets, sequence, BLOCK)
    block_count = tl.maximum(_get_first_block(Offsets, sequence + 1, BLOCK) - first_block, 1)
    index = tl.program_id(0) - first_block * head_count
    return index % block_count, block_count, tl.where(index < 0, head_count, index // block_count), sequence


@tegula.jit
def _get_token_pointers(X: Heads, head: Tile, first: Any, tokens: Tile) -> Any:
    return X[0] + tl.program_id(2) * X[1] + head * X[2] + (first + tokens) * X[3]


@tegula.jit
def _load(X: Heads, head: Tile, first: Any, tokens: Tile, length: Any, D: constexpr) -> Tile:
    return tl.load(
        _get_token_pointers(X, head, first, tokens[:, None]) + tl.arange(0, D)[None, :],
        tokens[:, None] < length,
    )


@tegula.jit
def _store(X: Heads, head: Tile, first: Any, tokens: Tile, length: Any, tile: Tile) -> None:
    pointers = _get_token_pointers(X, head, first, tokens[:, None]) + tl.arange(0, tile.shape[1])[None, :]
    tl.store(pointers, tile, tokens[:, None] < length)


@tegula.jit
def _count_visible_keys(
    start: Any, queries: Any, keys: Any, CAUSAL: constexpr, BM: constexpr
) -> tuple[Any, Any]:
    """How many keys all of a block's queries see, and how many its last one sees."""
    if not CAUSAL:
        return keys, keys
    return start + 1 + keys - queries, tl.minimum(start + BM + keys - queries, keys)


@tegula.jit
def _is_visible(query: Tile, key: Tile, queries: Any, keys: Any, CAUSAL: constexpr) -> Tile:
    return key <= query + (keys - queries) if CAUSAL else key < keys


def _autotune_tiles(*tiles: tuple[int, int]) -> Callable[[Any], tegula.runtime.Autotuner]:
    configs = [tegula.Config({"BM": m, "BN": n}, num_warps=max(m, n) // 16) for m, n in tiles]
    return tegula.autotune(configs, key=["size", "D", "CAUSAL", "PRECISION"])


@_autotune_tiles((128, 64), (128, 128), (64, 128), (64, 64), (64, 32))
@tegula.jit
def attention_forward(
    Q: Heads, K: Heads, V: Heads, Out: Heads, LogSum: Heads, Scales: Tile,
    QOffsets: Tile, KOffsets: Tile, queries: Any, keys: Any, sequence_count: int, head_count: int,
    group: int, scale: Tile, size: int,
    D: constexpr, CAUSAL: constexpr, PRECISION: constexpr, BM: constexpr, BN: constexpr,
) -> None:  # fmt: skip
    # The longest rows of a causal triangle go first.
    block, block_count, head, sequence = _locate_program(QOffsets, sequence_count, head_count, BM)
    start = (block_count - 1 - block) * BM
    (q_first, queries), (k_first, keys) = (
        _get_sequence_span(QOffsets, sequence, queries),
        _get_sequence_span(KOffsets, sequence, keys),
    )
    if QOffsets is not None and (head >= head_count or start >= queries):
        return
    factor = scale * _LOG2_E
    if Scales is not None:
        factor = factor * tl.load(Scales) * tl.load(Scales + 1)
    # FP8 weights are scaled up by 2^8, out of the range where few of their bits are left.
    EXPONENT_BIAS: constexpr = 8.0 if Scales is not None else 0.0
    rows = start + tl.arange(0, BM)
    q = _load(Q, head, q_first, rows, queries, D)
    row_max, row_sum = tl.full([BM], -1e30, tl.float32), tl.zeros([BM], tl.float32)
    out = tl.zeros([BM, D], tl.float32)
    unmasked_key_count, visible_key_count = _count_visible_keys(start, queries, keys, CAUSAL, BM)
    for key in range(0, visible_key_count, BN):
        columns = key + tl.arange(0, BN)
        scores = tl.dot(q, _load(K, head // group, k_first, columns, keys, D).T, None, PRECISION)
        if key + BN > unmasked_key_count:
            scores = tl.where(
                _is_visible(rows[:, None], columns[None, :], queries, keys, CAUSAL), scores, -math.inf
            )
        new_max = tl.maximum(row_max, tl.max(scores, 1) * factor - EXPONENT_BIAS)
        weights, rescale_factor = tl.exp2(scores * factor - new_max[:, None]), tl.exp2(row_max - new_max)
        row_max, row_sum = new_max, row_sum * rescale_factor + tl.sum(weights, 1)
        v = _load(V, head // group, k_first, columns, keys, D)
        out = tl.dot(
            weights.to(v.dtype), v, out * rescale_factor[:, None], PRECISION, max_num_imprecise_acc=BN
        )
    # A query that sees no key gives zeros.
    row_sum = tl.where(row_sum == 0, 1.0, row_sum)
    output_scale = (1.0 if Scales is None else tl.load(Scales + 2)) / row_sum
    _store(Out, head, q_first, rows, queries, out * output_scale[:, None])
    tl.store(_get_token_pointers(LogSum, head, q_first, rows), row_max + tl.log2(row_sum), rows < queries)


@_autotune_tiles((128, 64), (128, 128), (64, 64), (64, 32))
@tegula.jit
def attention_backward_queries(
    Q: Heads, K: Heads, V: Heads, Out: Heads, LogSum: Heads, DOut: Heads, Delta: Heads, DQ: Heads,
    QOffsets: Tile, KOffsets: Tile, queries: Any, keys: Any, sequence_count: int, head_count: int,
    group: int, scale: Tile, size: int,
    D: constexpr, CAUSAL: constexpr, PRECISION: constexpr, BM: constexpr, BN: constexpr,
) -> None:  # fmt: skip
    """Also writes `Delta`, the sum of `Out * DOut` over the features, which the other half needs."""
    block, block_count, head, sequence = _locate_program(QOffsets, sequence_count, head_count, BM)
    start = (block_count - 1 - block) * BM
    (q_first, queries), (k_first, keys) = (
        _get_sequence_span(QOffsets, sequence, queries),
        _get_sequence_span(KOffsets, sequence, keys),
    )
    if QOffsets is not None and (head >= head_count or start >= queries):
        return
    rows = start + tl.arange(0, BM)
    q, dout = _load(Q, head, q_first, rows, queries, D), _load(DOut, head, q_first, rows, queries, D)
    log_sum = tl.load(_get_token_pointers(LogSum, head, q_first, rows), rows < queries)
    delta = tl.sum(_load(Out, head, q_first, rows, queries, D).to(tl.float32) * dout, 1)
    tl.store(_get_token_pointers(Delta, head, q_first, rows), delta, rows < queries)
    dq = tl.zeros([BM, D], tl.float32)
    unmasked_key_count, visible_key_count = _count_visible_keys(start, queries, keys, CAUSAL, BM)
    for key in range(0, visible_key_count, BN):
        columns = key + tl.arange(0, BN)
        k = _load(K, head // group, k_first, columns, keys, D)
        v = _load(V, head // group, k_first, columns, keys, D)
        scores, dweights = tl.dot(q, k.T, None, PRECISION), tl.dot(dout, v.T, None, PRECISION)
        weights = tl.exp2(scores * (scale * _LOG2_E) - log_sum[:, None])
        if key + BN > unmasked_key_count:
            weights = tl.where(
                _is_visible(rows[:, None], columns[None, :], queries, keys, CAUSAL), weights, 0.0
            )
        dq = tl.dot((weights * (dweights - delta[:, None])).to(k.dtype), k, dq, PRECISION)
    _store(DQ, head, q_first, rows, queries, dq * scale)


@_autotune_tiles((64, 128), (32, 128), (64, 64), (32, 64))
@tegula.jit
def attention_backward_keys(
    Q: Heads, K: Heads, V: Heads, LogSum: Heads, DOut: Heads, Delta: Heads, DK: Heads, DV: Heads,
    QOffsets: Tile, KOffsets: Tile, queries: Any, keys: Any, sequence_count: int, head_count: int,
    group: int, scale: Tile, size: int,
    D: constexpr, CAUSAL: constexpr, PRECISION: constexpr, BM: constexpr, BN: constexpr,
) -> None:  # fmt: skip
    """Works on transposed scores. Queries past the end load as zeros, and add nothing."""
    block, _, kv_head, sequence = _locate_program(KOffsets, sequence_count, head_count // group, BN)
    start = block * BN
    (q_first, queries), (k_first, keys) = (
        _get_sequence_span(QOffsets, sequence, queries),
        _get_sequence_span(KOffsets, sequence, keys),
    )
    if KOffsets is not None and (kv_head >= head_count // group or start >= keys):
        return
    columns = start + tl.arange(0, BN)
    k, v = _load(K, kv_head, k_first, columns, keys, D), _load(V, kv_head, k_first, columns, keys, D)
    dk, dv = tl.zeros([BN, D], tl.float32), tl.zeros([BN, D], tl.float32)
    first_query = tl.maximum(start + queries - keys, 0) // BM * BM if CAUSAL else 0
    for head in range(kv_head * group, (kv_head + 1) * group):
        for query in range(first_query, queries, BM):
            rows = query + tl.arange(0, BM)
            q, dout = (
                _load(Q, head, q_first, rows, queries, D),
                _load(DOut, head, q_first, rows, queries, D),
            )
            log_sum = tl.load(_get_token_pointers(LogSum, head, q_first, rows), rows < queries)
            delta = tl.load(_get_token_pointers(Delta, head, q_first, rows), rows < queries)
            scores, dweights = tl.dot(k, q.T, None, PRECISION), tl.dot(v, dout.T, None, PRECISION)
            weights = tl.exp2(scores * (scale * _LOG2_E) - log_sum[None, :])
            if CAUSAL and start + BN > query + 1 + keys - queries:
                is_visible = _is_visible(rows[None, :], columns[:, None], queries, keys, CAUSAL)
                weights = tl.where(is_visible, weights, 0.0)
            dv = tl.dot(weights.to(v.dtype), dout, dv, PRECISION)
            dk = tl.dot((weights * (dweights - delta[None, :])).to(q.dtype), q, dk, PRECISION)
    _store(DK, kv_head, k_first, columns, keys, dk * scale)
    _store(DV, kv_head, k_first, columns, keys, dv)


@tegula.jit
def find_scale(X: Tile, Scale: Tile, count: Any, BLOCK: constexpr) -> None:
    indices = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    largest = tl.max(tl.abs(tl.load(X + indices, indices < count).to(tl.float32)))
    tl.atomic_max(Scale, largest / _FP8_LARGEST, sem="relaxed")


@tegula.jit
def to_fp8(X: Tile, Y: Tile, Scale: Tile, count: Any, BLOCK: constexpr) -> None:
    indices = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(
        Y + indices,
        tl.load(X + indices, indices < count).to(tl.float32) * (1 / tl.load(Scale)),
        indices < count,
    )


def _quantize(*arrays: Array) -> tuple[list[Array], Array]:
    """Each in FP8, with one scale that maps its largest magnitude to the format's."""
    results = [empty(x, x.shape, "float8_e4m3fn") for x in arrays]
    scales, block = full(arrays[0], (len(arrays),), 1e-30, "float32"), 8192
    for i, (x, result) in enumerate(zip(map(make_contiguous, arrays), results, strict=True)):
        count, scale = math.prod(x.shape), scales[i:]
        find_scale[(tegula.cdiv(count, block),)](x, scale, count, block)
        to_fp8[(tegula.cdiv(count, block),)](x, result, scale, count, block)
    return results, scales


def _find_longest(offsets: Array, token_count: int) -> int:
    """Reads the offsets on the host, which waits for the GPU that holds them."""
    values = offsets.tolist()
    lengths = [end - first for first, end in itertools.pairwise(values)]
    if min(lengths) < 0 or values[0] < 0 or values[-1] > token_count:
        raise ValueError(f"offsets must not decrease, and must lie from 0 to the token count {token_count}")
    return int(max(lengths))


class _Problem:
    """The sizes of one call, and what all three kernels take after their arrays."""

    def __init__(
        self, q: Array, k: Array, v: Array, causal: bool, scale: float | None, offsets: Any, longest: Any
    ) -> None:
        self.is_packed, features = offsets is not None, q.shape[-1]
        layout = "(tokens, heads, features)" if self.is_packed else "(batch, heads, tokens, features)"
        require(
            q.ndim == k.ndim == 4 - self.is_packed and k.shape == v.shape,
            f"q, k and v must be {layout}, with k and v alike",
        )
        require(
            q.dtype == k.dtype == v.dtype and q.itemsize <= 4, "q, k and v must share a type of up to 32 bits"
        )
        require(
            k.shape[-1] == features and (self.is_packed or len(q) == len(k)),
            "q and k differ in batch or features",
        )
        self.heads, self.kv_heads = q.shape[1], k.shape[1]
        require(self.kv_heads and self.heads % self.kv_heads == 0, "the heads of k must divide those of q")
        require(features, "the last axis must not be empty")
        require(scale is None or scale > 0, "scale must be positive")
        if self.is_packed:
            shapes: list[Any] = [getattr(each, "shape", ()) for each in offsets]
            require(
                len(shapes) == 2 and len(shapes[0]) == 1 and shapes[0] == shapes[1] and shapes[0][0] > 1,
                "offsets must be two arrays, for q and for k, each one longer than there are sequences",
            )
            require(all("int" in get_dtype_name(each) for each in offsets), "offsets must be integers")
            offsets, self.sequences = [make_contiguous(each) for each in offsets], len(offsets[0]) - 1
            self.token_counts = len(q), len(k)
            if longest is None or is_on_host(q):
                longest = list(map(_find_longest, offsets, self.token_counts))
            require(len(longest) == 2, f"longest must be two lengths, for q and for k, not {longest}")
        else:
            self.sequences = len(q)
            self.token_counts = longest = q.shape[2], k.shape[2]
        # This only tells the tuner which problems are alike.
        size = (int(longest[0]).bit_length() * 64 + int(longest[1]).bit_length()) * 8 + q.itemsize
        sizes = (
            *self.token_counts,
            self.sequences,
            self.heads,
            self.heads // self.kv_heads,
            scale or features**-0.5,
            size,
        )
        self.arguments = *(offsets or (None, None)), *sizes, features, bool(causal)

    def allocate_result(self, like: Array) -> Array:
        """No program writes the tokens outside all sequences, so a packed result starts as zeros."""
        return full(like, like.shape, 0) if self.is_packed else empty(like, like.shape)

    def describe_heads(self, *arrays: Array) -> list[Heads]:
        adjacent = [x if get_strides(x)[-1] == 1 else make_contiguous(x) for x in arrays]
        return [
            (x, *((0, get_strides(x)[1], get_strides(x)[0]) if self.is_packed else get_strides(x)[:3]))
            for x in adjacent
        ]

    def compute_query_grid(self, tile: dict[str, int]) -> tuple[int, ...]:
        return self._compute_grid(self.token_counts[0], tile["BM"], self.heads)

    def compute_key_grid(self, tile: dict[str, int]) -> tuple[int, ...]:
        return self._compute_grid(self.token_counts[1], tile["BN"], self.kv_heads)

    def _compute_grid(self, token_count: int, block_size: int, head_count: int) -> tuple[int, ...]:
        if self.is_packed:
            return ((token_count // block_size + self.sequences) * head_count,)
        return tegula.cdiv(token_count, block_size), head_count, self.sequences


def _compute_attention(
    q: Array, k: Array, v: Array, problem: _Problem, fp8: bool
) -> tuple[Array, tuple[Array, Array]]:
    out, log_sum, scales = problem.allocate_result(q), empty(q, (*q.shape[:-1], 1), "float32"), None
    if fp8:
        (q, k, v), scales = _quantize(q, k, v)
    attention_forward[problem.compute_query_grid](
        *problem.describe_heads(q, k, v, out, log_sum), scales, *problem.arguments, get_default_precision(q)
    )
    return out, (out, log_sum)


def _compute_attention_gradients(
    dout: Array, saved_arrays: tuple[Array, Array], *inputs: Any
) -> tuple[Array, ...]:
    (*qkv, problem, fp8), (out, log_sum) = inputs, saved_arrays
    if fp8:  # The weights must sum to 1 under the 16-bit scores that are used below.
        _, (out, log_sum) = _compute_attention(qkv[0], qkv[1], qkv[2], problem, False)
    gradients, delta = [problem.allocate_result(x) for x in qkv], empty(log_sum, log_sum.shape)
    q, k, v, out, log_sum, dout, delta, dq, dk, dv = problem.describe_heads(
        *qkv, out, log_sum, dout, delta, *gradients
    )
    arguments = *problem.arguments, get_default_precision(qkv[0])
    attention_backward_queries[problem.compute_query_grid](q, k, v, out, log_sum, dout, delta, dq, *arguments)
    attention_backward_keys[problem.compute_key_grid](q, k, v, log_sum, dout, delta, dk, dv, *arguments)
    return tuple(gradients)


_differentiable_attention = make_differentiable(_compute_attention, _compute_attention_gradients)


def attention(
    q: Array, k: Array, v: Array, causal: bool = False, scale: float | None = None, *,
    offsets: tuple[Array, Array] | None = None, longest: tuple[int, int] | None = None, fp8: bool = False,
) -> Array:  # fmt: skip
    """`softmax(scale * q @ k.T) @ v` for arrays of (batch, heads, tokens, features).

    `k` and `v` may have fewer heads, each shared by a group of the heads of `q`. With `offsets`, the arrays
    are (tokens, heads, features), and sequence i is tokens `offsets[0][i]` to `offsets[0][i + 1]` of `q`, and
    likewise `offsets[1]` of `k`. Giving the `longest` of each saves waiting for the GPU; it only guides
    tuning. With `fp8`, the forward pass multiplies in FP8, with one scale for each array. float32
    has the default precision of `matmul`.
    """
    require(
        not get_dtype_name(q).startswith(("float8", "int", "uint")),
        "pass 16- or 32-bit floats; fp8=True quantizes them",
    )
    return _differentiable_attention(q, k, v, _Problem(q, k, v, causal, scale, offsets, longest), fp8)

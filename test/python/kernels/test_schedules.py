"""Warp-specialized loops of dots: multicast, paired programs, overlapped WGMMAs and staged operands."""

import numpy as np
import pytest
from harness import assert_equal, float8e4, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl

on_hopper = pytest.mark.backends("sm_90", "gpu")
SPECIALIZED = {"num_stages": 8, "split_k": 1, "ctas_per_sm": 1} | dict.fromkeys(
    ("warp_specialize", "persistent", "multicast", "tma_store", "overlap_mma", "ping_pong"), 1
)


def launch_specialized(backend, kernel, grid, *args, threads=256):
    """The planner would not specialize the warps of launches as small as these."""
    return backend.launch(kernel, grid, *args, kernel_config=SPECIALIZED | {"threads": threads})


def get_program_count(backend, few):
    """An even number of programs that is more than the SM count."""
    return 264 if backend.is_gpu else few


@tegula.jit
def product(A, B, C, M, N, K, ROWS_FIRST: tl.constexpr, GROWING: tl.constexpr = False):
    row, column = tl.program_id(0 if ROWS_FIRST else 1), tl.program_id(1 if ROWS_FIRST else 0)
    rows, columns = row * 128 + tl.arange(0, 128)[:, None], column * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((128, 64), tl.float32)
    for start in range(0, row * 64 if GROWING else K, 64):
        k = start + tl.arange(0, 64)
        a = tl.load(A + rows * K + k[None, :], mask=(rows < M) & (k[None, :] < K))
        total += tl.dot(a, tl.load(B + k[:, None] * N + columns, mask=(k[:, None] < K) & (columns < N)))
    tl.store(C + rows * N + columns, total, mask=(rows < M) & (columns < N))


@on_hopper
@pytest.mark.parametrize("rows_first", [True, False])
@pytest.mark.parametrize(("across", "k"), [(2, 0), (2, 64), (3, 136), (3, 712)])
def test_paired_blocks_share_whichever_operand_they_can(backend, rng, rows_first, across, k):
    down = get_program_count(backend, 4)
    m, n = 128 * down - 100, 64 * across - 40
    a, b = (
        make_random_integers(rng, (m, max(k, 8)), np.float16),
        make_random_integers(rng, (max(k, 8), n), np.float16),
    )
    c, grid = make_poisoned_array((m, n), np.float32), (down, across) if rows_first else (across, down)
    kernel = launch_specialized(backend, product, grid, a, b, c, m, n, k, rows_first)
    assert_equal(c, a[:, :k].astype(np.float64) @ b[:k])
    assert k == 0 or "multicast" in kernel.asm["ptx"]


@tegula.jit
def multiply_selected_blocks(A, B, C, Table, trip_count, HOW: tl.constexpr):
    """The program's own number reaches the address of B only through the loop's control flow."""
    own, block = tl.program_id(0), 0
    rows, across = own * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((128, 64), tl.float32)
    for iteration in range(0, trip_count, own % 2 + 1 if HOW == "step" else 1):
        if HOW == "branch":
            block = tl.load(Table + iteration) if iteration < trip_count - 1 else own
        b = tl.load(B + (block * 64 + tl.arange(0, 64)[:, None]) * 64 + across)
        total += tl.dot(tl.load(A + rows * 384 + iteration * 64 + across), b)
        if HOW == "carried":
            block = own
    tl.store(C + rows * 64 + across, total)


@on_hopper
@pytest.mark.parametrize("how", ["carried", "branch", "step"])
def test_paired_blocks_keep_tiles_that_only_look_alike(backend, rng, how):
    programs = get_program_count(backend, 6)
    a, b = (
        make_random_integers(rng, (programs, 128, 6, 64), np.float16),
        make_random_integers(rng, (programs, 64, 64), np.float16),
    )
    c = make_poisoned_array((programs, 128, 64), np.float32)
    launch_specialized(
        backend, multiply_selected_blocks, (programs,), a, b, c, np.arange(6, dtype=np.int32), 6, how
    )
    for own in range(programs):
        blocks = {"carried": [0, *[own] * 5], "branch": [*range(5), own], "step": [0] * 6}[how]
        trip_count = range(0, 6, own % 2 + 1 if how == "step" else 1)
        assert_equal(
            c[own],
            sum(a[own, :, iteration].astype(np.float64) @ b[blocks[iteration]] for iteration in trip_count),
        )


@on_hopper
@pytest.mark.parametrize("down", [3, 4, 7])
def test_growing_programs_run_in_pairs_from_both_ends(backend, rng, down):
    across = 132 if backend.is_gpu else 4
    m, n, k = 128 * down, 64 * across, 64 * down
    a, b, c = (
        make_random_integers(rng, (m, k), np.float16),
        make_random_integers(rng, (k, n), np.float16),
        make_poisoned_array((m, n), np.float32),
    )
    kernel = launch_specialized(backend, product, (down, across), a, b, c, m, n, k, True, True)
    reached = np.arange(k)[None, :] < np.arange(m)[:, None] // 128 * 64
    assert_equal(c, (a * reached).astype(np.float64) @ b)
    assert "in pairs" in str(kernel.explain())


@tegula.jit
def chained(Q, K, V, O, trip_count):
    rows, across = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    q = tl.load(Q + rows * 64 + across)
    total = tl.zeros((64, 64), tl.float32)
    for iteration in range(trip_count):
        at = (iteration * 64 + rows) * 64 + across
        scores = tl.clamp(tl.dot(q, tl.load(K + at).T), -2.0, 2.0)
        total = tl.dot(scores.to(q.dtype), tl.load(V + at), total)
    tl.store(O + (tl.program_id(0) * 64 + rows) * 64 + across, total)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, float8e4])
@pytest.mark.parametrize("trip_count", [-1, 0, 1, 2, 3, 11])
def test_chained_dots_at_short_trip_counts(backend, rng, dtype, trip_count):
    """On Hopper the second dot is delayed, and the producer also transposes an 8- or 32-bit V."""
    q, k, v = (make_random_integers(rng, (rows, 64), dtype) for rows in (64, 704, 704))
    programs = get_program_count(backend, 5)
    out = make_poisoned_array((programs, 64, 64), np.float32)
    launch_specialized(backend, chained, (programs,), q, k, v, out, trip_count, threads=128)
    q, k, v = (
        array[:rows].astype(np.float64)
        for array, rows in ((q, 64), *[(x, 64 * max(trip_count, 0)) for x in (k, v)])
    )
    assert_equal(out, np.broadcast_to(np.clip(q @ k.T, -2, 2) @ v, out.shape))


@tegula.jit
def masked_chain(Q, K, V, O, trip_count, shift, FORM: tl.constexpr):
    rows, across = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    q = tl.load(Q + rows * 64 + across)
    total = tl.zeros((128, 64), tl.float32)
    for iteration in range(trip_count):
        at = (iteration * 64 + tl.arange(0, 64)[:, None]) * 64 + across
        scores, keys = tl.dot(q, tl.load(K + at).T), iteration * 64 + across
        if FORM == "causal":
            scores = tl.where(rows + shift >= keys, scores, -2.0)
        elif FORM == "widened":
            scores = tl.where((rows + shift).to(tl.int64) >= keys, scores, -2.0)
        elif FORM == "hidden":
            scores = tl.where((keys > rows + shift) | ~(keys - rows >= shift - 300), -2.0, scores)
        else:
            scores = scores * 2.0 + tl.where(keys - shift <= rows, 0.0, -1000.0)
        total = tl.dot(tl.clamp(scores, -2.0, 2.0).to(q.dtype), tl.load(V + at), total)
    tl.store(O + rows * 64 + across, total)


@pytest.mark.parametrize("form", ["causal", "widened", "hidden", "bias"])
@pytest.mark.parametrize(("trip_count", "shift"), [(0, 0), (1, 63), (2, 126), (7, 255), (3, 2**31 - 100)])
def test_masks_are_skipped_only_where_they_hide_nothing(backend, rng, form, trip_count, shift):
    """On Hopper the two warpgroups also ping-pong. The largest shift makes the indices wrap."""
    q, k, v = (make_random_integers(rng, (rows, 64), np.float16) for rows in (128, 448, 448))
    out = make_poisoned_array((128, 64), np.float32)
    kernel = launch_specialized(backend, masked_chain, (1,), q, k, v, out, trip_count, shift, form)
    rows, keys = np.arange(128, dtype=np.int32)[:, None], np.arange(64 * trip_count, dtype=np.int32)
    seen = {
        "causal": rows + shift >= keys,
        "widened": rows + shift >= keys,
        "hidden": (rows + shift >= keys) & (keys - rows >= shift - 300),
        "bias": keys - shift <= rows,
    }[form]
    scores = np.where(seen, q.astype(np.float64) @ k[: 64 * trip_count].T * (2 if form == "bias" else 1), -2)
    assert_equal(out, np.clip(scores, -2, 2) @ v[: 64 * trip_count])
    assert backend.is_executor or "mask is skipped" in kernel.explain()


@tegula.jit
def scaled(A, B, Scales, C, K):
    rows, across = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((128, 64), tl.float32)
    for start in range(0, K, 64):
        a = tl.load(A + rows * 512 + start + across)
        b = tl.load(B + (start + tl.arange(0, 64)[:, None]) * 64 + across)
        total = total * 2 + tl.dot(a, b) * tl.load(Scales + rows * 8 + start // 64)
    tl.store(C + rows * 64 + across, total)


@on_hopper
@pytest.mark.parametrize("k", [-64, 64, 257, 384, 448])
def test_scaled_iterations_run_in_pairs(backend, rng, k):
    a, b = make_random_integers(rng, (128, 512), np.float16), make_random_integers(rng, (512, 64), np.float16)
    scales, c = make_random_integers(rng, (128, 8), np.float32), make_poisoned_array((128, 64), np.float32)
    kernel, expected = launch_specialized(backend, scaled, (1,), a, b, scales, c, k), np.zeros(c.shape)
    for iteration, start in enumerate(range(0, k, 64)):
        part = a[:, start : start + 64].astype(np.float64) @ b[start : start + 64]
        expected = expected * 2 + part * scales[:, iteration, None]
    assert_equal(c, expected)
    assert ("unrolled by 2" in kernel.explain()) == (k > 256)


@tegula.jit
def unpacking(A, Words, C, K, BITS: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    rows, columns, ks = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 64)
    total = tl.zeros((M, N), tl.float32)
    for k in range(0, K, 64):
        words = tl.load(Words + ((k + ks) // (32 // BITS))[:, None] * N + columns)
        fields = (words >> ((k + ks) % (32 // BITS) * BITS)[:, None]) & ((1 << BITS) - 1)
        total += tl.dot(tl.load(A + rows * K + k + ks[None, :]), (fields - 1).to(tl.float16))
    tl.store(C + rows * N + columns, total)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("m", "n", "warps"), [(16, 32, 2), (16, 32, 4), (16, 64, 4), (128, 64, 4)])
def test_packed_weights_in_any_order_along_k(backend, rng, bits, m, n, warps):
    a, c = make_random_integers(rng, (m, 192), np.float16), make_poisoned_array((m, n), np.float32)
    words = rng.integers(-(2**31), 2**31, (6 * bits, n), np.int32)
    backend.launch(unpacking, (1,), a, words, c, 192, bits, m, n, num_warps=warps)
    fields = words[:, None] >> np.arange(0, 32, bits)[:, None] & (1 << bits) - 1
    assert_equal(c, a.astype(np.float64) @ (fields.reshape(192, n) - 1))


@tegula.jit
def chained_with_branch(Q, K, V, O, trip_count, plain):
    rows, across = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    q = tl.load(Q + rows * 128 + across)
    total = tl.zeros((128, 128), tl.float32)
    for iteration in range(trip_count):
        at = (iteration * 128 + rows) * 128 + across
        scores = tl.dot(q, tl.load(K + at).T)
        if iteration >= plain:
            scores = tl.where(rows >= across, scores, 0.0)
        total = tl.dot(scores.to(q.dtype), tl.load(V + at), total)
    tl.store(O + rows * 128 + across, total)


@on_hopper
def test_a_dot_stays_in_flight_across_a_branch_that_only_computes(backend, rng):
    q, k, v = (
        make_random_integers(rng, (*trip_count, 128, 128), np.float16) for trip_count in ((), (5,), (5,))
    )
    out = make_poisoned_array((128, 128), np.float32)
    kernel = launch_specialized(backend, chained_with_branch, (1,), q, k, v, out, 5, 3)
    scores = q.astype(np.float64) @ k.swapaxes(1, 2)
    scores[3:] = np.tril(scores[3:])
    assert_equal(out, (scores @ v).sum(0))
    assert "wgmma.wait_group.sync.aligned 1" in kernel.asm["ptx"]


@tegula.jit
def wide_product(A, B, C, K, BM: tl.constexpr, BN: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        total += tl.dot(tl.load(A + rows * K + k[None, :]), tl.load(B + k[:, None] * BN + columns))
    tl.store(C + rows * BN + columns, total)


@on_hopper
@pytest.mark.parametrize(("m", "n", "dtype"), [(64, 256, np.float16), (256, 64, np.float32)])
def test_one_group_on_the_widest_instruction(backend, rng, m, n, dtype):
    programs = get_program_count(backend, 5)
    a, b = make_random_integers(rng, (programs * m, 160), dtype), make_random_integers(rng, (160, n), dtype)
    c = make_poisoned_array((programs * m, n), np.float32)
    launch_specialized(backend, wide_product, (programs,), a, b, c, 160, m, n, threads=128)
    assert_equal(c, a.astype(np.float64) @ b)


@tegula.jit
def held_past_a_return(A, B, C):
    own, rows, across = tl.program_id(0), tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    b = tl.load(B + tl.arange(0, 64)[:, None] * 64 + across)
    if own == 1:
        return
    total = tl.zeros((128, 64), tl.float32)
    for iteration in range(own):
        total += tl.dot(tl.load(A + (iteration * 128 + rows) * 64 + across), b)
    tl.store(C + (own * 128 + rows) * 64 + across, total)


@on_hopper
def test_a_buffer_whose_last_use_ends_the_program(backend, rng):
    a, b = (
        make_random_integers(rng, (2, 128, 64), np.float16),
        make_random_integers(rng, (64, 64), np.float16),
    )
    c = np.ones((3, 128, 64), np.float32)
    launch_specialized(backend, held_past_a_return, (3,), a, b, c)
    assert_equal(c, np.stack([np.zeros((128, 64)), np.ones((128, 64)), a.astype(np.float64).sum(0) @ b]))

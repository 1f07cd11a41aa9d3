"""Each form of loop, under each way of pipelining it, gives the same values."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers
from tiles import block, store_dense

import tegula
import tegula.language as tl

TILE_COUNT = 8
CONFIGS = {
    "cp.async": {"warp_specialize": 0, "tma_load": 0, "prefetch_loads": 0, "num_stages": 3},
    "prefetch": {"warp_specialize": 0, "tma_load": 0, "prefetch_loads": 1, "num_stages": 4},
    "tma": {"warp_specialize": 0, "tma_load": 1, "prefetch_loads": 1, "num_stages": 2},
    "one producer": {"warp_specialize": 1, "prefetch_loads": 1, "num_stages": 3, "overlap_mma": 1},
    "two producers": {"warp_specialize": 2, "prefetch_loads": 0, "num_stages": 2, "overlap_mma": 1},
}
every_config = pytest.mark.parametrize("config", CONFIGS)
on_hopper = pytest.mark.backends("sm_90", "gpu")


def launch(backend, kernel, config, *args, threads=128):
    return backend.launch(kernel, (1,), *args, kernel_config=CONFIGS[config] | {"threads": threads})


@pytest.fixture
def operands(rng):
    """Two stacks of tiles, and a result."""
    return *make_random_integers(rng, (2, TILE_COUNT, 64, 64), np.float16).copy(), make_poisoned_array(
        (64, 64), np.float32
    )


def multiply(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@tegula.jit
def load_tile(X, index):
    return tl.load(block(X + index * 4096, 64, 64))


@tegula.jit
def gather_and_scale(A, B, C, Rows, Scales, trip_count):
    """The rows of A need an index load and `cp.async`, and B can go through TMA."""
    index = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(trip_count):
        rows = tl.load(Rows + i * 64 + index)
        a = tl.load(A + rows[:, None] * 64 + index[None, :])
        acc = tl.dot(a, load_tile(B, i), acc * tl.load(Scales + i))
    store_dense(C, acc)


@on_hopper
@every_config
@pytest.mark.parametrize("trip_count", [0, 1, 2, 6])
def test_index_loads_and_scalar_loads(backend, rng, operands, config, trip_count):
    a, b, c = operands
    rows = rng.integers(0, TILE_COUNT * 64, (max(trip_count, 1), 64), np.int32)
    scales = make_random_integers(rng, max(trip_count, 1), np.float32, 2)
    kernel = launch(backend, gather_and_scale, config, a, b, c, rows, scales, trip_count)
    expected = np.zeros((64, 64))
    for i in range(trip_count):
        expected = expected * scales[i] + multiply(a.reshape(-1, 64)[rows[i]], b[i])
    assert_equal(c, expected)
    assert ("prefetched into registers" in kernel.explain()) == bool(CONFIGS[config]["prefetch_loads"])
    assert ("cp.async.bulk.tensor" in kernel.asm["ptx"]) == (config not in ("cp.async", "prefetch"))
    assert kernel.metadata.num_warps == 4 + 4 * CONFIGS[config]["warp_specialize"]


@tegula.jit
def nested_loops(A, B, C, outer_count):
    total = tl.zeros((64, 64), tl.float32)
    for i in range(outer_count):
        a, acc = load_tile(A, i), tl.zeros((64, 64), tl.float32)
        for j in range(i):
            acc = tl.dot(a, load_tile(B, j), acc)
        for j in range(i % 3):
            acc = tl.dot(load_tile(B, j), load_tile(A, j), acc)
        total = acc - total
    store_dense(C, total)


@on_hopper
@every_config
def test_nested_loops(backend, operands, config):
    a, b, c = operands
    launch(backend, nested_loops, config, a, b, c, 5)
    terms = (multiply(a[i], b[:i].sum(0)) + multiply(b[: i % 3], a[: i % 3]).sum(0) for i in range(5))
    assert_equal(c, sum((-1) ** i * term for i, term in enumerate(terms)))


@tegula.jit
def transposed_epilogue(A, B, C, trip_count):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(trip_count):
        acc += tl.dot(load_tile(A, i), load_tile(B, i)) * 2
    store_dense(C, tl.dot(acc.T.to(tl.float16), load_tile(B, 0)))


@on_hopper
def test_epilogue_does_not_overwrite_a_tma_channel(backend, operands):
    a, b, c = operands
    launch(backend, transposed_epilogue, "tma", a, b, c, 3)
    assert_equal(c, multiply(2 * multiply(a, b)[:3].sum(0).T, b[0]))


@tegula.jit
def while_loop(A, B, C, start, limit):
    acc, i = tl.zeros((64, 64), tl.float32), start
    while i < limit:
        acc = tl.dot(load_tile(A, i), load_tile(B, i), acc)
        i = 2 * i + 1
    store_dense(C, acc + i)


@every_config
@pytest.mark.backends("sm_80", "sm_90", "gpu")
@pytest.mark.parametrize(("limit", "indices"), [(0, []), (2, [0, 1]), (8, [0, 1, 3, 7])])
def test_while_loop(backend, operands, config, limit, indices):
    a, b, c = operands
    kernel = launch(backend, while_loop, config, a, b, c, 0, limit)
    assert_equal(c, multiply(a[indices], b[indices]).sum(0) + 2 ** len(indices) - 1)
    assert "cp.async" in kernel.asm["ptx"]


@tegula.jit
def flattened(A, B, C, trip_count, k_count, RESETS_FIRST: tl.constexpr):
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(trip_count):
        if RESETS_FIRST:
            acc = tl.where(i % k_count == 0, 0.0, acc)
        acc = tl.dot(load_tile(A, i), load_tile(B, i), acc)
        if i % k_count == k_count - 1:
            store_dense(C + i // k_count * 4096, acc)
            if not RESETS_FIRST:
                acc = tl.zeros((64, 64), tl.float32)


@on_hopper
@pytest.mark.parametrize("config", ["cp.async", "tma", "one producer"])
@pytest.mark.parametrize(("resets_first", "k_count"), [(False, 2), (False, 4), (True, 2)])
def test_flattened_loop_resets_its_accumulator(backend, operands, config, resets_first, k_count):
    (a, b, _), c = operands, make_poisoned_array((TILE_COUNT // k_count, 64, 64), np.float32)
    kernel = launch(backend, flattened, config, a, b, c, TILE_COUNT, k_count, resets_first)
    assert_equal(c, multiply(a, b).reshape(-1, k_count, 64, 64).sum(1))
    if not resets_first:
        assert "wgmma.wait_group.sync.aligned 1" in kernel.asm["ptx"]
    assert not kernel.warnings()


@tegula.jit
def unrolled_chain(A, B, C, STEP_COUNT: tl.constexpr):
    acc = tl.zeros((64, 64), tl.float32)
    for i in tl.static_range(STEP_COUNT):
        acc = tl.dot(load_tile(A, i), load_tile(B, i), acc)
    store_dense(C, acc)


@pytest.mark.backends("sm_80", "sm_90", "gpu")
@pytest.mark.parametrize(("step_count", "stage_count"), [(3, 2), (3, 8), (7, 3)])
def test_unrolled_chain(backend, operands, step_count, stage_count):
    a, b, c = operands
    kernel = backend.launch(
        unrolled_chain, (1,), a, b, c, step_count, kernel_config={"num_stages": stage_count}
    )
    assert_equal(c, multiply(a, b)[:step_count].sum(0))
    assert f"{min(step_count, stage_count) - 1} steps early" in kernel.explain()


@tegula.jit
def advance_in_branch(A, B, C, Marks, trip_count):
    """The branch that moves the address also stores, and only the former may run early."""
    acc, index = tl.zeros((64, 64), tl.float32), 0
    for i in range(trip_count):
        if i % 2 == 1:
            tl.store(Marks + i, index)
            index += 3
        acc = tl.dot(load_tile(A, index), load_tile(B, i), acc)
    store_dense(C, acc)


@on_hopper
@every_config
def test_address_from_a_branch_with_a_store(backend, operands, config):
    (a, b, c), marks = operands, np.full(TILE_COUNT, -1, np.int32)
    launch(backend, advance_in_branch, config, a, b, c, marks, 4)
    assert_equal(c, multiply(a[[0, 3, 3, 6]], b[:4]).sum(0))
    assert_equal(marks, [-1, 0, -1, 3, -1, -1, -1, -1])


@tegula.jit
def three_dots(A, B, C, trip_count):
    first, second = load_tile(A, 0), load_tile(A, 1)
    acc = tl.zeros((64, 64), tl.float32)
    for i in range(trip_count):
        scores = tl.dot(first, load_tile(B, i)) * tl.dot(second, load_tile(A, i))
        acc = tl.dot(tl.clamp(scores, -2.0, 2.0).to(tl.float16), load_tile(B, 7 - i), acc)
    store_dense(C, acc)


@on_hopper
@pytest.mark.parametrize("trip_count", [0, 1, 5])
def test_last_of_three_dots_is_delayed(backend, operands, trip_count):
    a, b, c = operands
    kernel = launch(backend, three_dots, "one producer", a, b, c, trip_count)
    scores = np.clip(multiply(a[0], b) * multiply(a[1], a), -2, 2)
    assert_equal(c, multiply(scores, b[::-1])[:trip_count].sum(0))
    assert trip_count < 2 or "delayed by one iteration" in kernel.explain()


@tegula.jit
def recurrence(X, Gates, Y, length):
    index, state = tl.arange(0, 64), tl.zeros((64,), tl.float32)
    for i in range(length):
        state = state * tl.load(Gates + i) + tl.load(X + i * 65 + index)
        tl.store(Y + i * 64 + index, state)


@pytest.mark.backends("sm_80", "sm_90", "gpu")
@pytest.mark.parametrize("length", [2, 9])
def test_recurrence_prefetches_unaligned_loads(backend, rng, length):
    x, gates = (
        make_random_integers(rng, (length, 65), np.float16),
        make_random_integers(rng, length, np.float32, 2),
    )
    y, state = make_poisoned_array((length, 64), np.float32), np.zeros(64)
    kernel = launch(backend, recurrence, "prefetch", x, gates, y, length, threads=32)
    assert_equal(y, [state := state * gate + row[:64] for gate, row in zip(gates, x, strict=True)])
    assert "prefetched into registers" in kernel.explain()

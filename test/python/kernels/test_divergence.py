"""Control flow on values that threads could disagree about: polled memory and the thread index."""

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl

# The executor has no threads, and does not run inline PTX.
with_threads = pytest.mark.backends("sm_89", "sm_90", "gpu", "gpu_as_80")
with_warp_counts = pytest.mark.parametrize("warp_count", [1, 4])
MAX_POLLS = tl.constexpr(1 << 16)


@pytest.fixture(params=range(3))
def interleaving(request, monkeypatch):
    monkeypatch.setenv("TEGULA_SIMULATE_SEED", str(request.param))


@tegula.jit
def get_thread_index():
    return tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)


@tegula.jit
def store_per_thread(pointer, value):
    tl.inline_asm_elementwise(
        "st.global.b32 [$1], $2; mov.u32 $0, 0;", "=r,l,r", [pointer, value], tl.int32, False, 1
    )


@tegula.jit
def load_acquire(pointer):
    return tl.inline_asm_elementwise(
        "ld.acquire.gpu.global.b32 $0, [$1];", "=r,l", [pointer], tl.int32, False, 1
    )


@tegula.jit
def count_arrivals(Flags, POLL: tl.constexpr):
    if POLL == "scalar":
        return tl.load(Flags + 4, volatile=True)
    elif POLL == "tile":
        return tl.sum(tl.load(Flags + tl.arange(0, 4), volatile=True))
    else:
        return load_acquire(Flags + 4)


@tegula.jit
def sum_after_grid_barrier(Flags, X, Y, Scratch, POLL: tl.constexpr):
    """Each poll reverses a tile in place and reduces it, which takes barriers."""
    program, index = tl.program_id(0), tl.arange(0, 256)
    tl.store(X + program * 256 + index, program)
    tl.atomic_xchg(Flags + program, 1, sem="release")
    tl.atomic_add(Flags + 4, 1, sem="release")
    poll_count, largest = 0, 255
    while (count_arrivals(Flags, POLL) < 4) & (poll_count < MAX_POLLS):
        row = tl.load(Scratch + program * 256 + 255 - index)
        largest = tl.max(row)
        if POLL != "ptx":
            tl.store(Scratch + program * 256 + index, row)
        poll_count += 1
    tl.atomic_add(Flags + (program + 1) % 4, 0, sem="acquire")
    tl.store(Y + program, tl.sum(tl.load(X + (program + 1) % 4 * 256 + index)) + largest)


@with_threads
@pytest.mark.usefixtures("interleaving")
@pytest.mark.parametrize("poll", ["scalar", "tile", "ptx"])
def test_polling_loop_with_barriers(backend, poll):
    y, scratch = make_poisoned_array(4, np.int32), np.tile(np.arange(256, dtype=np.int32), (4, 1))
    flags, x = np.zeros(5, np.int32), np.zeros(1024, np.int32)
    backend.launch(sum_after_grid_barrier, (4,), flags, x, y, scratch, poll)
    assert_equal(y, np.array([256, 512, 768, 0]) + 255)
    assert_equal(np.sort(scratch), np.arange(256))


@tegula.jit
def record_racing_counter(Counter, X, Seen, Sums, BRANCH: tl.constexpr, BLOCK: tl.constexpr):
    program, index = tl.program_id(0), tl.arange(0, BLOCK)
    count = tl.load(Counter)
    tl.store(Seen + program * BLOCK + index, count)
    if BRANCH and count % 2 == 0:
        tl.store(Sums + program, tl.sum(tl.load(X + index)))
    tl.atomic_add(Counter, 1, sem="relaxed")


@with_threads
@pytest.mark.usefixtures("interleaving")
@pytest.mark.parametrize(
    ("branch", "program_count", "block_size"),
    [(False, 24, 1024), (True, 24, 1024), (True, 5000, 8)],
    ids=["straight", "branch", "packed"],
)
def test_plain_load_that_races_has_one_value(backend, monkeypatch, branch, program_count, block_size):
    monkeypatch.setenv("TEGULA_SIMULATE_RACES", "none")
    counter, x = np.zeros(1, np.int32), np.ones(block_size, np.int32)
    seen, sums = make_poisoned_array((program_count, block_size), np.int32), np.zeros(program_count, np.int32)
    backend.launch(record_racing_counter, (program_count,), counter, x, seen, sums, branch, block_size)
    assert_equal(counter, program_count)
    assert_equal(seen, seen[:, :1])
    assert_equal(sums, np.where(seen[:, 0] % 2 == 0, block_size * branch, 0))


@tegula.jit
def swap_twice_on_one_thread(Flag):
    tl.store(Flag, 0)
    if get_thread_index() < 1:
        tl.inline_asm_elementwise(
            "atom.global.sys.cas.b32 $0, [$1], 0, 1;", "=r,l", [Flag], tl.int32, False, 1
        )
        tl.inline_asm_elementwise(
            "atom.global.sys.cas.b32 $0, [$1], 1, 2;", "=r,l", [Flag], tl.int32, False, 1
        )
    tl.store(Flag + 1, tl.load(Flag))


@with_threads
def test_inline_ptx_on_one_thread_is_ordered_with_the_rest(backend):
    flag = make_poisoned_array(2, np.int32)
    backend.launch(swap_twice_on_one_thread, (1,), flag)
    assert_equal(flag, 2)


@tegula.jit
def wait_for_another_warp(Flag, Y):
    if get_thread_index() == 0:
        poll_count = 0
        while (load_acquire(Flag) == 0) & (poll_count < MAX_POLLS):
            poll_count += 1
        tl.store(Y, load_acquire(Flag))
    elif get_thread_index() == 64:
        tl.inline_asm_elementwise("atom.global.exch.b32 $0, [$1], 7;", "=r,l", [Flag], tl.int32, False, 1)


@with_threads
def test_sides_of_a_divergent_branch_run_concurrently(backend):
    y = make_poisoned_array(1, np.int32)
    backend.launch(wait_for_another_warp, (1,), np.zeros(1, np.int32), y)
    assert_equal(y, 7)


@tegula.jit
def reduce_in_divergent_branch(X, Y, Counter):
    thread, index = get_thread_index(), tl.arange(0, 1024)
    if thread % 3 == 0:
        result = tl.sum(tl.load(X + index)) + tl.atomic_add(Counter, 1)
    else:
        result = tl.max(tl.cumsum(tl.load(X + index), 0))
        if thread > 20:
            result = tl.min(tl.load(X + index)) + tl.load(X + thread - 21)
    store_per_thread(Y + thread, result)


@with_threads
@with_warp_counts
def test_collectives_in_a_divergent_branch(backend, rng, warp_count):
    x, y = make_random_integers(rng, 1024, np.int32, 99), make_poisoned_array(32 * warp_count, np.int32)
    counter, thread = np.full(1, 1000, np.int32), np.arange(32 * warp_count)
    backend.launch(reduce_in_divergent_branch, (1,), x, y, counter, num_warps=warp_count)
    otherwise = np.where(thread > 20, x.min() + x[thread - 21], x.cumsum().max())
    assert_equal(y, np.where(thread % 3 == 0, x.sum() + 1000, otherwise))
    assert_equal(counter, 1001)


@tegula.jit
def reduce_in_divergent_loop(X, Y, LOOP: tl.constexpr):
    thread, index = get_thread_index(), tl.arange(0, 512)
    total = 0
    if LOOP == "for":
        for row in range(thread % 5):
            total += tl.sum(tl.load(X + row * 512 + index))
    elif LOOP == "while":
        row = 0
        while row < thread % 5:
            total += tl.sum(tl.load(X + row * 512 + index))
            row += 1
    else:
        for row in range(4):
            if row == thread % 5:
                break
            total += tl.sum(tl.load(X + row * 512 + index))
    store_per_thread(Y + thread, total)


@with_threads
@with_warp_counts
@pytest.mark.parametrize("loop", ["for", "while", "break"])
def test_collectives_in_a_divergent_loop(backend, rng, warp_count, loop):
    x, y = make_random_integers(rng, (4, 512), np.int32, 99), make_poisoned_array(32 * warp_count, np.int32)
    backend.launch(reduce_in_divergent_loop, (1,), x, y, loop, num_warps=warp_count)
    assert_equal(y, np.append(0, x.sum(1).cumsum())[np.arange(32 * warp_count) % 5])


@tegula.jit
def reload_in_divergent_branch(Scratch, Y):
    thread = get_thread_index()
    if thread >= 70:
        return
    tl.store(Scratch, 5)
    tl.debug_barrier()
    tl.store(Scratch, tl.load(Scratch) + 1)
    store_per_thread(Y + thread, tl.load(Scratch))


@with_threads
@pytest.mark.usefixtures("interleaving")
def test_divergent_branch_runs_in_order(backend):
    y = make_poisoned_array(128, np.int32)
    backend.launch(reload_in_divergent_branch, (1,), np.zeros(1, np.int32), y)
    assert_equal(y, np.where(np.arange(128) < 70, 6, -1))


@tegula.jit
def multiply_in_divergent_loop(A, B, Y):
    thread, index = get_thread_index(), tl.arange(0, 64)
    square, total = index[:, None] * 64 + index[None, :], 0
    for step in range(thread % 4):
        product = tl.dot(tl.load(A + step * 4096 + square), tl.load(B + square))
        total += tl.sum(product).to(tl.int32)
    store_per_thread(Y + thread, total)


@with_threads
def test_dot_in_a_divergent_loop(backend, rng):
    a, b = make_random_integers(rng, (3, 64, 64), np.float16), make_random_integers(rng, (64, 64), np.float16)
    y = make_poisoned_array(128, np.int32)
    backend.launch(multiply_in_divergent_loop, (1,), a, b, y)
    sums = (a.astype(np.int64) @ b.astype(np.int64)).sum((1, 2))
    assert_equal(y, np.append(0, sums.cumsum())[np.arange(128) % 4])


@tegula.jit
def store_racing_value(X, Y):
    tl.store(Y + tl.program_id(0) * 1024 + tl.arange(0, 1024), tl.load(X))
    tl.store(X, tl.program_id(0) + 1)


@pytest.mark.backends("sm_89")
def test_uniformity_check_reports_threads_that_disagree(backend, monkeypatch):
    """A plain load that races with a plain store is the one value that is wrongly taken as uniform."""
    monkeypatch.setenv("TEGULA_SIMULATE_RACES", "none")
    x, y = np.zeros(1, np.int32), np.zeros(200 * 1024, np.int32)
    with pytest.raises(tegula.errors.DeviceAssertionError, match="threads disagree"):
        backend.launch(store_racing_value, (200,), x, y, kernel_config={"threads": 128})


@tegula.jit
def read_after_volatile_polling(Counter, X, Y):
    program, index, poll_count = tl.program_id(0), tl.arange(0, 1024), 0
    tl.store(X + program * 1024 + index, program)
    tl.atomic_add(Counter, 1, sem="release")
    while (tl.load(Counter, volatile=True) < 4) & (poll_count < MAX_POLLS):
        poll_count += 1
    tl.store(Y + program, tl.sum(tl.load(X + (program + 1) % 4 * 1024 + index)))


@with_threads
@pytest.mark.usefixtures("interleaving")
def test_volatile_polling_orders_later_loads(backend):
    y = np.zeros(4, np.int32)
    backend.launch(read_after_volatile_polling, (4,), np.zeros(1, np.int32), np.zeros(4096, np.int32), y)
    assert_equal(y, [1024, 2048, 3072, 0])

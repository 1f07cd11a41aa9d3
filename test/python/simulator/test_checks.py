"""Each rule that the simulator enforces, as a right program and the same program with one line cut."""

import re

import numpy as np
import pytest
from harness import assert_equal
from simulator.programs import PROGRAMS, needed_lines
from simulator.snippets import SEEDS, TensorMap, aligned, per_thread, run, wait

from tegula.errors import DeadlockError, ExecutionError, OutOfBounds, RaceError


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_right_program_passes_at_every_seed(program):
    for seed in SEEDS:
        assert_equal(program.run(program.body, seed=seed), program.expected)


@pytest.mark.parametrize(
    ("program", "line", "report"),
    [pytest.param(p, *cut, id=f"{p.name}-{cut[0]}") for p in PROGRAMS for cut in needed_lines(p.body)],
)
def test_cut_line_is_reported_at_every_seed(program, line, report):
    lines = program.body.splitlines()
    del lines[line]
    for seed in SEEDS:
        with pytest.raises((RaceError, DeadlockError), match=report):
            program.run("\n".join(lines), seed=seed)


def test_race_names_both_source_lines():
    body = """
        .loc 1 10 0
        @first st.shared.b32 [smem+8], 1;
        .loc 1 20 0
        setp.eq.u32 p0, tid, 32; @p0 ld.shared.b8 r0, [smem+11];"""
    with pytest.raises(RaceError, match="shared memory at byte") as error:
        run(body, threads=64)
    assert re.search(r"`st.shared.b32` at kernel.py:10 \(PTX line \d+\), warp 0", str(error.value))
    assert re.search(r"`ld.shared.b8` at kernel.py:20 \(PTX line \d+\), warp 1", str(error.value))


@pytest.mark.parametrize(
    "body",
    [
        "st.shared.b32 [smem], 7;",
        "add.u32 r0, smem, tid; st.shared.b8 [r0], tid; ld.shared.b8 r1, [r0];",
        "red.global.add.u32 [arg0], 1; ld.volatile.global.b32 r0, [arg0];",
    ],
    ids=["one value", "adjacent bytes", "atomics"],
)
def test_not_a_race(body):
    assert run(body, np.zeros(1, np.int32), threads=64)["instructions"] > 0


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("ld.global.b32 r0, [arg0+64];", OutOfBounds, "byte 64 of the 64 that belong to argument 0"),
        ("st.global.b32 [arg0+-4], 1;", OutOfBounds, "byte -4 of the 64 that belong to argument 0"),
        ("ld.shared.b32 r0, [smem+32768];", OutOfBounds, "shared memory at byte 32768 of 32768"),
        ("ld.shared.b32 r0, [smem+-4];", OutOfBounds, "shared memory at byte -4"),
        ("ld.global.v4.b32 {r0, r1, r2, r3}, [arg0+8];", ExecutionError, "must be a multiple of 16"),
        ("st.shared.b32 [smem], tid;", RaceError, "race on shared memory"),
        ("red.global.add.u32 [arg0], 1; ld.global.b32 r0, [arg0];", RaceError, "race on global memory"),
        ("st.global.b32 [arg0], 1; bar.sync 0; ld.global.nc.b32 r0, [arg0];", RaceError, "read-only cache"),
        ("bar.sync warp, 64;", DeadlockError, "warp 1 of block .* waits for a barrier"),
        ("@first bra apart; bar.sync 0; ret; apart: bar.sync 0;", DeadlockError, "waits for the other lanes"),
        ("spin: ld.volatile.global.b32 r0, [arg0]; bra spin;", DeadlockError, "nothing changes"),
        ("mbarrier.arrive.shared.b64 _, [smem];", RaceError, "not initialized"),
        ("setmaxnreg.inc.sync.aligned.u32 72;", DeadlockError, "waits for registers"),
        (
            f"@first mbarrier.init.shared.b64 [smem], 1; bar.sync 0; st.shared.b32 [smem], 0; bar.sync 0; "
            f"{wait('smem', 1)}",
            RaceError,
            "overwritten",
        ),
    ],
)
def test_fault(body, error, message):
    with pytest.raises(error, match=message):
        run(body, aligned(np.zeros(16, np.int32)), threads=64, attributes=".maxnreg 64")


@pytest.mark.parametrize(
    ("columns", "box", "swizzle", "corner", "message"),
    [
        (12, (8, 8), 0, "0, 0", "strides that are multiples of 16"),
        (64, (8, 4), 0, "0, 0", "rows that are multiples of 16"),
        (64, (8, 64), 64, "0, 0", "as wide as its swizzle"),
        (64, (257, 8), 0, "0, 0", "box dimensions from 1 to 256"),
        (64, (8, 8), 0, "4, 0", "starts at element 4"),
        (64, (8, 8), 0, "0, -1", "negative coordinate"),
    ],
)
def test_tensor_map_limits(columns, box, swizzle, corner, message):
    store = f"@first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [arg0, {{{corner}}}], [smem];"
    with pytest.raises(ExecutionError, match=message):
        run(store, TensorMap(aligned(np.zeros((8, columns), np.float16)), box, swizzle))


def test_tensor_store_writes_whole_chunks_as_the_h100_does():
    out = aligned(np.zeros((2, 16), np.int32))
    body = """
        @first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [arg0, {0, 0}], [smem];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    run(body, TensorMap(out[:, :5], (2, 16)))
    assert_equal(out, [-1] * 8 + [0] * 8)


def test_lanes_at_one_wait_go_on_separately():
    body = f"""
        @first mbarrier.init.shared.b64 [smem], 1; bar.sync 0; selp.u32 r1, 1, 0, first;
        {wait("smem", "r1")} @first mbarrier.arrive.shared.b64 _, [smem]; mov.u32 r0, 1;"""
    assert_equal(per_thread(body), 1)


def test_shared_addresses_hold_the_rank_as_on_the_h100():
    out = np.zeros(2, np.int32)
    run("mad.wide.u32 d0, block, 4, arg0; st.global.b32 [d0], smem;", out, blocks=2, cluster=2)
    assert_equal(out, [1024, 1024 + 2**24])


def test_seed_decides_the_order_of_warps():
    body = "@first st.shared.b32 [smem], 0; bar.sync 0; atom.shared.add.u32 r0, [smem], 1;"
    orders = [tuple(per_thread(body, threads=128, seed=seed)) for seed in (0, 0, 1, 2, 3)]
    assert orders[0] == orders[1]
    assert len(set(orders)) > 2


def test_seed_decides_when_a_copy_lands():
    body = "@first cp.async.ca.shared.global [smem], [arg0], 4; bar.sync 0; ld.shared.b32 r0, [smem];"
    seen = {per_thread(body, threads=64, seed=seed, races="none")[63] for seed in range(20)}
    assert {0, 2**32 - 1} <= seen


def test_blocks_are_let_in_while_a_grid_barrier_waits():
    counter = np.zeros(1, np.int32)
    body = """
        @!first bra done; red.global.add.u32 [arg0], 1;
        spin: ld.acquire.gpu.global.b32 r0, [arg0]; setp.lt.u32 p0, r0, 40; @p0 bra spin;
        done: bar.sync 0;"""
    run(body, counter, blocks=40, threads=64)
    assert counter[0] == 40


@pytest.mark.parametrize(("stride", "sectors"), [(0, 1), (4, 4), (8, 8), (32, 32), (64, 32)])
def test_sectors(stride, sectors):
    body = f"mad.wide.u32 d0, tid, {stride}, arg0; ld.global.b32 r0, [d0];"
    counters = run(body, aligned(np.zeros(512, np.int32)))
    assert (counters["global_requests"], counters["global_sectors"]) == (1, sectors)
    assert counters["global_bytes"] == (128 if stride else 4)


@pytest.mark.parametrize(
    ("access", "stride", "conflicts"),
    [
        ("ld.shared.b32 r1", 0, 0),
        ("ld.shared.b16 h1", 2, 0),
        ("ld.shared.b32 r1", 4, 0),
        ("ld.shared.b32 r1", 8, 1),
        ("ld.shared.b32 r1", 128, 31),
        ("ld.shared.b32 r1", 132, 0),
        ("ld.shared.b64 d1", 8, 0),
        ("ld.shared.b64 d1", 16, 2),
        ("ld.shared.v4.b32 {r1, r2, r3, r4}", 16, 0),
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r1, r2}", 128, 14),
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r1, r2}", 144, 0),
    ],
)
def test_bank_conflicts(access, stride, conflicts):
    counters = run(f"mad.lo.u32 r0, tid, {stride}, smem; {access}, [r0];")
    assert (counters["shared_requests"], counters["bank_conflicts"]) == (1, conflicts)

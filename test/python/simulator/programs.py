"""Small programs that use each way to synchronise. A line that ends in `//! text` is needed: without it, the
simulator must give a report that matches the text."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from simulator.snippets import TensorMap, aligned, launch, module, wait

THREADS = np.arange(128, dtype=np.int32)


@dataclass
class Program:
    name: str
    body: str
    expected: np.ndarray
    inputs: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    as_output: Callable = lambda array: array

    def run(self, body, edit=lambda ptx: ptx, **options):
        """The output is `arg0`, and the inputs follow."""
        out = aligned(np.zeros_like(self.expected))
        arguments = [self.as_output(out), *map(copy_of, self.inputs)]
        launch(edit(module(body, arguments)), *arguments, **{"threads": 128, **self.options, **options})
        return out


def copy_of(value):
    return replace(value, array=aligned(value.array)) if isinstance(value, TensorMap) else aligned(value)


def needed_lines(body):
    return [(i, line.split("//! ")[1]) for i, line in enumerate(body.splitlines()) if "//! " in line]


SLOTS = "mad.lo.u32 r1, tid, 4, smem; mad.wide.u32 d1, tid, 4, arg0;"
LOAD_BOX = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"

exchange = Program(
    "exchange",
    f"""{SLOTS}
    st.shared.b32 [r1], tid;
    bar.sync 0; //! race on shared
    xor.b32 r2, r1, 128; ld.shared.b32 r0, [r2];
    bar.sync 0; //! race on shared
    st.shared.b32 [r1], r0;
    bar.warp.sync -1; //! race on shared
    xor.b32 r2, r1, 4; ld.shared.b32 r0, [r2]; st.global.b32 [d1], r0;""",
    THREADS ^ 33,
)

through_global = Program(
    "through_global",
    f"""{SLOTS}
    st.global.b32 [d1], tid;
    bar.sync 0; //! race on global
    xor.b64 d2, d1, 4; ld.global.b32 r0, [d2];
    bar.warp.sync -1; //! race on global
    st.global.b32 [d1], r0;""",
    THREADS ^ 1,
)

arrive_and_wait = Program(
    "arrive_and_wait",
    f"""{SLOTS} setp.lt.u32 p0, tid, 64;
    @p0 st.shared.b32 [r1], tid;
    @p0 bar.arrive 1, 128; //! waits for a barrier
    @p0 ret;
    bar.sync 1, 128; //! race on shared
    ld.shared.b32 r0, [r1+-256]; st.global.b32 [d1], r0;""",
    np.maximum(THREADS - 64, 0),
)

copy_groups = Program(
    "copy_groups",
    f"""{SLOTS} mad.wide.u32 d2, tid, 4, arg1; selp.u32 r3, 0, 4, first;
    cp.async.ca.shared.global [r1], [d2], 4, r3;
    cp.async.commit_group; //! race on shared
    cp.async.ca.shared.global [r1+512], [d2], 4;
    cp.async.commit_group; //! race on shared
    cp.async.wait_group 1; //! race on shared
    bar.sync 0; //! race on shared
    xor.b32 r2, r1, 128; ld.shared.b32 r0, [r2];
    cp.async.wait_all; //! race on shared
    ld.shared.b32 r4, [r1+512]; add.s32 r0, r0, r4; st.global.b32 [d1], r0;""",
    np.where(THREADS == 32, 0, (THREADS ^ 32) + 1) + THREADS + 1,
    [THREADS + 1],
)

copy_arrival = Program(
    "copy_arrival",
    f"""{SLOTS} mad.wide.u32 d2, tid, 4, arg1;
    @first mbarrier.init.shared.b64 [smem+512], 128;
    bar.sync 0; //! race on shared|not initialized
    cp.async.ca.shared.global [r1], [d2], 4;
    cp.async.mbarrier.arrive.noinc.shared.b64 [smem+512]; //! waits for an mbarrier
    {wait("smem+512", 0)} //! race on shared
    xor.b32 r2, r1, 128; ld.shared.b32 r0, [r2]; st.global.b32 [d1], r0;""",
    THREADS ^ 32,
    [THREADS],
)

# Thread 0 fills a ring of two rows, and the other three warps sum them. The last row is outside the tensor.
ROWS = aligned(np.arange(5 * 96, dtype=np.int32).reshape(5, 96))
ring = Program(
    "ring",
    f"""{SLOTS} mov.u32 r0, 0; mov.u32 r2, 0; setp.eq.u32 p1, warp, 0;
    @first mbarrier.init.shared.b64 [smem+1008], 1; @first mbarrier.init.shared.b64 [smem+496], 1;
    @first mbarrier.init.shared.b64 [smem+1016], 96; @first mbarrier.init.shared.b64 [smem+504], 96;
    bar.sync 0; //! race on shared|not initialized
    step: and.b32 r3, r2, 1; mad.lo.u32 r4, r3, 512, smem; bfe.u32 r5, r2, 1, 1;
    @!p1 bra consume; @!first ret; xor.b32 r5, r5, 1;
    {wait("r4+504", "r5")} //! race on shared|more arrivals|phase ends
    mbarrier.arrive.expect_tx.shared.b64 _, [r4+496], 384; //! deadlock
    {LOAD_BOX} [r4], [arg1, {{0, r2}}], [r4+496]; bra next;
    consume:
    {wait("r4+496", "r5")} //! race on shared|more arrivals|deadlock
    mad.lo.u32 r6, tid, 4, r4; ld.shared.b32 r7, [r6+-128]; add.s32 r0, r0, r7;
    mbarrier.arrive.shared.b64 _, [r4+504]; //! deadlock
    next: add.u32 r2, r2, 1; setp.lt.u32 p0, r2, 6; @p0 bra step;
    st.global.b32 [d1], r0;""",
    np.pad(ROWS.sum(0, dtype=np.int32), (32, 0)),
    [TensorMap(ROWS, (1, 96))],
)

# The box has 16 rows, of which the tensor has 12. Under the 32-byte swizzle, rows 4 to 7 swap their halves.
box_store = Program(
    "box_store",
    f"""{SLOTS} st.shared.b32 [r1], tid;
    fence.proxy.async.shared::cta; //! missing proxy fence
    bar.sync 0; //! race on shared
    @first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [arg0, {{0, 0}}], [smem];
    @first cp.async.bulk.commit_group; //! race on shared|exits while
    @first cp.async.bulk.wait_group.read 0; //! race on shared|exits while
    bar.sync 0; //! race on shared
    st.shared.b32 [r1], -1;""",
    (THREADS ^ (THREADS >> 3 & 4))[:96].reshape(12, 8),
    as_output=lambda out: TensorMap(out, (16, 8), swizzle=32),
)

# B is all ones, so each result sums a row of A: sixteen ones from shared memory, then twos from registers.
WGMMA = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {r10, r11, r12, r13},"
products = Program(
    "products",
    f"""{SLOTS} mad.lo.u32 r2, tid, 16, smem; mov.b32 r3, 0x3c003c00; mov.b32 r4, 0x40004000;
    st.shared.v4.b32 [r2], {{r3, r3, r3, r3}};
    bar.sync 0; //! race on shared|missing proxy fence
    fence.proxy.async; //! missing proxy fence
    shr.u32 r5, smem, 4; cvt.u64.u32 d2, r5; or.b64 d2, d2, 0x1000080000;
    wgmma.fence.sync.aligned; //! no wgmma.fence
    {WGMMA} d2, d2, 0, 1, 1, 0, 0;
    {WGMMA} {{r4, r4, r4, r4}}, d2, 1, 1, 1, 0;
    wgmma.commit_group.sync.aligned; //! while a pending WGMMA
    mov.b32 r0, r10;
    wgmma.wait_group.sync.aligned 0; //! while a pending WGMMA
    mov.b32 r4, 0; st.shared.b32 [r2], r4; cvt.rni.s32.f32 r0, r0; st.global.b32 [d1], r0;""",
    np.full(128, 48, np.int32),
)

CLUSTER_BARRIER = "barrier.cluster.arrive; barrier.cluster.wait;"
PAIR = {"blocks": 2, "cluster": 2, "threads": 64}
PEER = "mad.wide.u32 d1, block, 256, d1; xor.b32 r2, block, 1; mapa.shared::cluster.u32 r3, r1, r2;"

peer_load = Program(
    "peer_load",
    f"""{SLOTS} {PEER} mad.lo.u32 r0, block, 64, tid; st.shared.b32 [r1], r0;
    {CLUSTER_BARRIER} //! race on shared
    ld.shared::cluster.b32 r0, [r3]; st.global.b32 [d1], r0;
    {CLUSTER_BARRIER}""",
    THREADS ^ 64,
    options=PAIR,
)

peer_store = Program(
    "peer_store",
    f"""{SLOTS} {PEER} mad.lo.u32 r0, block, 64, tid; mapa.shared::cluster.u32 r4, smem, r2;
    @first mbarrier.init.shared.b64 [smem+512], 1; fence.mbarrier_init.release.cluster; {CLUSTER_BARRIER}
    @first mbarrier.arrive.expect_tx.shared.b64 _, [smem+512], 256; //! waits for an mbarrier
    st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [r3], r0, [r4+512];
    {wait("smem+512", 0)} //! race on shared|has exited
    ld.shared.b32 r0, [r1]; st.global.b32 [d1], r0;""",
    THREADS ^ 64,
    options=PAIR,
)

multicast = Program(
    "multicast",
    f"""{SLOTS} {PEER} mad.lo.u32 r4, block, 128, smem;
    @first mbarrier.init.shared.b64 [smem+512], 1; {CLUSTER_BARRIER}
    @first mbarrier.arrive.expect_tx.shared.b64 _, [smem+512], 256; //! waits for an mbarrier
    @first {LOAD_BOX}.multicast::cluster [r4], [arg1, {{0, block}}], [smem+512], 3;
    {wait("smem+512", 0)} //! race on shared|has exited
    ld.shared.b32 r0, [r1]; st.global.b32 [d1], r0;""",
    np.tile(ROWS[:2, :32].ravel(), 2),
    [TensorMap(ROWS, (1, 32))],
    PAIR,
)

# Block 0 stores and raises a flag, in the last word. Block 1 waits for the flag, and stores after it.
hand_over = Program(
    "hand_over",
    f"""{SLOTS} setp.eq.u32 p0, block, 1; @p0 bra receive;
    st.global.b32 [d1], tid;
    bar.sync 0; //! race on global
    @first fence.acq_rel.gpu; //! race on global
    @first st.relaxed.gpu.global.b32 [arg0+512], 1; //! nothing changes
    ret;
    receive: @!first bra idle;
    spin: atom.relaxed.gpu.global.or.b32 r0, [arg0+512], 0; setp.eq.u32 p1, r0, 0; @p1 bra spin;
    fence.acq_rel.gpu; //! race on global
    idle:
    bar.sync 0; //! race on global
    ld.global.b32 r0, [d1]; add.s32 r0, r0, 1; st.global.b32 [d1], r0;""",
    np.append(THREADS + 1, np.int32(1)),
    options={"blocks": 2},
)

PROGRAMS = [value for value in globals().values() if isinstance(value, Program)]

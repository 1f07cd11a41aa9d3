"""What single instructions compute, at the edges of their definitions."""

import numpy as np
import pytest
from harness import assert_equal, bfloat16, float8e4, float8e5
from simulator.snippets import per_thread, run

from tegula.errors import DeviceAssertionError, ExecutionError

LANES = np.arange(32)
ONE, TWO, NAN, INFINITY = "0f3F800000", "0f40000000", "0f7FC00000", "0f7F800000"


VALUES = [
    ("div.s32 r0, -7, 2;", -3),
    ("rem.s32 r0, -7, 2;", -1),
    ("div.s32 r0, -2147483648, -1;", -(2**31)),
    ("div.u32 r0, -2, 2;", 2**31 - 1),
    ("mul.hi.s32 r0, -2, 3;", -1),
    ("mul.hi.u32 r0, -2, 3;", 2),
    ("mul.hi.u64 d0, -1, 6; cvt.u32.u64 r0, d0;", 5),
    ("mad.wide.s32 d0, -1, 4, 0; mov.b64 {r1, r0}, d0;", -1),
    ("mul24.lo.s32 r0, 0xffffff, 3;", -3),
    ("add.cc.u32 r1, -1, 2; addc.u32 r0, r1, 10;", 12),
    ("sub.cc.u32 r1, 1, 2; subc.u32 r0, 10, 0;", 9),
    ("add.s16x2 r0, 0x0001ffff, 0x00010001;", 0x00020000),
    ("min.s32 r0, -1, 1;", -1),
    ("min.u32 r0, -1, 1;", 1),
    ("shl.b32 r0, 1, 32;", 0),
    ("shr.s32 r0, -8, 99;", -1),
    ("shr.u32 r0, -8, 30;", 3),
    ("shf.l.wrap.b32 r0, 0x80000000, 1, 33;", 3),
    ("shf.r.clamp.b32 r0, 5, 7, 40;", 7),
    ("bfe.s32 r0, 0x0f00, 8, 4;", -1),
    ("bfe.u32 r0, 0xf0000000, 28, 8;", 15),
    ("bfe.u64 d0, 6, 1, 256; cvt.u32.u64 r0, d0;", 3),
    (f"div.approx.f32 r0, {TWO}, 0f7F000000;", 0),
    ("cvt.rn.relu.f16x2.f32 r0, 0f80000000, 0fBF800000;", 0),
    ("bfi.b32 r0, 0xab, -1, 4, 4;", 0xFFFFFFBF),
    ("bfind.s32 r0, -8;", 2),
    ("clz.b32 r0, 0;", 32),
    ("brev.b32 r0, 6;", 0x60000000),
    ("prmt.b32 r0, 0x33221100, 0x77668544, 0xd510;", 0xFF851100),
    ("lop3.b32 r0, 0xf0, 0xcc, 0xaa, 0xea;", 0xEA),
    ("dp4a.s32.u32 r0, 0x000002ff, 0x00000380, 1;", -121),
    ("cvt.sat.u8.s32 r0, -5;", 0),
    ("cvt.s32.s8 r0, 0x180;", -128),
    ("cvt.rni.s32.f32 r0, 0f40200000;", 2),
    ("cvt.rmi.s32.f32 r0, 0fBF000000;", -1),
    (f"cvt.rzi.s32.f32 r0, {INFINITY};", 2**31 - 1),
    (f"cvt.rzi.s32.f32 r0, {NAN};", 0),
    # 2^62 + 2^38 + 1 lies just above a tie, which rounding through double would lose.
    ("cvt.rn.f32.s64 r0, 0x4000004000000001;", 0x5E800001),
    ("cvt.rna.tf32.f32 r0, 0f3F801000;", 0x3F802000),
    ("cvt.rz.f16.f32 h0, 0f7F000000; cvt.u32.u16 r0, h0;", 0x7BFF),
    (f"cvt.rn.f16x2.f32 r0, {ONE}, {TWO};", 0x3C004000),
    (f"add.rp.f32 r0, {ONE}, 0f00000001;", 0x3F800001),
    (f"sub.rz.f32 r0, {ONE}, 0f00000001;", 0x3F7FFFFF),
    (f"mul.ftz.f32 r0, 0f80000001, {TWO};", 0x80000000),
    ("fma.rn.f32 r0, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000),
    (f"add.sat.f32 r0, {NAN}, {ONE};", 0),
    (f"max.f32 r0, {NAN}, {ONE};", 0x3F800000),
    (f"max.NaN.f32 r0, {NAN}, {ONE};", 0x7FFFFFFF),
    ("min.f32 r0, 0f00000000, 0f80000000;", 0x80000000),
    (f"copysign.f32 r0, 0f80000000, {TWO};", 0xC0000000),
    ("mov.b32 r1, 0x40003f80; fma.rn.bf16x2 r0, r1, r1, r1;", 0x40C04000),
    (f"setp.ne.f32 p0, {NAN}, {ONE}; selp.u32 r0, 1, 0, p0;", 0),
    (f"setp.geu.f32 p0, {NAN}, {ONE}; selp.u32 r0, 1, 0, p0;", 1),
    ("setp.lt.and.s32 p0|p1, 2, 1, !first; selp.u32 r0, 1, 0, p1;", LANES > 0),
    ("shfl.sync.up.b32 r0, lane, 3, 0, -1;", np.where(LANES < 3, LANES, LANES - 3)),
    ("shfl.sync.down.b32 r0, lane, 1, 0x181f, -1;", np.minimum(LANES + 1, LANES | 7)),
    ("shfl.sync.bfly.b32 r0, lane, 5, 31, -1;", LANES ^ 5),
    ("shfl.sync.idx.b32 r0, lane, 2, 0x101f, -1;", LANES & 16 | 2),
    ("vote.sync.ballot.b32 r0, !first, -1;", -2),
    ("redux.sync.add.s32 r0, lane, -1;", 496),
    ("shr.u32 r1, lane, 4; match.any.sync.b32 r0, r1, -1;", 0xFFFF << (LANES & 16)),
    ("elect.sync _|p0, -1; vote.sync.ballot.b32 r1, p0, -1; popc.b32 r0, r1;", 1),
    ("bar.red.popc.u32 r0, 0, !first;", 31),
    (
        "atom.shared.exch.b32 r1, [smem], 0; bar.warp.sync -1; atom.shared.inc.u32 r0, [smem], 3;",
        LANES % 4,
    ),
    ("mov.b32 r0, r1;", -1),
    ("ld.shared.b32 r0, [smem];", -1),
]


@pytest.mark.parametrize(("body", "expected"), VALUES)
def test_value(body, expected):
    assert_equal(per_thread(body), np.asarray(expected, np.int64))


def mapped(instruction, values, result_type):
    """Applies `instruction` from r1 to r0, or from h1 to h0, to each value."""
    words = values.view(f"u{values.itemsize}").astype(np.uint32)
    body = f"""
        mad.lo.u32 r2, block, 1024, tid; mad.wide.u32 d0, r2, 4, arg0;
        ld.global.b32 r1, [d0]; cvt.u16.u32 h1, r1; {instruction};
        {"cvt.u32.u16 r0, h0;" * ("h0" in instruction)} st.global.b32 [d0], r0;"""
    run(body, words, threads=1024, blocks=len(words) // 1024)
    return words.astype(f"u{np.dtype(result_type).itemsize}").view(result_type)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", bfloat16)])
def test_every_half_widens_and_every_tie_rounds_to_even(name, dtype):
    halves = np.arange(65536, dtype=np.uint16).view(dtype)
    singles = halves.astype(np.float32)
    assert_equal(mapped(f"cvt.f32.{name} r0, h1", halves, np.float32), singles)
    ties = singles / 2 + np.roll(singles, 1) / 2
    for values in (ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, 2 * ties)):
        assert_equal(mapped(f"cvt.rn.{name}.f32 h0, r1", values, dtype), values)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "dtype", "largest"), [("e4m3", float8e4, 448), ("e5m2", float8e5, 57344)])
def test_fp8_saturates(name, dtype, largest):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    narrow = mapped(f"cvt.rn.satfinite.{name}x2.f16x2 h0, r1", halves, dtype)
    assert_equal(narrow, np.clip(halves.astype(np.float32), -largest, largest))
    assert_equal(mapped(f"cvt.rn.f16x2.{name}x2 r0, h1", narrow, np.float16), narrow)


def test_lanes_meet_again_after_a_loop_and_a_cold_block():
    body = """
        mov.u32 r0, 0; mov.u32 r1, lane;
        loop: add.u32 r0, r0, r1; sub.s32 r1, r1, 1; setp.gt.s32 p0, r1, 0; @p0 bra loop;
        @first bra cold;
        join: shfl.sync.bfly.b32 r0, r0, 1, 31, -1; bra done;
        cold: mov.u32 r0, 77; bra join;
        done:"""
    sums = np.where(LANES, LANES * (LANES + 1) // 2, 77)
    assert_equal(per_thread(body), sums[LANES ^ 1])


def test_branch_table():
    body = """
        and.b32 r1, lane, 1; table: .branchtargets even, odd; brx.idx r1, table;
        even: mov.u32 r0, 5; bra done; odd: mov.u32 r0, 9; done:"""
    assert_equal(per_thread(body), 5 + LANES % 2 * 4)


LOOK_UP = """
    .const .align 4 .u32 primes[4] = {2, 3, 5, 7};
    .func (.param .b32 result) look_up(.param .b32 index) {
      .local .align 4 .b8 depot[4]; .reg .b32 %r<2>; .reg .b64 %rd<2>;
      ld.param.b32 %r0, [index]; mov.b64 %rd0, primes; mad.wide.u32 %rd0, %r0, 4, %rd0;
      ld.const.b32 %r1, [%rd0]; mov.b64 %rd1, depot; cvta.local.u64 %rd1, %rd1;
      st.b32 [%rd1], %r1; ld.local.b32 %r0, [depot]; st.param.b32 [result], %r0; ret;
    }"""


def test_calls_tables_and_local_memory():
    call = """{ .param .b32 x; .param .b32 y;
        st.param.b32 [x], r0; call (y), look_up, (x); ld.param.b32 r0, [y]; }"""
    body = f"and.b32 r0, lane, 1; {call} @first bra done; {call} done:"
    assert_equal(per_thread(body, preamble=LOOK_UP), np.where(LANES, 5 + LANES % 2 * 2, 2))


def call_with_text(function, text, *rest):
    preamble = f".global .b8 text[{len(text) + 1}] = {{{', '.join(map(str, text.encode()))}}};"
    values = ["text", *rest]
    stores = "".join(f".param .b64 x{i}; st.param.b64 [x{i}], {value};" for i, value in enumerate(values))
    names = ", ".join(f"x{i}" for i in range(len(values)))
    arguments = np.array([2**32 - 5, np.float64(2.5).view(np.int64), 2**40])
    run(f"{{ {stores} @first call {function}, ({names}); }}", arguments, preamble=preamble)


def test_printing(capsys):
    call_with_text("vprintf", "%d %5.2f %llx 100%%\n", "arg0")
    assert capsys.readouterr().out == "-5  2.50 10000000000 100%\n"
    with pytest.raises(ExecutionError, match="printf has a conversion"):
        call_with_text("vprintf", "%n", "arg0")


def test_assertion():
    with pytest.raises(DeviceAssertionError, match="oops:12: device assertion failed: oops"):
        call_with_text("__assertfail", "oops", "text", 12, "text", 1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tex.1d.v4.f32.s32 r0, r1;", r"PTX line \d+, `tex.1d.v4.f32.s32`: unknown instruction"),
        ("add.sideways.s32 r0, r1, r2;", "unknown modifier .sideways"),
        ("add.s32 r0, r1;", "too few operands"),
        ("add.s32 r0, r1, r2, r3;", "too many operands"),
        ("add.s32 r0, r1, r64;", "'r64' is not a declared register"),
        ("bra nowhere;", "'nowhere' is not a declared label"),
        ("add.s32 r0 r1;", "expected ';', found 'r1'"),
        ("ld.global.v2.b32 {r0}, [d0];", "expected 2 values"),
        ("elect.sync _|p0, -1;", "needs sm_90, but the target is sm_80"),
        ("@first bar.sync 0;", "disables lanes that must take part"),
    ],
)
def test_bad_ptx(body, message):
    with pytest.raises(ExecutionError, match=message):
        run(body, target="sm_80")

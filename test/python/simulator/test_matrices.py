"""The fragments and the shared-memory layouts of the tensor cores, against NumPy."""

import numpy as np
import pytest
from harness import assert_equal, bfloat16, float8e4, float8e5, make_random_integers
from simulator.snippets import TensorMap, aligned, run, wait

DTYPES = {
    "f16": np.float16,
    "bf16": bfloat16,
    "tf32": np.float32,
    "e4m3": float8e4,
    "e5m2": float8e5,
    "s8": np.int8,
}


def registers(first, count):
    return "{" + ", ".join(f"r{first + i}" for i in range(count)) + "}"


def load_rows(first, count, argument):
    """`ldmatrix` from a copy of an array whose rows have 32 bytes: down 16 rows first for A, else across."""
    row, half = (
        ("and.b32 r2, lane, 15", "shr.u32 r3, lane, 4")
        if count == 4
        else (
            "and.b32 r2, lane, 7",
            "bfe.u32 r3, lane, 3, 1",
        )
    )
    return f"""
        {row}; {half}; mad.lo.u32 r2, warp, 16, r2; mad.lo.u32 r2, r2, 2, r3;
        mad.wide.u32 d0, r2, 16, {argument}; mad.lo.u32 r2, r2, 16, smem;
        cp.async.cg.shared.global [r2+16384], [d0], 16; cp.async.wait_all;
        ldmatrix.sync.aligned.m8n8.x{count}.shared.b16 {registers(first, count)}, [r2+16384];"""


def store_sums(columns):
    """Stores r20 and up as a row-major matrix of 32-bit sums, at arg0."""
    stores = "".join(
        f"st.global.v2.b32 [d0+{(i % 2 * columns + i // 2) * 32}], {registers(20 + 2 * i, 2)};"
        for i in range(columns // 4)
    )
    return f"""
        shr.u32 r0, lane, 2; mad.lo.u32 r0, warp, 16, r0; and.b32 r1, lane, 3;
        mad.lo.u32 r0, r0, {columns // 2}, r1; mad.wide.u32 d0, r0, 8, arg0; {stores}"""


def sum_type(name):
    return ("s32", np.int32) if name == "s8" else ("f32", np.float32)


@pytest.mark.parametrize("name", DTYPES)
def test_mma(name, rng):
    depth = 32 // np.dtype(DTYPES[name]).itemsize
    a, b = (aligned(make_random_integers(rng, (rows, depth), DTYPES[name])) for rows in (16, 8))
    kind, dtype = sum_type(name)
    out = np.zeros((16, 8), dtype)
    body = f"""{load_rows(10, 4, "arg1")} {load_rows(14, 2, "arg2")} mov.b32 r0, 0;
        mma.sync.aligned.m16n8k{depth}.row.col.{kind}.{name}.{name}.{kind}
            {registers(20, 4)}, {registers(10, 4)}, {registers(14, 2)}, {{r0, r0, r0, r0}};
        {store_sums(8)}"""
    run(body, out, a, b)
    assert_equal(out, a.astype(float) @ b.astype(float).T)


@pytest.mark.parametrize(
    "moves",
    [
        "ldmatrix.M.x1.trans.shared.b16 {r0}, [r1]; stmatrix.M.x1.shared.b16 [r1], {r0};",
        "ldmatrix.M.x1.shared.b16 {r0}, [r1]; stmatrix.M.x1.trans.shared.b16 [r1], {r0};",
        "ld.shared.b32 r0, [r2]; movmatrix.M.trans.b16 r0, r0; st.shared.b32 [r2], r0;",
    ],
)
def test_transposes(moves):
    matrix = np.arange(64, dtype=np.int16).reshape(8, 8)
    body = f"""
        mad.wide.u32 d0, lane, 4, arg0; mad.lo.u32 r2, lane, 4, smem; mad.lo.u32 r1, lane, 16, smem;
        ld.global.b32 r0, [d0]; st.shared.b32 [r2], r0; {moves.replace("M", "sync.aligned.m8n8")}
        ld.shared.b32 r0, [r2]; st.global.b32 [d0], r0;"""
    out = matrix.copy()
    run(body, out)
    assert_equal(out, matrix.T)


def stage(array, width, argument, offset):
    """Copies an array to shared memory in panels of `width` bytes; returns the map and the copies."""
    step = width // array.itemsize
    copies = "".join(
        "@first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        f" [smem+{offset + column * array.itemsize * len(array)}],"
        f" [{argument}, {{{column}, 0}}], [smem+32760];"
        for column in range(0, array.shape[1], step)
    )
    return TensorMap(aligned(array), (len(array), step), width if width > 16 else 0), copies


def descriptor(register, offset, width, lines, is_transposed):
    """Of a matrix that `stage` has copied: panels of `lines` lines, in atoms of eight."""
    leading, stride = lines * width, 8 * width
    if is_transposed and width == 16:
        leading, stride = stride, leading
    bits = {16: 0, 128: 1, 64: 2, 32: 3}[width] << 62 | stride // 16 << 32 | leading // 16 << 16
    return f"shr.u32 r0, smem, 4; cvt.u64.u32 d0, r0; add.u64 {register}, d0, {bits + offset // 16};"


@pytest.mark.parametrize("width", [16, 32, 64, 128])
@pytest.mark.parametrize(
    ("name", "a_form", "b_form"),
    [
        *((name, "k", "k") for name in DTYPES),
        ("f16", "mn", "k"),
        ("bf16", "k", "mn"),
        ("f16", "registers", "mn"),
    ],
)
def test_wgmma(name, a_form, b_form, width, rng):
    depth = 32 // np.dtype(DTYPES[name]).itemsize
    a, b = (make_random_integers(rng, (64, depth), DTYPES[name]) for _ in range(2))
    kind, dtype = sum_type(name)
    out = np.zeros((64, 64), dtype)
    maps, body, total = [], "", 0
    for i, (operand, form) in enumerate([(a, a_form), (b, b_form)]):
        stored = (
            np.ascontiguousarray(operand.T) if form == "mn" else np.pad(operand, ((0, 0), (0, 3 * depth)))
        )
        tensor_map, copies = stage(stored, width, f"arg{i + 1}", i * 8192)
        maps.append(tensor_map)
        body += copies + descriptor(f"d{i + 1}", i * 8192, width, len(stored), form == "mn")
        total += stored.nbytes
    options = [1, 1] if name != "s8" else []
    if "16" in name:
        options += [int(form == "mn") for form in (a_form, b_form) if form != "registers"]
    body = f"""
        @first mbarrier.init.shared.b64 [smem+32760], 1; bar.sync 0;
        @first mbarrier.arrive.expect_tx.shared.b64 _, [smem+32760], {total}; {body} {wait("smem+32760", 0)}
        {load_rows(10, 4, "arg3")} wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n64k{depth}.{kind}.{name}.{name} {registers(20, 32)},
            {registers(10, 4) if a_form == "registers" else "d1"}, d2, {", ".join(map(str, [0, *options]))};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; {store_sums(64)}"""
    run(body, out, *maps, aligned(a), threads=128)
    assert_equal(out, a.astype(float) @ b.astype(float).T)

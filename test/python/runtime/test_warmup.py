"""Compiling without a GPU: `warmup`, `compile`, and which launches share a variant."""

import multiprocessing
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import assert_equal, make_poisoned_array, make_random_integers

import tegula
import tegula.language as tl
from tegula import _C
from tegula.errors import AssemblerError, CompilationError, CompilerFault, LaunchError
from tegula.language.values import emit
from tegula.runtime import cache, toolchain


@pytest.fixture
def scale(tmp_path, monkeypatch):
    """A new kernel object, and an empty cache."""
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))

    @tegula.jit
    def scale(x, y, n, BLOCK: tl.constexpr = 1024):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)

    return scale


@pytest.fixture
def compilations(monkeypatch):
    calls, original = [], _C.compile
    monkeypatch.setattr(_C, "compile", lambda *args: calls.append(args) or original(*args))
    return calls


@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_89", "sm_90"])
def test_every_stage_for_every_target(scale, target):
    kernel = scale.warmup(tl.float16, np.float16, 5000, grid=(5,), target=target)
    marks = {
        "tile": "tile.load",
        "gpu": "tgpu.",
        "llir": "define",
        "ptx": f".target {target}",
        "cubin": b"ELF",
    }
    assert [stage for stage, mark in marks.items() if mark in kernel.asm[stage]] == list(kernel.asm)
    assert kernel.n_regs > 0 and kernel.n_spills == kernel.metadata.shared == 0
    assert f"Used {kernel.n_regs} registers" in kernel.log and "def scale(" in kernel.explain()
    assert kernel.details["ptx"] == kernel.ptx


def test_unknown_target(scale):
    with pytest.raises(LaunchError, match="target is 'sm_75', but must be one of sm_80"):
        scale.warmup(tl.float16, tl.float16, 1, target="sm_75")


def test_lengths_share_variants(scale, compilations):
    for n in range(1, 10**7, 100_003):
        scale.warmup(tl.float32, tl.float32, n, grid=(tegula.cdiv(n, 1024),))
    assert 1 <= len(compilations) <= 3


def test_compile_from_types_and_launch(scale):
    source = tegula.ASTSource(scale, {"x": "*fp32", "y": "*fp32", "n": "i32"}, {"BLOCK": 2})
    kernel, x = tegula.compile(source, target="sm_80"), np.ones(4, np.float32)
    kernel[(1, 1, 1)](x, x, 4)
    assert ".target sm_80" in kernel.ptx and x.tolist() == [2, 2, 1, 1]


def test_disk_serves_until_the_entry_or_the_assembler_changes(scale, compilations, tmp_path, monkeypatch):
    def cubin():
        return tegula.jit(scale.fn).warmup(tl.float32, tl.float32, 1).cubin

    first = cubin()
    assert (cubin(), len(compilations)) == (first, 1)
    ((path, status),) = cache.list_entries()
    os.truncate(path, status.st_size // 2)
    assert (cubin(), cubin(), len(compilations)) == (first, first, 2)
    monkeypatch.setenv("TEGULA_PTXAS", shutil.copy("/bin/false", tmp_path))
    with pytest.raises(AssemblerError, match="ptxas ended with status 1") as error:
        cubin()
    os.remove(str(error.value).rpartition("saved in ")[2])


@pytest.mark.parametrize(
    ("text", "constraints", "message"),
    [
        ("mov.b32 $0, $7;", "=r,r", r"Invalid \$ operand number"),
        ("mov.b32 $0, ${1", "=r,r", "Bad .* expression"),
        ("mov.b32 $0, $1;", "=r,n", "^constraint 'n' expects an integer constant expression$"),
    ],
)
def test_errors_that_are_fatal_to_llvm_are_exceptions(scale, text, constraints, message):
    @tegula.jit
    def move(x, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
        at = x + tl.arange(0, 512)
        tl.store(at, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(at)], tl.int32, True, 1))

    location = r"test_warmup.py:\d+: .* inline PTX\n +tl.store\(at, .*\n +\^+"
    with pytest.raises(CompilationError, match=rf"(?m){message}.*\n.*{location}"):
        move.warmup(tl.int32, text, constraints)
    assert scale.warmup(tl.float32, tl.float32, 1).cubin


def test_a_fault_saves_a_reproducer(tmp_path, monkeypatch):
    @tegula.jit
    def sine(x):
        tl.store(x, tl.sin(tl.load(x)))

    (tmp_path / "libdevice.bc").write_text("damaged")
    monkeypatch.setattr(toolchain, "find_libdevice", lambda: str(tmp_path / "libdevice.bc"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(CompilerFault, match="cannot read libdevice"):
        sine.warmup(tl.float32)
    (saved,) = tmp_path.glob("*.mlir")
    assert "func.func @sine" in saved.read_text() and "tgpu.capability = 90" in saved.read_text()


def test_missing_tools_are_named(scale, monkeypatch):
    monkeypatch.setattr(toolchain, "_find_files", toolchain._find_files.__wrapped__)
    monkeypatch.setattr(toolchain, "_list_toolkit_roots", list)
    with pytest.raises(AssemblerError, match="pip install nvidia-cuda-nvcc"):
        scale.warmup(tl.float32, tl.float32, 1)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_fork_after_compiling_and_running(scale):
    def use(dtype):
        x = np.ones(10**5, dtype)
        scale.warmup(x, x, x.size)[(98,)](x, x, x.size)
        assert set(x) == {2}

    use(np.float32)
    child = multiprocessing.get_context("fork").Process(target=use, args=[np.int32])
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.backends("sm_80", "sm_90", "gpu")
def test_general_variant_serves_every_launch(backend, rng):
    @tegula.jit
    def product(a, b, c, k, stride):
        rows = tl.program_id(0) * 64 + tl.arange(0, 64)
        total = tl.zeros([64, 64], tl.float32)
        for start in range(0, k, 32):
            depth = start + tl.arange(0, 32)
            left = tl.load(a + rows[:, None] * stride + depth[None, :], depth[None, :] < k)
            right = tl.load(b + depth[:, None] * 64 + tl.arange(0, 64)[None, :], depth[:, None] < k)
            total += tl.dot(left, right)
        tl.store(c + rows[:, None] * 64 + tl.arange(0, 64)[None, :], total)

    storage, b, kernels = (
        make_random_integers(rng, (256, 96), np.float16),
        make_random_integers(rng, (96, 64), np.float16),
        set(),
    )
    for a in (storage, storage[:64, 1:40], storage[::-2, 8:]):
        c = make_poisoned_array((len(a), 64), np.float32)
        kernels.add(
            backend.launch(product, (len(a) // 64,), a[0], b, c, a.shape[1], a.strides[0] // 2, general=True)
        )
        assert_equal(c, a.astype(float) @ b[: a.shape[1]])
    assert [kernel.record["plan"]["guards"] for kernel in kernels] == [[]]


def test_dependent_launch_waits_before_any_access(scale):
    for options, expected in [({}, True), ({"launch_pdl": False}, False), ({"target": "sm_80"}, False)]:
        kernel = scale.warmup(tl.float32, tl.float32, 9, **options)
        before_access = kernel.ptx.partition("ld.global")[0]
        assert (
            kernel.record["plan"]["dependent_launch"] == ("griddepcontrol.wait" in before_access) == expected
        )
        assert ".nc" not in kernel.ptx


def test_compile_refuses_a_file_of_triton_s_ir():
    with pytest.raises(TypeError, match="takes an `ASTSource`"):
        tegula.compile("kernel.ttir")


def test_a_fault_in_the_tile_pipeline_saves_a_reproducer():
    @tegula.jit
    def broken(x):
        tl.store(x, emit("arith.addi", [tl.load(x), tl.program_id(0)], tl.float32, ()))

    with pytest.raises(CompilerFault, match="invalid Tile IR") as error:
        broken.warmup(tl.float32)
    saved = Path(str(error.value).rpartition("saved in ")[2])
    assert "arith.addi" in saved.read_text()
    saved.unlink()

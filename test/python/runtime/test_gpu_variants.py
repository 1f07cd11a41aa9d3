"""Substitute variants and timed plans give the same bits as the preferred variant, on a real GPU."""

import pytest

import tegula
import tegula.language as tl
from tegula.runtime import hooks, wait_for_compilations

pytestmark = pytest.mark.gpu

COLUMNS = 256


def multiply(A, B, C, row_count, depth, COLUMNS: tl.constexpr, BM: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns, k = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :], tl.arange(0, 64)
    accumulator = tl.zeros((BM, 64), tl.float32)
    for start in range(0, depth, 64):
        left = tl.load(A + rows * depth + start + k[None, :], rows < row_count)
        accumulator = tl.dot(left, tl.load(B + (start + k[:, None]) * COLUMNS + columns), accumulator)
    tl.store(C + rows * COLUMNS + columns, accumulator, rows < row_count)


@pytest.fixture
def torch(monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    return pytest.importorskip("torch")


def launch_matmul(torch, kernel, row_count, depth, **options):
    torch.manual_seed(0)
    a, b = (torch.randn(shape, device="cuda").half() for shape in ((row_count, depth), (depth, COLUMNS)))
    c = torch.empty(row_count, COLUMNS, device="cuda")
    launch = kernel[lambda meta: (tegula.cdiv(row_count, meta["BM"]), COLUMNS // 64)]
    compiled = launch(a, b, c, row_count, depth, COLUMNS, **options)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=0.05, rtol=1e-3)
    return compiled, c


def test_new_sizes_do_not_wait_and_keep_their_bits(torch, monkeypatch):
    monkeypatch.setenv("TEGULA_BACKGROUND_COMPILE", "1")
    kernel, waits = tegula.jit(multiply), []
    launch_matmul(torch, kernel, 64, 8192, BM=64)
    wait_for_compilations()
    monkeypatch.setattr(hooks.registry, "jit_post_compile_hook", lambda **details: waits.append(details))
    variants = set()
    for row_count, depth in ((64, 128), (16384, 8192), (65536, 256), (1024, 2048)):
        _, substitute_result = launch_matmul(torch, kernel, row_count, depth, BM=64)
        wait_for_compilations()
        preferred, result = launch_matmul(torch, kernel, row_count, depth, BM=64)
        assert torch.equal(substitute_result, result)
        variants.add(preferred)
    assert not waits and len(variants) > 1


def test_timed_plan_keeps_the_bits(torch):
    tuned = tegula.autotune([tegula.Config({"BM": size}) for size in (64, 128)], [])(tegula.jit(multiply))
    _, tuned_result = launch_matmul(torch, tuned, 4096, 2048)
    _, result = launch_matmul(torch, tuned.fn, 4096, 2048, general=True, **tuned.best_config.all_kwargs())
    assert torch.equal(tuned_result, result)

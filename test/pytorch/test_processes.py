"""Compile workers, Inductor's caches, and releases of PyTorch whose internals differ."""

from types import SimpleNamespace

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.async_compile import AsyncCompile, shutdown_compile_workers
from torch._inductor.codecache import PyCodeCache

from tegula.inductor import patching
from tegula.runtime import cache


def normalize_rows(x):
    return (x - x.mean(1, keepdim=True)).tanh()


def compile_again(function, x):
    """Compiles as a new process would, from Inductor's caches on disk."""
    torch._dynamo.reset()
    PyCodeCache.cache_clear(purge=True)
    counters.clear()
    torch.testing.assert_close(torch.compile(function)(x), function(x))


@config.patch(compile_threads=2)
def test_workers_do_all_compilation(check_compiled, compilations, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_LIMIT_MB", "0")
    try:
        AsyncCompile.wait_pool_ready()
        code = check_compiled(normalize_rows, (torch.randn(7, 3000),))
    finally:
        shutdown_compile_workers()
    assert "triton_red" in code and compilations == {"ahead": 0, "launch": 0}


def test_cached_graph_contains_its_compiled_kernels(compilations, monkeypatch, tmp_path):
    x = torch.randn(5, 40)
    compile_again(normalize_rows, x)
    first_counts = dict(compilations)
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    compile_again(normalize_rows, x)
    assert counters["inductor"]["fxgraph_cache_hit"] == 1 and compilations == first_counts


def test_graph_cache_is_keyed_by_the_compiler(monkeypatch):
    x = torch.randn(6, 40)
    compile_again(normalize_rows, x)
    monkeypatch.setattr(cache, "_get_compiler_identity", lambda: "another compiler")
    compile_again(normalize_rows, x)
    assert counters["inductor"]["fxgraph_cache_hit"] == 0


def test_changed_internals_fail_at_compilation(monkeypatch):
    monkeypatch.setattr(patching, "_mismatches", [])
    module = SimpleNamespace(__name__="module", config_of=lambda arguments: None)
    patching.wrap_function(module, "config_of", "args")(lambda original, args: None)
    message = r"does not support the Inductor of PyTorch .* which has no function module.config_of\(args\)"
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x.cos() + 17)(torch.randn(9))

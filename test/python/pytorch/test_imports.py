"""Which compiler PyTorch, and kernels that import helpers through it, get. Each test has its own process."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tegula

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")

INSTALL = "import tegula.compat\ntegula.compat.install()\n"
KERNEL_WITH_HELPERS = """
import torch
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math

@compiler.autotune([compiler.Config({"BLOCK": 64})], key=[])
@compiler.heuristics({"COUNT": lambda arguments: arguments["BLOCK"] - 3})
@compiler.jit
def call_helpers(source, output, DTYPE: tl.constexpr, BLOCK: tl.constexpr, COUNT: tl.constexpr):
    index = tl.arange(0, triton_helpers.constexpr_next_power_of_2(COUNT))
    x = tl.load(source + index, None, triton_helpers.if_mask(None, 0.0)).to(DTYPE)
    _, deviation, count = triton_helpers.welford(x, x * 0, x * 0 + 1, 0)
    y = libdevice.rsqrt(x) + tl_math.exp(x) + triton_helpers.maximum(x, 2.0)
    tl.store(output + index, y + deviation / count)

x, y = torch.linspace(0.5, 4.0, 64), torch.zeros(64)
call_helpers[(1,)](x, y, tl.float32)
torch.testing.assert_close(y, x.rsqrt() + x.exp() + x.clamp_min(2.0) + x.var(correction=0))
print(*(type(kernel).__module__.partition(".")[0] for kernel in (call_helpers, triton_helpers.maximum)))
"""


@pytest.fixture
def run_script(tmp_path):
    def run(source, **variables):
        (tmp_path / "main.py").write_text(source)
        environment = os.environ | {"PYTHONPATH": str(Path(tegula.__file__).parents[1])} | variables
        command = [sys.executable, tmp_path / "main.py"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def import_compiler(name):
    return f"import {name} as compiler, {name}.language as tl\n"


def test_pytorch_and_its_workers_get_tegula(run_script):
    checks = """
import pytest, subprocess, sys
from torch._inductor.utils import python_subprocess_env
assert pytest.importorskip("triton").jit is tegula.jit
command = [sys.executable, "-c", "import triton; print(triton.jit.__module__)"]
subprocess.run(command, env=python_subprocess_env())
"""
    result = run_script(INSTALL + import_compiler("triton") + KERNEL_WITH_HELPERS + checks)
    assert sorted(result.stdout.split()) == ["tegula", "tegula", "tegula.runtime.jit"], result.stderr


@needs_triton
@pytest.mark.parametrize(
    ("preamble", "inductor"),
    [
        (import_compiler("tegula"), ""),
        (INSTALL + import_compiler("triton"), "triton"),
        ("import torch._inductor.runtime.triton_compat\n" + INSTALL + import_compiler("triton"), ""),
    ],
    ids=["not-installed", "requested", "installed-late"],
)
def test_kernel_calls_helpers_of_the_real_triton(run_script, preamble, inductor):
    result = run_script(preamble + KERNEL_WITH_HELPERS, TEGULA_INDUCTOR=inductor)
    assert result.stdout.split() == ["tegula", "triton"], result.stderr
    assert ("Inductor keeps Triton" in result.stderr) == preamble.startswith("import torch")


def test_unknown_compiler_is_rejected(run_script):
    result = run_script(INSTALL, TEGULA_INDUCTOR="nvcc")
    assert "TEGULA_INDUCTOR is 'nvcc', but must be 'tegula' or 'triton'" in result.stderr


def test_launch_is_traced_if_dynamo_was_imported_first(run_script, tmp_path):
    source = """
@compiler.jit
def fill(output, DTYPE: tl.constexpr):
    tl.store(output, tl.full((), 2.5, tl.float32).to(DTYPE))

OPTIONS = {"cpu_backend": "triton", "compile_threads": 1, "cpp.vec_isa_ok": False}

@torch.compile(fullgraph=True, options=OPTIONS)
def compute(x):
    output = torch.empty_like(x)
    fill[(1,)](output, tl.int32)
    return output + x

print(compute(torch.ones(1)).item())
"""
    preamble = (
        "import sys\nsys.modules['triton'] = None\nimport torch._dynamo\n"  # Hides an installed Triton.
    )
    source = preamble + INSTALL + import_compiler("triton") + source
    result = run_script(source, TORCHINDUCTOR_CACHE_DIR=str(tmp_path))
    assert result.stdout.split() == ["3.0"], result.stderr

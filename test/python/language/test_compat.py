"""`import triton` under `tegula.compat`. Each test has a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tegula

USER = """
import numpy as np
import triton
import triton.language as tl
from triton.language.extra.cuda.libdevice import rsqrt
from triton.language.standard import _log2
from triton.runtime.autotuner import Autotuner

@triton.autotune([triton.Config({"N": 4})], key=[])
@triton.jit
def kernel(X, N: tl.constexpr):
    pointers = X + tl.arange(0, N)
    tl.store(pointers, rsqrt(tl.load(pointers)) + _log2(N))

x = np.full(4, 16, np.float32)
kernel[(1,)](x)
assert x.tolist() == [2.25] * 4 and isinstance(kernel, Autotuner) and triton.__version__ == "3.9.0"
"""

# Hides whatever Triton is installed from `install`, and from any later import.
WITHOUT_TRITON = """
import importlib.machinery
find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = lambda name, *rest: None if name == "triton" else find(name, *rest)
"""


@pytest.fixture
def run(tmp_path):
    """Runs a script beside a package that plays the real Triton, and one that plays PyTorch."""
    files = {
        "user.py": USER,
        "triton/__init__.py": "from triton.inner import origin",
        "triton/inner.py": "origin = 'real'",
        "functorch/__init__.py": "def get_triton():\n    import triton\n    return triton",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(script, before=""):
        (tmp_path / "main.py").write_text(
            f"{before}\nimport tegula.compat\ntegula.compat.install()\n{script}"
        )
        paths = os.pathsep.join(map(str, (tmp_path, Path(tegula.__file__).parents[1])))
        return subprocess.check_output(
            [sys.executable, tmp_path / "main.py"], env=os.environ | {"PYTHONPATH": paths}, text=True
        ).split()

    return run


@pytest.mark.parametrize(
    "before", ["", "import triton.inner", WITHOUT_TRITON], ids=["installed", "imported", "absent"]
)
def test_every_importer_gets_the_entries_of_sys_modules(run, before):
    script = """
import builtins, functorch, importlib.metadata, importlib.util, sys, user
assert builtins.__import__ is original_import and functorch.get_triton() is sys.modules["triton"]
assert sys.modules["triton"].jit is tegula.jit
assert importlib.metadata.version("triton") == tegula.compat.TRITON_VERSION
print(importlib.util.find_spec("triton.language").name)
try:
    import triton.inner
except ModuleNotFoundError as error:
    print(error.name)
"""
    assert run(script, f"original_import = __import__\n{before}") == ["triton.language", "triton.inner"]


def test_child_processes_inherit_it_and_keep_their_sitecustomize(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    script = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import user; print(user.x[0])'])"
    assert sorted(run(script)) == ["2.25", "customized", "customized"]


def test_a_knob_holds_within_its_scope(run):
    script = """
import triton, triton.language as tl

@triton.jit
def kernel(X):
    tl.store(X, tl.load(X) * 3 + 1)

def fuses(**options):
    return "fma." in kernel.warmup(tl.float32, **options).ptx

with triton.knobs.language.scope():
    triton.knobs.language.default_fp_fusion = False
    print(fuses(), fuses(enable_fp_fusion=True))
print(fuses(), triton.knobs.language.default_fp_fusion)
"""
    assert run(script) == ["False", "True", "True", "True"]


def test_a_launch_inside_torch_compile(run, tmp_path):
    pytest.importorskip("torch")
    for name in ("triton", "functorch"):
        (tmp_path / name).rename(tmp_path / f"unused_{name}")
    script = """
import torch, user, warnings
torch.optim.AdamW([torch.zeros(1, requires_grad=True)])

@torch.library.triton_op("user::half", mutates_args=())
def half(x: torch.Tensor) -> torch.Tensor:
    y = x.clone()
    torch.library.wrap_triton(user.kernel.fn)[lambda meta: (1,)](y, N=2)
    return y

@torch.compile(backend="aot_eager")
def step(x):
    y = half(x * 4)
    user.kernel[(1,)](y)
    return y + 1

with warnings.catch_warnings(record=True) as caught:
    print(*step(torch.full((4,), 1 / 16)).tolist())
assert not [warning for warning in caught if "Dynamo" in str(warning.message)]
assert torch._dynamo.utils.counters["frames"]["total"] < 10
"""
    assert list(map(float, run(script))) == pytest.approx([3 + 3**-0.5] * 2 + [5, 5])

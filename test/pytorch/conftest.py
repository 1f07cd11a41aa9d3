"""`tegula run -m pytest test/pytorch`: PyTorch's compiler stack on Tegula.

Without a GPU, Inductor generates Triton kernels for CPU tensors. Each runs on the simulator and the executor.
"""

import itertools
import os

import pytest
import torch
import triton
from torch._inductor import config

import tegula
from tegula import _C

if triton.jit is not tegula.jit:
    raise pytest.UsageError("run this suite with `tegula run -m pytest`")


@pytest.fixture(scope="session", autouse=True)
def settings(tmp_path_factory):
    for tool in ("TEGULA", "TORCHINDUCTOR"):
        os.environ[f"{tool}_CACHE_DIR"] = str(tmp_path_factory.mktemp(tool.lower()))
    os.environ.update(TEGULA_VERIFY="1", TEGULA_SIMULATE="sm_90")
    config.cpu_backend, config.compile_threads = "triton", 1
    config.triton.autotune_pointwise = config.benchmark_epilogue_fusion = False
    config.cpp.vec_isa_ok = False  # Otherwise Inductor probes the CPU with a C++ compiler.


@pytest.fixture(autouse=True)
def device():
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu") as device:
        yield device


@pytest.fixture
def compilations(monkeypatch):
    """Counts the runs of the back end in this process: inside `triton.compile`, and at a launch."""
    counts, phase = {"ahead": 0, "launch": 0}, ["launch"]
    compile_source, compile_variant = triton.compile, _C.compile

    def record_source(*args, **kwargs):
        phase.append("ahead")
        try:
            return compile_source(*args, **kwargs)
        finally:
            phase.pop()

    def record_variant(*args):
        counts[phase[-1]] += 1
        return compile_variant(*args)

    monkeypatch.setattr(triton, "compile", record_source)
    monkeypatch.setattr(_C, "compile", record_variant)
    return counts


@pytest.fixture
def check_compiled(device, compilations, monkeypatch):
    """Compares `torch.compile(function)` with `function` on each tuple of inputs. Returns Inductor's code."""
    from torch._inductor.utils import run_and_get_code

    def check(function, *input_tuples, tolerance=None, reference=None, **options):
        compiled = torch.compile(function, **{"fullgraph": True} | options)
        _, sources = run_and_get_code(compiled, *map(clone_input, input_tuples[0]))
        targets = ("sm_90", "") if device.type == "cpu" else ("",)
        for inputs, target in itertools.product(input_tuples, targets):
            expected = (reference or function)(*map(clone_input, inputs))
            with monkeypatch.context() as context, torch.compiler.set_stance("fail_on_recompile"):
                context.setenv("TEGULA_SIMULATE", target)
                actual = compiled(*map(clone_input, inputs))
            torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
        assert compilations["launch"] == 0
        return "\n".join(sources)

    return check


def clone_input(value):
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().clone().requires_grad_(value.requires_grad)

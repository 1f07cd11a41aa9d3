"""AOTInductor and `cpp_wrapper`, which launch cubins from generated C++."""

import pytest
import torch
from torch._inductor import config
from torch._inductor.codecache import CudaKernelParamCache, PyCodeCache
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

from tegula.errors import CompilationError


class Model(torch.nn.Module):
    def forward(self, x):
        return (x * 3).softmax(1)


def compile_kernel(store_cubin):
    """Returns Inductor's autotuner for the model's one kernel."""
    PyCodeCache.cache_clear()
    x = torch.randn(700, 16)
    with config.patch({"triton.store_cubin": store_cubin}):
        torch.testing.assert_close(torch.compile(Model())(x), Model()(x))
    values = (value for module in PyCodeCache.modules for value in vars(module).values())
    return next(value for value in values if isinstance(value, CachingAutotuner))


@pytest.fixture
def saved_parameters(monkeypatch):
    saved = []
    monkeypatch.setattr(CudaKernelParamCache, "set", lambda name, parameters, *_: saved.append(parameters))
    # PyTorch 2.16 would package a CPU kernel as a shared library.
    monkeypatch.setattr(CachingAutotuner, "save_cpu_kernel", lambda *_, **__: None, raising=False)
    return saved


def test_saved_kernel_has_the_parameters_that_the_wrapper_passes(saved_parameters):
    tuner = compile_kernel(store_cubin=True)
    tuner.save_gpu_kernel(0, tuner.launchers[0])
    parameters, ptx = saved_parameters[-1], tuner.launchers[0].bin.ptx
    assert ptx.count(".param ") == len(parameters["call_args"]) == 4
    assert (
        f".entry {parameters['mangled_name']}(" in ptx and f".reqntid {32 * parameters['num_warps']}" in ptx
    )


def test_kernel_that_needs_its_plan_is_not_saved(saved_parameters):
    tuner = compile_kernel(store_cubin=False)
    tuner.launchers[0].bin = tuner.compile_results[0].kernel
    with pytest.raises(CompilationError, match="compiled before Inductor asked for its cubin"):
        tuner.save_gpu_kernel(0, tuner.launchers[0])


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_package_runs_with_dynamic_shapes():
    program = torch.export.export(
        Model(), (torch.randn(64, 48),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    model = torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(program))
    for x in (torch.randn(rows, 48) for rows in (64, 3, 5001)):
        torch.testing.assert_close(model(x), Model()(x))

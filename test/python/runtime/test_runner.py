"""`compile` with declared facts, and `CompiledKernel.run`, which Inductor launches through."""

import pickle

import numpy as np
import pytest
from mock_cuda import GPU0, DeviceArray, Node

import tegula
import tegula.language as tl
from tegula import _C
from tegula.errors import LaunchError

ALIGNED = ["tt.divisibility", 16]
SIGNATURE = {"X": "*fp32", "Y": "*fp32", "count": "i32", "scale": "fp64", "BLOCK": "constexpr"}


@tegula.jit
def scale_values(X, Y, count, scale, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + offsets, tl.load(X + offsets, offsets < count) * scale, offsets < count)


def compile_scale(attrs, **options):
    return tegula.compile(tegula.ASTSource(scale_values, SIGNATURE, {"BLOCK": 512}, attrs), "sm_90", options)


def run_kernel(kernel, grid, *arguments, stream=0, hooks=(None, None, None)):
    kernel.run(*grid, stream, kernel.function, kernel.packed_metadata, *hooks, *arguments)


def test_only_declared_alignment_is_assumed():
    pointers = {(0,): [ALIGNED], (1,): [ALIGNED]}
    assert "ld.global.v4" in compile_scale(pointers | {(2,): [ALIGNED]}).ptx
    assert "ld.global.v4" not in compile_scale({(1,): [ALIGNED], (2,): [ALIGNED]}).ptx


@pytest.mark.parametrize("target", ["", "sm_90"])
def test_unpickled_kernel_runs_with_the_declared_types(target, monkeypatch):
    monkeypatch.setenv("TEGULA_SIMULATE", target)
    kernel = compile_scale({})
    kernel.src = None
    x, y = np.full(600, 3e30, np.float32), np.zeros(600, np.float32)
    run_kernel(pickle.loads(pickle.dumps(kernel)), (2, 1, 1), x, y, 599, 1e-60, 512)
    assert y.tolist() == [np.float32(float(x[0]) * 1e-60)] * 599 + [0]


def test_tuples_and_descriptors():
    @tegula.jit
    def copy_rows(source, output):
        pointer, (step, size) = output
        tl.store(pointer + tl.arange(0, size) * step, source.load([1, 0]).reshape(size))

    signature = {"source": "tensordesc<i32[1, 4]>", "output": ("*i32", ("i64", "constexpr"))}
    kernel = tegula.compile(tegula.ASTSource(copy_rows, signature, {(1, 1, 1): 4}))
    x, y = np.arange(8, dtype=np.int32).reshape(2, 4), np.zeros(8, np.int32)
    run_kernel(kernel, (1, 1, 1), tegula.TensorDescriptor.from_tensor(x, [1, 4]), (y, (2, 4)))
    assert y[::2].tolist() == [4, 5, 6, 7]
    with pytest.raises(LaunchError, match=r"(?s)argument 'source' of copy_rows .* was compiled for"):
        run_kernel(kernel, (1, 1, 1), tegula.TensorDescriptor.from_tensor(x, [2, 4]), (y, (2, 4)))


def test_bad_arguments_are_rejected():
    kernel, x = compile_scale({}), np.zeros(4, np.float32)
    with pytest.raises(TypeError, match="takes 14 arguments, but 13 were given"):
        run_kernel(kernel, (1, 1, 1), x, x, 4, 1.0)
    with pytest.raises(LaunchError, match="argument 'Y' of scale_values is None"):
        run_kernel(kernel, (1, 1, 1), x, None, 4, 1.0, 512)
    with pytest.raises(LaunchError, match=r"argument 'count' .* does not fit i32"):
        run_kernel(kernel, (1, 1, 1), x, x, 2**31, 1.0, 512)


def test_precompiled_variant_is_launched_on_the_given_stream(mock, monkeypatch):
    attrs = {(0,): [ALIGNED], (1,): [ALIGNED], (2,): [["tegula.size_hint", 2**20]]}
    kernel = compile_scale(attrs, grid_hint=(2048, 1, 1), sm_count=_C.get_context(0, 0).sm_count)
    kernel.src = None
    kernel = pickle.loads(pickle.dumps(kernel))
    monkeypatch.setattr(_C, "compile", None)
    events = []
    hooks = "metadata", events.append, lambda metadata: events.append(mock.launches)
    for count in (2**20, 2**20 - 1):
        x, y = DeviceArray(GPU0 + 16), DeviceArray(GPU0 + 2**20)
        run_kernel(kernel, (2048, 1, 1), x, y, count, 1.0, 512, stream=77, hooks=hooks)
    assert (mock.loads, mock.stream, events) == (1, 77, ["metadata", 1, "metadata", 2])


def test_result_of_a_launch_has_run(mock, compiler, fill):
    kernel = fill[(1,)](DeviceArray(GPU0), 5)
    run_kernel(kernel, (3, 2, 1), DeviceArray(GPU0 + 64), 6, None, 16)
    assert (list(mock.blocks), mock.parameters[0][0], mock.parameters[1][0]) == ([3, 2, 1], GPU0 + 64, 6)
    assert len(compiler.calls) == 1


def test_triton_abi_needs_no_launch_plan():
    @tegula.jit
    def number_programs(unused, Out, count, BLOCK: tl.constexpr):
        index = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
        tl.store(Out + index * BLOCK + tl.arange(0, BLOCK), index, index < count)

    source = tegula.ASTSource(
        number_programs, {"unused": "i64", "Out": "*i32", "count": "i32"}, {"BLOCK": 4}, {}
    )
    kernel = tegula.compile(source, "sm_90", {"triton_abi": True, "grid_hint": (2**16, 1, 1)})
    nodes = [(int(kind), index, 0) for kind in (Node.ARGUMENT, Node.GRID) for index in range(3)]
    plan = {"nodes": nodes, "guards": [], "parameters": [(8, 0), (8, 1), (4, 2)], "blocks": [3, 4, 5]}
    kernel.set_plan(kernel.record["plan"] | plan)
    output = np.zeros((6, 4), np.int32)
    address = output.ctypes.data
    kernel.simulate([(0, 0, 0), (address, address, address + output.nbytes), (5, 0, 0)], [3, 2, 1])
    assert output.T.tolist() == [[0, 1, 2, 3, 4, 0]] * 4


def test_older_code_path_is_assembled_for_the_requested_gpu(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_80")
    source = tegula.ASTSource(scale_values, SIGNATURE, {"BLOCK": 512})
    kernel = tegula.compile(source, tegula.runtime.driver.GPUTarget("cuda", 90))
    assert ".target sm_80" in kernel.ptx and "sm_90" in kernel.log

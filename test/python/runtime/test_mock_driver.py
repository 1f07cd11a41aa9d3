"""The launcher's side of the driver, against a mock of it. The plans are written by hand."""

import ctypes
import gc
import resource
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from mock_cuda import GPU0, GPU1, PINNED, DeviceArray, Mock, Node, Word, build_library, make_kernel

import tegula
import tegula.language as tl
from tegula.errors import AssemblerError, DriverError, LaunchError
from tegula.tools import report
from tegula.tools.c_source import CSource
from tegula.tools.recorder import Recorder


def test_passes_parameters_grid_and_stream(mock, compiler, fill):
    fill[(3, 4, 5)](DeviceArray(GPU0 + 32, stream=77), -2, num_warps=8)
    assert (mock.launches, list(mock.blocks), mock.threads, mock.stream) == (1, [3, 4, 5], 256, 77)
    assert (mock.parameters[0][0], mock.parameters[1][0]) == (GPU0 + 32, 2**32 - 2)
    assert (mock.cluster, mock.cooperative, mock.dependent) == (0, 0, 0)


def test_plan_decides_the_launch(mock, compiler, fill):
    compiler.changes = {
        "blocks": [9, 3, 3],
        "shared_bytes": 200_000,
        "cluster_size": 2,
        "dependent_launch": True,
    }
    compiler.changes["parameters"] = [(8, 10), (8, 11)]
    fill[(1000,)](DeviceArray(GPU0 + 64), 1)
    assert (list(mock.blocks), mock.shared, mock.shared_limit) == ([70, 1, 1], 200_000, 200_000)
    assert (mock.cluster, mock.dependent) == (2, 1)
    assert (mock.parameters[0][0], mock.parameters[1][0]) == (GPU0, GPU0 + 2**20)


def test_cooperative_launch(mock, compiler, fill):
    fill[(2,)](DeviceArray(GPU0), 1, launch_cooperative_grid=True)
    assert mock.cooperative == 1


def test_failed_guard_compiles_another_variant(mock, compiler, fill):
    kernels = []
    for offset in (0, 4, 16, 20, 0):
        compiler.body = f"/* offset {offset} */ ret;"
        kernels.append(fill[(1,)](DeviceArray(GPU0 + offset), offset))
    assert len(compiler.calls) == 2
    assert kernels[0] is kernels[2] is kernels[4] is not kernels[1] is kernels[3]


def test_variants_with_the_same_code_are_merged(mock, compiler, fill):
    kernels = [fill[(1,)](DeviceArray(GPU0 + offset), offset) for offset in (0, 4, 16, 8, 20, 0)]
    assert (len(compiler.calls), mock.launches) == (3, 6)
    assert all(kernel is kernels[0] for kernel in kernels)


def test_tensor_map_is_encoded_when_it_changes(mock, compiler, fill):
    compiler.changes = {
        "tensor_maps": [(2, 128, 0, [1, 5], [12], [64, 8])],
        "parameters": [(4, 1), (128, 0), (4, 2)],
    }
    for address, n, programs, encodes in [(0, 9, 1, 1), (0, 9, 2, 1), (16, 9, 2, 2), (16, 10, 3, 3)]:
        fill[(programs,)](DeviceArray(GPU0 + address), n)
        uint16, swizzle_128 = 1, 3
        assert mock.parameters[1][:9] == [uint16, swizzle_128, GPU0 + address, n, 0, 64, 16, 16 * n, 8]
        assert (mock.parameters[0][0], mock.parameters[2][0], mock.encodes) == (n, programs, encodes)
    with pytest.raises(DriverError, match=r"tensor map of extents \[0, 16\]"):
        fill[(1,)](DeviceArray(GPU0), 0)


def test_empty_grid_does_nothing(mock, compiler, fill):
    fill[(4, 0)](DeviceArray(GPU0), 1)
    assert (mock.launches, compiler.calls) == (0, [])


def test_runs_on_the_arguments_device(mock, compiler, fill):
    for address, context in [(GPU1, 101), (GPU0, 100), (GPU1, 101)]:
        fill[(1,)](DeviceArray(address), 1)
        assert mock.context == context
    assert compiler.calls == [86, 90]


def test_older_target_is_assembled_for_the_actual_gpu(mock, compiler, fill, monkeypatch):
    fill[(1,)](DeviceArray(GPU0), 1)
    monkeypatch.setenv("TEGULA_TARGET", "sm_80")
    kernel = fill[(1,)](DeviceArray(GPU0), 1)
    assert ".target sm_80" in kernel.asm["ptx"] and "for 'sm_90'" in kernel.log
    monkeypatch.setenv("TEGULA_TARGET", "sm_90")
    with pytest.raises(DriverError, match="is sm_86, which cannot run"):
        fill[(1,)](DeviceArray(GPU1), 1)


@pytest.mark.parametrize(
    ("x", "other", "message"),
    [
        (DeviceArray(GPU0), np.zeros(4), "'other' of fill is in pageable host memory"),
        (
            DeviceArray(GPU0),
            DeviceArray(GPU1),
            "'other' of fill is on GPU 1, but argument 'x' of fill is on GPU 0",
        ),
        (DeviceArray(GPU0, read_only=True), None, "'x' of fill is read-only"),
        (DeviceArray(4096), None, "'x' of fill points to memory that no GPU can reach"),
    ],
)
def test_bad_memory_is_refused(mock, compiler, fill, x, other, message):
    with pytest.raises(LaunchError, match=message):
        fill[(1,)](x, 1, other)
    assert mock.launches == 0


def test_pinned_and_read_only_inputs_are_welcome(mock, compiler, fill):
    fill[(1,)](DeviceArray(GPU0), 1, DeviceArray(PINNED, read_only=True))
    assert mock.launches == 1


def test_driver_failure_is_an_exception(mock, compiler, fill):
    mock.fail_launch = 1
    with pytest.raises(DriverError, match=r"cannot launch the kernel: the mock says no \(MOCK_ERROR\)"):
        fill[(1,)](DeviceArray(GPU0), 1)


def test_assembler_failure_saves_its_input(mock, compiler, fill):
    compiler.body = "nonsense;"
    with pytest.raises(AssemblerError, match="nonsense") as error:
        fill[(1,)](DeviceArray(GPU0), 1)
    saved = Path(str(error.value).rpartition("saved in ")[2])
    assert "nonsense;" in saved.read_text()
    saved.unlink()


def test_second_kernel_object_comes_from_disk(mock, compiler, fill):
    fill[(1,)](DeviceArray(GPU0), 1)
    make_kernel()[(5,)](DeviceArray(GPU0 + 16), 3)
    assert (len(compiler.calls), mock.launches, mock.blocks[0]) == (1, 2, 5)


def test_threads_launch_one_kernel(mock, compiler, fill):
    def launch(offset):
        for n in range(500):
            fill[(1,)](DeviceArray(GPU0 + offset), n)

    threads = [threading.Thread(target=launch, args=(4 * i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert mock.launches == 2000


def test_a_million_launches_do_not_grow_the_process(mock, compiler, monkeypatch):
    @tegula.autotune([tegula.Config({"BLOCK": 16})], key=["n"])
    @tegula.heuristics({"EVEN": lambda args: args["n"] % 2 == 0})
    @tegula.jit
    def idle(n, m, BLOCK: tl.constexpr, EVEN: tl.constexpr):
        pass

    def resident_bytes_after(launches):
        for n in range(launches):
            idle[lambda meta: (meta["BLOCK"],)](16 * n, n + 0.5)
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    monkeypatch.setattr("tegula.runtime.arrays.get_current_device_and_stream", lambda: (0, 0))
    before = resident_bytes_after(10_000)
    assert resident_bytes_after(1_000_000) - before < 2**20
    assert mock.launches == 1_010_000


def test_unused_kernel_is_collected(mock, compiler):
    kernel = tegula.autotune([tegula.Config({})], key=[])(make_kernel())
    kernel[(1,)](DeviceArray(GPU0), 1)
    reference = weakref.ref(kernel.fn)
    del kernel
    gc.collect()
    assert reference() is None


def test_report_times_launches_of_the_first_size(mock, monkeypatch):
    monkeypatch.setattr(tegula.JITFunction, "observer", recorder := Recorder(None))
    fill = make_kernel()
    for blocks in (4096, 4096, 4000):
        fill[(blocks,)](DeviceArray(GPU0), 7)
    (use,) = recorder.uses.values()
    assert (use.launches, use.milliseconds, mock.launches, mock.loads) == (3, [1, 1], 3, 1)
    # The mock's memory moves 2 * 1024 * 1024 bits in a millisecond, as many as the launch writes.
    assert "1000.0 us with a cold L2 cache: 100% of the roofline, which is set by memory" in report.text(use)
    assert '<meter value="1.0">' in report.page([use])


def test_exported_c_launches_as_the_launcher_does(mock, library, compiler, fill, tmp_path):
    leaves = [
        (Node.ARGUMENT, 0, 0),
        (Node.ARGUMENT, 1, 0),
        (Node.GRID, 0, 0),
        (Node.PROCESSORS, 0, 0),
        (Node.END, 0, 0),
        (Node.CONSTANT, 16, 0),
    ]
    leaves += [
        (Node.CONSTANT, -(2**63), 0),
        (Node.CONSTANT, 15, 0),
        (Node.AND, 0, 7),
        (Node.CONSTANT, 0, 0),
        (Node.EQUAL, 8, 9),
    ]
    nodes = [
        *leaves,
        *((kind, 6 if kind in (Node.DIV, Node.REM) else 4, 1) for kind in range(Node.ADD, Node.SIGN_EXTEND)),
        (Node.SIGN_EXTEND, 1, 5),
        (Node.MAX_CLUSTER_SIZE, 0, 0),
    ]
    compiler.changes = {
        "nodes": nodes,
        "guards": [10],
        "blocks": [2, 3, 5],
        "cluster_size": 2,
        "shared_bytes": 64,
    }
    compiler.changes["tensor_maps"] = [(4, 64, 0, [2, 5], [5], [16, 8])]
    compiler.changes["parameters"] = [
        (128, 0),
        (4, 1),
        *((8, node) for node in range(len(leaves), len(nodes))),
    ]
    source = CSource("fill", [fill[(1,)](DeviceArray(GPU0), 1)])
    (tmp_path / "fill.h").write_text(source.header())
    (tmp_path / "fill.c").write_text(source.body())
    exported = build_library(
        tmp_path / "fill.c", tmp_path / "fill.so", "-std=c11", "-Wall", "-Werror", library._name
    )

    class Array(ctypes.Structure):
        _fields_ = [("data", Word), ("bytes", Word)]

    def observe(launch):
        ctypes.memset(mock.parameters, 0, ctypes.sizeof(mock.parameters))
        before = mock.launches
        launch()
        return mock.launches - before, bytes(mock)[Mock.shared_limit.offset :]

    kernel = ctypes.create_string_buffer(64)
    library.cuCtxPushCurrent_v2(Word(100))
    try:
        assert exported.fill_load(kernel, 0) == 0
        for n in (0, -1, 7, -40_000, 2**31 - 1):
            ours = observe(lambda n=n: fill[(3,)](DeviceArray(GPU0, stream=5), n))
            assert ours == observe(
                lambda n=n: exported.fill_launch(kernel, Word(5), 3, 1, 1, Array(GPU0, 2**20), n)
            )
        not_supported = 801
        assert exported.fill_launch(kernel, None, 3, 1, 1, Array(GPU0 + 4, 64), 1) == not_supported
    finally:
        library.cuCtxPopCurrent_v2(ctypes.byref(Word()))

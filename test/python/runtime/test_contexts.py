"""Which CUDA context a launch uses, and when modules are unloaded, against the mock driver."""

import contextlib
import ctypes
import gc
import weakref

import pytest
from mock_cuda import GPU0, GPU1, GREEN_CONTEXT, USER_CONTEXT, DeviceArray, Node, Word, make_kernel

import tegula
import tegula.language as tl
from tegula.errors import LaunchError


@pytest.fixture
def make_current(library):
    @contextlib.contextmanager
    def push_context(context):
        library.cuCtxPushCurrent_v2(Word(context))
        try:
            yield
        finally:
            library.cuCtxPopCurrent_v2(ctypes.byref(popped := Word()))
        assert popped.value == context

    return push_context


@pytest.mark.parametrize("stream", [None, 1, 2])
def test_default_stream_uses_the_current_context(mock, compiler, fill, make_current, stream):
    for context in (USER_CONTEXT, 100, USER_CONTEXT):
        with make_current(context):
            fill[(1,)](DeviceArray(GPU0, stream), 1)
        assert mock.context == context
    assert (len(compiler.calls), mock.loads) == (1, 2)


def test_context_on_another_device_is_replaced_by_the_primary_one(mock, compiler, fill, make_current):
    with make_current(USER_CONTEXT):
        fill[(1,)](DeviceArray(GPU1), 1)
    assert mock.context == 101


def test_stream_selects_its_context(mock, compiler, fill, make_current):
    mock.green_processors, mock.cluster_limit = 4, 2
    with make_current(100):
        fill[(1,)](DeviceArray(GPU0, stream=1000 * GREEN_CONTEXT), 1)
    assert (mock.context, compiler.resources) == (GREEN_CONTEXT, (4, 2))


def test_stream_on_another_device_is_rejected(mock, compiler, fill):
    with pytest.raises(LaunchError, match="arrays are on GPU 1, but their stream is on GPU 0"):
        fill[(1,)](DeviceArray(GPU1, stream=77), 1)


def test_recreated_context_gets_its_own_module_and_sm_count(mock, compiler, fill, make_current):
    compiler.changes = {"nodes": [(Node.PROCESSORS, 0, 0), (Node.MAX_CLUSTER_SIZE, 0, 0)]}
    compiler.changes |= {"guards": [], "blocks": [0, 1, 1]}
    for mock.green_processors, mock.cluster_limit in [(4, 2), (6, 3), (4, 2)]:
        mock.generation += 1
        loads = mock.loads - mock.unloads
        with make_current(GREEN_CONTEXT):
            fill[(1,)](DeviceArray(GPU0), 1)
        assert mock.blocks[:2] == [mock.green_processors, mock.cluster_limit]
        assert mock.loads - mock.unloads == loads + 1


@tegula.jit
def sum_row(X, Out, column_count, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.int32)
    for start in range(0, column_count, BLOCK):
        total += tl.load(X + start + tl.arange(0, BLOCK))
    tl.store(Out, tl.sum(total))


@pytest.mark.parametrize("cluster_limit", [1, 2, 4, 8])
def test_split_reduction_respects_the_cluster_limit(mock, make_current, cluster_limit):
    mock.green_processors, mock.cluster_limit = 64, cluster_limit
    x, out = DeviceArray(GPU0, typestr="<i4"), DeviceArray(GPU0 + 2**20, typestr="<i4")
    with make_current(GREEN_CONTEXT):
        kernel = sum_row[(1,)](x, out, 1 << 22, 4096)
        assert sum_row.warmup(x, out, 1 << 22, 4096, grid=(1,)) is kernel
    assert max(mock.cluster, 1) == cluster_limit


def launch_new_kernel(compiler, stream):
    """Launches a kernel with distinct code, and returns it."""
    compiler.body = f"bar.sync {len(compiler.calls)}; ret;"
    kernel = make_kernel()
    kernel[(1,)](DeviceArray(GPU0, stream), 1, num_stages=len(compiler.calls))
    return kernel


@pytest.mark.parametrize("stream", [None, 77])
def test_modules_of_collected_kernels_are_unloaded(mock, compiler, stream):
    live_kernel = launch_new_kernel(compiler, stream)
    for _ in range(4):
        launch_new_kernel(compiler, stream)
        gc.collect()
    assert (mock.loads, mock.unloads) == (5, 3)
    live_kernel[(1,)](DeviceArray(GPU0, stream), 1, num_stages=0)
    assert mock.loads == 5


def test_variants_and_constants_are_collected_with_their_kernel(mock, compiler):
    kernel, constant = make_kernel(), make_kernel()
    references = weakref.ref(kernel[(1,)](DeviceArray(GPU0), 1, constant)), weakref.ref(constant)
    del kernel, constant
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_module_stays_loaded_until_its_streams_are_idle(mock, compiler):
    mock.busy_stream = 77
    launch_new_kernel(compiler, 77)
    gc.collect()
    live_kernels = [launch_new_kernel(compiler, stream) for stream in (None, 77, 78)]
    assert mock.unloads == 0
    mock.busy_stream = 0
    live_kernels.append(launch_new_kernel(compiler, 77))
    assert mock.unloads == 1


def test_captured_module_stays_loaded(mock, compiler):
    kernel = launch_new_kernel(compiler, 77)
    mock.capturing_stream = 77
    kernel[(1,)](DeviceArray(GPU0, 77), 1, num_stages=0)
    mock.capturing_stream = 0
    del kernel
    gc.collect()
    launch_new_kernel(compiler, 77)
    assert mock.unloads == 0


def test_nothing_is_queried_or_unloaded_during_a_capture(mock, compiler):
    launch_new_kernel(compiler, 77)
    gc.collect()
    mock.capturing_stream = 77
    launch_new_kernel(compiler, 77)
    assert (mock.unloads, mock.capture_violations) == (0, 0)

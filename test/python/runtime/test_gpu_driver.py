"""Checks Tegula's assumptions about the CUDA driver, ptxas and the array protocols.

Every loop on the GPU has an iteration limit. Tests that change the current CUDA
context run in a subprocess.
"""

import ctypes
import gc
import os
import re
import subprocess
import sys

import pytest

import tegula
import tegula.language as tl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu
SLEEP_CYCLES = 200_000_000  # About 0.1 s.


@tegula.jit
def copy_block(X, Y, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(Y + offsets, tl.load(X + offsets))


@tegula.jit
def poll_flag(Flag):
    """Returns the last value of `Flag`, after at most 200,000 relaxed reads."""
    value, attempt_count = 0, 0
    while (value == 0) & (attempt_count < 200_000):
        value = tl.atomic_add(Flag, 0, sem="relaxed")
        attempt_count += 1
    return value


@tegula.jit
def pass_message(Flags, X, Before, After, Status, USE_RESULT: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    if tl.program_id(0) == 0:
        poll_flag(Flags)
        tl.store(X + offsets, 1)
        tl.debug_barrier()
        tl.atomic_xchg(Flags + 64, 1, sem="release")
    else:
        tl.store(Before + offsets, tl.load(X + offsets))  # Brings X into this SM's L1 cache.
        tl.debug_barrier()
        tl.atomic_xchg(Flags, 1, sem="release")
        tl.store(Status, poll_flag(Flags + 64))
        previous = tl.atomic_xchg(Flags + 64, 0, sem="acquire")
        if USE_RESULT:
            tl.store(Status + 1, previous)
        tl.debug_barrier()
        tl.store(After + offsets, tl.load(X + offsets))


@tegula.jit
def record_smid(Out):
    tl.store(Out + tl.program_id(0), tl.extra.cuda.smid())


@tegula.jit
def sum_row(X, Out, column_count, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, column_count, BLOCK):
        total += tl.load(X + tl.program_id(0) * column_count + start + tl.arange(0, BLOCK))
    tl.store(Out + tl.program_id(0), tl.sum(total))


@tegula.jit
def branch_on_data(Keys, X, Out, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    key, value = tl.load(Keys + tl.program_id(0)), tl.load(X + offsets)
    if key % 2 == 0:
        if key % 3 == 0:
            value += tl.sum(value)
        for _ in range(key % 5):
            if tl.max(value) % 2 == 1:
                value += tl.load(X + offsets)
            value += 1
    tl.store(Out + offsets, value + tl.min(value))


@tegula.jit
def trigger_then_store(X, value, BLOCK: tl.constexpr):
    """Lets the next kernel start, waits about 1 ms, and then writes `X`."""
    tl.inline_asm_elementwise(
        "griddepcontrol.launch_dependents; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1
    )
    tl.inline_asm_elementwise("nanosleep.u32 1000000; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
    tl.store(X + tl.arange(0, BLOCK), value)


@tegula.jit
def copy_noncoherent(X, Y, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    value = tl.inline_asm_elementwise("ld.global.nc.b32 $0, [$1];", "=r,l", [X + offsets], tl.int32, True, 1)
    tl.store(Y + offsets, value)


@tegula.jit
def multiply_tiles(A, B, C, K, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK):
        a = tl.load(A + index[:, None] * K + start + index[None, :])
        total = tl.dot(a, tl.load(B + (start + index[:, None]) * BLOCK + index[None, :]), total)
    tl.store(C + index[:, None] * BLOCK + index[None, :], total)


class CudaInterfaceArray:
    def __init__(self, address, stream=None):
        self.__cuda_array_interface__ = {
            "shape": (128,),
            "typestr": "<i4",
            "data": (address, False),
            "version": 3,
            "stream": stream,
        }


class DLPackArray:
    """Exports `tensor`, whose pending writes are on `producer_stream`."""

    def __init__(self, tensor, producer_stream):
        self.tensor, self.producer_stream = tensor, producer_stream

    def __dlpack__(self, *, stream=None, **options):
        with torch.cuda.stream(self.producer_stream):
            return self.tensor.__dlpack__(stream=stream or 1, **options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def allocate_zeros(element_count=128):
    return torch.zeros(element_count, dtype=torch.int32, device="cuda")


def prepare_copy():
    """Returns an input and an output, with every kernel that the stream tests launch already loaded."""
    x, y = allocate_zeros(), allocate_zeros()
    copy_block[(1,)](x, y, 128)
    copy_block[(1,)](CudaInterfaceArray(x.data_ptr()), y, 128)
    torch.cuda._sleep(1)
    x.fill_(0)
    torch.cuda.synchronize()
    return x, y


def fill_after_delay(x):
    torch.cuda._sleep(SLEEP_CYCLES)
    x.fill_(1)


def require_hopper():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")


def call_driver(name, *arguments):
    result = getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)
    assert result == 0, f"{name} returned CUresult {result}"


@pytest.mark.parametrize("use_result", [True, False])
def test_acquire_orders_later_loads(use_result):
    """`use_result=True` is the control."""
    for _ in range(20):
        flags, x, before, after, status = (allocate_zeros() for _ in range(5))
        pass_message[(2,)](flags, x, before, after, status, use_result, 128)
        if status[0].item() == 0:
            pytest.skip("the two programs did not run concurrently")
        assert after.tolist() == [1] * 128


def test_cuda_array_interface_stream_is_awaited():
    x, y = prepare_copy()
    producer_stream = torch.cuda.Stream()
    with torch.cuda.stream(producer_stream):
        fill_after_delay(x)
    copy_block[(1,)](CudaInterfaceArray(x.data_ptr(), producer_stream.cuda_stream), y, 128)
    torch.cuda.synchronize()
    assert y.tolist() == [1] * 128


def test_dlpack_producer_is_told_the_launch_stream():
    x, y = prepare_copy()
    producer_stream, launch_stream = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(producer_stream):
        fill_after_delay(x)
    with torch.cuda.stream(launch_stream):
        copy_block[(1,)](DLPackArray(x, producer_stream), y, 128)
    torch.cuda.synchronize()
    assert y.tolist() == [1] * 128


def test_cuda_array_interface_stream_waits_for_the_launch():
    x, y = prepare_copy()
    producer_stream, launch_stream = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(launch_stream):
        fill_after_delay(x)
        copy_block[(1,)](x, CudaInterfaceArray(y.data_ptr(), producer_stream.cuda_stream), 128)
    with torch.cuda.stream(producer_stream):
        assert y.tolist() == [1] * 128


def test_copy_exported_through_dlpack_outlives_the_launch():
    class CopyingArray(DLPackArray):
        def __dlpack__(self, **options):
            with torch.cuda.stream(self.producer_stream):
                return self.tensor.clone().__dlpack__(**options)

    x, y = prepare_copy()
    x.fill_(1)
    torch.cuda.synchronize()
    producer_stream = torch.cuda.Stream()
    torch.cuda._sleep(SLEEP_CYCLES)
    copy_block[(1,)](CopyingArray(x, producer_stream), y, 128)
    with torch.cuda.stream(producer_stream):
        overwrites = [allocate_zeros() for _ in range(4)]  # These would reuse the copy's memory.
    torch.cuda.synchronize()
    assert y.tolist() == [1] * 128 and not torch.cat(overwrites).any()
    with pytest.raises(tegula.errors.LaunchError, match="exports a copy"):
        copy_block[(1,)](x, CopyingArray(y, producer_stream), 128)


def test_capture_with_an_array_whose_stream_is_not_captured():
    (x, y), graph = prepare_copy(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        copy_block[(1,)](CudaInterfaceArray(x.data_ptr(), 1), y, 128)
    x.fill_(3)
    graph.replay()
    assert y.tolist() == [3] * 128


def test_graph_and_queued_launches_outlive_their_kernels():
    def add_constant(X, AMOUNT: tl.constexpr):
        tl.store(X, tl.load(X) + AMOUNT)

    x, graph = allocate_zeros(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tegula.jit(add_constant)[(1,)](x, 1000)
    for amount in range(1, 5):
        torch.cuda._sleep(SLEEP_CYCLES)
        tegula.jit(add_constant)[(1,)](x, amount)
        gc.collect()
    graph.replay()
    assert x.item() == 1010


def test_nested_divergence_in_packed_programs():
    """The CPU executor gives the expected values."""
    torch.manual_seed(0)
    program_count = 16384
    for block in (4, 16, 64):
        keys = torch.randint(0, 1000, (program_count,), dtype=torch.int32)
        x = torch.randint(0, 100, (program_count * block,), dtype=torch.int32)
        expected, actual = torch.empty_like(x), torch.empty_like(x, device="cuda")
        branch_on_data[(program_count,)](keys, x, expected, block)
        branch_on_data[(program_count,)](keys.cuda(), x.cuda(), actual, block)
        assert torch.equal(actual.cpu(), expected)


@pytest.mark.parametrize("successor", [copy_block, copy_noncoherent], ids=["plain", "noncoherent"])
@pytest.mark.parametrize("use_graph", [False, True])
def test_successor_waits_for_early_trigger(successor, use_graph):
    require_hopper()
    x, y = allocate_zeros(), allocate_zeros()

    def launch_sequence():
        x.zero_()
        trigger_then_store[(1,)](x, 7, 128)
        successor[(1,)](x, y, 128)

    launch_sequence()
    if use_graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            launch_sequence()
    for _ in range(10):
        y.zero_()
        graph.replay() if use_graph else launch_sequence()
        assert y.tolist() == [7] * 128


@pytest.mark.parametrize("pinned_operand", [None, "a", "b"])
@pytest.mark.parametrize("a_index", [0, 1])
def test_tensor_map_reaches_addresses_on_both_sides_of_its_base(a_index, pinned_operand):
    require_hopper()
    operands = torch.randint(-2, 3, (2, 128 * 1024), device="cuda").half()
    a, b = operands[a_index].view(128, 1024), operands[1 - a_index].view(1024, 128)
    expected, actual = (a.double() @ b.double()).float(), torch.empty(128, 128, device="cuda")
    a = a.cpu().pin_memory() if pinned_operand == "a" else a
    b = b.cpu().pin_memory() if pinned_operand == "b" else b
    kernel = multiply_tiles[(1,)](a, b, actual, 1024, 128)
    assert "cp.async.bulk.tensor" in kernel.asm["ptx"]
    assert torch.equal(actual, expected)


def create_green_context(sm_count):
    from torch.cuda.green_contexts import GreenContext

    return GreenContext.create(num_sms=sm_count, device_id=0)


def check_green_context_order():
    x, y = prepare_copy()
    context = create_green_context(16)
    context.set_context()
    x.fill_(0)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    fill_after_delay(x)
    copy_block[(1,)](x, y, 128)
    context.pop_context()
    torch.cuda.synchronize()
    assert y.tolist() == [1] * 128, "the kernel ran before earlier work on the current stream"


def check_green_context_partition():
    smids = allocate_zeros(65536)
    torch.cuda.synchronize()
    context = create_green_context(16)
    context.set_context()
    record_smid[(65536,)](smids)
    context.pop_context()
    torch.cuda.synchronize()
    sm_count = smids.unique().numel()
    assert sm_count <= 16, f"the kernel ran on {sm_count} SMs in a green context of 16"


def check_green_context_cluster_size():
    """Asks the driver for the limit, and launches nothing."""

    class LaunchConfig(ctypes.Structure):
        _fields_ = (
            ("dimensions", ctypes.c_uint * 6),
            ("shared_bytes", ctypes.c_uint),
            ("stream", ctypes.c_void_p),
            ("attributes", ctypes.c_void_p),
            ("attribute_count", ctypes.c_uint),
        )

    x, out = torch.zeros(1 << 22, device="cuda"), torch.zeros(1, device="cuda")
    context = create_green_context(8)
    context.set_context()
    kernel = sum_row.warmup(x, out, 1 << 22, 4096, grid=(1,))
    match = re.search(r"cluster of (\d+) blocks", str(kernel.explain()))
    cluster_size = int(match[1]) if match else 1
    thread_count = int(re.search(r"\.reqntid (\d+)", kernel.asm["ptx"])[1])
    module, function, limit = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
    call_driver("cuModuleLoadData", ctypes.byref(module), bytes(kernel.asm["cubin"]))
    call_driver("cuModuleGetFunction", ctypes.byref(function), module, b"sum_row")
    call_driver("cuFuncSetAttribute", function, 8, kernel.metadata.shared)  # MAX_DYNAMIC_SHARED_SIZE_BYTES
    config = LaunchConfig((cluster_size, 1, 1, thread_count, 1, 1), kernel.metadata.shared)
    call_driver("cuOccupancyMaxPotentialClusterSize", ctypes.byref(limit), function, ctypes.byref(config))
    context.pop_context()
    assert cluster_size <= limit.value, f"cluster_size is {cluster_size}, but the limit is {limit.value}"


def check_user_context():
    """Allocates in a context from cuCtxCreate, as `pycuda.autoinit` does."""
    context, x, y = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_uint64()
    call_driver("cuInit", 0)
    call_driver("cuCtxCreate_v2", ctypes.byref(context), 0, 0)
    for address, value in ((x, 1), (y, 0)):
        call_driver("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(512))
        call_driver("cuMemsetD32_v2", address, value, ctypes.c_size_t(128))
    call_driver("cuCtxSynchronize")
    copy_block[(1,)](CudaInterfaceArray(x.value), CudaInterfaceArray(y.value), 128)
    actual = (ctypes.c_int32 * 128)()
    call_driver("cuMemcpyDtoH_v2", actual, y, ctypes.c_size_t(512))
    assert list(actual) == [1] * 128, "the kernel did not run in the context that owns its arrays"
    return context


def check_recreated_user_context():
    """The driver may give a new context the handle of one that was destroyed."""
    for _ in range(3):
        call_driver("cuCtxDestroy_v2", check_user_context())


def check_recreated_green_context():
    smids = allocate_zeros(65536)
    for sm_count in (32, 8, 16):
        context = create_green_context(sm_count)
        context.set_context()
        kernel = record_smid[(65536,)](smids)
        torch.cuda.synchronize()
        context.pop_context()
        assert smids.unique().numel() <= kernel.target.sm_count == sm_count
        del context


def check_green_context_stream():
    """The stream selects the SMs, while the primary context is current."""
    x, out = torch.ones(1 << 22, device="cuda"), torch.zeros(1, device="cuda")
    torch.cuda.synchronize()
    context = create_green_context(8)
    with torch.cuda.stream(context.Stream()):
        kernel = sum_row[(1,)](x, out, 1 << 22, 4096)
        assert (out.item(), kernel.target.sm_count) == (1 << 22, 8)


@pytest.mark.parametrize(
    "check",
    [
        check_green_context_order,
        check_green_context_partition,
        check_green_context_cluster_size,
        check_green_context_stream,
        check_recreated_green_context,
        check_user_context,
        check_recreated_user_context,
    ],
)
def test_launch_uses_the_current_context(check):
    if check is check_green_context_cluster_size:
        require_hopper()
    command = [sys.executable, __file__, check.__name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr[-1500:]


if __name__ == "__main__":
    globals()[sys.argv[1]]()

"""Streams, capsules and tensors without usable memory."""

import ctypes
import weakref

import numpy as np
import pytest
from mock_cuda import GPU0, USER_CONTEXT, DeviceArray

import tegula
import tegula.language as tl
from tegula.errors import LaunchError


@tegula.jit
def copy_four(X, Y):
    tl.store(Y + tl.arange(0, 4), tl.load(X + tl.arange(0, 4)))


def get_waits(mock):
    """(waiting stream, awaited stream, launches so far) for each wait."""
    return [tuple(wait) for wait in mock.waits[: mock.wait_count]]


@pytest.mark.parametrize("other", [1, 78, 1000 * USER_CONTEXT])
def test_other_streams_are_ordered_in_both_directions(mock, compiler, fill, other):
    fill[(1,)](DeviceArray(GPU0, 77), 1, (DeviceArray(GPU0, other), DeviceArray(GPU0, other)))
    other = 0 if other == 1 else other
    assert (mock.stream, get_waits(mock), mock.live_events) == (77, [(77, other, 0), (other, 77, 1)], 0)


@pytest.mark.parametrize(("first", "second"), [(77, 77), (77, None), (None, 77), (1, 0)])
def test_one_stream_needs_no_event(mock, compiler, fill, first, second):
    fill[(1,)](DeviceArray(GPU0, first), 1, DeviceArray(GPU0, second))
    assert (mock.launches, get_waits(mock)) == (1, [])


def test_capture_does_not_depend_on_streams_outside_it(mock, compiler, fill):
    mock.capturing_stream = 77
    fill[(1,)](DeviceArray(GPU0, 77), 1, DeviceArray(GPU0, 78))
    assert (mock.launches, get_waits(mock)) == (1, [])


@pytest.mark.parametrize(
    ("change", "message"), [({"mask": object()}, "masked array"), ({"data": (0, False)}, "null data pointer")]
)
def test_unusable_cuda_array_interface(change, message):
    array = DeviceArray(GPU0)
    array.__cuda_array_interface__ |= change
    with pytest.raises(LaunchError, match=message):
        copy_four[(1,)](array, array)


class DLPackArray:
    """Exports the NumPy array that `get_array` returns."""

    def __init__(self, get_array, device_type=1):
        self.get_array, self.device_type, self.streams = get_array, device_type, []

    def __dlpack__(self, stream=None, **options):
        self.streams.append(stream)
        return self.get_array().__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device_type, 0


class UnversionedDLPackArray(DLPackArray):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream)


def test_device_capsule_is_ordered_and_outlives_the_launch(mock, compiler, fill):
    exported = []

    def get_array():
        array = np.frombuffer((ctypes.c_float * 4).from_address(GPU0), np.float32)
        exported.append(weakref.ref(array))
        return array

    array, mock.busy_stream = DLPackArray(get_array, device_type=2), 77
    fill[(1,)](DeviceArray(GPU0, 77), 1, array)
    assert set(array.streams) == {1} and get_waits(mock)[0] == (77, 0, 0)
    fill[(1,)](DeviceArray(GPU0, 77), 1)
    assert exported[0]() is not None
    mock.busy_stream = 0
    fill[(1,)](DeviceArray(GPU0, 77), 1)
    assert (exported[0](), mock.live_events) == (None, 0)


@pytest.mark.parametrize("exporter", [DLPackArray, UnversionedDLPackArray])
def test_copying_exporter_can_be_read_but_not_written(exporter):
    # Freeing an array this large unmaps it.
    values, result = np.arange(2**23, dtype=np.int64), np.zeros(4, np.int64)
    copy_four[(1,)](exporter(values.copy), result)
    assert result.tolist() == [0, 1, 2, 3]
    with pytest.raises(LaunchError, match="'Y' of copy_four is read-only, or exports a copy"):
        copy_four[(1,)](values, exporter(result.copy))


def test_read_only_dlpack_array_can_be_read_but_not_written():
    values, result = np.arange(4), np.zeros(4, np.int64)
    values.flags.writeable = False
    copy_four[(1,)](DLPackArray(lambda: values), result)
    assert result.tolist() == [0, 1, 2, 3]
    with pytest.raises(LaunchError, match="'Y' of copy_four is read-only"):
        copy_four[(1,)](result, DLPackArray(lambda: values))
    with pytest.raises(LaunchError, match="cannot be exported through DLPack"):
        copy_four[(1,)](UnversionedDLPackArray(lambda: values), result)


def test_dlpack_array_of_another_vendor_is_rejected():
    with pytest.raises(LaunchError, match="is on DLPack device type 10"):
        copy_four[(1,)](DLPackArray(lambda: np.zeros(4), device_type=10), np.zeros(4))


@pytest.fixture
def torch():
    """PyTorch, after the launch that makes C++ read the later tensors."""
    torch = pytest.importorskip("torch")
    copy_four[(1,)](torch.zeros(4), torch.zeros(4))
    return torch


def resize_storage(tensor, byte_count):
    tensor.untyped_storage().resize_(byte_count)
    return tensor


def make_wrapper(torch, offset):
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *args, **kwargs):
            raise NotImplementedError

    return torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), storage_offset=offset)


def make_fake(torch):
    with torch._subclasses.FakeTensorMode():
        return torch.zeros(8)[4:]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make_tensor", "message"),
    [
        (lambda torch: resize_storage(torch.zeros(8), 0), "no memory of its own"),
        (lambda torch: resize_storage(torch.zeros(8)[4:], 0), "no memory of its own"),
        (lambda torch: resize_storage(torch.zeros(8)[::2], 16), "28 bytes of a storage that has only 16"),
        (lambda torch: make_wrapper(torch, 0), "Wrapper with no memory of its own"),
        (lambda torch: make_wrapper(torch, 4), "Wrapper with no memory of its own"),
        (make_fake, "FakeTensor with no memory of its own"),
        (lambda torch: torch._efficientzerotensor(4), "no memory of its own"),
        (lambda torch: torch._to_functional_tensor(torch.zeros(8)[4:]), "no memory of its own"),
        (lambda torch: torch.zeros(8, device="meta")[4:], "on meta"),
        (lambda torch: torch.ones(4).to_sparse(), "sparse_coo"),
        (lambda torch: torch.nested.nested_tensor([torch.ones(4)]), "nested"),
        (lambda torch: torch.ones(4, dtype=torch.cfloat).conj().imag, "resolve_neg"),
        (lambda torch: tegula.reinterpret(torch.ones(4)._neg_view(), tl.int32), "resolve_neg"),
    ],
)
def test_tensor_whose_memory_does_not_hold_its_values(torch, make_tensor, message):
    with pytest.raises(LaunchError, match=f"'X' of copy_four .*{message}"):
        copy_four[(1,)](make_tensor(torch), torch.zeros(4))


def test_batched_tensor_is_rejected(torch):
    with pytest.raises(LaunchError, match="no memory of its own"):
        torch.vmap(lambda row: copy_four[(1,)](row, torch.zeros(4)))(torch.zeros(2, 4))


def test_empty_expanded_and_subclassed_tensors_are_accepted(torch):
    class Subclass(torch.Tensor):
        pass

    result = torch.zeros(4)
    copy_four[(0,)](torch.zeros(0), torch.zeros(4)[4:])
    for scale in (1, 2):
        copy_four[(1,)]((scale * torch.arange(4.0)).expand(9, 4).as_subclass(Subclass), result)
        assert result.tolist() == [0, scale, 2 * scale, 3 * scale]

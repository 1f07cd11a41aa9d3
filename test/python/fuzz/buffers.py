"""The memory of one launch, on the host or on a GPU."""

import numpy as np

from fuzz.arguments import Alias, Array, PointerTable, get_numpy_type


class HostBuffers:
    def __init__(self, arguments):
        self.arguments = arguments
        self.arrays = {name: value for name, value in arguments.items() if isinstance(value, Array)}
        self.storages = {name: self.make_storage(name) for name in self.arrays}

    def make_storage(self, name):
        return self.arrays[name].make_storage(name)

    def make_table(self, pointers):
        return np.array([pointer.ctypes.data for pointer in pointers], np.int64)

    def read_array(self, name):
        return self.arrays[name].get_checked_elements(self.storages[name])

    def get_pointer(self, name, offset=0):
        return self.storages[name][self.arrays[name].start + offset :]

    def make_argument(self, name):
        """What the kernel receives for the parameter `name`."""
        match value := self.arguments[name]:
            case Array():
                return self.get_pointer(name)
            case Alias():
                return self.get_pointer(value.name, value.start)
            case PointerTable():
                return self.make_table([self.get_pointer(value.name, offset) for offset in value.offsets])
        return value

    def read_arrays(self):
        return {name: self.read_array(name) for name in self.arrays}


class TorchBuffers(HostBuffers):
    """Pointer tables hold device addresses. Of a sparse storage, only the view is copied."""

    def __init__(self, arguments, device="cuda"):
        import torch

        self.torch, self.device = torch, device
        super().__init__(arguments)

    def upload_bytes(self, values):
        return self.torch.from_numpy(values.reshape(-1).view(np.uint8)).to(self.device)

    def get_checked_bytes(self, array, storage):
        size, data = get_numpy_type(array.dtype).itemsize, storage.view(self.torch.uint8)
        if not array.is_sparse:
            return data
        strides = [stride * size for stride in array.strides]
        return data.as_strided((*array.shape, size), (*strides, 1), array.start * size)

    def make_storage(self, name):
        array, dtype = self.arrays[name], get_numpy_type(self.arrays[name].dtype)
        if array.is_sparse:
            byte_count = array.storage_size * dtype.itemsize
            storage = self.torch.zeros(byte_count, dtype=self.torch.uint8, device=self.device)
            view = self.get_checked_bytes(array, storage)
            view.copy_(self.upload_bytes(array.make_values(name)).view(view.shape))
        else:
            storage = self.upload_bytes(array.make_storage(name))
        return storage.view(getattr(self.torch, dtype.name))

    def make_table(self, pointers):
        addresses = [pointer.data_ptr() for pointer in pointers]
        return self.torch.tensor(addresses, dtype=self.torch.int64, device=self.device)

    def read_array(self, name):
        array = self.arrays[name]
        data = self.get_checked_bytes(array, self.storages[name]).contiguous().cpu().numpy()
        values = data.reshape(-1).view(get_numpy_type(array.dtype))
        return values.reshape(array.shape) if array.is_sparse else values

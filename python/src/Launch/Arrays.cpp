// The two ways into an array that Python code cannot take: PyTorch's C interface and DLPack.
#include "Arrays.h"

#include <dlfcn.h>
#include <dlpack/dlpack.h>

using namespace tegula;
using namespace tegula::python;

namespace {
/// The few functions that we need of PyTorch's stable C interface (aoti_torch/c/shim.h), looked up
/// in the library that the process has loaded. Unlike DLPack, it tells where the storage ends.
struct Torch {
  /// A tensor's handle is the address of the one pointer that an at::Tensor holds.
  template <typename T>
  using Getter = int32_t (*)(void *handle, T *result);
  struct Element {
    PyObject *type = nullptr;
    int64_t bytes = 0;
  };
  enum DeviceType : uint8_t { CPU, CUDA };

  Getter<int64_t> address, storageBytes, storageOffset, rank;
  Getter<const int64_t *> sizes, strides;
  bool (*isNegated)(
      void *handle); ///< at::native::is_neg, for which the C interface has no equivalent.
  Getter<int32_t> dtype, deviceType, deviceIndex;
  int32_t (*currentStream)(int32_t device, CUstream *stream);
  size_t handleOffset; ///< Within the Python object.
  std::array<Element, 64> elements;
  std::vector<PyTypeObject *> types;
};
} // namespace

static Torch torch;

/// The elements from a tensor's first to its last, or 0 if it is empty. Negative on failure.
static int64_t getElementSpan(void *handle) {
  int64_t rank = 0, span = 1;
  const int64_t *sizes = nullptr, *strides = nullptr;
  if (torch.rank(handle, &rank) || torch.sizes(handle, &sizes) || torch.strides(handle, &strides))
    return -1;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (sizes[axis] == 0)
      return 0;
    span += (sizes[axis] - 1) * strides[axis];
  }
  return span;
}

bool python::readTorchTensor(PyObject *object, Array &array) {
  if (!llvm::is_contained(torch.types, Py_TYPE(object)))
    return false;
  void *handle = reinterpret_cast<char *>(object) + torch.handleOffset;
  int64_t address = 0, bytes = 0, offset = 0;
  int32_t dtype = 0, deviceType = 0, device = hostDevice;
  if (torch.dtype(handle, &dtype) || torch.deviceType(handle, &deviceType) ||
      dtype >= torch.elements.size() || !torch.elements[dtype].type || deviceType > Torch::CUDA ||
      (deviceType == Torch::CUDA && (!torch.currentStream || torch.deviceIndex(handle, &device))) ||
      torch.address(handle, &address) || torch.storageBytes(handle, &bytes) ||
      torch.storageOffset(handle, &offset) || torch.isNegated(handle))
    return false;
  int64_t elementBytes = torch.elements[dtype].bytes, span = getElementSpan(handle);
  int64_t begin = address - offset * elementBytes;
  if (span < 0 || (span > 0 && (!address || !begin || (offset + span) * elementBytes > bytes)))
    return false;
  Argument argument = address ? Argument{address, begin, begin + bytes} : Argument{0, 0, 0};
  array = {torch.elements[dtype].type, argument, device, false};
  return true;
}

CUstream python::currentTorchStream(int device) {
  CUstream stream = nullptr;
  if (torch.currentStream(device, &stream))
    raise("DriverError", "PyTorch cannot tell its current stream");
  return stream;
}

/// `elements` maps PyTorch's name for each dtype to its pointer type and its size.
static bool findTorch(const std::string &path, const py::dict &elements) {
  void *library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  auto resolve = [&]<typename Function>(Function &function, const std::string &name) {
    function = reinterpret_cast<Function>(dlsym(library, ("aoti_torch_" + name).c_str()));
    return function != nullptr;
  };
  if (!library)
    return false;
  for (auto [name, element] : elements) {
    auto [type, bytes] = element.cast<std::pair<std::string, int64_t>>();
    if (int32_t (*code)() = nullptr; resolve(code, "dtype_" + name.cast<std::string>()))
      torch.elements.at(code()) = {intern(type.c_str()), bytes};
  }
  resolve(torch.currentStream, "get_current_cuda_stream"); // Builds for the CPU lack it.
  torch.isNegated = reinterpret_cast<decltype(torch.isNegated)>(
      dlsym(library, "_ZN2at6native6is_negERKNS_6TensorE"));
  return torch.isNegated && resolve(torch.rank, "get_dim") && resolve(torch.sizes, "get_sizes") &&
         resolve(torch.strides, "get_strides") && resolve(torch.address, "get_data_ptr") &&
         resolve(torch.storageBytes, "get_storage_size") &&
         resolve(torch.storageOffset, "get_storage_offset") && resolve(torch.dtype, "get_dtype") &&
         resolve(torch.deviceType, "get_device_type") &&
         resolve(torch.deviceIndex, "get_device_index");
}

/// From now on, reads every tensor of `sample`'s type natively, where this PyTorch allows it.
static void readNatively(const py::object &sample, const std::string &library,
                         const py::dict &elements) {
  // The handle is the object's first field since PyTorch 2.10, and follows a flag before that.
  llvm::ArrayRef fields(reinterpret_cast<const uintptr_t *>(sample.ptr() + 1), 2);
  const uintptr_t *handle = llvm::find(fields, sample.attr("_cdata").cast<uintptr_t>());
  if (handle == fields.end() || !findTorch(library, elements))
    return;
  torch.handleOffset = sizeof(PyObject) + (handle - fields.begin()) * sizeof(uintptr_t);
  torch.types.push_back(reinterpret_cast<PyTypeObject *>(py::type::of(sample).release().ptr()));
}

namespace {
/// DLPack 1's DLManagedTensorVersioned, which older headers lack.
struct VersionedTensor {
  enum Flag : uint8_t { ReadOnly = 1, IsCopied = 2 };
  uint32_t major, minor;
  void *manager, *deleter;
  uint64_t flags;
  DLTensor tensor;
};
} // namespace

/// Leaves the capsule unconsumed, so that it keeps the memory alive and then calls the deleter.
static py::tuple readCapsule(const py::handle &capsule) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): each path overwrites the tensor.
  VersionedTensor exported = {};
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    exported.tensor =
        static_cast<DLManagedTensor *>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"))->dl_tensor;
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto *versioned =
        static_cast<VersionedTensor *>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (versioned->major != 1)
      raise("LaunchError", "exports DLPack " + llvm::Twine(versioned->major) + ", not DLPack 1");
    exported = *versioned;
  } else {
    raise("LaunchError", "returns no unconsumed DLPack capsule from __dlpack__");
  }
  const DLTensor &tensor = exported.tensor;
  if (tensor.dtype.lanes != 1)
    raise("LaunchError", "has vector elements, which kernels cannot use");
  auto list = [&](const int64_t *values) { return std::vector(values, values + tensor.ndim); };
  return py::make_tuple(
      reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset, tensor.dtype.code,
      tensor.dtype.bits, list(tensor.shape),
      tensor.strides ? py::cast(list(tensor.strides)) : py::none(),
      (exported.flags & (VersionedTensor::ReadOnly | VersionedTensor::IsCopied)) != 0);
}

static const Binding binding([](py::module_ &module) {
  module.def("read_natively", readNatively);
  module.def("read_dlpack", readCapsule,
             "(address, type code, bits, shape, strides or None, is read-only or a copy)");
});

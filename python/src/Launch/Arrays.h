// Reads an array argument, whichever framework it comes from.
#ifndef TEGULA_PYTHON_LAUNCH_ARRAYS_H
#define TEGULA_PYTHON_LAUNCH_ARRAYS_H

#include "Call.h"

#include "tegula/Runtime/Driver.h"

namespace tegula::python {

constexpr int hostDevice = -1;
/// For an array without memory, which goes along with those of any device.
constexpr int noDevice = -2;

/// The C++ form of `tegula.runtime.arrays.Array`.
struct Array {
  PyObject *type; ///< An interned name such as "*fp16".
  Argument argument;
  int device;
  bool readOnly;
};

/// Reads a tensor of one of the PyTorch types given to `_C.read_natively`, without running Python.
/// False for anything else, and for a tensor that Python code is to reject.
bool readTorchTensor(PyObject *object, Array &array);
/// PyTorch's current stream. Valid once `readTorchTensor` has read a tensor on that device.
CUstream currentTorchStream(int device);

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCH_ARRAYS_H

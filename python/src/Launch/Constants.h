// The compile-time values that select a specialization: constexpr arguments, which are part of the
// launcher's key, and the Python state that the front end read, which each launch checks again.
#ifndef TEGULA_PYTHON_LAUNCH_CONSTANTS_H
#define TEGULA_PYTHON_LAUNCH_CONSTANTS_H

#include "Call.h"

#include "llvm/ADT/DenseSet.h"

namespace tegula::python {

/// Interns the constexpr arguments of one kernel, so that an address identifies each value.
class ConstantPool {
public:
  /// `kernel` owns the interned objects, and frees them with its specializations.
  explicit ConstantPool(py::handle kernel) : kernel(kernel) {}

  /// The object that represents all values that compile as `value` does.
  PyObject *getRepresentative(PyObject *value) {
    return representatives.contains(value) ? value : insert(value);
  }

private:
  PyObject *insert(PyObject *value);

  py::handle kernel;
  llvm::DenseSet<PyObject *> representatives = {Py_None, Py_True, Py_False};
};

/// Whether every watch in the tuple `watches` still has its expected value. May run Python code.
/// `tegula.frontend.watches` defines the format.
bool checkWatches(py::handle watches);

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCH_CONSTANTS_H

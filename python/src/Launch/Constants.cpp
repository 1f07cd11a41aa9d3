#include "Constants.h"

#include <bit>

using namespace tegula::python;

PyObject *ConstantPool::insert(PyObject *value) {
  static PyObject *methodName = intern("_intern_constant");
  py::object representative = own(PyObject_CallMethodOneArg(kernel.ptr(), methodName, value));
  representatives.insert(representative.ptr());
  return representative.ptr();
}

static llvm::ArrayRef<PyObject *> getItems(PyObject *tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(PyTuple_GET_SIZE(tuple))};
}

/// Whether two objects are the same constant. Mutable objects are compared by identity, or with
/// `compareState` by their state, as a getter may return a new object on each call.
static bool isSameConstant(PyObject *actual, PyObject *expected, bool compareState) {
  if (actual == expected)
    return true;
  if (Py_TYPE(actual) != Py_TYPE(expected))
    return false;
  if (PyFloat_CheckExact(actual))
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(actual)) ==
           std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(expected));
  if (PyLong_CheckExact(actual) || PyUnicode_CheckExact(actual) || PyBytes_CheckExact(actual) ||
      PyMethod_Check(actual) || PyCFunction_Check(actual))
    return py::handle(actual).equal(py::handle(expected));
  if (PyTuple_CheckExact(actual))
    return std::ranges::equal(getItems(actual), getItems(expected), [&](auto *lhs, auto *rhs) {
      return isSameConstant(lhs, rhs, compareState);
    });
  if (!compareState)
    return false;
  static py::handle computeKey =
      py::object(py::module_::import("tegula.frontend.constant_keys").attr("compute_constant_key"))
          .release();
  return computeKey(py::handle(actual)).equal(computeKey(py::handle(expected)));
}

static bool checkWatch(PyObject *source, PyObject *key, PyObject *expected) {
  if (PyDict_Check(source) || PyCell_Check(source)) {
    PyObject *actual = PyCell_Check(source) ? PyCell_GET(source) : PyDict_GetItem(source, key);
    return isSameConstant(actual ? actual : Py_Ellipsis, expected, /*compareState=*/false);
  }
  if (auto actual = py::reinterpret_steal<py::object>(PyObject_CallNoArgs(source)))
    return isSameConstant(actual.ptr(), expected, /*compareState=*/true);
  // The front end runs again, and reports the error with its source location if it recurs.
  if (!PyErr_ExceptionMatches(PyExc_Exception))
    throw py::error_already_set();
  PyErr_Clear();
  return false;
}

bool tegula::python::checkWatches(py::handle watches) {
  // Another thread may replace the tuple while a getter runs.
  auto retained = py::reinterpret_borrow<py::object>(watches);
  return llvm::all_of(getItems(retained.ptr()), [](PyObject *watch) {
    return checkWatch(PyTuple_GET_ITEM(watch, 0), PyTuple_GET_ITEM(watch, 1),
                      PyTuple_GET_ITEM(watch, 2));
  });
}

// `CompiledKernel.run`, in the positional convention of Triton's launcher:
//
//   run(grid_x, grid_y, grid_z, stream, function, packed_metadata,
//       launch_metadata, enter_hook, exit_hook, *arguments)
//
// Inductor calls it for every kernel that it launches. `arguments` has a value for each parameter,
// constexprs included, and only the run-time ones go on to the kernel's stage.
#include "Call.h"

using namespace tegula::python;

namespace {
enum Position : uint8_t { Stream = 3, LaunchMetadata = 6, EnterHook, ExitHook, FirstArgument };
} // namespace

static void callHook(PyObject *hook, PyObject *launchMetadata) {
  if (hook != Py_None && launchMetadata != Py_None)
    own(PyObject_CallOneArg(hook, launchMetadata));
}

/// `state` is the pair (kernel, mask), where `mask` has a nonzero byte for each run-time parameter.
static py::object run(PyObject *state, llvm::ArrayRef<PyObject *> values) {
  auto &kernel = *reinterpret_cast<Launchable *>(PyTuple_GET_ITEM(state, 0));
  PyObject *maskObject = PyTuple_GET_ITEM(state, 1);
  llvm::StringRef mask(PyBytes_AS_STRING(maskObject), PyBytes_GET_SIZE(maskObject));
  const Signature &signature = *kernel.stage->signature;
  if (values.size() != FirstArgument + mask.size())
    throw py::type_error(llvm::formatv("`run` of {0} takes {1} arguments, but {2} were given",
                                       signature.kernel, FirstArgument + mask.size(),
                                       values.size()));
  llvm::SmallVector<PyObject *, 64> arguments;
  for (auto [isRunTime, value] : llvm::zip(mask, values.drop_front(FirstArgument)))
    if (isRunTime)
      arguments.push_back(value);

  py::object grid = own(PyTuple_Pack(3, values[0], values[1], values[2]));
  Call call(signature, grid.ptr(), arguments);
  call.stream = values[Stream] == Py_None ? nullptr : PyLong_AsVoidPtr(values[Stream]);
  if (PyErr_Occurred())
    throw py::error_already_set();
  callHook(values[EnterHook], values[LaunchMetadata]);
  kernel.stage->launch(call);
  callHook(values[ExitHook], values[LaunchMetadata]);
  return py::none();
}

static PyObject *callRunner(PyObject *state, PyObject *const *values, Py_ssize_t count) {
  try {
    return run(state, {values, values + count}).release().ptr();
  } catch (const std::exception &) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

static const Binding binding([](py::module_ &module) {
  module.def("create_runner", [](py::handle kernel, const py::bytes &mask) {
    static PyMethodDef method = {
        "run", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(callRunner)),
        METH_FASTCALL, "Launches the kernel on the given stream."};
    if (!Launchable::from(kernel).stage)
      throw py::type_error("expected a kernel with an attached stage");
    return own(PyCFunction_New(&method, py::make_tuple(kernel, mask).ptr()));
  });
});

// `_C.Executor`: runs Tile IR on the CPU.
#include "tegula/Executor/Executor.h"

#include "Bindings.h"

using namespace tegula;

/// The message, followed by the line at fault and those that called it.
static std::string describe(const ExecutionError &error) {
  std::string text = error.text;
  py::object getLine = py::module_::import("linecache").attr("getline");
  py::object decodePath = py::module_::import("os").attr("fsdecode");
  for (const auto &[file, line] : error.calls) {
    text += &file == &error.calls.front().file ? "\n  at " : "\n  called from ";
    text += file + ":" + std::to_string(line) + ": ";
    text += getLine(decodePath(py::bytes(file)), line).attr("strip")().cast<std::string>();
  }
  return text;
}

static void raiseIfFailed(llvm::Error status) {
  std::optional<ExecutionError> error;
  llvm::handleAllErrors(std::move(status), [&](const ExecutionError &found) { error = found; });
  if (!error)
    return;
  // A signal handler has left its exception, usually KeyboardInterrupt.
  if (PyErr_Occurred())
    throw py::error_already_set();
  python::raise(error->kind == ExecutionError::OutOfBounds ? "OutOfBounds"
                : error->kind == ExecutionError::Assertion ? "DeviceAssertionError"
                                                           : "ExecutionError",
                describe(*error));
}

static std::unique_ptr<Executor> create(const std::string &tileIR) {
  auto executor = Executor::create(tileIR);
  raiseIfFailed(executor.takeError());
  return std::move(*executor);
}

static void run(const Executor &executor, const std::vector<Argument> &arguments,
                std::array<int64_t, 3> grid) {
  Executor::Host host;
  host.print = [](llvm::StringRef lines) {
    py::gil_scoped_acquire python;
    py::print(std::string_view(lines), py::arg("end") = "");
  };
  host.isInterrupted = [] {
    py::gil_scoped_acquire python;
    return PyErr_Occurred() || PyErr_CheckSignals() != 0;
  };
  raiseIfFailed([&] {
    py::gil_scoped_release others;
    return executor.run({arguments, grid}, host);
  }());
}

static void bindExecutor(py::module_ &module) {
  py::class_<Executor>(module, "Executor")
      .def(py::init(&create), py::arg("tile_ir"))
      .def("run", &run, py::arg("arguments"), py::arg("grid"));
}

static const python::Binding binding(bindExecutor);

// The entry point of the extension module `tegula._C`.
#include "Bindings.h"

using namespace tegula;

static std::vector<void (*)(py::module_ &)> &bindings() {
  static std::vector<void (*)(py::module_ &)> all;
  return all;
}

python::Binding::Binding(void (*bind)(py::module_ &)) { bindings().push_back(bind); }

void python::raise(const char *type, const llvm::Twine &message) {
  py::gil_scoped_acquire gil;
  // A source path in the message need not be UTF-8.
  py::object text = py::bytes(message.str()).attr("decode")("utf-8", "backslashreplace");
  py::set_error(py::module_::import("tegula.errors").attr(type), text);
  throw py::error_already_set();
}

PYBIND11_MODULE(_C, module) {
  module.doc() = "Tegula's compiler, executor, simulator and launcher.";
  for (auto *bind : bindings())
    bind(module);
}

// `_C.CheckedKernel`: a kernel that asserts what the analyses claim about it.
#include "tegula/Compiler/CheckAnalyses.h"

#include "Bindings.h"

using namespace tegula;

static CheckedKernel create(const std::string &tileIR, const std::vector<Argument> &arguments,
                            std::array<int64_t, 3> grid) {
  llvm::Expected<CheckedKernel> kernel = buildCheckedKernel(tileIR, {arguments, grid});
  if (!kernel)
    python::raiseFault(toString(kernel.takeError()), tileIR);
  return std::move(*kernel);
}

static void bindCheckedKernel(py::module_ &module) {
  py::class_<CheckedKernel>(module, "CheckedKernel")
      .def(py::init(&create), py::arg("tile_ir"), py::arg("arguments"), py::arg("grid"))
      .def_readonly("tile_ir", &CheckedKernel::tileIR)
      .def_readonly("scratch_bytes", &CheckedKernel::scratchBytes)
      .def("evaluate_bounds",
           [](const CheckedKernel &kernel, const std::vector<Argument> &arguments,
              std::array<int64_t, 3> grid) { return kernel.evaluateBounds({arguments, grid}); });
}

static const python::Binding binding(bindCheckedKernel);

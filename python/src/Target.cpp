// The table of GPU architectures, for Python.
#include "Bindings.h"

#include "tegula/Target/Target.h"

using namespace tegula;

static const python::Binding binding([](py::module_ &module) {
  py::class_<Target>(module, "Architecture")
      .def_readonly("capability", &Target::capability)
      .def_readonly("name", &Target::name)
      .def_readonly("shared_bytes", &Target::sharedBytes)
      .def_readonly("typical_sm_count", &Target::typicalSMCount)
      .def_readonly_static("registers_per_sm", &Target::registersPerSM);
  module.def("list_architectures",
             [] { return std::vector(Target::getAll().begin(), Target::getAll().end()); });
});

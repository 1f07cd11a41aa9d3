// The driver's devices, contexts and timers, for Python.
#include "Call.h"

#include "tegula/Runtime/Timer.h"

using namespace tegula;
using namespace tegula::python;

static CUstream asStream(uintptr_t handle) { return reinterpret_cast<CUstream>(handle); }

static Context &getContext(int device, uintptr_t stream) {
  return checkDriver(Context::get(device, asStream(stream)));
}

/// Under the names that Triton gives them.
static py::dict getProperties(const Device &device) {
  py::dict properties;
  for (auto [name, attribute] :
       {std::pair("max_shared_mem", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        {"max_num_regs", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK},
        {"multiprocessor_count", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {"warpSize", CU_DEVICE_ATTRIBUTE_WARP_SIZE},
        {"sm_clock_rate", CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
        {"mem_clock_rate", CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
        {"mem_bus_width", CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH}})
    properties[name] = device.attribute(attribute);
  return properties;
}

static auto bindDriverQuery(decltype(Driver::cuDeviceGetCount) Driver::*query) {
  return [query] {
    const Driver &driver = checkDriver(Driver::get());
    int number = 0;
    checkDriver(driver.check((driver.*query)(&number), "query the driver"));
    return number;
  };
}

static void bindDevice(py::module_ &module) {
  module.def("device_count", bindDriverQuery(&Driver::cuDeviceGetCount));
  module.def("driver_version", bindDriverQuery(&Driver::cuDriverGetVersion));
  module.def("locate", [](int64_t address) {
    Allocation found = checkDriver(checkDriver(Driver::get()).locate(address));
    return std::tuple(found.device, found.begin, found.begin + found.size);
  });

  py::class_<Device>(module, "Device")
      .def(py::init([](int ordinal) { return checkDriver(Device::get(ordinal)); }))
      .def_readonly("name", &Device::name)
      .def_readonly("capability", &Device::capability)
      .def_readonly("sm_count", &Device::processors)
      .def_property_readonly("properties", getProperties);

  py::class_<Context>(module, "Context")
      .def_readonly("sm_count", &Context::processors)
      .def("get_max_cluster_size", &Context::getMaxClusterSize,
           py::call_guard<py::gil_scoped_release>());
  module.def("get_context", getContext, py::return_value_policy::reference);
  module.def("is_capturing", [](int device, uintptr_t stream) {
    return checkDriver(getContext(device, stream).isCapturing(asStream(stream)));
  });

  py::class_<Timer>(module, "Timer")
      .def(py::init([](int device, uintptr_t stream) {
        return std::make_unique<Timer>(getContext(device, stream), asStream(stream));
      }))
      .def("evict_cache", [](Timer &timer) { checkDriver(timer.evictCache()); })
      .def("mark", [](Timer &timer) { checkDriver(timer.mark()); })
      .def(
          "collect", [](Timer &timer) { return checkDriver(timer.collect()); },
          py::call_guard<py::gil_scoped_release>());
}
static const Binding binding(bindDevice);

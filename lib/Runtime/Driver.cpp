// Opens the CUDA driver and describes its devices.
#include "tegula/Runtime/Driver.h"

#include <array>
#include <atomic>
#include <dlfcn.h>
#include <map>
#include <mutex>

using namespace tegula;
using llvm::Error;
using llvm::Expected;

static Expected<Driver> openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    return llvm::createStringError(llvm::Twine("no CUDA driver is installed: ") + dlerror());
  Driver driver = {};
  const char *missing = nullptr;
  auto resolve = [&]<typename Function>(Function &function, const char *name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    missing = function ? missing : name;
  };
  // cuda.h renames some functions to their versioned symbols, so expand before quoting.
#define TEGULA_QUOTE(name) #name
#define TEGULA_RESOLVE(name) resolve(driver.name, TEGULA_QUOTE(name));
  TEGULA_DRIVER_FUNCTIONS(TEGULA_RESOLVE)
  if (missing) {
    int version = 0;
    if (driver.cuDriverGetVersion)
      driver.cuDriverGetVersion(&version);
    return llvm::createStringError(
        "the NVIDIA driver supports only CUDA %d.%d and lacks %s: install driver 580 or later",
        version / 1000, version % 1000 / 10, missing);
  }
  if (Error error = driver.check(driver.cuInit(0), "start the CUDA driver"))
    return error;
  return driver;
}

Expected<const Driver &> Driver::get() {
  static std::mutex mutex;
  static std::optional<Driver> driver;
  static std::atomic<const Driver *> published = nullptr;
  if (const Driver *known = published.load(std::memory_order_acquire))
    return *known;
  std::scoped_lock lock(mutex);
  if (!driver) {
    Expected<Driver> opened = openDriver();
    if (!opened)
      return opened.takeError();
    published.store(&driver.emplace(*opened), std::memory_order_release);
  }
  return *driver;
}

Error Driver::failure(CUresult result, const llvm::Twine &action) const {
  const char *name = nullptr, *text = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  return llvm::createStringError("cannot " + action + ": " + (text ? text : "unknown error") +
                                 " (" + (name ? name : std::to_string(result)) + ")");
}

Expected<Allocation> Driver::locate(int64_t address) const {
  Allocation found;
  unsigned memoryType = 0;
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                           CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                           CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void *, attributes.size()> answers = {&memoryType, &found.device, &found.deviceAddress,
                                                   &found.begin, &found.size};
  if (Error error = check(
          cuPointerGetAttributes(attributes.size(), attributes.data(), answers.data(), address),
          "look up an array's address"))
    return error;
  if (memoryType == 0)
    return Allocation();
  if (memoryType == CU_MEMORYTYPE_HOST)
    found.device = -1;
  return found;
}

static Expected<Device> openDevice(const Driver &driver, int ordinal) {
  Device device = {driver};
  if (Error error = driver.check(driver.cuDeviceGet(&device.handle, ordinal),
                                 "open GPU " + llvm::Twine(ordinal)))
    return error;
  std::array<char, 256> name = {};
  driver.cuDeviceGetName(name.data(), name.size() - 1, device.handle);
  device.name = name.data();
  device.capability = 10 * device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  device.processors = device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  return device;
}

Expected<const Device &> Device::get(int ordinal) {
  Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  static std::mutex mutex;
  static std::map<int, Device> devices;
  std::scoped_lock lock(mutex);
  if (auto known = devices.find(ordinal); known != devices.end())
    return known->second;
  Expected<Device> opened = openDevice(*driver, ordinal);
  if (!opened)
    return opened.takeError();
  return devices.emplace(ordinal, std::move(*opened)).first->second;
}

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver.cuDeviceGetAttribute(&value, which, handle);
  return value;
}

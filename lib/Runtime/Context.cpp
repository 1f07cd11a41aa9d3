// Finds the context of a launch, and manages its modules.
#include "tegula/Runtime/Context.h"

#include "tegula/Plan/LaunchPlan.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace tegula;
using llvm::Error;
using llvm::Expected;

Context::Context(const Device &device, CUcontext handle, unsigned long long id)
    : device(device), handle(handle), id(id), processors(device.processors) {
  // The query fails on platforms that cannot partition a device.
  CUdevResource resource = {};
  if (device.driver.cuCtxGetDevResource(handle, &resource, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS)
    processors = static_cast<int>(resource.sm.smCount);
}

static Expected<Context &> findContext(const Driver &driver, CUcontext handle) {
  unsigned long long id = 0;
  if (Error error = driver.check(driver.cuCtxGetId(handle, &id), "identify the CUDA context"))
    return error;
  static thread_local Context *latest = nullptr;
  if (latest && latest->handle == handle && latest->id == id)
    return *latest;

  ContextScope scope(driver, handle);
  RelaxedCaptureScope relaxed(driver);
  CUdevice ordinal = 0;
  if (Error error = driver.check(driver.cuCtxGetDevice(&ordinal), "find the context's GPU"))
    return error;
  Expected<const Device &> device = Device::get(ordinal);
  if (!device)
    return device.takeError();
  static std::mutex mutex;
  static std::map<std::pair<CUcontext, unsigned long long>, Context> contexts;
  std::scoped_lock lock(mutex);
  latest = &contexts.try_emplace({handle, id}, *device, handle, id).first->second;
  return *latest;
}

static Expected<Context &> findPrimaryContext(const Driver &driver, int ordinal) {
  static std::mutex mutex;
  static std::map<int, CUcontext> retained;
  std::scoped_lock lock(mutex);
  CUcontext &handle = retained[ordinal];
  if (!handle)
    if (Error error = driver.check(driver.cuDevicePrimaryCtxRetain(&handle, ordinal),
                                   "open GPU " + llvm::Twine(ordinal)))
      return error;
  return findContext(driver, handle);
}

Expected<Context &> Context::get(int ordinal, CUstream stream) {
  Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  CUcontext handle = nullptr;
  if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
    if (Error error =
            driver->check(driver->cuStreamGetCtx(stream, &handle), "find the stream's context"))
      return error;
    return findContext(*driver, handle);
  }
  driver->cuCtxGetCurrent(&handle);
  if (handle)
    if (Expected<Context &> current = findContext(*driver, handle);
        !current || current->device.handle == ordinal)
      return current;
  return findPrimaryContext(*driver, ordinal);
}

/// The driver reports the limit only for a function. This one occupies a whole SM with each block,
/// so its limit holds for every kernel. The result is 1 if the driver gives none.
int Context::queryMaxClusterSize() const {
  constexpr const char *probe = ".version 8.0\n.target sm_90\n.address_size 64\n"
                                ".visible .entry probe() { ret; }\n";
  const Driver &driver = device.driver;
  ContextScope scope(*this);
  RelaxedCaptureScope relaxed(driver);
  CUmodule module = nullptr;
  if (driver.cuModuleLoadData(&module, probe) != CUDA_SUCCESS)
    return 1;
  int limit = 1;
  int sharedBytes = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  CUlaunchConfig config = {portableClusterSize, 1, 1, 128, 1, 1, unsigned(sharedBytes)};
  if (CUfunction function = nullptr;
      driver.cuModuleGetFunction(&function, module, "probe") == CUDA_SUCCESS) {
    driver.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              sharedBytes);
    driver.cuOccupancyMaxPotentialClusterSize(&limit, function, &config);
  }
  driver.cuModuleUnload(module);
  return std::max(limit, 1);
}

int Context::getMaxClusterSize() {
  std::scoped_lock lock(mutex);
  if (!maxClusterSize)
    maxClusterSize = device.capability >= 90 && processors < device.processors
                         ? queryMaxClusterSize()
                         : portableClusterSize;
  return maxClusterSize;
}

Expected<bool> Context::isCapturing(CUstream stream) const {
  if (!stream)
    return false;
  ContextScope scope(*this);
  const Driver &driver = device.driver;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (Error error = driver.check(driver.cuStreamIsCapturing(stream, &status), "query the stream"))
    return error;
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// Whether `stream` executes its work, rather than recording it or being blocked by a capture.
static bool isExecuting(const Driver &driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
         status == CU_STREAM_CAPTURE_STATUS_NONE;
}

void Context::recordLaunch(Module &module, CUstream stream) const {
  // Bounds the search in a program that creates a stream for each request.
  constexpr size_t maxStreamCount = 64;
  if (module.isPinned)
    return;
  if (!llvm::is_contained(module.streams, stream))
    module.streams.push_back(stream);
  module.isPinned = module.streams.size() > maxStreamCount || stream == CU_STREAM_PER_THREAD ||
                    (stream && !isExecuting(device.driver, stream));
}

void Context::unloadUnusedModules(CUstream stream) {
  const Driver &driver = device.driver;
  auto isUnused = [](const auto &entry) {
    return entry.second.use_count() == 1 && !entry.second->isPinned;
  };
  // Querying a stream during its capture would invalidate the capture.
  if (llvm::none_of(modules, isUnused) || !isExecuting(driver, stream))
    return;
  for (CUstream candidate : {stream, CUstream()})
    if (isExecuting(driver, candidate) && driver.cuStreamQuery(candidate) == CUDA_SUCCESS)
      for (auto &entry : llvm::make_filter_range(modules, isUnused))
        llvm::erase(entry.second->streams, candidate);
  std::erase_if(modules, [&](const auto &entry) {
    return isUnused(entry) && entry.second->streams.empty() &&
           driver.cuModuleUnload(entry.second->handle) == CUDA_SUCCESS;
  });
}

Expected<std::shared_ptr<Module>> Context::loadModule(llvm::StringRef cubin, CUstream stream) {
  const Driver &driver = device.driver;
  ContextScope scope(*this);
  RelaxedCaptureScope relaxed(driver);
  std::scoped_lock lock(mutex);
  llvm::BLAKE3Result<> digest = llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(cubin));
  if (auto known = modules.find(digest); known != modules.end())
    return known->second;
  auto module = std::make_shared<Module>();
  if (Error error = driver.check(driver.cuModuleLoadData(&module->handle, cubin.data()),
                                 "load a kernel on " + device.name))
    return error;
  modules.emplace(digest, module);
  unloadUnusedModules(stream);
  return module;
}

Expected<CUevent> Context::recordEvent(CUstream stream) const {
  const Driver &driver = device.driver;
  ContextScope scope(*this);
  CUevent event = nullptr;
  if (Error error =
          driver.check(driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event"))
    return error;
  if (Error error = driver.check(driver.cuEventRecord(event, stream), "record an event")) {
    driver.cuEventDestroy(event);
    return error;
  }
  return event;
}

Error Context::awaitStream(CUstream stream, const Context &producer,
                           CUstream producerStream) const {
  Expected<CUevent> event = producer.recordEvent(producerStream);
  if (!event)
    return event.takeError();
  const Driver &driver = device.driver;
  ContextScope scope(*this);
  CUresult result = driver.cuStreamWaitEvent(stream, *event, CU_EVENT_WAIT_DEFAULT);
  driver.cuEventDestroy(*event);
  return driver.check(result, "wait for an array's stream");
}

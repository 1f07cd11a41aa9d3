// Times work on a stream with the GPU's own clock.
#include "tegula/Runtime/Timer.h"

using namespace tegula;
using llvm::Error;

Timer::~Timer() {
  ContextScope scope(context);
  for (CUevent event : events)
    context.device.driver.cuEventDestroy(event);
  if (filler)
    context.device.driver.cuMemFree(filler);
}

Error Timer::evictCache() {
  ContextScope scope(context);
  const Driver &driver = context.device.driver;
  size_t bytes = size_t(2) * context.device.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  CUresult result = filler ? CUDA_SUCCESS : driver.cuMemAlloc(&filler, bytes);
  if (result == CUDA_SUCCESS)
    result = driver.cuMemsetD8Async(filler, 0, bytes, stream);
  return driver.check(result, "evict the L2 cache");
}

Error Timer::mark() {
  ContextScope scope(context);
  const Driver &driver = context.device.driver;
  if (marks == events.size()) {
    CUevent event = nullptr;
    if (Error error = driver.check(driver.cuEventCreate(&event, CU_EVENT_DEFAULT), "make an event"))
      return error;
    events.push_back(event);
  }
  return driver.check(driver.cuEventRecord(events[marks++], stream), "record an event");
}

llvm::Expected<std::vector<float>> Timer::collect() {
  ContextScope scope(context);
  const Driver &driver = context.device.driver;
  std::vector<float> times(std::exchange(marks, 0) / 2);
  for (size_t i = 0; i < times.size(); ++i) {
    CUresult result = driver.cuEventSynchronize(events[2 * i + 1]);
    if (result == CUDA_SUCCESS)
      result = driver.cuEventElapsedTime(&times[i], events[2 * i], events[2 * i + 1]);
    if (result != CUDA_SUCCESS)
      return driver.failure(result, "finish the timed work");
  }
  return times;
}

#include "Synchronization.h"

#include <list>

using namespace tegula;
using namespace tegula::python;

namespace {
/// The capsules of one launch, and the event that follows it.
struct RetainedCapsules {
  const Context *context;
  CUevent completion;
  llvm::SmallVector<py::object, 2> capsules;
};
} // namespace

/// In launch order, under the GIL. Never destroyed, as that would come after Python's finalization.
static auto *const retained = new std::list<RetainedCapsules>;

static void releaseCompletedCapsules(const Context &context) {
  // A capsule's deleter may run Python code, so the capsules are released after the traversal.
  std::list<RetainedCapsules> completed;
  const Driver &driver = context.device.driver;
  ContextScope scope(context);
  RelaxedCaptureScope relaxed(driver);
  for (auto next = retained->begin(); next != retained->end();) {
    auto entry = next++;
    if (entry->context != &context)
      continue;
    if (driver.cuEventQuery(entry->completion) == CUDA_ERROR_NOT_READY)
      break;
    driver.cuEventDestroy(entry->completion);
    completed.splice(completed.end(), *retained, entry);
  }
}

/// Calls `visit(otherContext, otherStream)` for the streams that need an event. A graph cannot
/// depend on a stream outside its capture, and nothing runs before the graph is replayed.
template <typename Visitor>
static void forEachOtherStream(const Encoding &encoding, const Context &context, CUstream stream,
                               Visitor visit) {
  for (CUstream other : encoding.namedStreams) {
    if (other == stream)
      continue;
    const Context &otherContext = checkDriver(Context::get(encoding.device, other));
    if (!checkDriver(context.isCapturing(stream)) || checkDriver(otherContext.isCapturing(other)))
      checkDriver(visit(otherContext, other));
  }
}

void python::synchronizeBeforeLaunch(const Encoding &encoding, const Context &context,
                                     CUstream stream) {
  if (!retained->empty() && !checkDriver(context.isCapturing(stream)))
    releaseCompletedCapsules(context);
  forEachOtherStream(encoding, context, stream, [&](const Context &otherContext, CUstream other) {
    return context.awaitStream(stream, otherContext, other);
  });
}

void python::synchronizeAfterLaunch(const Encoding &encoding, const Context &context,
                                    CUstream stream) {
  if (!encoding.capsules.empty() && !checkDriver(context.isCapturing(stream)))
    retained->push_back({&context, checkDriver(context.recordEvent(stream)), encoding.capsules});
  forEachOtherStream(encoding, context, stream, [&](const Context &otherContext, CUstream other) {
    return otherContext.awaitStream(other, context, stream);
  });
}

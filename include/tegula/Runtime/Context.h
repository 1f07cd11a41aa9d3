// A CUDA context (primary, green or user-created), with its SMs and the modules loaded in it.
//
// Work runs in the context of its stream. For a default stream, that is the thread's current
// context, or the device's primary context if no context on that device is current.
//
// The application may destroy a context or a stream at any time, so the driver is only ever called
// with handles that the launch in progress names. No destructor calls it.
#ifndef TEGULA_RUNTIME_CONTEXT_H
#define TEGULA_RUNTIME_CONTEXT_H

#include "tegula/Runtime/Driver.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/BLAKE3.h"

#include <map>
#include <memory>
#include <mutex>

namespace tegula {

/// A loaded cubin, and what may still execute its code.
struct Module {
  CUmodule handle = nullptr;
  /// The streams that may have a launch in flight.
  llvm::SmallVector<CUstream, 2> streams;
  /// Set if the end of the last launch cannot be observed, as after a graph has captured one.
  bool isPinned = false;
};

class Context {
public:
  /// The context in which work on `stream` runs. `ordinal` selects the device of a default stream.
  static llvm::Expected<Context &> get(int ordinal, CUstream stream);

  Context(const Device &device, CUcontext handle, unsigned long long id);

  /// The most blocks in a cluster. The first call may wait for running kernels.
  int getMaxClusterSize();
  llvm::Expected<bool> isCapturing(CUstream stream) const;

  /// Loads each distinct `cubin` once. Also unloads the modules that have no other owner, and whose
  /// launches on `stream` and on the default stream were their last and have completed.
  llvm::Expected<std::shared_ptr<Module>> loadModule(llvm::StringRef cubin, CUstream stream);
  /// Must precede each launch of a function of `module`.
  void recordLaunch(Module &module, CUstream stream) const;

  /// A new event without timing, after the work that is in `stream`. The caller destroys it.
  llvm::Expected<CUevent> recordEvent(CUstream stream) const;
  /// Makes later work in `stream` wait for the work that is in `producerStream` of `producer`.
  llvm::Error awaitStream(CUstream stream, const Context &producer, CUstream producerStream) const;

  const Device &device;
  CUcontext handle;
  unsigned long long id; ///< The driver reuses the handle of a destroyed context, but not its id.
  int processors;        ///< Fewer than the device's in a green context.

private:
  int queryMaxClusterSize() const;
  void unloadUnusedModules(CUstream stream);

  std::mutex mutex;
  int maxClusterSize = 0;
  std::map<llvm::BLAKE3Result<>, std::shared_ptr<Module>> modules;
};

/// Makes a context current on this thread, and restores the previous one.
class ContextScope {
public:
  ContextScope(const Driver &driver, CUcontext context) : driver(driver) {
    CUcontext current = nullptr;
    driver.cuCtxGetCurrent(&current);
    pushed = current != context && driver.cuCtxPushCurrent(context) == CUDA_SUCCESS;
  }
  explicit ContextScope(const Context &context)
      : ContextScope(context.device.driver, context.handle) {}
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope() {
    if (CUcontext popped = nullptr; pushed)
      driver.cuCtxPopCurrent(&popped);
  }

private:
  const Driver &driver;
  bool pushed;
};

/// Permits calls on this thread that would invalidate a graph capture in its global mode, such as
/// loading a module or querying an event.
class RelaxedCaptureScope {
public:
  explicit RelaxedCaptureScope(const Driver &driver) : driver(driver) {
    driver.cuThreadExchangeStreamCaptureMode(&mode);
  }
  RelaxedCaptureScope(const RelaxedCaptureScope &) = delete;
  RelaxedCaptureScope &operator=(const RelaxedCaptureScope &) = delete;
  ~RelaxedCaptureScope() { driver.cuThreadExchangeStreamCaptureMode(&mode); }

private:
  const Driver &driver;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
};

} // namespace tegula

#endif // TEGULA_RUNTIME_CONTEXT_H

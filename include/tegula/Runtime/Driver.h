// The CUDA driver and its devices. The library is opened on first use, so that importing Tegula,
// compiling and forking never touch it.
#ifndef TEGULA_RUNTIME_DRIVER_H
#define TEGULA_RUNTIME_DRIVER_H

#include "llvm/Support/Error.h"

#include <cuda.h>

namespace tegula {

// clang-format off
#define TEGULA_DRIVER_FUNCTIONS(X)                                                                 \
  X(cuInit) X(cuGetErrorName) X(cuGetErrorString) X(cuDriverGetVersion)                            \
  X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetAttribute)                    \
  X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent)            \
  X(cuCtxGetId) X(cuCtxGetDevice) X(cuCtxGetDevResource) X(cuOccupancyMaxPotentialClusterSize)     \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute)               \
  X(cuLaunchKernelEx) X(cuTensorMapEncodeTiled) X(cuPointerGetAttributes)                          \
  X(cuStreamGetCtx) X(cuStreamQuery) X(cuStreamWaitEvent)                                          \
  X(cuStreamIsCapturing) X(cuThreadExchangeStreamCaptureMode)                                      \
  X(cuMemAlloc) X(cuMemFree) X(cuMemsetD8Async)                                                    \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize)        \
  X(cuEventElapsedTime)
// clang-format on

/// What the driver knows about an address.
struct Allocation {
  int device = -1;           ///< -1 for host memory.
  int64_t deviceAddress = 0; ///< 0 where no GPU can reach it.
  int64_t begin = 0, size = 0;
};

struct Driver {
  static llvm::Expected<const Driver &> get();

  /// Converts a result to an error that reads "cannot <action>: <the driver's words>".
  llvm::Error check(CUresult result, const llvm::Twine &action) const {
    return result == CUDA_SUCCESS ? llvm::Error::success() : failure(result, action);
  }
  llvm::Error failure(CUresult result, const llvm::Twine &action) const;
  llvm::Expected<Allocation> locate(int64_t address) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TEGULA_MEMBER(name) decltype(&::name) name;
  TEGULA_DRIVER_FUNCTIONS(TEGULA_MEMBER)
#undef TEGULA_MEMBER
};

/// One GPU. Describing it creates no context.
struct Device {
  static llvm::Expected<const Device &> get(int ordinal);

  int attribute(CUdevice_attribute which) const;

  const Driver &driver;
  CUdevice handle = 0;
  std::string name;
  int capability = 0; ///< 90 for 9.0.
  int processors = 0;
};

} // namespace tegula

#endif // TEGULA_RUNTIME_DRIVER_H

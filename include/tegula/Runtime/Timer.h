// Times work on a stream with the GPU's own clock.
#ifndef TEGULA_RUNTIME_TIMER_H
#define TEGULA_RUNTIME_TIMER_H

#include "tegula/Runtime/Context.h"

#include <vector>

namespace tegula {

class Timer {
public:
  Timer(const Context &context, CUstream stream) : context(context), stream(stream) {}
  Timer(const Timer &) = delete;
  Timer &operator=(const Timer &) = delete;
  ~Timer();

  /// Queues a write of twice the L2 cache's size, so that what follows finds it cold.
  llvm::Error evictCache();
  /// Queues a reading of the clock. Readings pair up as start and stop.
  llvm::Error mark();
  /// Waits for the last reading, and returns each pair's milliseconds since the last call.
  llvm::Expected<std::vector<float>> collect();

private:
  const Context &context;
  CUstream stream;
  CUdeviceptr filler = 0;
  std::vector<CUevent> events;
  size_t marks = 0;
};

} // namespace tegula

#endif // TEGULA_RUNTIME_TIMER_H

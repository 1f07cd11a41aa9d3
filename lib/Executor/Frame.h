// The state of a running launch, and of one of its programs.
#ifndef TEGULA_EXECUTOR_FRAME_H
#define TEGULA_EXECUTOR_FRAME_H

#include "Memory.h"

#include "tegula/Executor/Executor.h"

#include "mlir/IR/Location.h"

#include <atomic>
#include <mutex>

namespace tegula::executor {

/// Where a value's elements lie in a frame, in row-major order. A scalar has one.
struct Slot {
  size_t start = 0, size = 0;
};

/// A lane with its shadow lane, which Poison.cpp describes.
struct Element {
  Lane value = 0, poison = 0;
};

/// What the programs of a launch share.
struct SharedState {
  const Launch &launch;
  const Executor::Host &host;
  Memory memory;
  /// Held for each atomic op, and to set `fault`.
  std::mutex mutex;
  std::optional<ExecutionError> fault;
  /// The launch-order position of the program that `fault` belongs to. Later programs give up.
  std::atomic<int64_t> firstFaulty = INT64_MAX;
  /// Set by a program that seems to wait for another.
  std::atomic<bool> someoneWaits = false;

  /// Keeps the fault of the earliest program.
  void report(int64_t program, ExecutionError error);
};

class Frame;
/// One op, ready to run.
using Step = std::function<void(Frame &)>;
using Steps = std::vector<Step>;

/// The values of one program. A thread reuses its frame for one program after another.
class Frame {
public:
  Frame(SharedState &shared, size_t size) : shared(shared), lanes(size) {}

  /// Becomes the program at this position in launch order.
  void start(int64_t program);
  /// Returns whether the program goes on.
  bool run(const Steps &steps);
  /// Lets other programs run. Returns whether the wait may still end.
  bool wait();
  /// Stops the program. `what` continues the sentence "program (1, 0, 0) ...".
  void fail(ExecutionError::Kind kind, mlir::Location loc, const llvm::Twine &what);

  Lanes operator[](Slot slot) { return {lanes.data() + slot.start, slot.size}; }
  bool isStopped() const { return stopped; }
  /// Copies values with their poison.
  void copy(llvm::ArrayRef<Slot> from, llvm::ArrayRef<Slot> to);
  /// Room for an op's intermediate values, valid until the next call.
  double *getScratch(size_t size);

  /// Whether this program has divided by zero. Until then the shadow lanes are not maintained.
  bool tracksPoison() const { return hasPoison; }
  void startTrackingPoison();
  Lanes getPoison(Slot slot) { return {poison.data() + slot.start, slot.size}; }
  /// Applies a step that only moves lanes to the shadow lanes.
  void runOnPoison(const Step &step);
  Element getElement(Slot slot, size_t index) const {
    return {lanes[slot.start + index], hasPoison ? poison[slot.start + index] : 0};
  }
  void setElement(Slot slot, size_t index, Element element) {
    lanes[slot.start + index] = element.value;
    if (hasPoison)
      poison[slot.start + index] = element.poison;
  }

  SharedState &shared;
  std::array<int64_t, 3> id = {};

private:
  std::vector<Lane> lanes, poison;
  std::vector<double> scratch;
  int64_t position = 0;
  bool stopped = false, hasPoison = false;
};

/// The lines of a location, innermost call first.
std::vector<SourceLine> getCalls(mlir::Location loc);

} // namespace tegula::executor

#endif // TEGULA_EXECUTOR_FRAME_H

#include "Frame.h"

#include "llvm/Support/FormatVariadic.h"

#include <thread>

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

void SharedState::report(int64_t program, ExecutionError error) {
  std::lock_guard lock(mutex);
  if (program >= firstFaulty)
    return;
  firstFaulty = program;
  fault = std::move(error);
}

void Frame::start(int64_t program) {
  const auto &grid = shared.launch.grid;
  id = {program % grid[0], program / grid[0] % grid[1], program / grid[0] / grid[1]};
  position = program;
  stopped = hasPoison = false;
}

bool Frame::run(const Steps &steps) {
  stopped |= shared.firstFaulty.load(std::memory_order_relaxed) < position;
  for (const Step &step : steps) {
    if (stopped)
      break;
    step(*this);
  }
  return !stopped;
}

bool Frame::wait() {
  shared.someoneWaits = true;
  std::this_thread::yield();
  stopped |= shared.firstFaulty != INT64_MAX;
  return !stopped;
}

void Frame::fail(ExecutionError::Kind kind, Location loc, const Twine &what) {
  stopped = true;
  std::string text = llvm::formatv("program ({0}) {1}", llvm::iterator_range(id), what);
  shared.report(position, {kind, std::move(text), getCalls(loc)});
}

void Frame::copy(ArrayRef<Slot> from, ArrayRef<Slot> to) {
  for (auto [source, target] : llvm::zip_equal(from, to)) {
    llvm::copy((*this)[source], (*this)[target].begin());
    if (hasPoison)
      llvm::copy(getPoison(source), getPoison(target).begin());
  }
}

void Frame::startTrackingPoison() {
  if (!std::exchange(hasPoison, true))
    poison.assign(lanes.size(), 0);
}

void Frame::runOnPoison(const Step &step) {
  lanes.swap(poison);
  step(*this);
  lanes.swap(poison);
}

double *Frame::getScratch(size_t size) {
  scratch.resize(std::max(scratch.size(), size));
  return scratch.data();
}

std::vector<SourceLine> executor::getCalls(Location loc) {
  if (auto call = dyn_cast<CallSiteLoc>(loc)) {
    std::vector<SourceLine> calls = getCalls(call.getCallee());
    llvm::append_range(calls, getCalls(call.getCaller()));
    return calls;
  }
  if (auto line = loc->findInstanceOf<FileLineColLoc>())
    return {{line.getFilename().str(), line.getLine()}};
  return {};
}

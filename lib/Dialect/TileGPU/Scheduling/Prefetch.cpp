// `mma.sync` takes its operands from registers, and a whole tile would need too many. So each MMA
// becomes a chain over slices of K, in which each slice is read before the previous one is
// multiplied. The reads of the first slice then get a latency of one stage:
//
//   for i:                                a0 = read(wait(0), 0)
//     wait; copy(i + 2)                   for i:
//     acc = mma(read(i), acc)      =>       a1 = read(i, 1);  copy(i + 2);  acc = mma(a0, acc)
//                                           a0 = read(wait(i + 1), 0);      acc = mma(a1, acc)
//
// That requires a loop with one MMA whose buffers arrive through commit groups, because the last
// wait is speculative. See prefetch.mlir.
#include "Scheduler.h"

#include "tegula/Analysis/Mma.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_PREFETCH
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Returns the chain, or nothing if the MMA stays whole.
static SmallVector<MmaOp> sliceAlongK(MmaOp op) {
  unsigned last = getShape(op).size() - 1;
  int64_t kSize = getShape(op.getLhs())[last], step = mmaKBytes / getElementBytes(op.getLhs());
  auto getWholeRead = [](Value operand) {
    auto read = operand.getDefiningOp<LocalLoadOp>();
    return read && read->hasOneUse() && !read.getStart() ? read : LocalLoadOp();
  };
  LocalLoadOp left = getWholeRead(op.getLhs()), right = getWholeRead(op.getRhs());
  // Reads may not pass the release of their buffer.
  auto isAdjacent = [&](LocalLoadOp read) {
    return !read ||
           (read->getBlock() == op->getBlock() &&
            llvm::none_of(llvm::make_range(read->getIterator(), op->getIterator()),
                          [](Operation &between) { return isa<ConsumerReleaseOp>(between); }));
  };
  if (op.getKind() != MmaKind::MmaSync || (!left && !right) || kSize <= step || kSize % step ||
      !isAdjacent(left) || !isAdjacent(right))
    return {};

  TileBuilder builder(op);
  SmallVector<MmaOp> chain;
  SmallVector<std::pair<Value, Value>> slices;
  auto multiplyNext = [&] {
    auto [lhs, rhs] = slices[chain.size()];
    chain.push_back(builder.create<MmaOp>(MmaKind::MmaSync, lhs, rhs,
                                          chain.empty() ? op.getAcc() : chain.back()));
  };
  for (int64_t start = 0; start < kSize; start += step) {
    auto createSlice = [&](Value operand, LocalLoadOp read, unsigned axis) -> Value {
      if (!read)
        return builder.slice(operand, axis, start, step);
      return builder.create<LocalLoadOp>(withSize(operand.getType(), axis, step), read.getSource(),
                                         builder.i32(start), axis);
    };
    Value lhs = createSlice(op.getLhs(), left, last),
          rhs = createSlice(op.getRhs(), right, last - 1);
    slices.push_back({lhs, rhs});
    if (start)
      multiplyNext();
  }
  multiplyNext();
  op.replaceAllUsesWith(chain.back().getResult());
  op.erase();
  for (LocalLoadOp read : {left, right})
    if (read)
      read.erase();
  return chain;
}

/// The reads that feed `op` and that need nothing but a buffer.
static Latencies getReadLatencies(MmaOp op) {
  Latencies latencies;
  for (Value operand : {op.getLhs(), op.getRhs()}) {
    auto read = operand.getDefiningOp<LocalLoadOp>();
    if (!read || read->getBlock() != op->getBlock())
      continue;
    Operation *source = getBufferSource(read.getSource());
    if (source && (source->getBlock() != op->getBlock() ||
                   (isa<ConsumerWaitOp>(source) && isSpeculatableInLoop(source))))
      latencies[read] = 1;
  }
  return latencies;
}

/// Returns why the first slice cannot be read early, if it cannot.
static StringRef prefetchFirstSlice(scf::ForOp loop, ArrayRef<MmaOp> chain, bool expand) {
  auto usesBuffer = [](Operation *op) {
    return WalkResult(failure(llvm::any_of(op->getOperandTypes(), llvm::IsaPred<MemDescType>)));
  };
  for (Operation *op = chain.back(); op; op = op->getNextNode())
    if (op->walk(usesBuffer).wasInterrupted())
      return "the loop reads shared memory after its last MMA";
  DependenceGraph graph(loop);
  Latencies latencies = getReadLatencies(chain.front());
  if (latencies.empty())
    return "they are computed in registers";
  LoopSchedule schedule = scheduleAsLateAsPossible(graph, latencies);

  // ptxas moves no read above a copy, so the copies go between the MMAs, after the reads.
  size_t copyCount = 0;
  for (Operation *op : graph.getOps()) {
    copyCount += isa<AsyncCopyOp>(op) && copyCount + 1 < chain.size();
    if (isa<AsyncCopyOp, AsyncCommitGroupOp>(op) && copyCount > 0 &&
        op->isBeforeInBlock(chain[copyCount - 1]))
      moveBefore(schedule, op, chain[copyCount - 1]);
  }
  moveBefore(schedule, schedule.getOpsInStage(0), chain.back());
  legalizeOrder(graph, schedule);
  return applySchedule(graph, schedule, expand);
}

namespace {
struct Prefetch : tgpu::impl::PrefetchBase<Prefetch> {
  using PrefetchBase::PrefetchBase;

  void runOnOperation() override {
    SmallVector<MmaOp> ops;
    getOperation().walk([&](MmaOp op) { ops.push_back(op); });
    // An expansion replaces a loop's ops, so it applies only to a loop without another MMA.
    for (MmaOp op : ops) {
      auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
      auto isOther = [&](MmaOp other) { return WalkResult(success(other == op)); };
      bool isCandidate =
          loop && !loop.getOps<AsyncWaitOp>().empty() && !loop.walk(isOther).wasInterrupted();
      Location loc = op.getLoc();
      SmallVector<MmaOp> chain = sliceAlongK(op);
      if (!isCandidate || chain.empty())
        continue;
      if (StringRef reason = prefetchFirstSlice(loop, chain, expand); !reason.empty())
        emitMissedOptimization(loc) << "operands are not prefetched from shared memory: " << reason;
    }
  }
};
} // namespace

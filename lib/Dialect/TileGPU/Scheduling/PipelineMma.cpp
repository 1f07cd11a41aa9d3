// A WGMMA is asynchronous, but arithmetic on its result has to wait for it, and meanwhile the
// tensor cores idle. This pass gives them a WGMMA of an adjacent iteration, in one of two ways.
//
// If the last WGMMA's operands are computed from another one's result, it is delayed by a stage:
//
//   for i:                                 p = softmax(mma(q, k[0]))
//     s = mma(q, k[i])                     for i from 1:
//     p = softmax(s)                =>       s = mma(q, k[i]);  acc = mma(p, v[i - 1], acc)
//     acc = mma(p, v[i], acc)                p = softmax(s)
//                                          acc = mma(p, v[last], acc)
//
// If the only WGMMA depends on no earlier iteration, its result would be pending across the back
// edge, where ptxas copies registers. So the loop is unrolled by 2, and its loads start a step
// early:
//
//   for i:                                 for i, step 2:
//     acc += mma(i) * scale(i)      =>       first = mma(i);  second = mma(i + 1)
//                                            acc += first * scale(i);  acc += second * scale(i + 1)
//
// Every value is computed as before. The loop must have no waits yet: tgpu-insert-waits derives
// them from the new order. See pipeline-mma.mlir.
#include "Scheduler.h"

#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Specializer.h"
#include "tegula/CostModel/Resources.h"
#include "tegula/CostModel/Scheduling.h"
#include "tegula/Dialect/TileGPU/Passes.h"

#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_PIPELINEMMA
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static uint64_t getTileBytes(Value value) {
  return isa<MemDescType>(value.getType())
             ? 0
             : getElementBytes(value) << getPaddedShape(value).getBitCount();
}

/// Whether the results of all WGMMAs fit in registers beside the values that enter stage 1.
static bool fitsRegisters(const DependenceGraph &graph, const LoopSchedule &schedule) {
  Block *body = graph.getLoop().getBody();
  SetVector<Value> live;
  for (Operation *op : schedule.order) {
    if (isWgmma(op) && !isWgmma(op->getOperand(2).getDefiningOp()))
      live.insert(op->getResult(0));
    if (schedule.getStage(op) == 1)
      for (Value value : getUsedValues(op, body))
        if (Operation *source = findDefinition(value, graph.getLoop());
            !source || schedule.getStage(source) == 0 ||
            (isa<BlockArgument>(value) && !isWgmma(source) && !isView(source)))
          live.insert(value);
  }
  uint64_t bytes = 0;
  for (Value value : live)
    bytes += getTileBytes(value);
  KernelConfig config = getConfig(graph.getLoop());
  uint64_t budget = std::min(threshold::maxDelayedMmaRegisters, getTileRegisterBudget(config));
  return bytes <= sizeof(uint32_t) * budget * config.threads;
}

// Two results are live beside the accumulator. With one warpgroup, a second CTA hides the waits.
static bool isUnrollProfitable(scf::ForOp loop, MmaOp op) {
  auto hasManyStages = [](ConsumerWaitOp wait) {
    auto channel = wait.getChannel().getDefiningOp<ChannelOp>();
    return channel && channel.getNumStages() >= threshold::minUnrolledStageCount;
  };
  KernelConfig config = getConfig(loop);
  return 3 * getTileBytes(op) <=
             sizeof(uint32_t) * getTileRegisterBudget(config) * config.threads &&
         config.threads > warpgroupSize &&
         llvm::all_of(loop.getOps<ConsumerWaitOp>(), hasManyStages) &&
         Specializer(getKernel(loop))
             .guardAtLeast(HostExpr::getTripCount(loop), threshold::minUnrolledTripCount);
}

/// Returns why `last`, the loop's last WGMMA, cannot be delayed, if it cannot.
static StringRef delayMma(scf::ForOp loop, MmaOp last, bool expand) {
  DependenceGraph graph(loop);
  LoopSchedule schedule = scheduleWithDelay(graph, last.getOperation());
  if (llvm::none_of(schedule.getOpsInStage(0), isWgmma))
    return "the loop's other dots depend on its result";
  // The epilogue duplicates the delayed stage.
  if (llvm::any_of(schedule.getOpsInStage(1),
                   [](Operation *op) { return op->getNumRegions() > 0 || isAccess(op); }))
    return "a reduction, a branch or a global access depends on its result";
  if (!fitsRegisters(graph, schedule))
    return "two iterations' tiles do not fit in registers";
  issueAsyncOpsEarly(graph, schedule);
  return applySchedule(graph, schedule, expand);
}

/// Returns why two iterations' instances of `op`, the loop's only WGMMA, cannot overlap.
static StringRef checkUnrollLegality(scf::ForOp loop, MmaOp op) {
  if (isTile(op.getLhs()))
    return "its left operand is in registers";
  auto isReorderable = [](Operation &each) {
    return each.getNumRegions() == 0 &&
           (isPure(&each) ||
            isa<LoadOp, ConsumerWaitOp, LocalLoadOp, MmaOp, ConsumerReleaseOp>(each));
  };
  if (!llvm::all_of(loop.getOps(), isReorderable))
    return "the loop has a side effect, a reduction or a branch";
  if (!isUnrollProfitable(loop, op))
    return "the loop is short, or has too few registers or buffers";
  // The bounds of the unrolled loop must not overflow.
  if (!isZeroInteger(loop.getLowerBound()) || !getConstantIntValue(loop.getStep()) ||
      !Specializer(getKernel(loop)).guardAtMost(HostExpr::of(loop.getUpperBound()), 1 << 30))
    return "the loop's bounds are not known at launch";
  return {};
}

static StringRef unrollAndOverlap(scf::ForOp loop, MmaOp op, bool expand) {
  if (StringRef reason = checkUnrollLegality(loop, op); !reason.empty())
    return reason;
  FailureOr<UnrolledLoopInfo> unrolled = loopUnrollByFactor(loop, 2);
  if (failed(unrolled) || !unrolled->mainLoopOp)
    return "the loop cannot be unrolled";
  loop = *unrolled->mainLoopOp;
  MmaOp second = *std::next(loop.getOps<MmaOp>().begin());
  SmallVector<Operation *> loads;
  for (LoadOp load : loop.getOps<LoadOp>())
    if (canPrefetchToRegisters(load, loop))
      loads.push_back(load);
  hoistWithOperands(loop, loads);
  Latencies latencies;
  for (Operation *load : loads)
    latencies[load] = 1;
  DependenceGraph graph(loop);
  LoopSchedule schedule = scheduleAsLateAsPossible(graph, latencies);
  issueAsyncOpsEarly(graph, schedule);
  if (!loads.empty())
    moveBefore(schedule, schedule.getOpsInStage(0), second);
  return applySchedule(graph, schedule, expand);
}

static void overlapMmas(scf::ForOp loop, bool expand) {
  auto mmas = llvm::to_vector(loop.getOps<MmaOp>());
  if (mmas.empty() || !llvm::all_of(mmas, isWgmma))
    return;
  MmaOp last = mmas.back();
  Location loc = last.getLoc();
  BackwardSlice operands(loop);
  operands.add(last.getLhs());
  operands.add(last.getRhs());
  auto feedsLast = [&](MmaOp op) { return operands.contains(op.getOperation()); };
  StringRef reason;
  if (llvm::any_of(llvm::drop_end(mmas), feedsLast)) {
    if (reason = delayMma(loop, last, expand); reason.empty())
      emitRemark(loc) << "dot is delayed by one iteration, to overlap the arithmetic before it";
  } else if (mmas.size() == 1 && matchPattern(last.getAcc(), m_Constant())) {
    if (reason = unrollAndOverlap(loop, last, expand); reason.empty())
      emitRemark(loc) << "loop is unrolled by 2, to overlap a dot with the use of the previous one";
  }
  if (!reason.empty())
    emitMissedOptimization(loc) << "dot does not overlap an adjacent iteration: " << reason;
}

namespace {
struct PipelineMma : tgpu::impl::PipelineMmaBase<PipelineMma> {
  using PipelineMmaBase::PipelineMmaBase;

  void runOnOperation() override {
    if (getConfigField(getOperation(), &KernelConfig::overlapMma) == 0u)
      return;
    getOperation().walk([&](scf::ForOp loop) {
      if (loop->getParentOfType<WarpSpecializeOp>() && !isTileLoop(loop))
        overlapMmas(loop, expand);
    });
  }
};
} // namespace

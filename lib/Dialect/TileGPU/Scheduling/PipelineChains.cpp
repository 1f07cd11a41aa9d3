// Pipelines the loads of an unrolled loop of dots. A *step* is a set of loads with their MMAs, and
// a chain is a sequence of steps that load the same types. A chain needs no expansion, because each
// step exists already. With 3 buffers:
//
//   acc = mma(load(0), acc)           copy(c, 0);  commit;  copy(c, 1);  commit
//   acc = mma(load(1), acc)     =>    async_wait 1;  copy(c, 2);  commit;  acc = mma(wait(c), acc)
//   acc = mma(load(2), acc)           async_wait 1;  acc = mma(wait(c), acc)
//                                     async_wait 0;  acc = mma(wait(c), acc)
#include "Channels.h"
#include "Schedule.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/Uniformity.h"
#include "tegula/CostModel/Resources.h"
#include "tegula/CostModel/Scheduling.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
struct Step {
  SmallVector<LoadOp> loads;
  Operation *lastUse;
};
} // namespace

/// The one MMA in the block of `load` that reads it, through shared memory; or null.
static Operation *findSoleMma(LoadOp load) {
  Operation *op = load;
  if (!load->hasOneUse() || !isa<LocalAllocOp>(*load->user_begin()))
    return nullptr;
  while (!op->use_empty() && llvm::all_equal(op->getUsers()) &&
         op->getBlock() == load->getBlock() && !isa<MmaOp>(op))
    op = *op->user_begin();
  return isa<MmaOp>(op) && op->getBlock() == load->getBlock() ? op : nullptr;
}

/// Adds to `slice` the ops of the block of `op` that its operands depend on. Fails if one of those
/// has an effect.
static bool collectPureOperands(Operation *op, SetVector<Operation *> &slice, Operation *after) {
  SmallVector<Operation *> worklist = {op};
  while (!worklist.empty())
    for (Value operand : worklist.pop_back_val()->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!source || source->getBlock() != op->getBlock() || source->isBeforeInBlock(after))
        continue;
      if (!isPure(source) || source->getNumRegions() > 0)
        return false;
      if (slice.insert(source))
        worklist.push_back(source);
    }
  return true;
}

static SmallVector<Step> collectSteps(Block &block) {
  SmallVector<Step> steps;
  for (LoadOp load : block.getOps<LoadOp>()) {
    Operation *mma = isTile(load) ? findSoleMma(load) : nullptr;
    if (!mma)
      continue;
    if (steps.empty() || steps.back().lastUse->isBeforeInBlock(load))
      steps.push_back({{}, mma});
    steps.back().loads.push_back(load);
    if (steps.back().lastUse->isBeforeInBlock(mma))
      steps.back().lastUse = mma;
  }
  return steps;
}

/// Returns why `chain` cannot be pipelined, if it cannot.
static StringRef pipelineChain(ArrayRef<Step> chain) {
  Operation *start = chain.front().loads.front();
  func::FuncOp kernel = getKernel(start);
  SmallVector<LoadOp> loads;
  for (const Step &step : chain)
    loads.append(step.loads);
  SetVector<Operation *> addresses;
  if (!llvm::all_of(loads,
                    [&](LoadOp load) { return collectPureOperands(load, addresses, start); }))
    return "an address depends on a load or on a result within it";
  AliasAnalysis aliasing(kernel);
  UniformityAnalysis uniformity(kernel);
  if (!llvm::all_of(loads, [&](LoadOp load) { return uniformity.isUniformAndConverged(load); }) ||
      selectAsyncLoads(loads, start->getParentOp(), aliasing).size() != loads.size())
    return "one of its loads cannot be asynchronous";

  int64_t stepBytes = 0, usedBytes = getUnpipelinedBytes(kernel, loads) + reservedScratchBytes;
  for (LoadOp load : chain.front().loads)
    stepBytes += getBufferType(load).getBytes();
  for (ChannelOp channel : kernel.getOps<ChannelOp>())
    usedBytes += channel.hasMbarriers() ? channel.getBytes() : 0;
  int64_t stageCount = std::min({int64_t(getConfig(kernel).numStages), std::ssize(chain),
                                 (getTarget(kernel).sharedBytes - usedBytes) / stepBytes});
  if (stageCount < 2)
    return "two steps' tiles do not fit in shared memory";
  emitRemark(start) << "unrolled chain of " << chain.size() << " dots starts its loads "
                    << stageCount - 1 << " steps early";

  TileBuilder builder(start);
  SmallVector<Value> channels;
  for (LoadOp load : chain.front().loads)
    channels.push_back(createChannel(builder, load.getLoc(), getBufferType(load),
                                     CopyKind::CpAsyncGroup, stageCount));
  // The barrier in a step's wait shows that the previous step's buffers are free.
  SmallVector<Operation *> waits;
  for (auto [index, step] : llvm::enumerate(chain))
    waits.push_back(TileBuilder(step.loads.front())
                        .create<AsyncWaitOp>(
                            std::min<int64_t>(stageCount - 2, chain.size() - 1 - index), channels));
  for (auto [index, step] : llvm::enumerate(chain)) {
    int64_t earlier = static_cast<int64_t>(index) - (stageCount - 1);
    Operation *anchor = earlier < 0 ? waits.front() : waits[earlier]->getNextNode();
    auto commit = TileBuilder(anchor).create<AsyncCommitGroupOp>();
    for (auto [load, channel] : llvm::zip(step.loads, channels)) {
      Operation *copy = replaceWithChannel(load, channel.getDefiningOp<ChannelOp>());
      SetVector<Operation *> slice;
      collectPureOperands(copy, slice, commit);
      SmallVector<Operation *> sorted = slice.takeVector();
      llvm::sort(sorted, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
      sorted.push_back(copy);
      for (Operation *op : sorted)
        op->moveBefore(commit);
    }
  }
  // The channels' memory is free only after a barrier.
  TileBuilder::after(chain.back().lastUse->getResult(0)).create<AsyncWaitOp>(0, channels);
  return {};
}

void tgpu::pipelineChains(func::FuncOp kernel) {
  if (getConfig(kernel).numStages < 2)
    return;
  auto haveSameTypes = [](const Step &lhs, const Step &rhs) {
    return std::ranges::equal(lhs.loads, rhs.loads, {}, getBufferType, getBufferType);
  };
  kernel.walk([&](Block *block) {
    SmallVector<Step> steps = collectSteps(*block);
    for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
      while (end < steps.size() && haveSameTypes(steps[begin], steps[end]))
        ++end;
      if (end - begin < threshold::minChainLength)
        continue;
      Location loc = steps[begin].loads.front().getLoc();
      if (StringRef reason = pipelineChain(ArrayRef(steps).slice(begin, end - begin));
          !reason.empty())
        emitMissedOptimization(loc) << "unrolled chain of dots is not pipelined: " << reason;
    }
  });
}

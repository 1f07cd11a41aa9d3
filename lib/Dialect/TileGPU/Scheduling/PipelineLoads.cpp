// Pipelines the loads of a loop on the threads that use them. Every load gets a latency, and the
// scheduler derives the stages. With 3 buffers:
//
//   for i:                                for i:
//     j = load(index + i)                   wait for all but 1 commit group
//     x = load(table + j)          =>       copy(c, table + j[i + 2]);  commit     stage 1
//     s = load(scale + i)                   j[i + 3] = load(index + i + 3)         stage 0
//     use(x, s)                             s[i + 1] = load(scale + i + 1)         stage 2
//                                           use(wait(c), s[i])                     stage 3
//
// A copy's latency is one stage less than its channel has buffers, so that the buffer being read is
// not overwritten. A load into registers has a latency of one stage.
#include "Channels.h"
#include "Scheduler.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Tma.h"
#include "tegula/Analysis/Uniformity.h"
#include "tegula/CostModel/Resources.h"
#include "tegula/CostModel/Scheduling.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

template <typename... Ops>
static bool containsOp(Operation *root) {
  return root->walk([](Operation *op) { return WalkResult(failure(isa<Ops...>(op))); })
      .wasInterrupted();
}

namespace {
class LoadPipeliner {
public:
  explicit LoadPipeliner(scf::ForOp loop)
      : loop(loop), kernel(getKernel(loop)), config(getConfig(loop)), aliasing(kernel) {}
  void run(bool mayCopy, bool expand);

private:
  unsigned chooseStageCount(ArrayRef<LoadOp> loads);
  ChannelOp getChannel(LoadOp load, unsigned stageCount);
  void createCopies();
  void prefetchToRegisters();
  void orderStep(const DependenceGraph &graph, LoopSchedule &schedule);

  scf::ForOp loop;
  func::FuncOp kernel;
  KernelConfig config;
  AliasAnalysis aliasing;
  SmallVector<Operation *> copies;
  Latencies latencies;
};
} // namespace

/// Less than 2 if `loads` should not be copied.
unsigned LoadPipeliner::chooseStageCount(ArrayRef<LoadOp> loads) {
  int64_t stageBytes = 0, usedBytes = getUnpipelinedBytes(kernel, loads) + reservedScratchBytes;
  for (LoadOp load : loads)
    stageBytes += getBufferType(load).getBytes();
  Target target = getTarget(kernel);
  if (isInProducer(loop))
    return std::min<int64_t>(threshold::producerStageCount, config.numStages);

  int64_t nestedBytes = 0;
  loop.walk([&](ChannelOp channel) { nestedBytes += channel.getBytes(); });
  // Channels with mbarriers are live throughout the kernel, but this loop may reuse some.
  auto types = llvm::map_to_vector(loads, getBufferType);
  for (ChannelOp channel : kernel.getOps<ChannelOp>()) {
    auto *reusing = llvm::find(types, channel.getType().getBuffer());
    if (!channel.hasMbarriers())
      continue;
    if (isUsedIn(channel, loop))
      nestedBytes += channel.getBytes();
    else if (reusing != types.end())
      types.erase(reusing);
    else
      usedBytes += channel.getBytes();
  }
  if (nestedBytes == 0)
    return std::clamp<int64_t>((target.sharedBytes - usedBytes) / stageBytes, 0, config.numStages);
  // An outer loop's iterations are long, so two stages suffice. They must not lower the occupancy.
  usedBytes += nestedBytes;
  int64_t ctaCount =
      std::clamp<int64_t>(target.sharedBytes / usedBytes, 1, threshold::sufficientCTAsPerSM);
  return usedBytes + 2 * stageBytes <= target.getSharedBytesPerCTA(ctaCount) ? 2 : 1;
}

ChannelOp LoadPipeliner::getChannel(LoadOp load, unsigned stageCount) {
  MemDescType buffer = getBufferType(load);
  bool usesTma = config.tmaLoad && getTarget(kernel).hasWarpSpecialization && !isInProducer(loop);
  if (usesTma) {
    // The threads' stores are not ordered with the async proxy, through which TMA reads.
    StringRef reason = aliasing.findClobber(load, kernel, /*earlierOnly=*/true)
                           ? "the program may have written what it reads"
                           : checkTmaLegality(load);
    usesTma = reason.empty();
    emitRemark(load) << (usesTma ? "load goes through TMA" : "load uses cp.async, not TMA: ")
                     << reason;
  }
  if (!usesTma) {
    OpBuilder builder(loop);
    return createChannel(builder, load.getLoc(), buffer, CopyKind::CpAsyncGroup, stageCount);
  }
  for (ChannelOp channel : kernel.getOps<ChannelOp>())
    if (channel.getKind() == CopyKind::Tma && channel.getType().getBuffer() == buffer &&
        channel.getNumStages() == stageCount && !isUsedIn(channel, loop))
      return channel;
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  return createChannel(builder, load.getLoc(), buffer, CopyKind::Tma, stageCount);
}

void LoadPipeliner::createCopies() {
  auto candidates = llvm::filter_to_vector(loop.getOps<LoadOp>(), isTile);
  SmallVector<LoadOp> loads = selectAsyncLoads(candidates, loop, aliasing);
  if (loads.empty())
    return;
  unsigned stageCount = chooseStageCount(loads);
  if (stageCount < 2) {
    emitMissedOptimization(loop.getLoc())
        << "loop is not pipelined: two iterations' tiles need too much shared memory";
    return;
  }
  emitRemark(loop) << "loop starts " << loads.size() << " loads " << stageCount - 1
                   << " iterations early";
  for (LoadOp load : loads)
    copies.push_back(replaceWithChannel(load, getChannel(load, stageCount)));
  hoistWithOperands(loop, copies);

  TileBuilder builder(copies.back()->getNextNode());
  builder.setLoc(loop.getLoc());
  SmallVector<Value> groupChannels;
  for (Operation *copy : copies) {
    copy->moveBefore(&*builder.getInsertionPoint());
    auto channel = cast<AsyncCopyOp>(copy).getChannel().getDefiningOp<ChannelOp>();
    if (channel.hasMbarriers())
      latencies[copy] = stageCount - 1;
    else
      groupChannels.push_back(channel);
  }
  if (groupChannels.empty())
    return;
  latencies[builder.create<AsyncCommitGroupOp>()] = stageCount - 1;
  builder.create<AsyncWaitOp>(0, groupChannels);
  // Speculative copies must complete before their memory is reused.
  builder.setInsertionPointAfter(loop);
  builder.create<AsyncWaitOp>(0, groupChannels);
}

void LoadPipeliner::prefetchToRegisters() {
  BackwardSlice addresses(loop), live(loop);
  for (Operation *copy : copies)
    addresses.add(copy);
  // The originals of the hoisted index loads may be dead.
  loop.walk([&](Operation *op) {
    if (op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() &&
        !wouldOpBeTriviallyDead(op))
      live.add(op);
  });
  for (Value result : loop.getResults())
    if (!result.use_empty())
      live.add(loop.getRegionIterArg(cast<OpResult>(result).getResultNumber()));

  // Loads that end up in different stages get separate copies of their address arithmetic.
  std::array<SmallVector<Operation *>, 2> groups;
  int64_t registerCount = 0;
  for (LoadOp load : loop.getOps<LoadOp>()) {
    int64_t registers = llvm::divideCeil(getPaddedShape(load).getMask() + 1, getNumThreads(loop));
    if (!live.contains(load.getOperation()) ||
        registerCount + registers > threshold::maxPrefetchRegisters ||
        !canPrefetchToRegisters(load, loop))
      continue;
    registerCount += registers;
    groups[addresses.contains(load.getOperation())].push_back(load);
    emitRemark(load) << "load is prefetched into registers, one iteration before its use";
  }
  for (SmallVector<Operation *> &loads : groups) {
    hoistWithOperands(loop, loads);
    for (Operation *load : loads)
      latencies[load] = 1;
  }
}

// The barrier comes first, then the copies that it allows, and then the loads into registers.
void LoadPipeliner::orderStep(const DependenceGraph &graph, LoopSchedule &schedule) {
  unsigned lastStage = schedule.getLastStage();
  auto getPriority = [&](Operation *op) {
    unsigned stage = schedule.getStage(op);
    bool isOwnWait = isa<AsyncWaitOp>(op) && llvm::any_of(graph.getIncoming(op), [](auto each) {
                       return each.kind == Dependence::CommitGroup;
                     });
    return isOwnWait ? 0 : stage < lastStage ? lastStage - stage : lastStage + 1;
  };
  std::ranges::stable_sort(schedule.order, {}, getPriority);

  // A copy after the WGMMAs overlaps them, and can reuse the buffer of one from the previous
  // iteration. If arithmetic follows that waits for them anyway, `cp.async` gains more by starting
  // early.
  auto *position = llvm::find_if(schedule.order, isWgmma);
  if (position != schedule.order.end()) {
    bool readsOnlyBuffers = !isTile((*position)->getOperand(0));
    position = std::find_if(position, schedule.order.end(), [&](Operation *op) {
      return op->getNumRegions() > 0 || llvm::any_of(graph.getIncoming(op), needsMmaWait);
    });
    Operation *anchor = position == schedule.order.end() ? nullptr : *position;
    bool onlyAccumulates = readsOnlyBuffers && llvm::none_of(loop.getOps(), [&](Operation &op) {
                             return !isa<scf::IfOp, arith::SelectOp, scf::YieldOp>(op) &&
                                    llvm::any_of(graph.getIncoming(&op), needsMmaWait);
                           });
    auto moved = llvm::filter_to_vector(schedule.order, [&](Operation *op) {
      return isa<AsyncCopyOp, AsyncCommitGroupOp>(op) && schedule.getStage(op) < lastStage &&
             (onlyAccumulates || (isa<AsyncCopyOp>(op) && latencies.contains(op)));
    });
    moveBefore(schedule, moved, anchor);
  }
  legalizeOrder(graph, schedule);
}

void LoadPipeliner::run(bool mayCopy, bool expand) {
  // In a producer, only the loads of register-staged channels are not copies already.
  mayCopy &= isInProducer(loop) ? !loop.getOps<ProducerStoreOp>().empty()
                                : containsOp<MmaOp>(loop) || !dependsOnMapping(kernel);
  bool isInnermost = llvm::none_of(loop.getOps(), [](Operation &op) {
    return containsOp<AsyncCopyOp, LoadOp>(&op) && containsOp<LoopLikeOpInterface>(&op);
  });
  if (mayCopy && config.numStages > 1 && (isInnermost || !isInProducer(loop)))
    createCopies();
  if (config.prefetchLoads && isInnermost)
    prefetchToRegisters();
  if (latencies.empty())
    return;
  DependenceGraph graph(loop);
  LoopSchedule schedule = scheduleAsLateAsPossible(graph, latencies);
  orderStep(graph, schedule);
  Location loc = loop.getLoc();
  if (StringRef reason = applySchedule(graph, schedule, expand); !reason.empty())
    emitMissedOptimization(loc) << "loop waits for each load at once: " << reason;
}

void tgpu::pipelineLoops(Region &region, bool expand) {
  UniformityAnalysis uniformity(getKernel(region.getParentOp()));
  // Threads copy for each other, so they must agree on the addresses and the trip count.
  auto isUniform = [&](LoadOp load) { return uniformity.isUniformAndConverged(load); };
  // Inner loops come first, because the expansion of a loop replaces the ops in it.
  SmallVector<std::pair<scf::ForOp, bool>> loops;
  region.walk([&](scf::ForOp loop) {
    if (auto loads = loop.getOps<LoadOp>(); !loads.empty() && !isTileLoop(loop))
      loops.push_back({loop, llvm::all_of(loads, isUniform)});
  });
  for (auto [loop, mayCopy] : loops)
    LoadPipeliner(loop).run(mayCopy, expand);
}

// Prepares warp specialization: selects the loads that producers perform, gives each a channel and
// a partition, and divides shared memory among the channels and the TMA stores.
//
//   for i:                      c = channel tma 4
//     use(load(i))       =>     for i:  async_copy(c, i) {partition = 1};  use(wait(c)); release(c)
//
// A load is *streamed* if it is in a loop with a tensor-core MMA. Its channel gets many stages.
#include "Channels.h"
#include "Schedule.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Mma.h"
#include "tegula/Analysis/Tma.h"
#include "tegula/CostModel/Resources.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool isStreamed(Operation *op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  auto isFma = [](MmaOp mma) { return WalkResult(success(mma.getKind() == MmaKind::Fma)); };
  return loop && loop.walk(isFma).wasInterrupted();
}

static int64_t getTotalStageBytes(const SetVector<ChannelOp> &channels) {
  int64_t bytes = 0;
  for (ChannelOp channel : channels)
    bytes += channel.getStageBytes();
  return bytes;
}

namespace {
class ProducerAssigner {
public:
  explicit ProducerAssigner(func::FuncOp kernel)
      : kernel(kernel), target(getTarget(kernel)), config(getConfig(kernel)), aliasing(kernel) {}
  StringRef run();

private:
  SmallVector<LoadOp> collectCandidates();
  SmallVector<Operation *> selectRegisterStaged(SmallVector<LoadOp> &loads);
  void assignChannel(Operation *op);
  SmallVector<StoreOp> selectTmaStores();
  void divideSharedMemory(ArrayRef<StoreOp> stores);
  void rewrite();

  func::FuncOp kernel;
  Target target;
  KernelConfig config;
  AliasAnalysis aliasing;
  /// For each load, and for each `tgpu.local_alloc` that a producer performs.
  llvm::MapVector<Operation *, ChannelOp> channels;
  int64_t unpipelinedBytes = 0;
};
} // namespace

SmallVector<LoadOp> ProducerAssigner::collectCandidates() {
  SmallVector<LoadOp> loads;
  BackwardSlice operands(kernel);
  int64_t bytes = reservedScratchBytes * (config.threads / warpSize + 1);
  kernel.walk([&](Operation *op) {
    if (auto mma = dyn_cast<MmaOp>(op)) {
      operands.add(mma.getLhs());
      operands.add(mma.getRhs());
    } else if (auto load = dyn_cast<LoadOp>(op); load && isTile(load)) {
      loads.push_back(load);
      bytes += getBufferType(load).getBytes() *
               (isStreamed(load) ? threshold::minStagesBesideEpilogue : 1);
    }
  });
  bool fitsEpilogue =
      bytes <= target.sharedBytes && config.numStages >= threshold::minStagesBesideEpilogue;
  return llvm::filter_to_vector(loads, [&](LoadOp load) {
    if (llvm::any_of(load->getUsers(), llvm::IsaPred<LocalAllocOp>))
      return true;
    // An MMA hides the latency of a few scattered scales, and copying them would slow the producer.
    if (isStreamed(load))
      return getBufferType(load).getBytes() > threshold::maxConsumerLoadBytes ||
             operands.contains(load.getOperation()) || checkTmaLegality(load).empty();
    return fitsEpilogue && !isa<scf::ForOp>(load->getParentOp()) && checkTmaLegality(load).empty();
  });
}

/// A producer fills the buffers that hold a loaded tile in another order. It pipelines such a load
/// for itself, so the load leaves `loads`.
SmallVector<Operation *> ProducerAssigner::selectRegisterStaged(SmallVector<LoadOp> &loads) {
  SmallVector<Operation *> allocs;
  kernel.walk([&](LocalAllocOp alloc) {
    Value source = alloc.getSource();
    while (source.hasOneUse() &&
           isa_and_nonnull<tile::ReshapeOp, tile::TransposeOp>(source.getDefiningOp()))
      source = source.getDefiningOp()->getOperand(0);
    auto load = source.getDefiningOp<LoadOp>();
    if (!load || !load->hasOneUse() || !llvm::is_contained(loads, load) || !isStreamed(alloc) ||
        !isa<scf::ForOp>(load->getParentOp()))
      return;
    unsigned bytes = alloc.getType().getBytes();
    bool isRearranged = source != alloc.getSource() || getBufferType(load) != alloc.getType();
    if (!isRearranged || bytes > threshold::maxProducerStagedBytes * warpgroupSize)
      return;
    BackwardSlice slice(kernel);
    slice.add(alloc.getSource());
    if (!checkSliceLegality(slice, kernel, aliasing).empty())
      return;
    llvm::erase(loads, load);
    allocs.push_back(alloc);
    unpipelinedBytes += (threshold::producerStageCount - 1) * bytes;
  });
  return allocs;
}

/// A load reuses the channel of earlier loads whose loops or branches have ended.
void ProducerAssigner::assignChannel(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  StringRef reason = load ? checkTmaLegality(load) : "";
  CopyKind kind = !load            ? CopyKind::RegisterStaged
                  : reason.empty() ? CopyKind::Tma
                                   : CopyKind::CpAsyncMbarrier;
  emitRemark(op) << (!load            ? "the producer rearranges this operand"
                     : reason.empty() ? "load goes through TMA"
                                      : "load uses cp.async, not TMA: ")
                 << reason;
  MemDescType buffer = load ? getBufferType(load) : cast<LocalAllocOp>(op).getType();
  auto isFree = [&](ChannelOp channel) {
    return channel.getType().getBuffer() == buffer && channel.getKind() == kind &&
           llvm::none_of(channels, [&](auto entry) {
             return entry.second == channel && entry.first->getParentOp()->isAncestor(op);
           });
  };
  auto existing = llvm::make_second_range(channels);
  auto found = llvm::find_if(existing, isFree);
  OpBuilder builder(&*llvm::find_if_not(kernel.front(), llvm::IsaPred<ChannelOp>));
  ChannelOp channel =
      found != existing.end() ? *found : createChannel(builder, op->getLoc(), buffer, kind, 1);
  channels[op] = channel;
}

/// The stores that may complete asynchronously, because no later access of the program overlaps
/// them.
SmallVector<StoreOp> ProducerAssigner::selectTmaStores() {
  SmallVector<StoreOp> stores;
  kernel.walk([&](StoreOp store) {
    if (getShape(store.getValue()).size() != 2 || !dependsOnDot(store.getValue()))
      return;
    // If no work follows that could overlap it, the threads finish sooner by themselves.
    if (!store->getParentOfType<LoopLikeOpInterface>() && !Specializer(kernel).guardManyPrograms())
      return;
    Operation *outermost = store;
    while (auto loop = outermost->getParentOfType<LoopLikeOpInterface>())
      outermost = loop;
    bool mayRunLater = false, hasConflict = false;
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      mayRunLater |= op == outermost;
      if (op != store && (writesGlobal(op) || (mayRunLater && isAccess(op))))
        hasConflict |= isa<AtomicOp>(op) || aliasing.mayAlias(op, store);
    });
    StringRef reason =
        hasConflict ? "another access must be ordered with it" : checkTmaLegality(store);
    if (reason.empty())
      stores.push_back(store);
    else
      emitMissedOptimization(store.getLoc()) << "store does not go through TMA: " << reason;
  });
  return stores;
}

/// Streamed channels get their preferred stages first, then stores get buffers for their whole
/// tiles, then streamed channels get more stages, and then the other channels get a second one.
void ProducerAssigner::divideSharedMemory(ArrayRef<StoreOp> stores) {
  SetVector<ChannelOp> streamed, others;
  for (auto [op, channel] : channels)
    (isStreamed(op) ? streamed : others).insert(channel);
  others.set_subtract(streamed);
  int64_t stageBytes = getTotalStageBytes(streamed), otherBytes = getTotalStageBytes(others);
  // Each store needs some memory for each warp, for TMA or for a layout conversion.
  int64_t minStoreBytes =
      reservedScratchBytes * config.threads / warpSize * std::max<int64_t>(std::ssize(stores), 1);
  int64_t fullStoreBytes = 0;
  for (StoreOp store : stores)
    fullStoreBytes += MemDescType::swizzled(store.getValue().getType(), 0).getBytes();
  fullStoreBytes = std::max(fullStoreBytes, minStoreBytes);

  auto getAvailableBytes = [&](unsigned ctaCount) {
    return int64_t(target.getSharedBytesPerCTA(ctaCount)) - unpipelinedBytes - otherBytes -
           reservedScratchBytes;
  };
  unsigned ctaCount =
      getAvailableBytes(config.ctasPerSM) - minStoreBytes >= 2 * stageBytes ? config.ctasPerSM : 1;
  int64_t available = getAvailableBytes(ctaCount);
  int64_t stageCount =
      std::max(std::min((available - minStoreBytes) / stageBytes, threshold::preferredStageCount),
               (available - fullStoreBytes) / stageBytes);
  stageCount = std::clamp<int64_t>(stageCount, 2, config.numStages);
  for (ChannelOp channel : streamed)
    channel.setNumStages(stageCount);
  available -= stageCount * stageBytes;
  for (StoreOp store : stores)
    store.setTmaBytes(std::max<int64_t>(available, 0) / std::ssize(stores));
  if (available - fullStoreBytes >= otherBytes)
    for (ChannelOp channel : others)
      channel.setNumStages(2);
  setConfigField(kernel, &KernelConfig::ctasPerSM, ctaCount);
  emitRemark(kernel) << "warp specialization: a producer fills channels of " << stageCount
                     << " stages";
}

// Each channel has one producer. TMA needs only one thread, so the first producer has all of those
// channels, and the others are distributed round-robin.
void ProducerAssigner::rewrite() {
  auto isTma = [](ChannelOp channel) { return channel.getKind() == CopyKind::Tma; };
  unsigned nextProducer = llvm::any_of(llvm::make_second_range(channels), isTma);
  DenseMap<Operation *, unsigned> partitions;
  for (auto [op, channel] : channels) {
    unsigned &partition = partitions[channel];
    if (partition == 0)
      partition = 1 + (isTma(channel) ? 0 : nextProducer++ % config.warpSpecialize);
    replaceWithChannel(op, channel)
        ->setAttr(scheduleName, ScheduleAttr::get(kernel.getContext(), 0, 0, partition));
  }
}

StringRef ProducerAssigner::run() {
  auto stopIfStreamed = [](LoadOp load) { return WalkResult(failure(isStreamed(load))); };
  if (!kernel.walk(stopIfStreamed).wasInterrupted())
    return "no loop has both a load and a dot on tensor cores";
  SmallVector<LoadOp> loads = selectAsyncLoads(collectCandidates(), kernel, aliasing);
  if (llvm::none_of(loads, isStreamed))
    return "no load in a loop can run ahead of the rest of the kernel";
  unpipelinedBytes = getUnpipelinedBytes(kernel, loads);
  SmallVector<Operation *> allocs = selectRegisterStaged(loads);
  for (LoadOp load : loads)
    assignChannel(load);
  for (Operation *alloc : allocs)
    assignChannel(alloc);
  divideSharedMemory(config.tmaStore ? selectTmaStores() : SmallVector<StoreOp>());
  rewrite();
  return {};
}

StringRef tgpu::assignProducers(func::FuncOp kernel) { return ProducerAssigner(kernel).run(); }

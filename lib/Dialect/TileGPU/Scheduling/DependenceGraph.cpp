#include "DependenceGraph.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

SetVector<Value> tgpu::getUsedValues(Operation *op, Block *body) {
  SetVector<Value> values;
  op->walk([&](Operation *nested) {
    for (Value operand : nested->getOperands())
      if (operand.getParentBlock() == body)
        values.insert(operand);
  });
  return values;
}

bool tgpu::isUsedIn(Value value, Operation *op) {
  return value &&
         llvm::any_of(value.getUsers(), [&](Operation *user) { return op->isAncestor(user); });
}

Operation *tgpu::findDefinition(Value value, scf::ForOp loop) {
  // Arguments that only exchange their values form a cycle, so the search is bounded.
  for (unsigned step = 0; step < loop.getNumRegionIterArgs(); ++step) {
    auto argument = dyn_cast<BlockArgument>(value);
    OpOperand *yielded = argument ? loop.getTiedLoopYieldedValue(argument) : nullptr;
    if (!yielded)
      break;
    value = yielded->get();
  }
  return value.getParentBlock() == loop.getBody() ? value.getDefiningOp() : nullptr;
}

/// The body's ops that use one channel, in their order.
struct DependenceGraph::ChannelUses {
  SetVector<Operation *> channelOps; ///< Those with the channel as an operand.
  SetVector<Operation *> readers;    ///< Those that use one of its buffers.
  Operation *commit = nullptr;       ///< The first `tgpu.async_commit_group` after a copy.
};

DependenceGraph::DependenceGraph(scf::ForOp loop)
    : loop(loop),
      ops(llvm::to_vector(llvm::make_pointer_range(loop.getBody()->without_terminator()))) {
  addDataDependences();
  addMemoryDependences();
  llvm::stable_sort(dependences, [](const Dependence &lhs, const Dependence &rhs) {
    return lhs.target->isBeforeInBlock(rhs.target);
  });
}

ArrayRef<Dependence> DependenceGraph::getIncoming(Operation *op) const {
  auto precedes = [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); };
  auto range = std::ranges::equal_range(dependences, op, precedes, &Dependence::target);
  return {range.begin(), range.end()};
}

void DependenceGraph::serialize(ArrayRef<Operation *> sequence) {
  if (sequence.size() < 2)
    return;
  for (auto [source, target] : llvm::zip(sequence, sequence.drop_front()))
    dependences.push_back({source, target, 0, Dependence::Memory});
  dependences.push_back({sequence.back(), sequence.front(), 1, Dependence::Memory});
}

void DependenceGraph::serialize(Operation *first, Operation *second) {
  if (first != second)
    serialize(first->isBeforeInBlock(second) ? ArrayRef{first, second} : ArrayRef{second, first});
}

// A value that passes through several iteration arguments gets distance 1, which is conservative.
void DependenceGraph::addDataDependences() {
  for (Operation *op : ops)
    for (Value value : getUsedValues(op, loop.getBody()))
      if (Operation *source = findDefinition(value, loop))
        dependences.push_back({source, op, isa<BlockArgument>(value), Dependence::Data});
}

/// The channel that the buffer `value` belongs to, if the loop's own body waits for that buffer.
static ChannelOp getBufferChannel(Value value, scf::ForOp loop) {
  auto wait = isa<MemDescType>(value.getType())
                  ? dyn_cast_or_null<ConsumerWaitOp>(getBufferSource(value))
                  : nullptr;
  return wait && loop->isAncestor(wait) ? wait.getChannel().getDefiningOp<ChannelOp>() : nullptr;
}

/// Whether `op`, without its regions, has an effect that neither SSA values nor channels order.
static bool isOrderedEffect(Operation *op, scf::ForOp loop, AliasAnalysis &aliasing) {
  if (isa<LoadOp, AsyncCopyOp>(op))
    return Access(op).isVolatile() || aliasing.findClobber(op, loop, /*earlierOnly=*/false);
  return op->getNumRegions() == 0 && !isMemoryEffectFree(op) &&
         !isa<LocalAllocOp, LocalLoadOp, LocalGatherOp, MmaOp, ChannelOp, ProducerStoreOp,
              ConsumerWaitOp, ConsumerReleaseOp, AsyncCommitGroupOp, AsyncWaitOp>(op);
}

void DependenceGraph::addMemoryDependences() {
  AliasAnalysis aliasing(getKernel(loop));
  llvm::MapVector<ChannelOp, ChannelUses> channels;
  SetVector<Operation *> effects;
  SmallVector<ChannelOp> uncommitted;
  for (Operation *op : ops) {
    op->walk([&](Operation *nested) {
      if (isOrderedEffect(nested, loop, aliasing))
        effects.insert(op);
      for (Value operand : nested->getOperands()) {
        if (auto channel = operand.getDefiningOp<ChannelOp>()) {
          channels[channel].channelOps.insert(op);
          if (isa<AsyncCopyOp>(nested) && channel.getKind() == CopyKind::CpAsyncGroup)
            uncommitted.push_back(channel);
        }
        // A release without a fence relies on the WGMMAs that take the registers of a read.
        auto read = isWgmma(nested) ? operand.getDefiningOp<LocalLoadOp>() : nullptr;
        if (ChannelOp channel = getBufferChannel(read ? read.getSource() : operand, loop);
            channel && (!read || channel.getKind() != CopyKind::CpAsyncGroup))
          channels[channel].readers.insert(op);
      }
    });
    if (!isa<AsyncCommitGroupOp>(op))
      continue;
    if (uncommitted.empty())
      effects.insert(op);
    for (ChannelOp channel : std::exchange(uncommitted, {}))
      channels[channel].commit = op;
  }
  for (auto &[channel, uses] : channels) {
    if (channel.getKind() != CopyKind::CpAsyncGroup) {
      addMbarrierDependences(channel, uses);
      continue;
    }
    addGroupDependences(channel, uses);
    if (!uses.commit)
      effects.insert_range(llvm::make_filter_range(uses.channelOps, llvm::IsaPred<AsyncWaitOp>));
  }
  SmallVector<Operation *> sequence = effects.takeVector();
  llvm::sort(sequence, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
  serialize(sequence);
}

// The barrier in `tgpu.async_wait` separates the reads of consecutive iterations, and so also shows
// that the buffer which the next copy overwrites is free.
void DependenceGraph::addGroupDependences(ChannelOp channel, const ChannelUses &uses) {
  auto copies = llvm::filter_to_vector(uses.channelOps, llvm::IsaPred<AsyncCopyOp>);
  auto groupWaits = llvm::filter_to_vector(uses.channelOps, llvm::IsaPred<AsyncWaitOp>);
  for (Operation *wait : groupWaits)
    for (Operation *op : llvm::concat<Operation *const>(uses.channelOps, uses.readers))
      if (!isa<AsyncCopyOp>(op))
        serialize(wait, op);
  if (copies.size() != 1 || groupWaits.size() != 1 || !uses.commit) {
    serialize(uses.channelOps.getArrayRef());
    if (uses.commit)
      for (Operation *op : uses.channelOps)
        serialize(op, uses.commit);
    return;
  }
  auto wait = cast<AsyncWaitOp>(groupWaits[0]);
  unsigned stageCount = channel.getNumStages();
  unsigned distance =
      std::min(wait.getPending() + wait->isBeforeInBlock(uses.commit), stageCount - 1);
  serialize(copies[0], uses.commit);
  dependences.push_back({uses.commit, wait, distance, Dependence::CommitGroup});
  if (unsigned reuse = stageCount - 1 - distance; reuse > 0 || wait->isBeforeInBlock(copies[0]))
    dependences.push_back({wait, copies[0], reuse, Dependence::Memory});
  else
    serialize(copies[0], wait);
}

void DependenceGraph::addMbarrierDependences(ChannelOp channel, const ChannelUses &uses) {
  ArrayRef<Operation *> sequence = uses.channelOps.getArrayRef();
  // An iteration that fills, reads and frees one buffer leaves the others to later copies.
  if (sequence.size() == 3 && isa<AsyncCopyOp>(sequence[0]) && isa<ConsumerWaitOp>(sequence[1]) &&
      isa<ConsumerReleaseOp>(sequence[2])) {
    dependences.push_back({sequence[0], sequence[1], 0, Dependence::Memory});
    dependences.push_back({sequence[2], sequence[0], channel.getNumStages(), Dependence::Memory});
    sequence = sequence.drop_front();
  }
  serialize(sequence);
  // Whatever follows a reader on its channel may release the buffer.
  for (Operation *reader : uses.readers) {
    const auto *next = llvm::find_if(sequence, [&](Operation *op) {
      return !isa<AsyncCopyOp, ConsumerWaitOp>(op) && reader->isBeforeInBlock(op);
    });
    if (next != sequence.end())
      dependences.push_back({reader, *next, 0, Dependence::Memory});
  }
}

// Channels and warp partitions. A channel's buffers are followed by a "full" mbarrier for each
// stage, then an "empty" one for each. Every thread keeps three cursors into it, for copying,
// waiting and releasing. A cursor is a stage index and the parity of its phase.
#include "Emitter.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

namespace {
enum Cursor : uint8_t { Copying, Waiting, Releasing };

/// The stage under one of a channel's cursors. A channel's registers are its address, then two
/// variables for each cursor.
class Stage {
public:
  Stage(Emitter &e, Value channel, Cursor cursor)
      : op(channel.getDefiningOp<ChannelOp>()), e(e), state(e.getTile(channel).registers),
        cursor(cursor), index(e.CreateLoad(e.getInt32Ty(), state[1 + 2 * cursor])),
        parity(e.CreateLoad(e.getInt32Ty(), state[2 + 2 * cursor])) {}

  Reg buffer(Reg other = nullptr) {
    return e.CreateAdd(state[0],
                       e.CreateMul(other ? other : index, e.getInt32(op.getStageBytes())));
  }
  Address full() {
    return {e.CreateAdd(state[0], e.CreateShl(index, 3)),
            int64_t(op.getNumStages()) * op.getStageBytes()};
  }
  Address empty() { return {full().base, int64_t(op.getNumStages()) * (op.getStageBytes() + 8)}; }
  void waitFull() { e.waitParity(full(), parity); }
  /// Waiting for the phase before the first succeeds at once.
  void waitEmpty() { e.waitParity(empty(), e.CreateXor(parity, 1)); }

  void advance(Reg condition) {
    Reg next = e.CreateAdd(index, e.CreateZExt(condition, e.getInt32Ty()));
    Reg wraps = e.CreateICmpEQ(next, e.getInt32(op.getNumStages()));
    e.CreateStore(e.CreateSelect(wraps, e.getInt32(0), next), state[1 + 2 * cursor]);
    e.CreateStore(e.CreateXor(parity, e.CreateZExt(wraps, e.getInt32Ty())), state[2 + 2 * cursor]);
  }

  ChannelOp op;

private:
  Emitter &e;
  Regs state;
  Cursor cursor;
  Reg index, parity;
};
} // namespace

void Emitter::emitOnOneThread(unsigned first, function_ref<void()> body) {
  emitIf(CreateICmpEQ(warpFirstThread, getInt32(first)), [&] {
    return emitIf(isSingleLane ? getTrue() : electOne(), [&] { return body(), Regs(); });
  });
}

void Emitter::emit(ChannelOp op) {
  Regs state = {getSharedAddress(op)};
  llvm::IRBuilder<> entry(&function->getEntryBlock(), function->getEntryBlock().begin());
  for ([[maybe_unused]] unsigned variable : llvm::seq(6)) {
    state.push_back(entry.CreateAlloca(getInt32Ty()));
    CreateStore(getInt32(0), state.back());
  }
  bind(op, state);
  if (!op.hasMbarriers())
    return;
  if (numThreads < warpSize)
    return fail(op, "with mbarriers needs at least one warp");
  // One lane initializes all mbarriers, because each lane would execute its own fence.
  unsigned warps = numThreads / warpSize, stageCount = op.getNumStages();
  emitOnOneThread(op.getWarp() % warps * warpSize, [&] {
    if (op.getKind() == CopyKind::Tma && kernel.getOps<WarpSpecializeOp>().empty())
      for (unsigned index : llvm::seq<unsigned>(tensorMaps.size()))
        if (llvm::any_of(op->getUsers(), [&](Operation *user) {
              return tensorMapIndices.contains(user) && tensorMapIndices[user] == index;
            }))
          prefetchTensorMap(tensorMaps[index]);
    for (int64_t index : llvm::seq(2 * stageCount))
      initMbarrier({state[0], int64_t(stageCount) * op.getStageBytes() + 8 * index},
                   index >= stageCount             ? warps * (op.getMulticast() ? 2 : 1)
                   : op.getKind() == CopyKind::Tma ? 1
                                                   : warpgroupSize);
    fenceAsyncProxy();
  });
}

void Emitter::emit(AsyncCopyOp op) {
  Stage stage(*this, op.getChannel(), Copying);
  switch (stage.op.getKind()) {
  case CopyKind::CpAsyncGroup:
    copyByThreads(op, stage.buffer());
    break;
  case CopyKind::CpAsyncMbarrier:
    stage.waitEmpty();
    copyByThreads(op, stage.buffer());
    arriveAfterCopies(stage.full());
    break;
  case CopyKind::RegisterStaged:
    llvm_unreachable("the verifier rejects a copy into a register_staged channel");
  case CopyKind::Tma:
    emitOnOneThread(firstThread + stage.op.getWarp() * warpSize % numThreads, [&] {
      stage.waitEmpty();
      copyByTma(op, stage.buffer(), stage.full());
    });
  }
  stage.advance(getTrue());
}

void Emitter::emit(ProducerStoreOp op) {
  Stage stage(*this, op.getChannel(), Copying);
  stage.waitEmpty();
  writeBuffer(op.getSource(), op.getChannel().getType().getBuffer(), stage.buffer());
  fenceAsyncProxy();
  arrive(stage.full(), nullptr);
  stage.advance(getTrue());
}

// Within a basic block, ptxas moves a wait for WGMMA ahead of the very work that was meant to
// overlap it, and a barrier behind the work that it guards. A redundant wait on the full mbarrier
// of a held buffer ends the basic block.
void Emitter::emitSchedulingWait(Value buffer) {
  auto wait = dyn_cast_or_null<ConsumerWaitOp>(getBufferSource(buffer));
  if (!wait)
    return;
  if (Stage stage(*this, wait.getChannel(), Releasing); stage.op.hasMbarriers())
    stage.waitFull();
}

// `cp.async` writes through the generic proxy and WGMMA reads through the async proxy, so a proxy
// fence must lie between the two (PTX ISA, "Async proxy"). It follows the wait for the copy, where
// the thread has the fewest accesses in flight.
void Emitter::emit(AsyncWaitOp op) {
  createAsyncWait(op.getPending());
  auto isReadByWgmma = [&](Operation *user) {
    Operation *sibling = op->getBlock()->findAncestorOpInBlock(*user);
    return isa<ConsumerWaitOp>(user) && sibling && op->isBeforeInBlock(sibling) &&
           feedsWgmma(user->getResult(0));
  };
  if (llvm::any_of(op.getChannels(),
                   [&](Value channel) { return llvm::any_of(channel.getUsers(), isReadByWgmma); }))
    fenceAsyncProxy();
  synchronize();
}

static bool needsProxyFence(Operation *op) {
  auto wait = dyn_cast<ConsumerWaitOp>(op);
  auto channel = wait ? wait.getChannel().getDefiningOp<ChannelOp>() : nullptr;
  return channel && channel.getKind() == CopyKind::CpAsyncMbarrier && feedsWgmma(wait);
}

/// Whether a later wait has a proxy fence before any WGMMA can read the buffer of `op`.
static bool isFencedLater(Operation *op) {
  for (op = op->getNextNode(); op && !isa<MmaOp>(op) && op->getNumRegions() == 0;
       op = op->getNextNode())
    if (needsProxyFence(op))
      return true;
  return false;
}

void Emitter::emit(ConsumerWaitOp op) {
  Stage stage(*this, op.getChannel(), Waiting);
  if (op.getStage())
    return bind(op, {stage.buffer(getScalar(op.getStage()))});
  if (stage.op.hasMbarriers())
    stage.waitFull();
  if (needsProxyFence(op) && !isFencedLater(op))
    fenceAsyncProxy();
  bind(op, {stage.buffer()});
  stage.advance(getTrue());
}

void Emitter::emit(ConsumerReleaseOp op) {
  Stage stage(*this, op.getChannel(), Releasing);
  Reg condition = op.getCondition() ? getScalar(op.getCondition()) : getTrue();
  if (op.getFenced() && stage.op.getKind() == CopyKind::Tma)
    fenceAsyncProxy();
  syncWarp(memberMask);
  // With multicast, lanes 0 and 1 each signal one CTA.
  Address empty = stage.empty();
  bool isMulticast = stage.op.getMulticast();
  if (isMulticast)
    empty.base = createMapa(empty.base, CreateAnd(thread, 1));
  arrive(empty, createAnd(condition, hasNoBit(thread, warpSize - (isMulticast ? 2 : 1))),
         isMulticast);
  stage.advance(condition);
}

// Each consumer warpgroup waits at a named barrier of its own, at which the other one arrives.
void Emitter::waitOrderBarrier() {
  if (!orderBarrierId)
    return fail(kernel, "uses an order barrier that has not been assigned");
  Reg warpgroup = CreateUDiv(warpFirstThread, getInt32(warpgroupSize));
  createBarrier(CreateAdd(warpgroup, getInt32(*orderBarrierId)), numThreads);
}

void Emitter::arriveOrderBarrier() {
  if (!orderBarrierId)
    return fail(kernel, "uses an order barrier that has not been assigned");
  Reg warpgroup = CreateUDiv(warpFirstThread, getInt32(warpgroupSize));
  createBarrier(CreateSub(getInt32(*orderBarrierId + 1), warpgroup), numThreads, /*waits=*/false);
}

// The consumer has the first threads of the CTA, and the producers follow in their order.
void Emitter::enterPartition(WarpSpecializeOp op, unsigned index) {
  bool isConsumer = index == op.getProducers().size();
  numThreads = isConsumer ? getNumThreads(kernel) : warpgroupSize;
  firstThread = isConsumer ? 0 : getNumThreads(kernel) + index * warpgroupSize;
  barrierId = op.getBarriersAttr()[index];
  isSingleLane = !isConsumer && WarpSpecializeOp::isSingleLane(op.getPartitions()[index]);
  if (DenseI32ArrayAttr registers = op.getRegistersAttr())
    setMaxRegisters(registers[index],
                    /*isIncrease=*/registers[index] > setting::maxRegisters.get(op));
}

void Emitter::emit(WarpSpecializeOp op) {
  if (!op.getBarriers())
    return fail(op, "has not been assigned its barriers");
  emitOnOneThread(numThreads, [&] {
    for (Reg map : tensorMaps)
      prefetchTensorMap(map);
  });
  // The CTAs of a multicast access each other's mbarriers, so neither may start or end alone.
  bool hasMulticast =
      llvm::any_of(kernel.getOps<ChannelOp>(), [](ChannelOp op) { return op.getMulticast(); });
  hasMulticast ? syncCluster() : createBarrier(getInt32(0), plan.threads);
  if (plan.dependentLaunch)
    createGridDepWait();

  for (unsigned index : llvm::reverse(llvm::seq<unsigned>(op.getProducers().size()))) {
    llvm::BasicBlock *producer = createBlock("producer"), *others = createBlock("partitions");
    CreateCondBr(
        CreateICmpUGE(warpFirstThread, getInt32(getNumThreads(kernel) + index * warpgroupSize)),
        producer, others);
    SetInsertPoint(producer);
    enterPartition(op, index);
    emitIf(isSingleLane ? electOne() : getTrue(), [&] {
      emitBlock(op.getProducers()[index].front());
      if (!isSingleLane) {
        createAsyncCommit();
        createAsyncWait(0);
      }
      return Regs();
    });
    CreateRetVoid();
    others->moveAfter(&function->back());
    SetInsertPoint(others);
  }

  enterPartition(op, op.getProducers().size());
  orderBarrierId = op.getOrderBarrier();
  if (orderBarrierId)
    emitIf(hasAnyBit(warpFirstThread, warpgroupSize), [&] { return arriveOrderBarrier(), Regs(); });
  emitBlock(op.getConsumer().front());
  if (orderBarrierId)
    emitIf(hasNoBit(warpFirstThread, warpgroupSize), [&] { return waitOrderBarrier(), Regs(); });
  if (hasMulticast)
    syncCluster();
}

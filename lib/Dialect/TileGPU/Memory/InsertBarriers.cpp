// A program runs in order, but its threads do not. This pass walks the kernel with the list of
// accesses since the last barrier, to shared and to global memory alike, and inserts a barrier
// before any op that conflicts with one of them. A second walk over each loop checks the accesses
// that its back edge carries.
//
//   %buffer = local_alloc %x               %buffer = local_alloc %x
//   %y = local_load %buffer       =>       tile.barrier
//                                          %y = local_load %buffer
//
// A conflict between an earlier access and one in a divergent branch or loop gets its barrier
// before that branch or loop. A barrier goes inside only for a conflict between two accesses in it;
// the emitter then runs all threads through the region in lockstep (Conversion/Lockstep.cpp).
//
// The buffers of a channel are excluded, because its own waits order them.
//
// Precondition: tiles have layouts, and shared memory is allocated. See insert-barriers.mlir.
#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/Dependence.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Uniformity.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"
#include "tegula/Dialect/TileGPU/Verification.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_INSERTBARRIERS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// A barrier also follows this many unsynchronized accesses, which keeps the pass linear.
constexpr size_t maxPendingAccesses = 128;

namespace {
struct MemoryAccess {
  Operation *op;
  bool isWrite;
  /// A range of shared memory. Empty for global memory, where `op` gives the addresses.
  unsigned begin = 0, end = 0;
  /// The range is scratch memory of which each warp uses only its own part.
  bool isPerWarp = false;
  /// The outermost loop in an earlier iteration of which the access ran, with other operands.
  Operation *carryingLoop = nullptr;

  bool isGlobal() const { return begin == end; }
  bool operator==(const MemoryAccess &) const = default;
};
using Accesses = SmallVector<MemoryAccess>;

/// The first walk over an op adds its accesses to the pending ones. A walk along a back edge only
/// checks those that are pending, and so visits a nested loop once.
enum class Walk : uint8_t { First, BackEdge };

class BarrierInserter {
public:
  explicit BarrierInserter(func::FuncOp kernel) : aliasing(kernel), uniformity(kernel) {}
  void visitRegion(Region &region, Accesses &pending, Walk walk);

private:
  void visitOp(Operation *op, Accesses &pending, Walk walk);
  void visitBranch(Operation *branch, Accesses &pending, Walk walk);
  void visitLoop(Operation *loop, Accesses &pending, Walk walk);
  void hoistBarrier(Operation *divergentOp, Accesses &pending);
  bool isOrderedPerThread(Operation *earlier, Operation *later) const;
  bool conflictsInGlobal(const MemoryAccess &earlier, const MemoryAccess &later);
  bool conflicts(const MemoryAccess &earlier, const MemoryAccess &later);

  AliasAnalysis aliasing;
  UniformityAnalysis uniformity;
};
} // namespace

static MemoryAccess getSharedAccess(Operation *allocation, Operation *op, bool isWrite,
                                    Scratch scratch) {
  IntegerAttr offset = attribute::sharedOffset.get(allocation);
  unsigned begin = offset ? offset.getInt() : 0;
  return {op, isWrite, begin, begin + scratch.bytes, scratch.isPerWarp};
}

static Accesses getAccesses(Operation *op, Scratch scratch) {
  Accesses accesses;
  // A producer reads only what its program does not write.
  if ((isAccess(op) || writesGlobal(op)) && !isInProducer(op))
    accesses.push_back({op, writesGlobal(op)});
  if (auto alloc = dyn_cast<LocalAllocOp>(op))
    accesses.push_back(getSharedAccess(op, op, true, {alloc.getType().getBytes()}));
  if (auto channel = dyn_cast<ChannelOp>(op);
      channel && channel.getKind() == CopyKind::CpAsyncGroup)
    accesses.push_back(getSharedAccess(op, op, true, {channel.getBytes()}));
  if (scratch.bytes)
    accesses.push_back(getSharedAccess(op, op, true, scratch));
  for (Value operand : op->getOperands())
    if (isa<MemDescType>(operand.getType()) && !isa<MemDescTransOp>(op))
      if (auto alloc = dyn_cast_or_null<LocalAllocOp>(getBufferSource(operand)))
        accesses.push_back(getSharedAccess(alloc, op, false, {alloc.getType().getBytes()}));
  return accesses;
}

/// Whether one thread, which keeps its own order, accesses each address that both ops access.
static bool isThreadPrivate(Operation *first, Operation *second) {
  if (!isa<LoadOp, StoreOp>(first) || !isa<LoadOp, StoreOp>(second) ||
      first->getOperand(0) != second->getOperand(0))
    return false;
  Access lhs(first), rhs(second);
  if (lhs.strides != rhs.strides || lhs.type != rhs.type)
    return false;
  bool onlyWrites = isa<StoreOp>(first) && isa<StoreOp>(second);
  if (lhs.strides.empty())
    return onlyWrites;
  return !isTile(lhs.pointer) && lhs.strides.size() == 1 &&
         getConstantIntValue(lhs.strides[0]).value_or(0) != 0 &&
         (onlyWrites || !getLayout(lhs.type).threads.getBroadcastBits());
}

/// Whether the two accesses are in different iterations of a loop, each of which has its own chunk
/// of a row.
static bool accessSeparateChunks(const MemoryAccess &earlier, const MemoryAccess &later) {
  auto loop = dyn_cast_or_null<scf::ForOp>(earlier.carryingLoop);
  auto isChunked = [&](Operation *op) {
    return isa<LoadOp, StoreOp>(op) && op->getParentOp() == loop && getChunkedRowStart(op, loop);
  };
  return loop && isChunked(earlier.op) && isChunked(later.op) && isInPlace(earlier.op, later.op);
}

/// Whether two ops in one divergent region need only the order that each thread keeps by itself.
/// One thread runs all scalar writes, and inline PTX there is code for single threads.
bool BarrierInserter::isOrderedPerThread(Operation *earlier, Operation *later) const {
  Operation *region = uniformity.getDivergentAncestor(later);
  auto isScalarOrPtx = [](Operation *op) {
    return isa<tile::InlinePtxOp>(op) || (isAccess(op) && Access(op).strides.empty());
  };
  if (!region || region != uniformity.getDivergentAncestor(earlier) || !isScalarOrPtx(earlier) ||
      !isScalarOrPtx(later))
    return false;
  return isa<tile::InlinePtxOp>(earlier) || isa<tile::InlinePtxOp>(later) ||
         (writesGlobal(earlier) && writesGlobal(later));
}

bool BarrierInserter::conflictsInGlobal(const MemoryAccess &earlier, const MemoryAccess &later) {
  if (isRelease(later.op) || isAcquire(earlier.op))
    return true;
  // The updates of a relaxed reduction commute.
  if (earlier.op == later.op && isReduction(later.op))
    return false;
  if (!earlier.carryingLoop && isThreadPrivate(earlier.op, later.op))
    return false;
  return aliasing.mayAlias(earlier.op, later.op) && !accessSeparateChunks(earlier, later);
}

bool BarrierInserter::conflicts(const MemoryAccess &earlier, const MemoryAccess &later) {
  if (!earlier.isWrite && !later.isWrite)
    return false;
  if (earlier.isGlobal() || later.isGlobal())
    return earlier.isGlobal() && later.isGlobal() && conflictsInGlobal(earlier, later);
  if (earlier.end <= later.begin || later.end <= earlier.begin)
    return false;
  bool isSameRange = earlier.begin == later.begin && earlier.end == later.end;
  return !(isSameRange && earlier.isPerWarp && later.isPerWarp);
}

static void mergeAccesses(Accesses &into, ArrayRef<MemoryAccess> accesses) {
  for (const MemoryAccess &access : accesses)
    if (!llvm::is_contained(into, access))
      into.push_back(access);
}

static void insertBarrier(Operation *before, Accesses &pending) {
  TileBuilder(before).create<tile::BarrierOp>();
  pending.clear();
}

void BarrierInserter::hoistBarrier(Operation *divergentOp, Accesses &pending) {
  auto findConflict = [&](Operation *op) {
    for (const MemoryAccess &later : getAccesses(op, getScratch(op)))
      for (const MemoryAccess &earlier : pending)
        if (conflicts(earlier, later))
          return WalkResult::interrupt();
    return WalkResult::advance();
  };
  if (!pending.empty() && divergentOp->walk(findConflict).wasInterrupted())
    insertBarrier(divergentOp, pending);
}

void BarrierInserter::visitBranch(Operation *branch, Accesses &pending, Walk walk) {
  Accesses atEntry = std::exchange(pending, {});
  for (Region &region : branch->getRegions()) {
    Accesses inRegion = atEntry;
    visitRegion(region, inRegion, walk);
    mergeAccesses(pending, inRegion);
  }
}

void BarrierInserter::visitLoop(Operation *loop, Accesses &pending, Walk walk) {
  auto visitIteration = [&](Accesses &accesses, Walk iterationWalk) {
    for (Region &region : loop->getRegions()) {
      visitRegion(region, accesses, iterationWalk);
      // A `while` exits from its first region.
      if (&region != &loop->getRegions().back())
        mergeAccesses(pending, accesses);
    }
  };
  Accesses carried = isa<scf::WhileOp>(loop) ? std::exchange(pending, {}) : pending;
  visitIteration(carried, walk);
  if (walk == Walk::BackEdge)
    return;
  llvm::erase_if(carried, [&](const MemoryAccess &access) {
    return !loop->isAncestor(access.op) || (access.isGlobal() && isTileLoop(loop));
  });
  for (MemoryAccess &access : carried)
    access.carryingLoop = loop;
  if (isa<scf::ForOp>(loop))
    mergeAccesses(pending, carried);
  visitIteration(carried, Walk::BackEdge);
}

void BarrierInserter::visitOp(Operation *op, Accesses &pending, Walk walk) {
  if (isa<tile::BarrierOp, AsyncWaitOp>(op))
    return pending.clear();
  if (uniformity.isDivergent(op) && !uniformity.getDivergentAncestor(op))
    hoistBarrier(op, pending);
  if (isa<scf::ForOp, scf::WhileOp>(op))
    return visitLoop(op, pending, walk);
  if (isa<scf::IfOp, WarpSpecializeOp>(op))
    return visitBranch(op, pending, walk);

  Scratch scratch = getScratch(op);
  Accesses accesses = getAccesses(op, scratch);
  auto needsBarrier = [&](const MemoryAccess &later) {
    return pending.size() >= maxPendingAccesses ||
           llvm::any_of(pending, [&](const MemoryAccess &earlier) {
             bool isExempt =
                 earlier.isGlobal() && later.isGlobal() && isOrderedPerThread(earlier.op, later.op);
             return !isExempt && conflicts(earlier, later);
           });
  };
  if (llvm::any_of(accesses, needsBarrier))
    insertBarrier(op, pending);
  // After the barrier within an op, only its reads of its scratch memory are pending.
  if (scratch.bytes && !scratch.isPerWarp) {
    pending.clear();
    accesses = {getSharedAccess(op, op, false, scratch)};
  }
  if (walk == Walk::First)
    mergeAccesses(pending, accesses);
}

void BarrierInserter::visitRegion(Region &region, Accesses &pending, Walk walk) {
  for (Operation &op : region.getOps()) {
    if (walk == Walk::BackEdge && pending.empty())
      return;
    visitOp(&op, pending, walk);
  }
}

namespace {
struct InsertBarriers : tgpu::impl::InsertBarriersBase<InsertBarriers> {
  void runOnOperation() override {
    if (failed(verifyLayouts(getOperation())))
      return signalPassFailure();
    Accesses pending;
    BarrierInserter(getOperation()).visitRegion(getOperation().getBody(), pending, Walk::First);
  }
};
} // namespace

// Allocates shared memory by first fit. Each allocation has a live range over the kernel's ops. In
// order of decreasing size, each takes the lowest offset at which it overlaps no allocation that is
// live at the same time:
//
//   %a = local_alloc           %a = local_alloc {tgpu.offset = 0}
//   %b = local_alloc    =>     %b = local_alloc {tgpu.offset = 4096}
//   local_load %a              local_load %a
//   %c = local_alloc           %c = local_alloc {tgpu.offset = 0}
//   local_load %b              local_load %b
//
// Precondition: tiles have layouts, and no later pass moves an op. See allocate-shared.mlir.
#include "tegula/Analysis/Scratch.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/Verification.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_ALLOCATESHARED
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
/// Inclusive, in the numbering of `OpOrder`. The default is the whole kernel.
struct LiveRange {
  unsigned begin = 0, end = UINT_MAX;

  bool overlaps(LiveRange other) const { return begin <= other.end && other.begin <= end; }
};

struct Allocation {
  Operation *op;
  uint64_t bytes, alignment;
  LiveRange liveRange;
  uint64_t offset = 0;

  uint64_t getEnd() const { return offset + bytes; }
};

/// Numbers the ops in post-order, so that a buffer used in a loop is live until the loop's end.
class OpOrder {
public:
  explicit OpOrder(func::FuncOp kernel) {
    kernel.walk([&](Operation *op) { indices.try_emplace(op, indices.size()); });
  }
  unsigned getIndex(Operation *op) const { return indices.at(op); }
  LiveRange getLiveRange(Operation *op) const {
    LiveRange range{getIndex(op), getIndex(op)};
    if (!isa<LocalAllocOp, ChannelOp, MemDescTransOp>(op))
      return range;
    for (Operation *user : op->getUsers()) {
      range.end = std::max(range.end, getIndex(op->getBlock()->findAncestorOpInBlock(*user)));
      if (isa<MemDescTransOp>(user))
        range.end = std::max(range.end, getLiveRange(user).end);
    }
    return range;
  }

private:
  DenseMap<Operation *, unsigned> indices;
};
} // namespace

/// A row of all banks, and the period of the widest swizzle.
constexpr unsigned bankRowBytes = 128, swizzlePatternBytes = 1024;

static std::optional<Allocation> getAllocation(Operation *op) {
  if (auto alloc = dyn_cast<LocalAllocOp>(op))
    return Allocation{op, alloc.getType().getBytes(), alloc.getType().getAlignment()};
  if (auto channel = dyn_cast<ChannelOp>(op))
    return Allocation{op, channel.getBytes(), channel.getType().getBuffer().getAlignment()};
  unsigned bytes = getScratch(op).bytes;
  if (bytes == 0)
    return std::nullopt;
  unsigned alignment = bytes < bankRowBytes ? vectorBytes : bankRowBytes;
  return Allocation{op, bytes, isa<StoreOp>(op) ? swizzlePatternBytes : alignment};
}

/// In order of decreasing size.
static SmallVector<Allocation> collectAllocations(func::FuncOp kernel) {
  OpOrder order(kernel);
  SmallVector<Allocation> allocations;
  uint64_t totalSmallBytes = 0;
  kernel.walk([&](Operation *op) {
    std::optional<Allocation> allocation = getAllocation(op);
    if (!allocation)
      return;
    bool isSmall = allocation->bytes <= threshold::maxPinnedAllocationBytes;
    totalSmallBytes += isSmall ? allocation->bytes : 0;
    bool isPinned = isSmall && totalSmallBytes <= threshold::maxTotalPinnedBytes;
    // A producer partition and a TMA store run concurrently with the rest of the kernel. The
    // memory of an mbarrier may not be reused while the mbarrier is valid.
    auto channel = dyn_cast<ChannelOp>(op);
    isPinned |= channel && channel.hasMbarriers();
    if (!isPinned && !isInProducer(op) && !isa<StoreOp>(op))
      allocation->liveRange = order.getLiveRange(op);
    allocations.push_back(*allocation);
  });
  llvm::stable_sort(allocations, [](const Allocation &lhs, const Allocation &rhs) {
    return lhs.bytes > rhs.bytes;
  });
  return allocations;
}

static void assignOffset(Allocation &allocation, ArrayRef<Allocation> assigned) {
  assert(llvm::isPowerOf2_64(allocation.alignment) && "an alignment must be a power of two");
  auto interferes = [&](const Allocation &other) {
    return allocation.liveRange.overlaps(other.liveRange) && allocation.offset < other.getEnd() &&
           other.offset < allocation.getEnd();
  };
  for (const Allocation *other = nullptr;
       (other = llvm::find_if(assigned, interferes)) != assigned.end();)
    allocation.offset = llvm::alignTo(other->getEnd(), allocation.alignment);
}

static StringRef describeAllocation(Operation *op) {
  return isa<ChannelOp>(op)      ? "a multi-stage buffer"
         : isa<LocalAllocOp>(op) ? "a buffer"
                                 : "scratch memory";
}

namespace {
struct AllocateShared : tgpu::impl::AllocateSharedBase<AllocateShared> {
  void runOnOperation() override {
    if (failed(verifyLayouts(getOperation())))
      return signalPassFailure();
    func::FuncOp kernel = getOperation();
    SmallVector<Allocation> allocations = collectAllocations(kernel);
    uint64_t totalBytes = 0;
    for (auto [index, allocation] : llvm::enumerate(allocations)) {
      assignOffset(allocation, ArrayRef(allocations).take_front(index));
      totalBytes = std::max(totalBytes, llvm::alignTo(allocation.getEnd(), bankRowBytes));
    }
    // The driver reads this after a failure too, to retry with fewer stages.
    setting::sharedBytes.set(kernel, static_cast<int64_t>(totalBytes));
    if (uint64_t requiredBytes = totalBytes * getConfig(kernel).programsPerCTA,
        limit = getTarget(kernel).sharedBytes;
        requiredBytes > limit) {
      InFlightDiagnostic error = emitError(kernel.getLoc())
                                 << "out of shared memory: the kernel needs " << requiredBytes
                                 << " bytes, and the GPU has " << limit;
      for (const Allocation &allocation : allocations)
        error.attachNote(allocation.op->getLoc())
            << allocation.bytes << " bytes for " << describeAllocation(allocation.op);
      return signalPassFailure();
    }
    for (const Allocation &allocation : allocations) {
      attribute::sharedOffset.set(
          allocation.op, Builder(kernel).getI32IntegerAttr(static_cast<int>(allocation.offset)));
      emitRemark(allocation.op) << allocation.bytes << " bytes of shared memory for "
                                << describeAllocation(allocation.op);
    }
  }
};
} // namespace

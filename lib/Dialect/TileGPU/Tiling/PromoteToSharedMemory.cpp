// When the long rows in flight outgrow the caches, each loop over a row reads it from DRAM again.
// Instead, the first chunks of the row are all copied to shared memory at once, and stay there:
//
//   for slot:   async_copy(the chunk of the first loop's iteration `slot`); commit
//   for chunk:  wait for its group;  x = local_load(slot) if is_cached(address) else load(address)
//   for chunk:                       x = local_load(slot) if is_cached(address) else load(address)
//
// Only chunks that are entirely in bounds are cached, so masks and fills stay with the loads. The
// remaining chunks are few enough for the L2 cache.
//
// Precondition: accesses are structured. The pass sets `threads` and `ctas_per_sm`, so it runs
// before the planner. See promote-to-shared-memory.mlir.
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Analysis/Dependence.h"

#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/CostModel/Resources.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_PROMOTETOSHAREDMEMORY
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static Value createIsInBounds(TileBuilder &builder, const Access &access) {
  Value fills = builder.createSLT(builder.i32(tile::getSize(access.type) - 1), access.upper[0]);
  return builder.createAnd(
      builder.createAnd(fills, builder.createSLT(access.lower[0], builder.i32(1))), access.mask);
}

static Value getAddress(TileBuilder &builder, Value pointer) {
  return builder.create<tile::PointerCastOp>(builder.getI64Type(), pointer);
}

namespace {
class CachedRow {
public:
  explicit CachedRow(LoadOp first)
      : first(first), loop(cast<scf::ForOp>(first->getParentOp())), addresses(loop),
        length(tile::getSize(first.getType())), bytes(length * getElementBytes(first)) {}

  bool collectLoads(AliasAnalysis &aliasing);
  bool chooseSize();
  void rewrite();

private:
  bool isCacheable(LoadOp load, scf::ForOp reader) const;
  Access getAccessIn(TileBuilder &builder, Value index) const;
  Value copyChunks(TileBuilder &builder, ChannelOp channel) const;

  LoadOp first;
  mutable scf::ForOp loop;
  BackwardSlice addresses;
  SmallVector<LoadOp> loads;
  int64_t length, bytes, slotCount = 0; ///< The first two are of a chunk.
};
} // namespace

bool CachedRow::isCacheable(LoadOp load, scf::ForOp reader) const {
  Access access(load);
  return getChunkedRowStart(load, reader) && !access.isVolatile() &&
         !(access.mask && isTile(access.mask)) &&
         access.vectorSize * access.getElementBytes() == vectorBytes &&
         llvm::isPowerOf2_64(length) && tile::getSize(access.type) == length &&
         isConstantIntValue(reader.getStep(), length);
}

bool CachedRow::collectLoads(AliasAnalysis &aliasing) {
  if (bytes < threshold::minCachedChunkBytes || !isCacheable(first, loop) ||
      !llvm::is_contained(AddressTerms(first.getPointer()).terms, loop.getInductionVar()))
    return false;
  for (Value operand : first->getOperands())
    if (operand != first.getFill())
      addresses.add(operand);
  auto isCarried = [&](Value value) { return addresses.contains(value); };
  if (llvm::any_of(loop.getRegionIterArgs(), isCarried) ||
      !llvm::all_of(addresses.getOps(), isPure))
    return false;
  AddressTerms row = *getChunkedRowStart(first, loop);
  for (Operation *op = loop; op; op = op->getNextNode()) {
    auto reader = dyn_cast<scf::ForOp>(op);
    SmallVector<LoadOp> rowLoads;
    if (reader)
      rowLoads = llvm::filter_to_vector(reader.getOps<LoadOp>(), [&](LoadOp load) {
        std::optional<AddressTerms> address = getChunkedRowStart(load, reader);
        return isCacheable(load, reader) && address->base == row.base && address->hasSameTerms(row);
      });
    if (op == loop)
      rowLoads = {first};
    // A loop that writes the row in place can be the last.
    bool preservesRow = canReorder(first, op, aliasing);
    auto isEarly = [&](LoadOp load) {
      return llvm::all_of(reader.getOps<StoreOp>(),
                          [&](StoreOp store) { return load->isBeforeInBlock(store); });
    };
    if (preservesRow || (!rowLoads.empty() && hasIndependentIterations(reader, aliasing) &&
                         llvm::all_of(rowLoads, isEarly)))
      loads.append(rowLoads);
    if (!preservesRow)
      break;
  }
  return !row.terms.empty() && !loads.empty() && loads.back()->getParentOp() != loop;
}

bool CachedRow::chooseSize() {
  func::FuncOp kernel = getKernel(loop);
  Specializer specializer(kernel);
  HostExpr rowBytes = HostExpr::of(loop.getUpperBound())
                          .apply(HostNode::Sub, HostExpr::of(loop.getLowerBound()))
                          .apply(HostNode::Mul, getElementBytes(first));
  auto getCapacity = [&](unsigned ctasPerSM) {
    return getTarget(kernel).getSharedBytesPerCTA(ctasPerSM) - reservedScratchBytes;
  };
  HostExpr isLong =
      rowBytes.apply(HostNode::Less, threshold::minCachedRowBytes)
          .apply(HostNode::Equal, 0)
          .apply(HostNode::And,
                 rowBytes.apply(HostNode::Less, threshold::maxCachedRowRatio * getCapacity(1)));
  if (!specializer.guard(isLong) || !specializer.guardManyPrograms())
    return false;
  // Two CTAs hide each other's latency, if their rows and their registers fit.
  unsigned ctasPerSM = length <= threshold::maxChunkLengthForTwoCTAs &&
                               specializer.guardAtMost(rowBytes, getCapacity(2))
                           ? 2
                           : 1;
  ctasPerSM = getConfigField(kernel, &KernelConfig::ctasPerSM).value_or(ctasPerSM);
  int64_t threads = getConfigField(kernel, &KernelConfig::threads)
                        .value_or(std::bit_floor(std::min<uint64_t>(Target::maxThreads / ctasPerSM,
                                                                    bytes / vectorBytes)));
  int64_t reservedBytes = reservedScratchBytes;
  kernel.walk(
      [&](RotateOp op) { reservedBytes = std::max<int64_t>(reservedBytes, op.getBufferBytes()); });
  slotCount = (getTarget(kernel).getSharedBytesPerCTA(ctasPerSM) - reservedBytes) / bytes;
  if (slotCount <= 0)
    return false;
  setConfigField(kernel, &KernelConfig::threads, threads);
  setConfigField(kernel, &KernelConfig::ctasPerSM, ctasPerSM);
  setConfigField(kernel, &KernelConfig::cacheRows, 1);
  return true;
}

/// What the first load accesses in the iteration with `index`.
Access CachedRow::getAccessIn(TileBuilder &builder, Value index) const {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), index);
  for (Operation &op : loop.getOps())
    if (addresses.contains(&op))
      builder.clone(op, mapping);
  Access access(first);
  for (Value *part :
       {&access.pointer, &access.mask, &access.strides[0], &access.lower[0], &access.upper[0]})
    *part = mapping.lookupOrDefault(*part);
  return access;
}

/// Returns a bit for each slot that holds its chunk.
Value CachedRow::copyChunks(TileBuilder &builder, ChannelOp channel) const {
  Value zero = builder.i32(0), count = builder.i32(slotCount), one = builder.i32(1);
  auto copies = builder.create<scf::ForOp>(zero, count, one, zero);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(copies.getBody());
  Value slot = copies.getInductionVar(), lower = loop.getLowerBound();
  Value distance = builder.mul(builder.resize(slot, lower.getType()), loop.getStep());
  Access access = getAccessIn(builder, builder.add(lower, distance));
  // The row's length is guarded, so it cannot overflow as the index can.
  access.mask = createIsInBounds(builder, access);
  access.mask = builder.createAnd(
      access.mask, builder.createSLT(distance, builder.sub(loop.getUpperBound(), lower)));
  access.lower[0] = builder.i32(0);
  access.upper[0] = builder.i32(length);
  access.hasPartialTail = access.hasPartialHead = false;
  access.create<AsyncCopyOp>(builder, builder.getLoc(), {}, Value(), channel.getResult());
  builder.create<AsyncCommitGroupOp>();
  Value bit = builder.binary<arith::ShLIOp>(
      builder.create<arith::ExtUIOp>(slot.getType(), access.mask), slot);
  builder.create<scf::YieldOp>(builder.binary<arith::OrIOp>(copies.getRegionIterArg(0), bit));
  return copies.getResult(0);
}

void CachedRow::rewrite() {
  emitRemark(first) << slotCount << " chunks of this row stay in shared memory, for loops on "
                    << getNumThreads(first) / warpSize << " warps";
  TileBuilder builder(loop);
  auto type = ChannelType::get(builder.getContext(), MemDescType::swizzled(first.getType(), 0));
  auto channel = builder.create<ChannelOp>(type, CopyKind::CpAsyncGroup, slotCount);
  Value start = getAddress(builder, getAccessIn(builder, loop.getLowerBound()).pointer);
  Value cachedSlots = copyChunks(builder, channel);
  // With an empty group in each iteration, the count of those that may be pending stays the same.
  builder.setInsertionPointToStart(loop.getBody());
  builder.create<AsyncWaitOp>(slotCount - 1, channel.getResult());
  builder.create<AsyncCommitGroupOp>();
  for (Operation *reader : {loop.getOperation(), loads.back()->getParentOp()})
    TileBuilder(reader->getNextNode()).create<AsyncWaitOp>(0, channel.getResult());

  for (LoadOp load : loads) {
    TileBuilder loadBuilder(load);
    Value distance = loadBuilder.sub(getAddress(loadBuilder, load.getPointer()), start);
    Value slot = loadBuilder.binary<arith::AndIOp>(
        loadBuilder.binary<arith::ShRUIOp>(distance, llvm::Log2_64(bytes)), 31);
    Value isSlot = loadBuilder.create<arith::CmpIOp>(
        arith::CmpIPredicate::eq, distance, loadBuilder.binary<arith::MulIOp>(slot, bytes));
    slot = loadBuilder.resize(slot, loadBuilder.getI32Type());
    Value isCached = loadBuilder.resize(loadBuilder.binary<arith::ShRUIOp>(cachedSlots, slot),
                                        loadBuilder.getI1Type());
    isCached = loadBuilder.createAnd(isSlot, isCached);
    auto branch = loadBuilder.create<scf::IfOp>(
        load.getType(),
        loadBuilder.createAnd(isCached, createIsInBounds(loadBuilder, Access(load))),
        /*withElseRegion=*/true);
    load.replaceAllUsesWith(branch.getResult(0));
    loadBuilder.setInsertionPointToStart(branch.thenBlock());
    Value buffer = loadBuilder.create<ConsumerWaitOp>(channel, slot);
    loadBuilder.create<scf::YieldOp>(
        loadBuilder.create<LocalLoadOp>(load.getType(), buffer, Value()).getResult());
    loadBuilder.setInsertionPointToStart(branch.elseBlock());
    load->moveBefore(loadBuilder.create<scf::YieldOp>(load.getResult()));
  }
}

namespace {
struct PromoteToSharedMemory : tgpu::impl::PromoteToSharedMemoryBase<PromoteToSharedMemory> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    bool isAllowed = getConfigField(kernel, &KernelConfig::cacheRows).value_or(1);
    setConfigField(kernel, &KernelConfig::cacheRows, 0);
    if (!isAllowed || setting::maxDepth.get(kernel) < setting::maxDepth.fallback ||
        dependsOnMapping(kernel) ||
        kernel.walk([](tile::DotOp) { return WalkResult::interrupt(); }).wasInterrupted())
      return;
    AliasAnalysis aliasing(kernel);
    kernel.walk([&](LoadOp load) {
      if (!isa<scf::ForOp>(load->getParentOp()))
        return WalkResult::advance();
      CachedRow row(load);
      if (!row.collectLoads(aliasing) || !row.chooseSize())
        return WalkResult::advance();
      row.rewrite();
      return WalkResult::interrupt();
    });
  }
};
} // namespace

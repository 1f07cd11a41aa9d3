// The rows of a matrix with an odd width start at any address, so their accesses cannot be
// vectorized. But if all ops on a 1-D tile are elementwise or reductions, its elements can be
// permuted. For a row that starts 3 elements past an aligned address, this pass rotates them by 3:
//
//   index in the tile   0   1   2   3   4   5  ...
//   index in the row    61  62  63  0   1   2  ...     (of 64; the kernel masks out 61 to 63)
//
//   load row[1] from[0] to[n]      =>      load (row - 3)[1] from[3] to[n + 3] {vectorSize = 4}
//   iota                                   (iota - 3) & 63
//
// The operands of a fixed-order reduction are rotated back, so that its bits do not depend on the
// address.
//
// Precondition: accesses are structured. See realign-accesses.mlir.
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Combiner.h"
#include "tegula/Analysis/Footprint.h"
#include "tegula/Analysis/Rank1Tiles.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_REALIGNACCESSES
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool isContiguous(const Access &access) {
  return !isTile(access.pointer) && !(access.mask && isTile(access.mask)) &&
         isOneInteger(access.strides[0]);
}

static bool isOrderedReduction(Operation *op) {
  return isa<tile::ReduceOp>(op) && hasFixedOrder(op);
}

namespace {
class AccessRealigner {
public:
  AccessRealigner(func::FuncOp kernel, int64_t length)
      : specializer(kernel), axisInfo(specializer), length(length),
        ops(collectRank1Ops(kernel, length)), accesses(llvm::filter_to_vector(ops, isAccess)) {}

  bool analyze();
  void rewrite();

private:
  bool findAnchor();
  /// Why the tile cannot be rotated, or should not be; empty if it should.
  StringRef checkLegality();
  AddressTerms getResidue(Operation *op);
  bool isAlignedByShift(Operation *op);
  bool followsAnchor(Operation *op) {
    return dominance.properlyDominates(Access(anchor).pointer, op);
  }
  void shiftAccess(Operation *op, Value shift);

  Specializer specializer;
  AxisInfoAnalysis axisInfo;
  DominanceInfo dominance;
  int64_t length;
  int64_t period = 1; ///< The largest vector size of any access.
  SmallVector<Operation *> ops, accesses, aligned;
  Operation *anchor = nullptr; ///< The access whose address decides the shift.
};
} // namespace

/// An access's address without the terms that are multiples of the period.
AddressTerms AccessRealigner::getResidue(Operation *op) {
  AddressTerms address(Access(op).pointer);
  llvm::erase_if(address.terms,
                 [&](Value term) { return axisInfo.getKnownDivisibility(term, period) == period; });
  return address;
}

bool AccessRealigner::isAlignedByShift(Operation *op) {
  AddressTerms residue = getResidue(op), anchorResidue = getResidue(anchor);
  auto getStart = [](const AddressTerms &address, Operation *access) {
    return HostExpr::of(address.base)
        .apply(HostNode::Div, Access(access).getElementBytes())
        .apply(HostNode::Add, address.constant);
  };
  int64_t vectorSize = vectorBytes / Access(op).getElementBytes();
  HostExpr distance = getStart(residue, op).apply(HostNode::Sub, getStart(anchorResidue, anchor));
  return isContiguous(Access(op)) && residue.hasSameTerms(anchorResidue) &&
         (op == anchor ||
          specializer.guard(
              distance.apply(HostNode::And, vectorSize - 1).apply(HostNode::Equal, 0)));
}

bool AccessRealigner::findAnchor() {
  for (Operation *op : accesses) {
    Access access(op);
    period = std::max<int64_t>(period, vectorBytes / access.getElementBytes());
    if (!anchor && isContiguous(access) &&
        access.vectorSize * access.getElementBytes() < threshold::sufficientVectorBytes)
      anchor = op;
  }
  return anchor && length >= threshold::minRealignedLength;
}

StringRef AccessRealigner::checkLegality() {
  auto isRematerializable = [](Operation *op) {
    return op->getNumRegions() == 0 && op->getNumResults() && isPure(op);
  };
  auto masksOutLastVector = [&](Operation *op) {
    Access access(op);
    return !access.hasLower(0) &&
           specializer.guardAtMost(HostExpr::of(access.upper[0]), length - period + 1);
  };
  auto cannotRotateBack = [&](Operation *op) {
    return isOrderedReduction(op) && length > threshold::reductionSliceLength &&
           !canCombineSlices(cast<tile::ReduceOp>(op));
  };
  if (llvm::any_of(ops, cannotRotateBack))
    return "the operand of a reduction is too large to rotate back in shared memory";
  if (!llvm::isPowerOf2_64(length))
    return "the length of the tile is not a power of two";
  if (!llvm::all_of(ops,
                    [&](Operation *op) { return isRematerializable(op) || followsAnchor(op); }))
    return "the tile is used before this address is computed";
  if (!llvm::all_of(accesses, masksOutLastVector))
    return "the masks do not exclude the last 16 bytes of the tile";
  aligned = llvm::filter_to_vector(accesses, [&](Operation *op) { return isAlignedByShift(op); });
  // An access that stays unaligned needs another layout. In a strip-mined tile, the conversions and
  // the rotated indices together exceed the registers.
  bool isProfitable = length > threshold::maxRegisterTileLength
                          ? aligned.size() == accesses.size()
                          : 2 * aligned.size() > accesses.size();
  return isProfitable ? "" : "the other accesses have different alignments";
}

bool AccessRealigner::analyze() {
  if (!findAnchor())
    return false;
  StringRef reason = checkLegality();
  if (!reason.empty())
    emitMissedOptimization(anchor) << "unaligned access is not realigned: " << reason;
  return reason.empty();
}

void AccessRealigner::shiftAccess(Operation *op, Value shift) {
  TileBuilder builder(op);
  Access access(op);
  Value shiftInElements =
      builder.mul(builder.resize(shift, builder.getI64Type()), access.strides[0]);
  access.pointer = builder.offset(access.pointer, builder.sub({}, shiftInElements));
  access.lower[0] = shift;
  access.upper[0] = builder.add(access.upper[0], shift);
  access.vectorSize = llvm::is_contained(aligned, op) ? vectorBytes / access.getElementBytes() : 1;
  access.hasPartialTail = access.hasPartialHead = access.vectorSize > 1;
  access.spans = {};
  if (auto load = dyn_cast<LoadOp>(op))
    op->replaceAllUsesWith(
        access.create<LoadOp>(builder, op->getLoc(), access.type, load.getFill()));
  else
    access.create<StoreOp>(builder, op->getLoc(), {}, cast<StoreOp>(op).getValue());
  op->erase();
}

void AccessRealigner::rewrite() {
  emitRemark(anchor)
      << "rows start at unaligned addresses, so the tile is rotated to vectorize their accesses";
  assert(llvm::isPowerOf2_64(period) && period <= length && "the shift must stay within the tile");
  Access anchorAccess(anchor);
  TileBuilder builder = TileBuilder::after(anchorAccess.pointer);
  Value address = builder.create<tile::PointerCastOp>(builder.getI64Type(), anchorAccess.pointer);
  Value element =
      builder.binary<arith::ShRUIOp>(address, llvm::Log2_32(anchorAccess.getElementBytes()));
  Value shift =
      builder.binary<arith::AndIOp>(builder.resize(element, builder.getI32Type()), period - 1);
  Value indices =
      builder.binary<arith::AndIOp>(builder.sub(builder.iota(length, 0), shift), length - 1);

  // Rematerialize after the shift what is computed from `iota` before it.
  IRMapping rotated;
  for (Operation *op : ops) {
    if (isa<tile::IotaOp>(op))
      rotated.map(op->getResult(0), indices);
    else if (followsAnchor(op))
      op->setOperands(llvm::map_to_vector(
          op->getOperands(), [&](Value value) { return rotated.lookupOrDefault(value); }));
    else if (dominance.properlyDominates(op, address.getDefiningOp()))
      builder.clone(*op, rotated);
  }
  for (Operation *op : llvm::make_filter_range(ops, isOrderedReduction))
    for (OpOperand &use : op->getOpOperands())
      use.set(TileBuilder(op).create<RotateOp>(use.get(), shift));
  for (Operation *op : accesses)
    shiftAccess(op, shift);
}

namespace {
struct RealignAccesses : tgpu::impl::RealignAccessesBase<RealignAccesses> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    // The loads around a dot become asynchronous copies, which cannot have a partial head.
    if (kernel.walk([](tile::DotOp) { return WalkResult::interrupt(); }).wasInterrupted())
      return;
    for (int64_t length : collectRank1Lengths(kernel))
      if (AccessRealigner realigner(kernel, length); realigner.analyze()) {
        realigner.rewrite();
        eraseDeadCode(kernel.front());
      }
  }
};
} // namespace

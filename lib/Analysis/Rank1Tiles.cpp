#include "tegula/Analysis/Rank1Tiles.h"

#include "tegula/Analysis/Combiner.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Access.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

bool tgpu::canCombineSlices(tile::ReduceOp op) {
  ArrayRef<int64_t> shape = getShape(op.getOperand(0));
  return shape.size() == 1 && shape[0] > threshold::reductionSliceLength &&
         shape[0] % threshold::reductionSliceLength == 0 && hasElementwiseCombiner(op);
}

SmallVector<int64_t> tgpu::collectRank1Lengths(func::FuncOp kernel) {
  SetVector<int64_t, SmallVector<int64_t>> lengths;
  kernel.walk([&](Operation *op) {
    if (isAccess(op) && Access(op).strides.size() == 1)
      lengths.insert(tile::getSize(Access(op).type));
  });
  return lengths.takeVector();
}

static bool isIndexIndependent(Operation *op) {
  if (isa<LoadOp, StoreOp>(op))
    return !Access(op).isVolatile();
  if (isa<RotateOp>(op))
    return llvm::all_of(op->getUsers(), llvm::IsaPred<tile::ReduceOp>);
  if (SplatElementsAttr splat; matchPattern(op, m_Constant(&splat)))
    return true;
  return (op->hasTrait<OpTrait::Elementwise>() && !isa<tile::InlinePtxOp>(op)) ||
         isa<tile::IotaOp, tile::SplatOp, tile::HintOp, tile::ReduceOp, scf::ForOp, scf::IfOp,
             scf::YieldOp>(op);
}

SmallVector<Operation *> tgpu::collectRank1Ops(func::FuncOp kernel, int64_t length) {
  auto hasLength = [&](Value value) { return getShape(value) == ArrayRef(length); };
  SmallVector<Operation *> ops;
  auto visit = [&](Operation *op) {
    auto values = llvm::concat<Value>(op->getOperands(), op->getResults());
    if (llvm::none_of(values, hasLength))
      return WalkResult::advance();
    ops.push_back(op);
    bool hasOtherTiles =
        llvm::any_of(values, [&](Value value) { return isTile(value) && !hasLength(value); });
    return WalkResult(failure(hasOtherTiles || !isIndexIndependent(op)));
  };
  return kernel.walk<WalkOrder::PreOrder>(visit).wasInterrupted() ? SmallVector<Operation *>()
                                                                  : ops;
}

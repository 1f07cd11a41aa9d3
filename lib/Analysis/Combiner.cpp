#include "tegula/Analysis/Combiner.h"

#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;

Operation *tgpu::getCommutativeOp(Operation *op) {
  Block &body = op->getRegion(0).front();
  Operation *first = &body.front();
  bool isWholeCombiner = llvm::hasSingleElement(body.without_terminator()) &&
                         llvm::equal(first->getResults(), body.getTerminator()->getOperands()) &&
                         llvm::all_of(body.getArguments(), [&](Value argument) {
                           return argument.hasOneUse() && *argument.user_begin() == first;
                         });
  return isWholeCombiner && first->hasTrait<OpTrait::IsCommutative>() ? first : nullptr;
}

bool tgpu::hasFixedOrder(Operation *op) {
  if (isa<tile::ScanOp>(op))
    return true;
  Operation *combiner = getCommutativeOp(op);
  bool isExact = combiner && !isa<arith::AddFOp, arith::MulFOp>(combiner);
  return !isExact && setting::fixedOrder.get(op);
}

bool tgpu::hasElementwiseCombiner(tile::ReduceOp op) {
  return llvm::all_of(op.getCombiner().getOps(), [](Operation &inner) {
    return llvm::none_of(llvm::concat<Value>(inner.getOperands(), inner.getResults()), isTile) &&
           isPure(&inner) &&
           (inner.hasTrait<OpTrait::Elementwise>() || isa<arith::ConstantOp, tile::YieldOp>(inner));
  });
}

unsigned tgpu::getCombinedAxis(Operation *op) {
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  return reduce ? reduce.getAxis() : cast<tile::ScanOp>(op).getAxis();
}

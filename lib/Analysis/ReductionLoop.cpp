#include "tegula/Analysis/ReductionLoop.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool isAddend(OpOperand &use) {
  Operation *user = use.getOwner();
  return isa<arith::AddFOp, arith::AddIOp>(user) ||
         (isa<tile::DotOp, math::FmaOp>(user) && use.getOperandNumber() == 2);
}

/// Whether each iteration only adds to `carried`, and nothing else reads it.
static bool isSum(scf::ForOp loop, BlockArgument carried) {
  Type element = getElementType(carried);
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() < 32)
    return false;
  for (Value value = carried; value.hasOneUse();) {
    OpOperand &use = *value.use_begin();
    if (&use == loop.getTiedLoopYieldedValue(carried))
      return true;
    if (!isAddend(use))
      return false;
    value = use.getOwner()->getResult(0);
  }
  return false;
}

Operation *tgpu::getInductionUpdate(scf::ForOp loop, BlockArgument carried) {
  Operation *op = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp();
  bool isUpdate = isa_and_nonnull<arith::AddIOp, arith::SubIOp, tile::OffsetOp>(op) &&
                  op->getOperand(0) == carried && loop.isDefinedOutsideOfLoop(op->getOperand(1));
  return isUpdate && loop.getTiedLoopResult(carried).use_empty() ? op : nullptr;
}

static bool isAfter(scf::ForOp loop, Operation *op) {
  Operation *ancestor = loop->getBlock()->findAncestorOpInBlock(*op);
  return ancestor && loop->isBeforeInBlock(ancestor);
}

bool tgpu::canUseClusters(func::FuncOp kernel) {
  return getTarget(kernel).hasClusters && !dependsOnMapping(kernel);
}

StringRef tgpu::checkSplitContext(scf::ForOp loop) {
  for (Operation *op = loop->getParentOp(); !isa<func::FuncOp>(op); op = op->getParentOp())
    if (!isa<scf::IfOp>(op) || op->getNumResults())
      return "it is not at the top of the kernel";
  StringRef reason;
  getKernel(loop).walk([&](Operation *op) {
    if ((writesGlobal(op) || isa<tile::PrintOp>(op)) && !isAfter(loop, op))
      reason = "the program has effects before its end";
    // A producer would wait for a free buffer there, while the cluster waits for it to exit.
    if (isa<LoadOp>(op) && isAfter(loop, op) && op->getBlock() != loop->getBlock())
      reason = "a loop or a branch with loads follows it";
    return WalkResult(success(reason.empty()));
  });
  return reason;
}

StringRef tgpu::checkSplitLegality(scf::ForOp loop) {
  if (!HostExpr::getTripCount(loop) || loop.getUnsignedCmp() ||
      tile::getBitWidth(loop.getStep().getType()) < 32)
    return "its length is not known at launch";
  for (BlockArgument carried : loop.getRegionIterArgs())
    if (!getInductionUpdate(loop, carried) && !isSum(loop, carried))
      return "it carries a value that is not a sum";
  return checkSplitContext(loop);
}

bool tgpu::hasFloatSum(scf::ForOp loop) {
  return llvm::any_of(loop.getResults(),
                      [](Value sum) { return isa<FloatType>(getElementType(sum)); });
}

int64_t tgpu::getTileBytes(Value value) {
  return int64_t(getElementBytes(value)) << getPaddedShape(value).getBitCount();
}

int64_t tgpu::getSumBytes(scf::ForOp loop) {
  int64_t bytes = 0;
  for (Value sum : loop.getResults())
    bytes += sum.use_empty() ? 0 : getTileBytes(sum);
  return bytes;
}

int64_t tgpu::getClusterSumCost(scf::ForOp loop) {
  return threshold::clusterReduceFixedBytes +
         threshold::clusterReduceBytesPerSumByte * getSumBytes(loop);
}

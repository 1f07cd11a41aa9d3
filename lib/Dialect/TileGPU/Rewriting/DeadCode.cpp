#include "tegula/Dialect/TileGPU/DeadCode.h"

#include "tegula/Analysis/BackwardSlice.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace tegula;

static void eraseDeadResults(Operation *op, const BackwardSlice &slice) {
  auto loop = dyn_cast<scf::ForOp>(op);
  BitVector dead(op->getNumResults());
  for (OpResult result : op->getResults()) {
    unsigned index = result.getResultNumber();
    dead[index] = !slice.contains(loop ? Value(loop.getRegionIterArg(index)) : result);
  }
  if (dead.none())
    return;
  for (int index = dead.find_last(); index >= 0; index = dead.find_prev(index)) {
    op->getResult(index).dropAllUses();
    for (Region &region : op->getRegions())
      region.front().getTerminator()->eraseOperand(index);
    if (!loop)
      continue;
    loop.getRegionIterArg(index).dropAllUses();
    loop.getBody()->eraseArgument(index + 1);
    loop.getInitArgsMutable().erase(index);
  }
  IRRewriter(op->getContext()).eraseOpResults(op, dead);
}

void tegula::eraseOutsideSlice(Block &block, const BackwardSlice &slice) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.hasTrait<OpTrait::IsTerminator>())
      continue;
    if (!slice.contains(&op)) {
      op.dropAllUses();
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      if (!region.empty())
        eraseOutsideSlice(region.front(), slice);
    if (hasSeparableResults(&op))
      eraseDeadResults(&op, slice);
  }
}

void tegula::eraseDeadCode(Block &block) {
  BackwardSlice live(block.getParentOp());
  block.walk([&](Operation *op) {
    if (op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() &&
        !wouldOpBeTriviallyDead(op))
      live.add(op);
  });
  if (block.mightHaveTerminator())
    live.add(block.getTerminator());
  eraseOutsideSlice(block, live);
}

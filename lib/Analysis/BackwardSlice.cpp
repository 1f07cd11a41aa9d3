#include "tegula/Analysis/BackwardSlice.h"

#include "tegula/Analysis/IntegerRange.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace tegula;

bool tegula::hasSeparableResults(Operation *op) { return isa<scf::ForOp, scf::IfOp>(op); }

void BackwardSlice::visit(Operation *op) {
  if (!scope->isProperAncestor(op) || !ops.insert(op))
    return;
  visit(op->getParentOp());
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    worklist.append({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    return;
  }
  llvm::append_range(worklist, op->getOperands());
  if (hasSeparableResults(op))
    return;
  for (Region &region : op->getRegions())
    if (region.front().mightHaveTerminator())
      visit(region.front().getTerminator());
}

void BackwardSlice::visit(Value value) {
  if (!scope->isAncestor(value.getParentBlock()->getParentOp()) || !values.insert(value).second)
    return;
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *owner = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  visit(owner);
  if (!hasSeparableResults(owner))
    return;
  worklist.append(getIncomingValues(value));
  if (auto loop = dyn_cast<scf::ForOp>(owner); loop && !argument)
    worklist.push_back(loop.getRegionIterArg(cast<OpResult>(value).getResultNumber()));
}

void BackwardSlice::processWorklist() {
  while (!worklist.empty())
    visit(worklist.pop_back_val());
}

void BackwardSlice::add(Operation *op) {
  visit(op);
  processWorklist();
}

void BackwardSlice::add(Value value) {
  worklist.push_back(value);
  processWorklist();
}

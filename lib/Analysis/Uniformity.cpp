// Marks the sources of non-uniform values, then follows their uses. Each value is visited once.
#include "tegula/Analysis/Uniformity.h"

#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool hasCombinerRegion(Operation *op) { return isa<tile::ReduceOp, tile::ScanOp>(op); }

UniformityAnalysis::UniformityAnalysis(func::FuncOp kernel) {
  kernel.walk([&](Operation *op) {
    // Each thread applies a combiner to its own partial results.
    if (hasCombinerRegion(op))
      markNonUniform(op->getRegion(0).getArguments());
    auto ptx = dyn_cast<tile::InlinePtxOp>(op);
    if (!ptx || !isThreadDependent(ptx))
      return;
    markNonUniform(op->getResults());
    for (Operation *parent = op->getParentOp(); parent != kernel; parent = parent->getParentOp())
      if (hasCombinerRegion(parent))
        markNonUniform(parent->getResults());
  });
  while (!worklist.empty())
    for (OpOperand &use : worklist.pop_back_val().getUses())
      propagateThrough(use);
}

bool UniformityAnalysis::isUniformAndConverged(Value value) const {
  Operation *parent = value.getParentBlock()->getParentOp();
  return isUniform(value) && !isDivergent(parent) && !getDivergentAncestor(parent);
}

void UniformityAnalysis::markNonUniform(ValueRange values) {
  for (Value value : values)
    if (nonUniformValues.insert(value).second)
      worklist.push_back(value);
}

void UniformityAnalysis::markDivergent(Operation *op) {
  if (!divergentOps.insert(op).second)
    return;
  markNonUniform(op->getResults());
  if (getDivergentAncestor(op))
    return;
  op->walk([&](Operation *nested) {
    if (nested != op)
      divergentAncestors[nested] = op;
    if (isa<LoadOp>(nested) && Access(nested).isVolatile())
      markNonUniform(nested->getResults());
  });
}

void UniformityAnalysis::propagateThrough(OpOperand &use) {
  Operation *user = use.getOwner();
  unsigned index = use.getOperandNumber();
  Operation *owner = user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user;
  if (isa<scf::IfOp>(owner))
    return user == owner ? markDivergent(owner) : markNonUniform(owner->getResult(index));

  if (auto loop = dyn_cast<scf::ForOp>(owner)) {
    unsigned numControlOperands = user == owner ? loop.getNumControlOperands() : 0;
    if (index >= numControlOperands)
      return markNonUniform({loop.getRegionIterArg(index - numControlOperands),
                             loop.getResult(index - numControlOperands)});
    if (&use != &loop.getUpperBoundMutable())
      markNonUniform(loop.getInductionVar());
    return markDivergent(loop);
  }

  if (auto loop = dyn_cast<scf::WhileOp>(owner)) {
    if (!isa<scf::ConditionOp>(user))
      return markNonUniform(loop.getBeforeArguments()[index]);
    if (index == 0)
      return markDivergent(loop);
    return markNonUniform({loop.getAfterArguments()[index - 1], loop.getResult(index - 1)});
  }

  if (user == owner && !isa<AtomicOp>(user))
    markNonUniform(user->getResults());
}

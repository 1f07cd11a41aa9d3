#include "IRWrites.h"

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/Analysis/SliceWalk.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tegula;

static bool isPointer(Value value) {
  return isa<tile::PointerType>(getElementTypeOrSelf(value.getType()));
}

/// The operands that may be addresses written to. Inline PTX can also take one as an integer.
static SmallVector<Value> findWrittenAddresses(func::FuncOp kernel) {
  SmallVector<Value> addresses;
  kernel.walk([&](Operation *op) {
    if (auto atomic = dyn_cast<tile::AtomicOp>(op);
        atomic ? atomic.getKind() != tile::AtomicKind::Load
               : isa<tile::StoreOp, tile::CompareSwapOp>(op))
      addresses.push_back(op->getOperand(0));
    if (auto ptx = dyn_cast<tile::InlinePtxOp>(op); ptx && !ptx.getPure())
      for (Value source : ptx.getSources())
        if (tile::getBitWidth(source.getType()) == 64)
          addresses.push_back(source);
  });
  return addresses;
}

bool python::followsPointers(func::FuncOp kernel) {
  auto createsPointer = [](Operation *op) {
    if (auto cast = dyn_cast<tile::PointerCastOp>(op);
        cast && (isPointer(cast.getSource()) || matchPattern(cast.getSource(), m_Zero())))
      return false;
    return isa<tile::PointerCastOp, tile::LoadOp, tile::CompareSwapOp, tile::InlinePtxOp>(op) &&
           llvm::any_of(op->getResults(), isPointer);
  };
  return kernel.walk([&](Operation *op) { return WalkResult(failure(createsPointer(op))); })
      .wasInterrupted();
}

python::Writes python::findWrites(func::FuncOp kernel) {
  Writes writes{std::vector<bool>(kernel.getNumArguments())};
  // Not `getControlFlowPredecessors`: given a loop's index, it reads out of bounds.
  RegionBranchInverseSuccessorMapping forwarded;
  kernel.walk([&](RegionBranchOpInterface op) {
    RegionBranchInverseSuccessorMapping own;
    op.getSuccessorInputOperandMapping(own);
    forwarded.insert(own.begin(), own.end());
  });
  (void)walkSlice(findWrittenAddresses(kernel), [&](Value value) {
    writes.elsewhere |= !isPointer(value);
    auto argument = dyn_cast<BlockArgument>(value);
    if (argument && argument.getOwner() == &kernel.front()) {
      writes.arguments[argument.getArgNumber()] = isPointer(value);
      return WalkContinuation::skip();
    }
    if (auto found = forwarded.find(value); found != forwarded.end())
      return WalkContinuation::advanceTo(
          llvm::map_to_vector(found->second, [](OpOperand *operand) { return operand->get(); }));
    Operation *op = value.getDefiningOp();
    if (!op || !isMemoryEffectFree(op)) {
      writes.elsewhere = true;
      return WalkContinuation::skip();
    }
    SmallVector<Value> pointers = llvm::filter_to_vector(op->getOperands(), isPointer);
    if (pointers.empty())
      return WalkContinuation::advanceTo(op->getOperands());
    return WalkContinuation::advanceTo(pointers);
  });
  return writes;
}

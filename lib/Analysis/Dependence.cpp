#include "tegula/Analysis/Dependence.h"

#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

bool tgpu::canReorder(Operation *access, Operation *op, AliasAnalysis &aliasing) {
  auto check = [&](Operation *other) {
    bool isOrdering = isa<AtomicOp, tile::BarrierOp>(other) || mayAcquire(other);
    bool mayConflict = writesGlobal(other) || (isAccess(other) && writesGlobal(access));
    return WalkResult(failure(isOrdering || (mayConflict && aliasing.mayAlias(access, other))));
  };
  return !op->walk(check).wasInterrupted();
}

bool tgpu::isInPlace(Operation *access, Operation *store) {
  Access read(access), write(store);
  AddressTerms from(read.pointer), to(write.pointer);
  HostExpr isSameBase = HostExpr::of(from.base).apply(HostNode::Equal, HostExpr::of(to.base));
  return !isTile(read.pointer) && read.strides == write.strides &&
         tile::getSize(read.type) == tile::getSize(write.type) &&
         getConstantIntValue(read.strides[0]).value_or(0) != 0 &&
         read.getElementBytes() == write.getElementBytes() && from.hasSameTerms(to) &&
         from.constant == to.constant &&
         (from.base == to.base || Specializer(getKernel(store)).guard(isSameBase));
}

std::optional<AddressTerms> tgpu::getChunkedRowStart(Operation *op, scf::ForOp loop) {
  Access access(op);
  if (access.strides.size() != 1 || !isOneInteger(access.strides[0]) || isTile(access.pointer) ||
      getConstantIntValue(loop.getStep()).value_or(0) < tile::getSize(access.type))
    return std::nullopt;
  AddressTerms row(access.pointer);
  auto isInvariant = [&](Value value) { return loop.isDefinedOutsideOfLoop(value); };
  // In a reversed loop, the index is subtracted from an invariant.
  auto isIndex = [&](Value term) {
    auto reversed = term.getDefiningOp<arith::SubIOp>();
    return (reversed && isInvariant(reversed.getLhs()) ? reversed.getRhs() : term) ==
           loop.getInductionVar();
  };
  if (llvm::count_if(row.terms, isIndex) != 1)
    return std::nullopt;
  llvm::erase_if(row.terms, isIndex);
  return isInvariant(row.base) && llvm::all_of(row.terms, isInvariant) ? std::optional(row)
                                                                       : std::nullopt;
}

bool tgpu::hasIndependentIterations(scf::ForOp loop, AliasAnalysis &aliasing) {
  auto isPlain = [](Operation &op) {
    return isa<LoadOp, StoreOp>(op) ? !Access(&op).isVolatile() : isMemoryEffectFree(&op);
  };
  auto isPrivateToIteration = [&](StoreOp store) {
    return getChunkedRowStart(store, loop) && llvm::all_of(loop.getOps(), [&](Operation &other) {
             return !isAccess(&other) || &other == store || !aliasing.mayAlias(store, &other) ||
                    isInPlace(&other, store);
           });
  };
  return loop.getNumResults() == 0 && llvm::all_of(loop.getOps(), isPlain) &&
         llvm::all_of(loop.getOps<StoreOp>(), isPrivateToIteration);
}

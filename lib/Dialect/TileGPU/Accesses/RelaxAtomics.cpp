// An acquire orders all later accesses of its program, whether or not its result is used. That
// costs a round trip, a fence and a barrier, and stops software pipelining. Because `acq_rel` is
// the default ordering, most atomics have one without needing it. This pass removes the acquire
// from an atomic whose result is unused, in two cases.
//
// - No access can follow it, so there is nothing to order.
// - It is a floating-point accumulation with the default ordering, in a kernel that never observes
//   other programs. Such a program cannot know that a release came before its acquire, so any
//   access that relied on the pair would be a data race in the executions with the other order.
//
//   tgpu.atomic add acqRel gpu %value      =>      tgpu.atomic add release gpu %value
//
// Precondition: accesses are structured. See relax-atomics.mlir.
#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/Passes.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_RELAXATOMICS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool isDefaultFloatAccumulation(AtomicOp op) {
  return isa<FloatType>(getElementType(op)) && isReduction(op) && isRelease(op);
}

namespace {
struct RelaxAtomics : tgpu::impl::RelaxAtomicsBase<RelaxAtomics> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    Operation *lastAccess = nullptr;
    kernel.walk([&](Operation *op) {
      if (isAccess(op) || writesGlobal(op))
        lastAccess = op;
    });
    bool observesOtherPrograms = dependsOnMapping(kernel);
    kernel.walk([&](AtomicOp op) {
      if (!op->use_empty() || !isAcquire(op))
        return;
      bool isLast = op == lastAccess && !op->getParentOfType<LoopLikeOpInterface>();
      if (isLast || (!observesOtherPrograms && isDefaultFloatAccumulation(op)))
        op.setOrdering(isRelease(op) ? tile::Ordering::Release : tile::Ordering::Relaxed);
      else if (isRelease(op))
        emitMissedOptimization(op)
            << "atomic keeps its acquire although its result is unused: "
               "later accesses may rely on it, unless sem=\"relaxed\" is set";
    });
  }
};
} // namespace

// A scalar is replicated in all threads, and each element of a small tile in several.
// If each loads its own copy while another program writes the address, the copies differ. Threads
// then disagree about a branch, and a barrier in it deadlocks.
//
// This pass marks the loads whose copies could differ with `broadcast`: one thread loads each
// element, and sends it to the others through shared memory.
//
//   %flag = tgpu.load %p {isVolatile}      =>      %flag = tgpu.load %p {broadcast, isVolatile}
//
// Precondition: tiles have layouts, and shared memory is not allocated. See broadcast-loads.mlir.
#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Uniformity.h"
#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/Verification.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_BROADCASTLOADS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// The backward slice of all branch conditions and loop bounds.
static BackwardSlice collectControlSlice(func::FuncOp kernel) {
  BackwardSlice slice(kernel);
  kernel.walk([&](Operation *op) {
    if (isa<scf::IfOp, scf::ForOp>(op))
      slice.add(op);
    else if (auto condition = dyn_cast<scf::ConditionOp>(op))
      slice.add(condition.getCondition());
  });
  return slice;
}

static bool hasReplicatedResult(LoadOp load) {
  return !load->use_empty() &&
         (!isTile(load) || getLayout(load.getType()).threads.getBroadcastBits());
}

/// A plain load that races with a plain store is a bug in the kernel, and must only not deadlock
/// it. A plain load of a scalar that atomics update is a common idiom, and gets one value.
static bool needsBroadcast(LoadOp load, const BackwardSlice &controlSlice,
                           AliasAnalysis &aliasing) {
  if (load.getIsVolatile() || load.getCache() == tile::Cache::Cv)
    return true;
  if (controlSlice.contains(load.getOperation()))
    return aliasing.mayRaceWithWrite(load);
  return !isTile(load) && aliasing.mayRaceWithAtomic(load);
}

namespace {
struct BroadcastLoads : tgpu::impl::BroadcastLoadsBase<BroadcastLoads> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (failed(verifyLayouts(kernel)))
      return signalPassFailure();
    UniformityAnalysis uniformity(kernel);
    AliasAnalysis aliasing(kernel);
    BackwardSlice controlSlice = collectControlSlice(kernel);
    kernel.walk([&](LoadOp load) {
      // tgpu-pipeline gives a producer only loads that cannot race.
      if (isInProducer(load) || !hasReplicatedResult(load) ||
          !uniformity.isUniformAndConverged(load) || !needsBroadcast(load, controlSlice, aliasing))
        return;
      load.setBroadcast(true);
      emitRemark(load)
          << "one thread loads and broadcasts: the memory may change during the launch";
    });
  }
};
} // namespace

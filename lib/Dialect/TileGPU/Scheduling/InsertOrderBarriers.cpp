// Ping-pong. Two warpgroups that run the same loop tend to synchronize: both wait for the tensor
// cores, and then both compete for the special function units. An order barrier makes the
// exponentials a critical section, so that one warpgroup multiplies while the other computes them:
//
//   s = mma_wait 1                   s = mma_wait 1
//   p = exp2(s - max(s))      =>     m = max(s);  order_barrier_wait;  p = exp2(s - m)
//   acc = mma_wait 0                 acc = mma_wait 0;  order_barrier_arrive
//
// The loop must have two consumer warpgroups and a WGMMA in flight during the section. Its waits
// and barriers must be final, since a barrier within the section would deadlock. See
// insert-order-barriers.mlir.
#include "tegula/Analysis/Scratch.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"
#include "tegula/Dialect/TileGPU/Verification.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_INSERTORDERBARRIERS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Whether a warpgroup might wait for the other one in `op`.
static bool maySynchronize(Operation &op) {
  auto check = [](Operation *nested) {
    return WalkResult(failure(
        getScratch(nested).bytes ||
        isa<tile::BarrierOp, StoreOp, tile::InlinePtxOp, LoopLikeOpInterface, ConsumerWaitOp>(
            nested)));
  };
  return op.walk(check).wasInterrupted();
}

static void insertOrderBarrier(scf::ForOp loop) {
  auto waits = llvm::to_vector(loop.getOps<MmaWaitOp>());
  if (waits.size() != 2 || waits[0].getPending() == 0 || waits[0].getValues().empty() ||
      waits[1].getHeld().empty())
    return;
  Block::iterator end = waits[1]->getIterator();
  Block::iterator begin = std::find_if(waits[0]->getIterator(), end, [](Operation &op) {
    return isa<math::MathDialect>(op.getDialect()) && getShape(op.getResult(0)).size() > 1;
  });
  Value held = waits[1].getHeld().back();
  if (begin == end)
    return;
  if (!DominanceInfo().properlyDominates(held, &*begin) ||
      std::any_of(begin, end, maySynchronize)) {
    emitMissedOptimization(&*begin) << "no ping-pong: the warpgroups may synchronize after this";
    return;
  }
  TileBuilder(&*begin).create<OrderBarrierWaitOp>(held);
  TileBuilder(waits[1]->getNextNode()).create<OrderBarrierArriveOp>();
  emitRemark(&*begin) << "the two consumer warpgroups alternate from here on (ping-pong)";
}

namespace {
struct InsertOrderBarriers : tgpu::impl::InsertOrderBarriersBase<InsertOrderBarriers> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (getNumThreads(kernel) != 2 * warpgroupSize ||
        getConfigField(kernel, &KernelConfig::pingPong) == 0u)
      return;
    if (failed(verifyLayouts(kernel)))
      return signalPassFailure();
    for (WarpSpecializeOp op : kernel.getOps<WarpSpecializeOp>())
      op.getConsumer().walk([](scf::ForOp loop) {
        if (!isTileLoop(loop))
          insertOrderBarrier(loop);
      });
  }
};
} // namespace

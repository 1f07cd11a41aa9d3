// Fixes the order of a long loop of float sums so that split-K cannot change its bits:
//
//   for i in 0..n:                 for chunk in 0..count(n):
//     sum += f(i)          =>        part = 0
//                                    for i in the range of chunk: part += f(i)
//                                    sum += part
//
// The count depends on the source and on the loop's trip count, never on the grid or on a hint.
// `tgpu-split-reduction` may then give each chunk to one CTA of a cluster; a single CTA computes
// the same bits.
//
// Precondition: accesses are structured, and no pass has read the grid's size yet. See
// chunk-reductions.mlir.
#include "tegula/Analysis/ReductionLoop.h"
#include "tegula/Analysis/Specializer.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/ChunkLoop.h"
#include "tegula/Dialect/TileGPU/Passes.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_CHUNKREDUCTIONS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

using threshold::maxChunkCount;

/// The minimum number of iterations in a chunk; 0 if a CTA has no registers for a second copy of
/// the sums. The sizes of loads are not used, since they change with facts about the launch.
static int64_t getMinChunkLength(scf::ForOp loop) {
  constexpr int64_t bytesPerElement = 4;
  int64_t accumulatorBytes = getSumBytes(loop), operandBytes = 0, maxTileSize = 0;
  bool hasLoad = false;
  loop.getBody()->walk([&](Operation *op) {
    hasLoad |= isa<LoadOp>(op);
    for (Type type : op->getResultTypes())
      if (isa<FloatType>(getElementTypeOrSelf(type)))
        maxTileSize = std::max(maxTileSize, tile::getSize(type));
    if (auto dot = dyn_cast<tile::DotOp>(op)) {
      operandBytes += getTileBytes(dot.getLhs()) + getTileBytes(dot.getRhs());
      accumulatorBytes += loop.isDefinedOutsideOfLoop(dot.getAcc()) ? getTileBytes(dot) : 0;
    }
  });
  if (!hasLoad || !maxTileSize || accumulatorBytes > threshold::maxChunkedAccumulatorBytes)
    return 0;
  if (!operandBytes)
    return llvm::divideCeil(getClusterSumCost(loop), maxTileSize * bytesPerElement);
  return llvm::divideCeil(getClusterSumCost(loop) +
                              threshold::minOperandBytesPerSumByte * getSumBytes(loop),
                          operandBytes);
}

static void chunkIfLong(scf::ForOp loop, int64_t minLength) {
  assert(minLength > 0 && "a chunk needs an iteration");
  Specializer specializer(getKernel(loop));
  HostExpr tripCount = HostExpr::getTripCount(loop);
  if (specializer.guardAtMost(tripCount, 2 * minLength - 1))
    return;
  TileBuilder builder(loop);
  Value count = builder.binary<arith::DivUIOp>(createTripCount(builder, loop), minLength);
  count = builder.binary<arith::MaxUIOp>(builder.binary<arith::MinUIOp>(count, maxChunkCount), 1);
  // Only a general variant does not know that the loop is long.
  Value isSingleChunk = specializer.guardAtLeast(tripCount, 2 * minLength)
                            ? builder.constant(builder.getI1Type(), 0)
                            : builder.createSLT(count, builder.constant(count.getType(), 2));
  emitRemark(loop) << "loop adds its sums in up to " << maxChunkCount << " chunks of at least "
                   << minLength << " iterations";
  HostExpr hostCount =
      tripCount.apply(HostNode::Div, minLength).apply(HostNode::Min, maxChunkCount);
  attribute::chunkCount.set(chunkLoop(loop, count, isSingleChunk), hostCount.attribute);
}

namespace {
struct ChunkReductions : tgpu::impl::ChunkReductionsBase<ChunkReductions> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!setting::fixedOrder.get(kernel) || !canUseClusters(kernel))
      return;
    SmallVector<scf::ForOp> loops;
    kernel.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
      if (hasFloatSum(loop) && checkSplitLegality(loop).empty())
        loops.push_back(loop);
      return WalkResult::skip();
    });
    for (scf::ForOp loop : loops)
      if (int64_t minLength = getMinChunkLength(loop))
        chunkIfLong(loop, minLength);
  }
};
} // namespace

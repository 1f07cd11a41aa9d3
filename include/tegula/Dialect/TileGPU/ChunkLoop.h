// The loop transformation behind split-K: one reduction loop becomes a loop over chunks of its
// iterations. Analysis/ReductionLoop.h decides whether that is legal.
#ifndef TEGULA_DIALECT_TILEGPU_CHUNKLOOP_H
#define TEGULA_DIALECT_TILEGPU_CHUNKLOOP_H

#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {

/// The trip count of `loop`, as an unsigned number.
mlir::Value createTripCount(TileBuilder &builder, mlir::scf::ForOp loop);
/// The identity of addition for `type`: 0, or -0.0.
mlir::Value createSumIdentity(TileBuilder &builder, mlir::Type type);

/// Nests `loop` in a loop over `chunkCount` nearly equal ranges of its iterations, which adds
/// their sums in order, and returns that loop. If `isSingleChunk` is true, the results have the
/// same bits as those of the original loop.
mlir::scf::ForOp chunkLoop(mlir::scf::ForOp loop, mlir::Value chunkCount,
                           mlir::Value isSingleChunk);

} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_CHUNKLOOP_H

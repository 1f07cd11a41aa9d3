// Properties of the combiner of a `tile.reduce` or a `tile.scan`.
#ifndef TEGULA_ANALYSIS_COMBINER_H
#define TEGULA_ANALYSIS_COMBINER_H

#include "tegula/Dialect/TileGPU/TileGPU.h"

namespace tegula::tgpu {

/// The commutative op that is the whole combiner of `op`, or null.
mlir::Operation *getCommutativeOp(mlir::Operation *op);

/// Whether `op` must combine its elements in the order of their indices (Layout/Reduction.h). A
/// reduction need not if every order gives the same bits, or if the kernel waives the guarantee.
bool hasFixedOrder(mlir::Operation *op);

/// Whether the combiner can be applied to whole tiles, elementwise.
bool hasElementwiseCombiner(tile::ReduceOp op);

/// The axis along which `op` combines.
unsigned getCombinedAxis(mlir::Operation *op);

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_COMBINER_H

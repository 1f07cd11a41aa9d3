// Finds the computations on 1-D tiles that are elementwise apart from their reductions. Any thread
// can compute any element of those in any order, so they can be rotated and strip-mined.
#ifndef TEGULA_ANALYSIS_RANK1TILES_H
#define TEGULA_ANALYSIS_RANK1TILES_H

#include "tegula/Dialect/TileGPU/TileGPU.h"

namespace tegula::tgpu {

/// The distinct lengths of the 1-D tiles that the kernel accesses in memory.
llvm::SmallVector<int64_t> collectRank1Lengths(mlir::func::FuncOp kernel);

/// The ops that define or use a 1-D tile of `length`, in program order. Empty if one of them
/// relates different indices, other than by a reduction.
llvm::SmallVector<mlir::Operation *> collectRank1Ops(mlir::func::FuncOp kernel, int64_t length);

/// Whether the operands of `op` are 1-D and consist of several slices of
/// `threshold::reductionSliceLength` elements, which its combiner can combine elementwise.
bool canCombineSlices(tile::ReduceOp op);

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_RANK1TILES_H

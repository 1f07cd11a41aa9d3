// The legality of split-K. The CTAs of a cluster can share the iterations of a loop whose
// loop-carried values are all either sums or induction variables:
//
//   for k in range(0, K, 64):
//     accumulator += dot(load(a), load(b))      a sum: only added to, and read after the loop
//     a += 64                                   an induction variable: a loop-invariant step
#ifndef TEGULA_ANALYSIS_REDUCTIONLOOP_H
#define TEGULA_ANALYSIS_REDUCTIONLOOP_H

#include "tegula/Dialect/TileGPU/TileGPU.h"

namespace tegula::tgpu {

/// Whether the kernel can run one program on a cluster.
bool canUseClusters(mlir::func::FuncOp kernel);
/// Why the CTAs of a cluster cannot share the iterations of `loop`; empty if they can.
llvm::StringRef checkSplitLegality(mlir::scf::ForOp loop);
/// The part of that check which concerns the code around `loop`.
llvm::StringRef checkSplitContext(mlir::scf::ForOp loop);
/// Whether splitting `loop` changes the rounding of a result.
bool hasFloatSum(mlir::scf::ForOp loop);
/// The op that adds a loop-invariant step to `carried`, if its final value is unused; else null.
mlir::Operation *getInductionUpdate(mlir::scf::ForOp loop, mlir::BlockArgument carried);

/// The size of a tile, with its padding.
int64_t getTileBytes(mlir::Value value);
/// The size of the sums that a cluster would exchange.
int64_t getSumBytes(mlir::scf::ForOp loop);
/// The time of the reduction over a cluster, as the number of bytes that take as long to load.
int64_t getClusterSumCost(mlir::scf::ForOp loop);

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_REDUCTIONLOOP_H

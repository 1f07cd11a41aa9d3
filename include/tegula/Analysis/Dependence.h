// Memory dependences within one program: between two accesses, and between the iterations of a
// loop that accesses a row of an array in consecutive chunks:
//
//   for start in range(0, N, 1024):
//     x = load(X + row * N + start + arange(0, 1024))       the row starts at X + row * N
#ifndef TEGULA_ANALYSIS_DEPENDENCE_H
#define TEGULA_ANALYSIS_DEPENDENCE_H

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/Footprint.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace tegula::tgpu {

/// Whether `access` can be reordered with `op`, including the ops nested in `op`.
bool canReorder(mlir::Operation *access, mlir::Operation *op, AliasAnalysis &aliasing);

/// Whether each element of the 1-D `store` has a distinct address, and the same one in `access`.
bool isInPlace(mlir::Operation *access, mlir::Operation *store);

/// The start address of the row, if each iteration of `loop` accesses only the next chunk of it.
std::optional<AddressTerms> getChunkedRowStart(mlir::Operation *access, mlir::scf::ForOp loop);

/// Whether `loop` has no loop-carried dependence, through values or through memory.
bool hasIndependentIterations(mlir::scf::ForOp loop, AliasAnalysis &aliasing);

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_DEPENDENCE_H

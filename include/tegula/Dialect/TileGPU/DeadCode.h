// Dead code elimination that also removes unused results and dead cycles from loops and branches.
#ifndef TEGULA_DIALECT_TILEGPU_DEADCODE_H
#define TEGULA_DIALECT_TILEGPU_DEADCODE_H

#include "mlir/IR/Block.h"

namespace tegula {

class BackwardSlice;

/// Erases the ops and the results in `block` that are not in `slice`, whose scope contains `block`.
void eraseOutsideSlice(mlir::Block &block, const BackwardSlice &slice);

/// Erases what no side effect in `block`, and not its terminator, depends on.
void eraseDeadCode(mlir::Block &block);

} // namespace tegula

#endif // TEGULA_DIALECT_TILEGPU_DEADCODE_H

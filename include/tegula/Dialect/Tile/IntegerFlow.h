// How integers flow through signed arithmetic, views and control flow, and how a set of them
// changes its width. Widening addresses and narrowing indices are the two directions.
#ifndef TEGULA_DIALECT_TILE_INTEGERFLOW_H
#define TEGULA_DIALECT_TILE_INTEGERFLOW_H

#include "tegula/Dialect/Tile/Tile.h"

#include "llvm/ADT/SetVector.h"

namespace tegula::tile {

inline bool hasWidth(mlir::Value value, unsigned width) {
  return mlir::getElementTypeOrSelf(value).isInteger(width);
}

/// Whether `op` only selects or rearranges the elements of its operands.
bool movesElements(mlir::Operation *op);
/// Whether `op` is a signed comparison or an equality of `i32` or `i64` values.
bool isSignedComparison(mlir::Operation *op);

/// Values that must keep one type, and the uses that they get their contents from.
struct Origin {
  llvm::SmallVector<mlir::Value, 2> values;
  llvm::SmallVector<mlir::OpOperand *, 3> sources;
};
/// Empty unless `value` is an `i32` or `i64` that comes from signed arithmetic, from
/// `movesElements` or from control flow. A condition is not a source.
Origin getOrigin(mlir::Value value);

/// Gives `values` and `uses` the element width `width`, which is 32 or 64. Sign extensions and
/// truncations connect them to the rest of the function, which keeps the other width.
void changeWidth(llvm::ArrayRef<mlir::Value> values, const llvm::SetVector<mlir::OpOperand *> &uses,
                 unsigned width);

} // namespace tegula::tile

#endif // TEGULA_DIALECT_TILE_INTEGERFLOW_H

// Checks that the verifiers of several op families share.
#ifndef TEGULA_DIALECT_TILE_IR_VERIFICATION_H
#define TEGULA_DIALECT_TILE_IR_VERIFICATION_H

#include "tegula/Dialect/Tile/Tile.h"

namespace tegula::tile {

inline mlir::LogicalResult verifyAxis(mlir::Operation *op, uint32_t axis, size_t rank) {
  if (axis < rank)
    return mlir::success();
  return op->emitOpError() << "axis " << static_cast<int32_t>(axis) << " is outside rank " << rank;
}

inline mlir::LogicalResult verifyShape(mlir::Operation *op, llvm::StringRef name, mlir::Value value,
                                       llvm::ArrayRef<int64_t> expected) {
  if (getShape(value.getType()) == expected)
    return mlir::success();
  return op->emitOpError() << name << " must have shape [" << expected << "], but is "
                           << value.getType();
}

/// Upstream's `Elementwise` allows scalar operands beside tiles; this does not.
inline mlir::LogicalResult verifyOperandShapes(mlir::Operation *op, mlir::Value like) {
  for (mlir::Value operand : op->getOperands())
    if (failed(verifyShape(op, "each operand", operand, getShape(like.getType()))))
      return mlir::failure();
  return mlir::success();
}

} // namespace tegula::tile

#endif // TEGULA_DIALECT_TILE_IR_VERIFICATION_H

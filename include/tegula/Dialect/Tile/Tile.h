// The Tile dialect; the .td files beside this one describe it.
#ifndef TEGULA_DIALECT_TILE_TILE_H
#define TEGULA_DIALECT_TILE_TILE_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace tegula::tile {
/// `type` with another element type: a scalar stays a scalar, a tile keeps shape and layout.
mlir::Type withElementType(mlir::Type type, mlir::Type element);
/// The type of a load through `pointers`.
mlir::Type getPointeeType(mlir::Type pointers);
mlir::Type getMaskType(mlir::Type type);
/// The shape of a tile; empty for a scalar.
llvm::ArrayRef<int64_t> getShape(mlir::Type type);
/// Whether `type` is a tensor with a static shape of rank one or more, and a size that tiles allow.
bool hasTileShape(mlir::Type type);
/// The number of elements; one for a scalar.
int64_t getSize(mlir::Type type);
/// Whether `type` is a number or a pointer that a tile can hold.
bool isScalar(mlir::Type type);
/// Whether the elements of a scalar or tile have one of the FP8 types.
bool isFloat8(mlir::Type type);
/// The width of one element of a scalar or tile. Pointers have 64 bits.
unsigned getBitWidth(mlir::Type type);
/// The module's public function, or null.
mlir::func::FuncOp getKernel(mlir::ModuleOp module);

/// The trait of ops that only rearrange or repeat the elements of their operands.
template <typename Op>
struct View : mlir::OpTrait::TraitBase<Op, View> {}; // NOLINT(bugprone-crtp-*): as MLIR's traits.
} // namespace tegula::tile

#include "tegula/Dialect/Tile/Dialect.h.inc"
#include "tegula/Dialect/Tile/Enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Tile/Types.h.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/Tile/Ops.h.inc"

#endif // TEGULA_DIALECT_TILE_TILE_H

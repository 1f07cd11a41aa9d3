// The GPU dialect; the .td files beside this one describe it.
#ifndef TEGULA_DIALECT_TILEGPU_TILEGPU_H
#define TEGULA_DIALECT_TILEGPU_TILEGPU_H

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Layout.h"

namespace tegula::tgpu {
struct SharedMemory : mlir::SideEffects::Resource::Base<SharedMemory> {
  llvm::StringRef getName() final { return "SharedMemory"; }
};
struct Access;
} // namespace tegula::tgpu

#include "tegula/Dialect/TileGPU/Dialect.h.inc"
#include "tegula/Dialect/TileGPU/Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/TileGPU/Attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/TileGPU/Types.h.inc"

#include "tegula/Dialect/TileGPU/Interfaces.h.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/TileGPU/Ops.h.inc"

namespace tegula::tgpu {

inline bool isTile(mlir::Value value) { return isa<mlir::RankedTensorType>(value.getType()); }
/// The tile type of a buffer or a channel; any other type unchanged.
mlir::Type getTileType(mlir::Type type);
inline llvm::ArrayRef<int64_t> getShape(mlir::Value value) {
  return tile::getShape(getTileType(value.getType()));
}
inline PaddedShape getPaddedShape(mlir::Value value) { return PaddedShape(getShape(value)); }
inline mlir::Type getElementType(mlir::Value value) {
  return mlir::getElementTypeOrSelf(getTileType(value.getType()));
}
/// The size of an element in memory.
unsigned getElementBytes(mlir::Type type);
inline unsigned getElementBytes(mlir::Value value) { return getElementBytes(value.getType()); }

/// The layout of a tile that has one.
Layout getLayout(mlir::Type type);
mlir::Type withLayout(mlir::Type type, const Layout &layout);

/// The op that defines `buffer`, looking through transpositions. Null if it is loop-carried.
mlir::Operation *getBufferSource(mlir::Value buffer);
bool isWgmma(mlir::Operation *op);
inline bool isAccess(mlir::Operation *op) { return isa<AccessOpInterface>(op); }
inline bool isView(mlir::Operation *op) { return op->hasTrait<tile::View>(); }
/// From the coordinates of a view's result to those of an operand, apart from a slice's start.
LinearMap getViewMap(mlir::OpOperand &operand);

} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_TILEGPU_H

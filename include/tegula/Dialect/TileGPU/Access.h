// The structured form of an access to global memory, as a value. A pass reads it from an op,
// modifies it and creates another op from it:
//
//   Access access(load);
//   access.pointer = builder.offset(access.pointer, distance);
//   access.create<LoadOp>(builder, loc, access.type, load.getFill());
//
// AccessOps.td defines the meaning of the fields.
#ifndef TEGULA_DIALECT_TILEGPU_ACCESS_H
#define TEGULA_DIALECT_TILEGPU_ACCESS_H

#include "tegula/Dialect/TileGPU/TileGPU.h"

namespace tegula::tgpu {

struct Access {
  Access() = default;
  /// `op` must implement AccessOpInterface.
  explicit Access(mlir::Operation *op);

  /// Creates an `Op` that makes this access. `arguments` are those that are specific to `Op`.
  template <typename Op, typename... Arguments>
  Op create(mlir::OpBuilder &builder, mlir::Location loc, mlir::TypeRange results,
            Arguments... arguments) const {
    return Op::create(builder, loc, results, *this, arguments...);
  }

  /// Whether the bounds can exclude the first, or the last, padded index along `dimension`.
  bool hasLower(unsigned dimension) const;
  bool hasUpper(unsigned dimension) const;
  bool isVolatile() const { return options.isVolatile; }
  unsigned getElementBytes() const { return tgpu::getElementBytes(type); }
  PaddedShape getPaddedShape() const { return PaddedShape(tile::getShape(type)); }

  mlir::Type type; ///< Of the scalar or tile that is accessed.
  mlir::Value pointer, mask;
  llvm::SmallVector<mlir::Value, 2> strides, lower, upper;

  /// The axis with the smallest stride.
  unsigned axis = 0;
  /// Aligned groups of this many elements along `axis` are contiguous, aligned and equally masked.
  unsigned vectorSize = 1;
  /// Whether the upper, or the lower, bound along `axis` may fall inside a vector. A copy cannot
  /// have a partial head.
  bool hasPartialTail = false, hasPartialHead = false;
  /// For each axis, `upper - lower` as a host expression, or a unit attribute. May be null.
  mlir::ArrayAttr spans;

  /// What the kernel's author specified.
  struct Options {
    tile::Cache cache = tile::Cache::None;
    tile::Eviction eviction = tile::Eviction::Normal;
    bool isVolatile = false;
    bool operator==(const Options &) const = default;
  } options;
};

} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_ACCESS_H

// Index tiles, pointer tiles and masks as affine functions of an element's index.
//
// For every source form of `A + (first + i) * lda + j` and `first + i < M`, the decomposition has
// the same offset, strides and bounds. It is a rewriting utility, not an analysis: it creates those
// as scalar ops beside the tile ops that they replace, and its client erases the unused ones.
#ifndef TEGULA_DIALECT_TILEGPU_AFFINEFORM_H
#define TEGULA_DIALECT_TILEGPU_AFFINEFORM_H

#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula {

/// The range of a tile's elements relative to its first: `min <= 0 <= max`.
struct OffsetRange {
  int64_t min = 0, max = 0;
};

/// `base[i, j] + offset + i * strides[0] + j * strides[1] + nonAffinePart[i, j]`.
/// A null part is zero. `base` (pointers only) and `nonAffinePart` are scalars or tiles that
/// broadcast. A pointer's other parts are i64. The sum wraps as the tile's type does; see
/// `AffineDecomposer::guardExact`.
struct AffineForm {
  mlir::Value base, offset, nonAffinePart;
  llvm::SmallVector<mlir::Value, 2> strides;
  /// Whether all the arithmetic that the form was derived from is marked `nsw`.
  bool hasNoSignedWrap = true;

  bool hasStrides() const {
    return llvm::any_of(strides, [](mlir::Value stride) { return stride; });
  }
  bool isUniform() const { return !nonAffinePart && !hasStrides(); }
  /// For a tile of `shape`. None if there is a `nonAffinePart`, or a stride that is not a small
  /// constant.
  std::optional<OffsetRange> getOffsetRange(llvm::ArrayRef<int64_t> shape) const;
  /// The sum of all parts but `base` as a tile of `shape`, with each part resized to `element`.
  mlir::Value materialize(tgpu::TileBuilder &builder, llvm::ArrayRef<int64_t> shape,
                          mlir::Type element) const;
};

/// `start + i < limit`, or `start + i >= limit`, for the index `i` along an axis. The sum does not
/// overflow.
struct Bound {
  unsigned axis;
  bool isUpper;
  mlir::Value start, limit;
  bool operator==(const Bound &) const = default;
};

/// A mask as the conjunction of bounds and `nonAffinePart`, which may be null, a scalar or a tile.
struct MaskBounds {
  llvm::SmallVector<Bound, 2> bounds;
  mlir::Value nonAffinePart;
};

/// Caches its results, so it must not be used after an op that it has seen is erased.
class AffineDecomposer {
public:
  explicit AffineDecomposer(AxisInfoAnalysis &axisInfo) : axisInfo(axisInfo) {}

  AffineForm getAffineForm(mlir::Value value);
  MaskBounds getMaskBounds(mlir::Value mask);
  /// Whether the parts of an integer tile's form add up to its elements without overflow, under
  /// the guards that this adds.
  bool guardExact(mlir::Value value);

private:
  std::optional<AffineForm> derive(mlir::Operation *op);
  AffineForm extend(tgpu::TileBuilder &builder, mlir::Value value);
  std::optional<MaskBounds> deriveBounds(mlir::Operation *op);
  std::optional<MaskBounds> compare(mlir::arith::CmpIOp op);

  AxisInfoAnalysis &axisInfo;
  llvm::DenseMap<mlir::Value, AffineForm> forms;
  llvm::DenseMap<mlir::Value, MaskBounds> masks;
};

/// `lhs + rhs`, marked `nsw`. `rhs` is a scalar.
mlir::Value createExactAdd(tgpu::TileBuilder &builder, mlir::Value lhs, mlir::Value rhs);

} // namespace tegula

#endif // TEGULA_DIALECT_TILEGPU_AFFINEFORM_H

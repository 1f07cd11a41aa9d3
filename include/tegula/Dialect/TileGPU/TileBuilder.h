// A builder for index arithmetic and views, which folds ops and broadcasts operands implicitly.
#ifndef TEGULA_DIALECT_TILEGPU_TILEBUILDER_H
#define TEGULA_DIALECT_TILEGPU_TILEBUILDER_H

#include "tegula/Dialect/TileGPU/TileGPU.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tegula::tgpu {

class TileBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Inserts before `op`, with its location.
  explicit TileBuilder(mlir::Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}
  static TileBuilder after(mlir::Value value);

  mlir::Value constant(mlir::Type type, int64_t value);
  mlir::Value i32(int64_t value) { return constant(getI32Type(), value); }
  mlir::Value zero(mlir::Type type);

  /// `Op` of two scalars or tiles, broadcast to one shape.
  template <typename Op>
  mlir::Value binary(mlir::Value lhs, mlir::Value rhs) {
    broadcastToCommonShape(lhs, rhs);
    return createOrFold<Op>(lhs, rhs);
  }
  template <typename Op>
  mlir::Value binary(mlir::Value lhs, int64_t rhs) {
    return binary<Op>(lhs, constant(lhs.getType(), rhs));
  }
  mlir::Value createSLT(mlir::Value lhs, mlir::Value rhs);

  // Arithmetic in which a null value is zero or, for `createAnd`, true.
  mlir::Value add(mlir::Value lhs, mlir::Value rhs);
  mlir::Value sub(mlir::Value lhs, mlir::Value rhs);
  mlir::Value mul(mlir::Value lhs, mlir::Value rhs);
  mlir::Value createAnd(mlir::Value lhs, mlir::Value rhs);
  mlir::Value offset(mlir::Value pointer, mlir::Value elements);
  /// Sign-extends or truncates.
  mlir::Value resize(mlir::Value value, mlir::Type element);

  mlir::Value broadcast(mlir::Value value, llvm::ArrayRef<int64_t> shape);
  mlir::Value reshape(mlir::Value value, llvm::ArrayRef<int64_t> shape);
  mlir::Value expand(mlir::Value value, unsigned axis);
  mlir::Value transpose(mlir::Value value, llvm::ArrayRef<int32_t> order);
  mlir::Value slice(mlir::Value value, unsigned axis, int64_t start, int64_t size);
  mlir::Value concat(mlir::Value lhs, mlir::Value rhs, unsigned axis);
  /// The indices along `axis` of a tile of `shape`. The other axes have size one.
  mlir::Value iota(llvm::ArrayRef<int64_t> shape, unsigned axis);

private:
  void broadcastToCommonShape(mlir::Value &lhs, mlir::Value &rhs);
};

/// `type` with another shape; a scalar if that is empty.
mlir::Type withShape(mlir::Type type, llvm::ArrayRef<int64_t> shape);
/// The same with one axis resized.
mlir::Type withSize(mlir::Type type, unsigned axis, int64_t size);

} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_TILEBUILDER_H

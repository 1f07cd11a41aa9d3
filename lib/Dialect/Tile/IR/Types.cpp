// Queries on types that treat scalars and tiles alike.
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;
using namespace tegula;

Type tile::withElementType(Type type, Type element) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? RankedTensorType::get(tensor.getShape(), element, tensor.getEncoding()) : element;
}

Type tile::getPointeeType(Type pointers) {
  auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  return pointer ? withElementType(pointers, pointer.getPointee()) : pointers;
}

Type tile::getMaskType(Type type) {
  return withElementType(type, IntegerType::get(type.getContext(), 1));
}

ArrayRef<int64_t> tile::getShape(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

bool tile::hasTileShape(Type type) {
  constexpr int64_t largest = 1 << 24;
  int64_t size = 1;
  for (int64_t extent : getShape(type)) {
    if (extent < 1 || extent > largest / size)
      return false;
    size *= extent;
  }
  return !getShape(type).empty();
}

int64_t tile::getSize(Type type) { return ShapedType::getNumElements(getShape(type)); }

bool tile::isScalar(Type type) {
  return llvm::any_of(std::array{1, 8, 16, 32, 64},
                      [&](unsigned width) { return type.isSignlessInteger(width); }) ||
         isa<Float8E4M3FNType, Float8E5M2Type, Float16Type, BFloat16Type, Float32Type, Float64Type,
             PointerType>(type);
}

bool tile::isFloat8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(type));
}

unsigned tile::getBitWidth(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
}

func::FuncOp tile::getKernel(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal())
      return function;
  return {};
}

LogicalResult tile::PointerType::verify(function_ref<InFlightDiagnostic()> emitError,
                                        Type pointee) {
  if (isScalar(pointee) && !pointee.isInteger(1))
    return success();
  return emitError() << "nothing can point to " << pointee;
}

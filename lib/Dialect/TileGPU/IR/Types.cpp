// Layouts, buffers and channels as types.
#include "tegula/Dialect/TileGPU/TileGPU.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> error,
                                 ArrayRef<uint32_t> threads) {
  uint32_t seen = 0;
  for (uint32_t basis : threads) {
    if (std::popcount(basis) > 1 || (basis & seen))
      return error() << "each entry must be 0 or a power of two that no other entry has";
    seen |= basis;
  }
  return success();
}

LogicalResult MemDescType::verify(function_ref<InFlightDiagnostic()> error, RankedTensorType tile,
                                  unsigned axis, unsigned swizzle) {
  if (!tile::hasTileShape(tile) || !tile::isScalar(tile.getElementType()) || axis >= tile.getRank())
    return error() << "a buffer needs a tile that has its axis";
  if (!llvm::is_contained({0u, 32u, 64u, 128u}, swizzle) ||
      swizzle > getMaxSwizzleBytes(PaddedShape(tile.getShape()), getElementBytes(tile), axis))
    return error() << "the swizzle must be 0, 32, 64 or 128 bytes, and fit the tile";
  return success();
}

MemDescType MemDescType::swizzled(Type type, unsigned axis) {
  auto tile = RankedTensorType::get(tile::getShape(type), getElementTypeOrSelf(type));
  unsigned swizzle = getMaxSwizzleBytes(PaddedShape(tile.getShape()), getElementBytes(tile), axis);
  return get(type.getContext(), tile, axis, swizzle);
}

PaddedShape MemDescType::getPaddedShape() const { return PaddedShape(getTile().getShape()); }

LinearMap MemDescType::getOffsets() const {
  return getSwizzledLayout(getPaddedShape(), getElementBytes(getTile()), getAxis(), getSwizzle());
}

unsigned MemDescType::getBytes() const {
  return getElementBytes(getTile()) << getPaddedShape().getBitCount();
}

// The hardware derives the swizzle from the address, and the pattern spans eight rows.
unsigned MemDescType::getAlignment() const { return std::max(128u, 8 * getSwizzle()); }

Type tgpu::getTileType(Type type) {
  if (auto channel = dyn_cast<ChannelType>(type))
    type = channel.getBuffer();
  auto buffer = dyn_cast<MemDescType>(type);
  return buffer ? buffer.getTile() : type;
}

unsigned tgpu::getElementBytes(Type type) {
  return llvm::divideCeil(tile::getBitWidth(getTileType(type)), 8);
}

Layout tgpu::getLayout(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return {PaddedShape(tensor.getShape()),
          {Bits(cast<LayoutAttr>(tensor.getEncoding()).getThreads())}};
}

Type tgpu::withLayout(Type type, const Layout &layout) {
  return cast<RankedTensorType>(type).cloneWithEncoding(
      LayoutAttr::get(type.getContext(), layout.threads.bases));
}

// Verifiers and queries for the ops in BlockOps.td and ChannelOps.td.
#include "tegula/Dialect/TileGPU/TileGPU.h"

#include "tegula/CostModel/Thresholds.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static LogicalResult verifyBufferType(Operation *op, Value tile, Value buffer) {
  if (getShape(tile) != getShape(buffer) || getElementType(tile) != getElementType(buffer))
    return op->emitOpError("needs a buffer with the tile's shape and element type");
  return success();
}

LogicalResult LocalAllocOp::verify() { return verifyBufferType(*this, getSource(), getResult()); }
LogicalResult ProducerStoreOp::verify() {
  return verifyBufferType(*this, getSource(), getChannel());
}

static MemDescType getTransposedType(MemDescType type) {
  SmallVector<int64_t> shape(type.getTile().getShape());
  unsigned last = shape.size() - 1, axis = type.getAxis();
  std::swap(shape[last], shape[last - 1]);
  return MemDescType::get(type.getContext(), type.getTile().clone(shape), 2 * last - 1 - axis,
                          type.getSwizzle());
}

void MemDescTransOp::build(OpBuilder &builder, OperationState &state, Value source) {
  build(builder, state, getTransposedType(cast<MemDescType>(source.getType())), source);
}

LogicalResult MemDescTransOp::verify() {
  MemDescType source = getSource().getType();
  int64_t rank = source.getTile().getRank();
  if (rank < 2 || source.getAxis() < rank - 2 || getTransposedType(source) != getType())
    return emitOpError("must exchange the last two axes, one of which is contiguous");
  return success();
}

LogicalResult LocalLoadOp::verify() {
  SmallVector<int64_t> shape(getShape(getSource()));
  ArrayRef<int64_t> part = getShape(getResult());
  if (getStart() && getAxis() < std::min(shape.size(), part.size()) &&
      llvm::isPowerOf2_64(part[getAxis()]))
    shape[getAxis()] =
        std::min<int64_t>(part[getAxis()], getPaddedShape(getSource()).getDimSize(getAxis()));
  if (part != ArrayRef(shape) || getElementType(getSource()) != getElementType(getResult()))
    return emitOpError("must return the buffer's tile, or a power-of-two part of one axis");
  return success();
}

LogicalResult MmaOp::verify() {
  ArrayRef<int64_t> lhs = getShape(getLhs()), rhs = getShape(getRhs()), acc = getShape(getAcc());
  if (acc.size() < 2 || lhs.size() != acc.size() || rhs.size() != acc.size() ||
      lhs.drop_back() != acc.drop_back() || rhs.drop_back(2) != acc.drop_back(2) ||
      rhs.back() != acc.back() || lhs.back() != rhs.drop_back().back())
    return emitOpError("needs the shapes MxK, KxN and MxN");
  if (getKind() == MmaKind::Wgmma && (isTile(getRhs()) || acc.size() != 2))
    return emitOpError("with WGMMA needs rank 2, and its right operand in a buffer");
  if (getKind() != MmaKind::Wgmma && !(isTile(getLhs()) && isTile(getRhs())))
    return emitOpError("without WGMMA needs its operands in registers");
  Type left = getElementType(getLhs()), right = getElementType(getRhs());
  Type accumulator = getElementType(getAcc());
  bool isSupported = getKind() == MmaKind::Fma
                         ? left == accumulator && (accumulator.isF32() || accumulator.isF64())
                     : left.isInteger(8) ? accumulator.isInteger(32)
                                         : left.isFloat() && !left.isF64() && accumulator.isF32();
  if (!isSupported || (left != right && !(tile::isFloat8(left) && tile::isFloat8(right))))
    return emitOpError() << "has no instruction for " << left << " times " << right << " plus "
                         << accumulator;
  PaddedShape lhsShape(lhs);
  if (getKind() != MmaKind::Fma &&
      (lhsShape.getDimSize(lhsShape.getRank() - 1) * getElementBytes(left) < 32 ||
       lhsShape.getDimSize(lhsShape.getRank() - 2) < 16 || std::bit_ceil<uint64_t>(acc.back()) < 8))
    return emitOpError("on tensor cores needs at least 16 rows, 8 columns and 32 bytes along K");
  return success();
}

LogicalResult LocalGatherOp::verify() {
  if (getElementType(getSource()) != getElementType(getResult()))
    return emitOpError("must return the buffer's element type");
  return success();
}

unsigned ChannelOp::getStageBytes() {
  MemDescType buffer = getType().getBuffer();
  return llvm::alignTo(buffer.getBytes(), buffer.getAlignment());
}

unsigned ChannelOp::getBytes() {
  constexpr unsigned barrierPairBytes = 16;
  return getNumStages() *
         (getStageBytes() + (getKind() == CopyKind::CpAsyncGroup ? 0 : barrierPairBytes));
}

Operation *tgpu::getBufferSource(Value buffer) {
  while (auto transpose = buffer.getDefiningOp<MemDescTransOp>())
    buffer = transpose.getSource();
  return buffer.getDefiningOp();
}

bool tgpu::isWgmma(Operation *op) {
  auto mma = dyn_cast_or_null<MmaOp>(op);
  return mma && mma.getKind() == MmaKind::Wgmma;
}

LogicalResult RotateOp::verify() {
  ArrayRef<int64_t> shape = getShape(getSource());
  if (shape.size() != 1 || !llvm::isPowerOf2_64(shape[0]))
    return emitOpError("needs a tile of rank one whose size is a power of two");
  return success();
}

bool RotateOp::hasTwoRounds() {
  return tile::getSize(getType()) * getElementBytes(getType()) > threshold::maxRotationBytes;
}

unsigned RotateOp::getBufferBytes() {
  return tile::getSize(getType()) * getElementBytes(getType()) / (hasTwoRounds() ? 2 : 1);
}

LinearMap tgpu::getViewMap(OpOperand &operand) {
  Operation *op = operand.getOwner();
  PaddedShape result = getPaddedShape(op->getResult(0)), source = getPaddedShape(operand.get());
  if (isa<tile::ExpandDimsOp, tile::ReshapeOp>(op))
    return {splitBits(result.getMask())};
  if (auto transpose = dyn_cast<tile::TransposeOp>(op))
    return result.mapTo(source, transpose.getOrder());
  return result.mapTo(source);
}

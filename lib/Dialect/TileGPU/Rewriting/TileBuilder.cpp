#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

Type tgpu::withShape(Type type, ArrayRef<int64_t> shape) {
  Type element = getElementTypeOrSelf(getTileType(type));
  return shape.empty() ? element : RankedTensorType::get(shape, element);
}

Type tgpu::withSize(Type type, unsigned axis, int64_t size) {
  SmallVector<int64_t> shape(tile::getShape(getTileType(type)));
  shape[axis] = size;
  return withShape(type, shape);
}

TileBuilder TileBuilder::after(Value value) {
  Operation *op = value.getDefiningOp();
  TileBuilder builder(op ? op : &value.getParentBlock()->front());
  builder.setInsertionPointAfterValue(value);
  return builder;
}

Value TileBuilder::constant(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  APInt bits = APInt(64, value, /*isSigned=*/true).sextOrTrunc(element.getIntOrFloatBitWidth());
  TypedAttr attribute = getIntegerAttr(element, bits);
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    attribute = DenseElementsAttr::get(tensor, attribute);
  return create<arith::ConstantOp>(attribute);
}

Value TileBuilder::zero(Type type) { return create<arith::ConstantOp>(getZeroAttr(type)); }

void TileBuilder::broadcastToCommonShape(Value &lhs, Value &rhs) {
  SmallVector<int64_t> shape(getShape(isTile(lhs) ? lhs : rhs));
  for (auto [size, other] : llvm::zip(shape, getShape(rhs)))
    size = std::max(size, other);
  lhs = broadcast(lhs, shape);
  rhs = broadcast(rhs, shape);
}

Value TileBuilder::createSLT(Value lhs, Value rhs) {
  broadcastToCommonShape(lhs, rhs);
  return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, lhs, rhs);
}

Value TileBuilder::add(Value lhs, Value rhs) {
  return !lhs ? rhs : !rhs ? lhs : binary<arith::AddIOp>(lhs, rhs);
}

Value TileBuilder::sub(Value lhs, Value rhs) {
  return !rhs ? lhs : binary<arith::SubIOp>(lhs ? lhs : zero(rhs.getType()), rhs);
}

Value TileBuilder::mul(Value lhs, Value rhs) {
  return lhs && rhs ? binary<arith::MulIOp>(lhs, rhs) : Value();
}

Value TileBuilder::createAnd(Value lhs, Value rhs) {
  return !lhs ? rhs : !rhs ? lhs : binary<arith::AndIOp>(lhs, rhs);
}

Value TileBuilder::offset(Value pointer, Value elements) {
  if (!elements)
    return pointer;
  broadcastToCommonShape(pointer, elements);
  return createOrFold<tile::OffsetOp>(pointer.getType(), pointer, elements);
}

Value TileBuilder::resize(Value value, Type element) {
  if (!value || getElementType(value) == element)
    return value;
  Type type = tile::withElementType(value.getType(), element);
  if (tile::getBitWidth(type) > tile::getBitWidth(value.getType()))
    return createOrFold<arith::ExtSIOp>(type, value);
  return createOrFold<arith::TruncIOp>(type, value);
}

Value TileBuilder::broadcast(Value value, ArrayRef<int64_t> shape) {
  if (getShape(value) == shape)
    return value;
  Type type = withShape(value.getType(), shape);
  return isTile(value) ? createOrFold<tile::BroadcastOp>(type, value)
                       : createOrFold<tile::SplatOp>(type, value);
}

Value TileBuilder::reshape(Value value, ArrayRef<int64_t> shape) {
  if (getShape(value) == shape)
    return value;
  return createOrFold<tile::ReshapeOp>(withShape(value.getType(), shape), value);
}

Value TileBuilder::expand(Value value, unsigned axis) {
  if (!value || !isTile(value))
    return value;
  SmallVector<int64_t> shape(getShape(value));
  shape.insert(shape.begin() + axis, 1);
  return createOrFold<tile::ExpandDimsOp>(withShape(value.getType(), shape), value, axis);
}

Value TileBuilder::transpose(Value value, ArrayRef<int32_t> order) {
  if (!value || !isTile(value))
    return value;
  auto shape = llvm::map_to_vector(order, [&](int32_t axis) { return getShape(value)[axis]; });
  return createOrFold<tile::TransposeOp>(withShape(value.getType(), shape), value, order);
}

Value TileBuilder::slice(Value value, unsigned axis, int64_t start, int64_t size) {
  if (getShape(value)[axis] == size)
    return value;
  return createOrFold<tile::SliceOp>(withSize(value.getType(), axis, size), value, axis, start);
}

Value TileBuilder::concat(Value lhs, Value rhs, unsigned axis) {
  Type type = withSize(lhs.getType(), axis, getShape(lhs)[axis] + getShape(rhs)[axis]);
  return createOrFold<tile::ConcatOp>(type, lhs, rhs, axis);
}

Value TileBuilder::iota(ArrayRef<int64_t> shape, unsigned axis) {
  Value indices = create<tile::IotaOp>(withShape(getI32Type(), shape[axis]));
  for (unsigned other : llvm::seq<unsigned>(shape.size()))
    if (other != axis)
      indices = expand(indices, other);
  return indices;
}

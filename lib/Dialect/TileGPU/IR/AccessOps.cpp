// Builders and verifiers for the structured accesses.
#include "tegula/Dialect/TileGPU/Access.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

Access::Access(Operation *op) {
  auto access = cast<AccessOpInterface>(op);
  type = access.getAccessedType();
  pointer = access.getPointer();
  mask = access.getMask();
  strides = access.getStrides();
  lower = access.getLower();
  upper = access.getUpper();
  axis = access.getAxis();
  vectorSize = access.getVectorSize();
  hasPartialTail = access.getPartialTail();
  hasPartialHead = access.getPartialHead();
  spans = access.getSpansAttr();
  options = {access.getCache(), access.getEviction(), access.getIsVolatile()};
}

bool Access::hasLower(unsigned dimension) const {
  return getConstantIntValue(lower[dimension]).value_or(1) > 0;
}

bool Access::hasUpper(unsigned dimension) const {
  return getConstantIntValue(upper[dimension]).value_or(0) < getPaddedShape().getDimSize(dimension);
}

Type LoadOp::getAccessedType() { return getType(); }
Type StoreOp::getAccessedType() { return getValue().getType(); }
Type AtomicOp::getAccessedType() { return getType(); }
Type AsyncCopyOp::getAccessedType() { return getTileType(getChannel().getType()); }

/// Adds what all accesses have to `state`, followed by those of `ownOperands` that are not null.
template <typename Op>
static Op::Properties &buildAccess(OpBuilder &builder, OperationState &state, TypeRange results,
                                   const Access &access, ArrayRef<Value> ownOperands) {
  auto &properties = state.getOrAddProperties<typename Op::Properties>();
  auto segmentSize = properties.operandSegmentSizes.begin();
  auto addSegment = [&](ArrayRef<Value> operands) {
    state.addOperands(operands);
    *segmentSize++ = static_cast<int32_t>(operands.size());
  };
  auto addOptional = [&](Value operand) { addSegment(ArrayRef(&operand, operand ? 1 : 0)); };
  addSegment(access.pointer);
  addSegment(access.strides);
  addSegment(access.lower);
  addSegment(access.upper);
  addOptional(access.mask);
  llvm::for_each(ownOperands, addOptional);
  state.addTypes(results);

  properties.axis = builder.getI32IntegerAttr(static_cast<int32_t>(access.axis));
  properties.vectorSize = builder.getI32IntegerAttr(static_cast<int32_t>(access.vectorSize));
  properties.partialHead = access.hasPartialHead ? builder.getUnitAttr() : nullptr;
  properties.partialTail = access.hasPartialTail ? builder.getUnitAttr() : nullptr;
  properties.spans = access.spans;
  properties.cache = tile::CacheAttr::get(builder.getContext(), access.options.cache);
  properties.eviction = tile::EvictionAttr::get(builder.getContext(), access.options.eviction);
  return properties;
}

void LoadOp::build(OpBuilder &builder, OperationState &state, TypeRange results,
                   const Access &access, Value fill) {
  Properties &properties = buildAccess<LoadOp>(builder, state, results, access, fill);
  properties.isVolatile = access.isVolatile() ? builder.getUnitAttr() : nullptr;
}

void StoreOp::build(OpBuilder &builder, OperationState &state, TypeRange results,
                    const Access &access, Value value) {
  buildAccess<StoreOp>(builder, state, results, access, value);
}

void AtomicOp::build(OpBuilder &builder, OperationState &state, TypeRange results,
                     const Access &access, Value value, Value expected, tile::AtomicKind kind,
                     tile::Ordering ordering, tile::Scope scope) {
  Properties &properties =
      buildAccess<AtomicOp>(builder, state, results, access, {value, expected});
  properties.kind = tile::AtomicKindAttr::get(builder.getContext(), kind);
  properties.ordering = tile::OrderingAttr::get(builder.getContext(), ordering);
  properties.scope = tile::ScopeAttr::get(builder.getContext(), scope);
}

void AsyncCopyOp::build(OpBuilder &builder, OperationState &state, TypeRange results,
                        const Access &access, Value multicastPredicate, Value channel) {
  assert(!access.isVolatile() && "a volatile load cannot become an asynchronous copy");
  buildAccess<AsyncCopyOp>(builder, state, results, access, {multicastPredicate, channel});
}

static LogicalResult verifyAttributes(Operation *op, const Access &access) {
  // A misspelled inherent attribute would otherwise be ignored.
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return op->emitOpError() << "has no attribute " << attribute.getName();
  size_t rank = tile::getShape(access.type).size();
  if (access.axis >= std::max<size_t>(rank, 1))
    return op->emitOpError() << "has axis " << access.axis << ", but its rank is " << rank;
  if (!llvm::isPowerOf2_32(access.vectorSize) ||
      access.vectorSize > vectorBytes / access.getElementBytes())
    return op->emitOpError() << "has vectorSize " << access.vectorSize
                             << ", which is not a power of two of at most " << vectorBytes
                             << " bytes";
  if (access.spans && access.spans.size() != rank)
    return op->emitOpError() << "has " << access.spans.size() << " spans, but its rank is " << rank;
  return success();
}

/// `data` are the operands that must have the accessed type, or null.
static LogicalResult verifyAccess(Operation *op, ArrayRef<Value> data) {
  Access access(op);
  if (llvm::any_of(data, [&](Value value) { return value && value.getType() != access.type; }))
    return op->emitOpError("needs data of the type that it accesses");
  ArrayRef<int64_t> shape = tile::getShape(access.type);
  size_t rank = shape.size();
  if (access.strides.size() != rank || access.lower.size() != rank || access.upper.size() != rank)
    return op->emitOpError("needs a stride and two bounds for each axis");
  auto isBroadcastable = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  for (Value operand : {access.pointer, access.mask})
    if (operand && isTile(operand) && !llvm::all_of_zip(getShape(operand), shape, isBroadcastable))
      return op->emitOpError("needs a pointer and a mask that broadcast to its tile");
  if (getElementTypeOrSelf(tile::getPointeeType(access.pointer.getType())) !=
      getElementTypeOrSelf(access.type))
    return op->emitOpError("must access the type pointed to");
  return verifyAttributes(op, access);
}

LogicalResult LoadOp::verify() { return verifyAccess(*this, {getFill()}); }
LogicalResult StoreOp::verify() { return verifyAccess(*this, {}); }

LogicalResult AtomicOp::verify() {
  if (getExpected() && getKind() != tile::AtomicKind::Xchg)
    return emitOpError("can have an expected value only if its kind is xchg");
  return verifyAccess(*this, {getValue(), getExpected()});
}

LogicalResult AsyncCopyOp::verify() {
  if (failed(verifyAccess(*this, {})))
    return failure();
  auto channel = getChannel().getDefiningOp<ChannelOp>();
  if (!channel)
    return success();
  if (channel.getKind() == CopyKind::RegisterStaged)
    return emitOpError("cannot fill a register_staged channel");
  if (channel.getKind() == CopyKind::Tma &&
      (getStrides().size() > 2 || isTile(getPointer()) || (getMask() && isTile(getMask()))))
    return emitOpError("through TMA needs one or two axes, and a scalar pointer and mask");
  if (getMulticastPredicate() && !channel.getMulticast())
    return emitOpError("can have a multicast predicate only on a multicast channel");
  return success();
}

void LoadOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get());
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get());
}

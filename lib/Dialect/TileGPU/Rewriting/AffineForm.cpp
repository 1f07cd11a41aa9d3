#include "tegula/Dialect/TileGPU/AffineForm.h"

#include "tegula/Analysis/PostOrder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Applies `function` to the matching parts of two forms.
static AffineForm zipParts(const AffineForm &lhs, const AffineForm &rhs,
                           function_ref<Value(Value, Value)> function) {
  AffineForm result{lhs.base, function(lhs.offset, rhs.offset),
                    function(lhs.nonAffinePart, rhs.nonAffinePart)};
  result.hasNoSignedWrap = lhs.hasNoSignedWrap && rhs.hasNoSignedWrap;
  for (auto [left, right] : llvm::zip(lhs.strides, rhs.strides))
    result.strides.push_back(function(left, right));
  return result;
}

static AffineForm mapParts(const AffineForm &form, function_ref<Value(Value)> function) {
  return zipParts(form, form, [&](Value part, Value) { return function(part); });
}

/// For each axis of the result of a view that preserves whole axes, its source's axis or -1. A
/// reshape is such a view if it only adds and removes axes of size one.
static std::optional<SmallVector<int>> getSourceAxes(Operation *op) {
  if (auto transpose = dyn_cast<tile::TransposeOp>(op))
    return SmallVector<int>(transpose.getOrder());
  if (!isa<tile::BroadcastOp, tile::ExpandDimsOp, tile::ReshapeOp>(op))
    return std::nullopt;
  ArrayRef<int64_t> source = getShape(op->getOperand(0)), result = getShape(op->getResult(0));
  if (isa<tile::BroadcastOp>(op))
    return llvm::to_vector(llvm::seq<int>(static_cast<int>(source.size())));
  SmallVector<int> axes;
  int next = 0;
  for (int64_t size : result) {
    while (size != 1 && source[next] == 1)
      ++next;
    if (size != 1 && source[next] != size)
      return std::nullopt;
    axes.push_back(size == 1 ? -1 : next++);
  }
  return axes;
}

/// Applies such a view to a part that broadcasts.
static Value applyView(TileBuilder &builder, Operation *op, ArrayRef<int> axes, Value part) {
  if (!part || !isTile(part) || isa<tile::BroadcastOp>(op))
    return part;
  if (isa<tile::TransposeOp>(op))
    return builder.transpose(part, axes);
  if (auto expand = dyn_cast<tile::ExpandDimsOp>(op))
    return builder.expand(part, expand.getAxis());
  return builder.reshape(part, llvm::map_to_vector(axes, [&](int axis) {
                           return axis < 0 ? int64_t(1) : getShape(part)[axis];
                         }));
}

/// The scalar in a uniform tile, or null.
static Value getSplatScalar(Operation *op) {
  if (auto splat = dyn_cast<tile::SplatOp>(op))
    return splat.getSource();
  if (APInt number; matchPattern(op, m_ConstantInt(&number)))
    return TileBuilder(op).constant(getElementType(op->getResult(0)), number.getSExtValue());
  return {};
}

static bool isPointer(Value value) { return isa<tile::PointerType>(getElementType(value)); }

Value tegula::createExactAdd(TileBuilder &builder, Value lhs, Value rhs) {
  rhs = builder.broadcast(rhs, getShape(lhs));
  return builder.createOrFold<arith::AddIOp>(lhs, rhs, arith::IntegerOverflowFlags::nsw);
}

std::optional<OffsetRange> AffineForm::getOffsetRange(ArrayRef<int64_t> shape) const {
  constexpr int64_t maxStride = 256;
  if (nonAffinePart)
    return std::nullopt;
  OffsetRange range;
  for (auto [stride, size] : llvm::zip(strides, shape)) {
    std::optional<int64_t> step = stride ? getConstantIntValue(stride) : 0;
    if (!step || llvm::AbsoluteValue(*step) > maxStride)
      return std::nullopt;
    (*step < 0 ? range.min : range.max) += *step * (size - 1);
  }
  return range.max - range.min < 1 << 28 ? std::optional(range) : std::nullopt;
}

Value AffineForm::materialize(TileBuilder &builder, ArrayRef<int64_t> shape, Type element) const {
  Value sum = builder.resize(offset, element);
  for (auto [axis, stride] : llvm::enumerate(strides))
    if (stride) {
      Value indices = builder.resize(builder.iota(shape, axis), element);
      sum = builder.add(sum, builder.mul(indices, builder.resize(stride, element)));
    }
  sum = builder.add(sum, builder.resize(nonAffinePart, element));
  return builder.broadcast(sum ? sum : builder.zero(element), shape);
}

bool AffineDecomposer::guardExact(Value value) {
  AffineForm form = getAffineForm(value);
  if (form.nonAffinePart ? !form.offset && !form.hasStrides() : form.hasNoSignedWrap)
    return true;
  unsigned width = tile::getBitWidth(value.getType());
  if (std::optional<OffsetRange> range = form.getOffsetRange(getShape(value))) {
    auto alignment = static_cast<int64_t>(llvm::PowerOf2Ceil(range->max + 1));
    return !form.offset ||
           (range->min == 0 &&
            axisInfo.getKnownDivisibility(form.offset, alignment) == alignment) ||
           axisInfo.getRanges().guardWithin(form.offset, llvm::minIntN(width) - range->min,
                                            llvm::maxIntN(width) - range->max);
  }
  TileBuilder builder = TileBuilder::after(value);
  return width == 32 && axisInfo.getRanges().guardInt32(
                            form.materialize(builder, getShape(value), builder.getI64Type()));
}

/// The form of `value` after sign extension to `i64`.
AffineForm AffineDecomposer::extend(TileBuilder &builder, Value value) {
  AffineForm form = getAffineForm(value);
  if (tile::getBitWidth(value.getType()) == 64)
    return form;
  if (!guardExact(value))
    form = {.nonAffinePart = value, .strides = SmallVector<Value, 2>(form.strides.size())};
  form.hasNoSignedWrap = true;
  return mapParts(form, [&](Value part) { return builder.resize(part, builder.getI64Type()); });
}

/// The operands from whose forms `derive` computes that of `value`.
static SmallVector<Value> getAffineOperands(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<tile::BroadcastOp, tile::ExpandDimsOp, tile::ReshapeOp, tile::TransposeOp,
                       tile::HintOp, tile::OffsetOp, arith::ExtSIOp, arith::AddIOp, arith::SubIOp,
                       arith::MulIOp>(op))
    return {};
  return op->getOperands();
}

std::optional<AffineForm> AffineDecomposer::derive(Operation *op) {
  TileBuilder builder(op);
  Value result = op->getResult(0);
  ArrayRef<int64_t> shape = getShape(result);
  if (isa<tile::IotaOp>(op))
    return AffineForm{.strides = {shape[0] > 1 ? builder.i32(1) : Value()}};
  if (Value scalar = getSplatScalar(op)) {
    AffineForm uniform = getAffineForm(scalar);
    uniform.strides.resize(shape.size());
    return uniform;
  }
  if (std::optional<SmallVector<int>> axes = getSourceAxes(op)) {
    AffineForm source = getAffineForm(op->getOperand(0));
    return AffineForm{
        applyView(builder, op, *axes, source.base), source.offset,
        applyView(builder, op, *axes, source.nonAffinePart),
        llvm::map_to_vector<2>(*axes,
                               [&](int axis) { return axis < 0 ? Value() : source.strides[axis]; }),
        source.hasNoSignedWrap};
  }
  if (auto hint = dyn_cast<tile::HintOp>(op)) {
    AffineForm source = getAffineForm(hint.getSource());
    if (source.nonAffinePart || (source.base && isTile(source.base)))
      return std::nullopt;
    // The first contiguous group starts at the offset, whatever its length.
    if (!source.base && source.offset && hint.getMultiple() && shape.size() == 1)
      source.offset =
          builder.create<tile::HintOp>(source.offset, hint.getMultipleAttr(), nullptr, nullptr);
    return source;
  }
  if (isa<arith::ExtSIOp>(op) && tile::getBitWidth(op->getOperand(0).getType()) == 32)
    return extend(builder, op->getOperand(0));
  if (!isa<tile::OffsetOp, arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ||
      tile::getBitWidth(result.getType()) < 32)
    return std::nullopt;

  AffineForm lhs = getAffineForm(op->getOperand(0));
  AffineForm rhs = isa<tile::OffsetOp>(op) ? extend(builder, op->getOperand(1))
                                           : getAffineForm(op->getOperand(1));
  lhs.hasNoSignedWrap &= rhs.hasNoSignedWrap && hasNoSignedWrap(op);
  if (isa<arith::SubIOp>(op))
    return zipParts(lhs, rhs, [&](Value left, Value right) { return builder.sub(left, right); });
  if (!isa<arith::MulIOp>(op))
    return zipParts(lhs, rhs, [&](Value left, Value right) {
      // Without a `nonAffinePart`, the offsets are the operands' first elements.
      bool isExact = left && right && left == lhs.offset && right == rhs.offset &&
                     lhs.hasNoSignedWrap && !lhs.nonAffinePart && !rhs.nonAffinePart;
      return isExact ? createExactAdd(builder, left, right) : builder.add(left, right);
    });
  bool isMarked = lhs.hasNoSignedWrap;
  if (lhs.isUniform())
    std::swap(lhs, rhs);
  if (!rhs.isUniform())
    return std::nullopt;
  lhs.hasNoSignedWrap = isMarked;
  return mapParts(lhs, [&](Value part) { return builder.mul(part, rhs.offset); });
}

static AffineForm getOpaqueForm(Value value) {
  AffineForm form = isPointer(value) ? AffineForm{value} : AffineForm{.nonAffinePart = value};
  form.strides.resize(getShape(value).size());
  return form;
}

AffineForm AffineDecomposer::getAffineForm(Value value) {
  if (!isTile(value))
    return isPointer(value) ? AffineForm{value} : AffineForm{.offset = value};
  return computeInPostOrder(value, forms, getAffineOperands, getOpaqueForm, [&](Value tile) {
    Operation *op = tile.getDefiningOp();
    AffineForm form = (op ? derive(op) : std::nullopt).value_or(getOpaqueForm(tile));
    form.hasNoSignedWrap |= form.isUniform();
    return form;
  });
}

std::optional<MaskBounds> AffineDecomposer::compare(arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = op.getPredicate();
  AffineForm lesser = getAffineForm(op.getLhs()), greater = getAffineForm(op.getRhs());
  Type element = getElementType(op.getLhs());
  TileBuilder builder(op);
  auto getOffset = [&](const AffineForm &form) {
    return form.offset ? form.offset : builder.zero(element);
  };
  if (lesser.isUniform() && greater.isUniform()) {
    Value lhs = getOffset(lesser), rhs = getOffset(greater);
    return MaskBounds{{}, builder.createOrFold<arith::CmpIOp>(predicate, lhs, rhs)};
  }
  if (!llvm::is_contained({slt, sle, sgt, sge}, predicate) || lesser.nonAffinePart ||
      greater.nonAffinePart)
    return std::nullopt;
  if (predicate == sgt || predicate == sge)
    std::swap(lesser, greater);

  // One operand must increase along one axis, and the other be uniform.
  bool isUpper = greater.isUniform(), isStrict = predicate == slt || predicate == sgt;
  const AffineForm &varying = isUpper ? lesser : greater, &uniform = isUpper ? greater : lesser;
  auto isSet = [](Value stride) { return static_cast<bool>(stride); };
  const Value *stride = llvm::find_if(varying.strides, isSet);
  if (!uniform.isUniform() || llvm::count_if(varying.strides, isSet) != 1 || !isOneInteger(*stride))
    return std::nullopt;
  if (!guardExact(op->getOperand(isUpper == (predicate == sgt || predicate == sge))))
    return std::nullopt;
  // `i <= n` is `i < n + 1` and `i - 1 < n`, whichever does not overflow.
  Value limit = getOffset(uniform), start = getOffset(varying);
  if (isStrict != isUpper) {
    IntegerRangeAnalysis &ranges = axisInfo.getRanges();
    if (ranges.guardWithin(limit, INT64_MIN, INT64_MAX - 1))
      limit = builder.binary<arith::AddIOp>(builder.resize(limit, builder.getI64Type()), 1);
    else if (ranges.guardWithin(start, INT64_MIN + 1, INT64_MAX))
      start = builder.binary<arith::SubIOp>(start, 1);
    else
      return std::nullopt;
  }
  return MaskBounds{
      {{static_cast<unsigned>(stride - varying.strides.begin()), isUpper, start, limit}}};
}

std::optional<MaskBounds> AffineDecomposer::deriveBounds(Operation *op) {
  TileBuilder builder(op);
  if (Value scalar = getSplatScalar(op))
    return MaskBounds{{}, scalar};
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compare(comparison);
  if (isa<arith::AndIOp>(op)) {
    MaskBounds lhs = getMaskBounds(op->getOperand(0)), rhs = getMaskBounds(op->getOperand(1));
    for (const Bound &bound : rhs.bounds)
      if (!llvm::is_contained(lhs.bounds, bound))
        lhs.bounds.push_back(bound);
    // A mask that an unrolled loop repeatedly narrows would give each access all earlier bounds.
    constexpr size_t maxBounds = 16;
    if (lhs.bounds.size() > maxBounds)
      return std::nullopt;
    return MaskBounds{lhs.bounds, builder.createAnd(lhs.nonAffinePart, rhs.nonAffinePart)};
  }
  std::optional<SmallVector<int>> axes = getSourceAxes(op);
  if (!axes)
    return std::nullopt;
  MaskBounds source = getMaskBounds(op->getOperand(0));
  for (Bound &bound : source.bounds)
    bound.axis = llvm::find(*axes, static_cast<int>(bound.axis)) - axes->begin();
  source.nonAffinePart = applyView(builder, op, *axes, source.nonAffinePart);
  return source;
}

/// The operands from whose bounds `deriveBounds` computes those of `mask`.
static SmallVector<Value> getMaskOperands(Value mask) {
  Operation *op = mask.getDefiningOp();
  if (!op || !(isa<arith::AndIOp>(op) || getSourceAxes(op)))
    return {};
  return op->getOperands();
}

MaskBounds AffineDecomposer::getMaskBounds(Value mask) {
  auto getOpaqueBounds = [](Value each) { return MaskBounds{{}, each}; };
  if (!mask || !isTile(mask))
    return getOpaqueBounds(mask);
  return computeInPostOrder(mask, masks, getMaskOperands, getOpaqueBounds, [&](Value each) {
    Operation *op = each.getDefiningOp();
    return (op ? deriveBounds(op) : std::nullopt).value_or(getOpaqueBounds(each));
  });
}

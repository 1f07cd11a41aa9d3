#include "tegula/Analysis/AxisInfo.h"

#include "tegula/Dialect/TileGPU/Access.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tegula;
using tgpu::getShape;

static int64_t getLowestBit(int64_t number, int64_t limit) {
  return (number | limit) & -(number | limit);
}

static int64_t getPointeeBytes(Value value) {
  bool isPointer = isa<tile::PointerType>(getElementTypeOrSelf(value));
  return isPointer ? tgpu::getElementBytes(tile::getPointeeType(value.getType())) : 1;
}

/// For a view that preserves whole axes: the source's axis that becomes `axis`.
static std::optional<unsigned> getSourceAxis(Operation *op, unsigned axis) {
  if (auto expand = dyn_cast<tile::ExpandDimsOp>(op))
    return axis - (axis > expand.getAxis());
  if (auto transpose = dyn_cast<tile::TransposeOp>(op))
    return transpose.getOrder()[axis];
  if (isa<tile::BroadcastOp>(op))
    return axis;
  return std::nullopt;
}

static int64_t getHintedValue(std::optional<ArrayRef<int64_t>> list, unsigned axis, int64_t limit) {
  return list && axis < list->size() && (*list)[axis] > 0 ? getLowestBit((*list)[axis], limit) : 1;
}

/// Whether `hint`'s divisibility holds for every element, and not only for the first of each group
/// of consecutive values. A loaded tile has such groups only if a hint says so, and that hint may
/// be on any value that is computed from the load.
static bool describesEachElement(tile::HintOp hint) {
  constexpr size_t maxValues = 256;
  if (!tgpu::isTile(hint))
    return true;
  Value source = hint.getSource();
  if (auto extension = source.getDefiningOp<arith::ExtSIOp>())
    source = extension.getIn();
  if (getShape(source).size() != 1 ||
      !isa_and_nonnull<tile::LoadOp, tgpu::LoadOp>(source.getDefiningOp()))
    return false;
  SetVector<Value> derived;
  derived.insert(source);
  for (size_t next = 0; next < derived.size(); ++next)
    for (Operation *user : derived[next].getUsers()) {
      auto other = dyn_cast<tile::HintOp>(user);
      if ((other && other.getContiguous()) || derived.size() > maxValues)
        return false;
      if (isa<scf::YieldOp, scf::ConditionOp>(user))
        user = user->getParentOp();
      for (Region &region : user->getRegions())
        derived.insert_range(region.getArguments());
      if (!isa<tile::LoadOp, tgpu::LoadOp>(user))
        derived.insert_range(user->getResults());
    }
  return true;
}

int64_t AxisInfoAnalysis::query(Property property, Value value, unsigned axis, int64_t limit) {
  switch (property) {
  case Constancy:
    return getConstancy(value, axis, limit);
  case Contiguity:
    return getContiguity(value, axis, limit);
  default:
    return findDivisibility(property, value, limit);
  }
}

int64_t AxisInfoAnalysis::visit(Property property, Value value, unsigned axis, int64_t limit,
                                function_ref<int64_t(Operation *)> rule) {
  constexpr unsigned maxSteps = 2000, maxDepth = 64;
  if (depth == 0)
    steps = 0;
  if (limit <= 1 || ++steps > maxSteps || depth > maxDepth)
    return 1;
  llvm::SaveAndRestore nested(depth, depth + 1);
  SmallVector<Value, 2> incoming = getIncomingValues(value);
  if (incoming.empty())
    return std::clamp<int64_t>(rule(value.getDefiningOp()), 1, limit);
  if (!assumed.insert({value, property, axis}).second)
    return limit;
  for (Value source : incoming)
    limit = std::min(limit, query(property, source, axis, limit));
  assumed.erase({value, property, axis});
  return limit;
}

int64_t AxisInfoAnalysis::getKnownDivisibility(Value value, int64_t limit) {
  return findDivisibility(KnownDivisibility, value, limit);
}

int64_t AxisInfoAnalysis::getDivisibility(Value value, int64_t limit) {
  return getKnownDivisibility(value, limit) == limit ? limit
                                                     : findDivisibility(Divisibility, value, limit);
}

int64_t AxisInfoAnalysis::findDivisibility(Property property, Value value, int64_t limit) {
  auto getFor = [&](Value operand, int64_t max) {
    return findDivisibility(property, operand, max);
  };
  return visit(property, value, 0, limit, [&](Operation *op) -> int64_t {
    if (APInt number; matchPattern(value, m_ConstantInt(&number)))
      return getLowestBit(number.getSExtValue(), limit);
    if (auto loop = scf::getForInductionVarOwner(value))
      return getFor(loop.getStep(), getFor(loop.getLowerBound(), limit));
    if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp,
                        arith::MinUIOp, arith::SelectOp, tile::ConcatOp>(op))
      return getFor(op->getOperands().back(), getFor(op->getOperands().drop_back().back(), limit));
    if (auto offset = dyn_cast_or_null<tile::OffsetOp>(op)) {
      int64_t base = getFor(offset.getPointer(), limit), size = getPointeeBytes(value);
      return std::min(base, size * getFor(offset.getOffset(), base / size));
    }
    if (isa_and_nonnull<arith::MulIOp>(op)) {
      // Add as few guards as possible: first on a stride, which is usually on the right.
      Value lhs = op->getOperand(0), rhs = op->getOperand(1);
      if (HostExpr::of(lhs) && !HostExpr::of(rhs))
        std::swap(lhs, rhs);
      int64_t right = getFor(rhs, limit / getKnownDivisibility(lhs, limit));
      return right * getFor(lhs, limit / right);
    }
    if (APInt shift;
        op && matchPattern(op, m_Op<arith::ShLIOp>(matchers::m_Any(), m_ConstantInt(&shift))))
      return getFor(op->getOperand(0), limit) << shift.getLimitedValue(16);
    if (isa_and_nonnull<arith::AndIOp>(op))
      return std::max(getFor(op->getOperand(0), limit), getFor(op->getOperand(1), limit));
    if (auto hint = dyn_cast_or_null<tile::HintOp>(op)) {
      int64_t hinted =
          describesEachElement(hint) ? getHintedValue(hint.getMultiple(), 0, limit) : 1;
      return hinted == limit ? limit : std::max(hinted, getFor(hint.getSource(), limit));
    }
    if (op &&
        (tgpu::isView(op) ||
         isa<tile::SplatOp, tile::PointerCastOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(
             op)))
      return getFor(op->getOperand(0), limit);
    HostExpr host = HostExpr::of(value);
    if (!host)
      return 1;
    return property == KnownDivisibility ? specializer.getKnownDivisibility(host, limit)
                                         : specializer.guardDivisibility(host, limit);
  });
}

int64_t AxisInfoAnalysis::getConstancy(Value value, unsigned axis, int64_t limit) {
  if (!tgpu::isTile(value) || getShape(value)[axis] == 1)
    return limit;
  // A contiguous group stays on one side of a boundary that is a multiple of its length.
  auto getConstancyAcross = [&](Value increasing, Value boundary) {
    int64_t length = getContiguity(increasing, axis, getConstancy(boundary, axis, limit));
    return getDivisibility(boundary, length);
  };
  return visit(Constancy, value, axis, limit, [&](Operation *op) -> int64_t {
    if (!op)
      return 1;
    if (SplatElementsAttr splat; isa<tile::SplatOp>(op) || matchPattern(op, m_Constant(&splat)))
      return limit;
    if (std::optional<unsigned> source = getSourceAxis(op, axis))
      return getConstancy(op->getOperand(0), *source, limit);
    if (auto hint = dyn_cast<tile::HintOp>(op))
      return std::max(getHintedValue(hint.getConstant(), axis, limit),
                      getConstancy(hint.getSource(), axis, limit));
    if (!isa<tile::LoadOp>(op) && !(op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op)))
      return 1;
    if (isa<tile::InlinePtxOp>(op))
      return 1;
    int64_t length = limit;
    for (Value operand : op->getOperands())
      length = getConstancy(operand, axis, length);
    if (length == limit)
      return length;
    if (isa<arith::DivSIOp>(op) && isNonNegative(op->getOperand(0)))
      return std::max(length, getConstancyAcross(op->getOperand(0), op->getOperand(1)));
    if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
      using enum arith::CmpIPredicate;
      if (llvm::is_contained({slt, sge}, compare.getPredicate()))
        return std::max(length, getConstancyAcross(compare.getLhs(), compare.getRhs()));
      if (llvm::is_contained({sgt, sle}, compare.getPredicate()))
        return std::max(length, getConstancyAcross(compare.getRhs(), compare.getLhs()));
    }
    return length;
  });
}

int64_t AxisInfoAnalysis::getContiguity(Value value, unsigned axis, int64_t limit) {
  if (!tgpu::isTile(value) || getShape(value)[axis] == 1)
    return 1;
  // A longer group would exceed the largest signed number.
  if (unsigned width = tile::getBitWidth(value.getType()); width < 32)
    limit = std::min(limit, int64_t(1) << (width - 1));
  auto getShiftedContiguity = [&](Value increasing, Value shift) {
    int64_t length = getContiguity(increasing, axis, getConstancy(shift, axis, limit));
    return std::max<int64_t>(
        getDivisibility(shift, length * getPointeeBytes(shift)) / getPointeeBytes(shift), 1);
  };
  return visit(Contiguity, value, axis, limit, [&](Operation *op) -> int64_t {
    if (!op)
      return 1;
    if (isa<tile::IotaOp>(op))
      return limit;
    if (std::optional<unsigned> source = getSourceAxis(op, axis))
      return getContiguity(op->getOperand(0), *source, limit);
    if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op))
      return getContiguity(op->getOperand(0), axis, limit);
    if (auto hint = dyn_cast<tile::HintOp>(op)) {
      int64_t hintedLength = 1, start = 1, size = getPointeeBytes(value);
      for (tile::HintOp each = hint; each; each = each.getSource().getDefiningOp<tile::HintOp>()) {
        hintedLength = std::max(hintedLength, getHintedValue(each.getContiguous(), axis, limit));
        start = std::max(start, getHintedValue(each.getMultiple(), axis, limit * size) / size);
      }
      return std::max(std::min(hintedLength, start), getContiguity(hint.getSource(), axis, limit));
    }
    if (op->getNumOperands() < 2)
      return 1;
    Value lhs = op->getOperands().drop_back().back(), rhs = op->getOperands().back();
    if (isa<arith::AddIOp, tile::OffsetOp>(op))
      return std::max(getShiftedContiguity(lhs, rhs), getShiftedContiguity(rhs, lhs));
    if (isa<arith::SubIOp>(op) || (isa<arith::RemSIOp>(op) && isNonNegative(lhs)))
      return getShiftedContiguity(lhs, rhs);
    if (isa<arith::MulIOp>(op))
      for (auto [increasing, factor] : {std::pair(lhs, rhs), std::pair(rhs, lhs)})
        if (int64_t length = getContiguity(increasing, axis, limit); length > 1 && isOne(factor))
          return length;
    if (isa<arith::SelectOp>(op))
      return getContiguity(rhs, axis,
                           getContiguity(lhs, axis, getConstancy(op->getOperand(0), axis, limit)));
    return 1;
  });
}

bool AxisInfoAnalysis::isOne(Value value) {
  while (isa_and_nonnull<tile::SplatOp, tile::BroadcastOp, tile::ExpandDimsOp, arith::ExtSIOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  if (APInt number; matchPattern(value, m_ConstantInt(&number)))
    return number.getSExtValue() == 1;
  return specializer.guard(HostExpr::of(value).apply(HostNode::Equal, 1));
}

#include "tegula/Analysis/Footprint.h"

#include "tegula/Analysis/IntegerRange.h"
#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Whether the result of `op` is the same number as an address would get from its operands.
static bool isExactInAddress(Operation *op) {
  return tile::getBitWidth(op->getResult(0).getType()) == 64 || hasNoSignedWrap(op);
}

AddressTerms::AddressTerms(Value pointer) {
  // Beyond this many ops, a part is not decomposed further.
  unsigned opBudget = 128;
  for (SmallVector<Value> parts = {pointer}; !parts.empty();) {
    Value part = parts.pop_back_val();
    Operation *op = part.getDefiningOp();
    bool isSplit = isa_and_present<arith::ExtSIOp, tile::OffsetOp, tile::SplatOp>(op) ||
                   (isa_and_present<arith::AddIOp>(op) && isExactInAddress(op));
    if (APInt number; matchPattern(part, m_ConstantInt(&number)) && number.isSignedIntN(48)) {
      constant += number.getSExtValue();
    } else if (isSplit && opBudget > 0) {
      --opBudget;
      llvm::append_range(parts, op->getOperands());
    } else if (isa<tile::PointerType>(getElementType(part))) {
      base = part;
    } else {
      terms.push_back(part);
    }
  }
}

static bool isInvariantInProgram(Value value) {
  for (Operation *op = value.getParentBlock()->getParentOp(); op; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op) && !isTileLoop(op))
      return false;
  return true;
}

static bool removeTerm(AddressTerms &address, Value term) {
  Value *found = llvm::find(address.terms, term);
  return found != address.terms.end() && (address.terms.erase(found), true);
}

/// A factor of `term` that is known at launch; null if there is none.
static HostExpr getFactor(Value term) {
  auto product = term.getDefiningOp<arith::MulIOp>();
  if (!product || !isExactInAddress(product))
    return HostExpr();
  HostExpr factor = HostExpr::of(product.getRhs());
  return factor ? factor : HostExpr::of(product.getLhs());
}

namespace {
/// Either end is null where the launch does not bound it.
struct Interval {
  HostExpr low = HostExpr(), high = HostExpr();
};

/// Bounds addresses modulo `period`, the array's row stride, if there is one.
class FootprintAnalysis {
public:
  explicit FootprintAnalysis(Specializer &specializer)
      : specializer(specializer), ranges(specializer) {}

  void updatePeriod(const Access &access, const AddressTerms &address);
  /// The first and the last element.
  Interval getFootprint(const Access &access, AddressTerms address);
  HostExpr getDisjointCondition(Interval first, Interval second);

private:
  void assume(HostExpr condition) {
    assumed = assumed ? assumed.apply(HostNode::And, condition) : condition;
  }
  Interval getRange(Value value);
  bool assumeMultipleOfPeriod(HostExpr factor);
  Interval getContiguousRange(const Access &access, unsigned axis, AddressTerms &address);

  Specializer &specializer;
  IntegerRangeAnalysis ranges;
  HostExpr period = HostExpr(), assumed = HostExpr();
};
} // namespace

Interval FootprintAnalysis::getRange(Value value) {
  // The launcher adds these up, which must not overflow.
  constexpr int64_t maxMagnitude = int64_t(1) << 48;
  IntegerRange range = ranges.getLaunchRange(value);
  if (!range.assumptions.assumeAtLeast(range.low, -maxMagnitude) ||
      !range.assumptions.assumeAtMost(range.high, maxMagnitude))
    return {};
  for (const Condition &condition : range.assumptions.conditions)
    assume(condition.getHostExpr());
  return {range.low.getHostExpr(value.getContext()), range.high.getHostExpr(value.getContext())};
}

/// A tile's own stride is the row length, or else the largest factor is.
void FootprintAnalysis::updatePeriod(const Access &access, const AddressTerms &address) {
  auto factors = llvm::map_to_vector(address.terms, getFactor);
  if (access.strides.size() == 2)
    factors = {HostExpr::of(access.strides[1 - access.axis])};
  for (HostExpr factor : factors)
    if (factor && specializer.getHint(factor) > (period ? specializer.getHint(period) : 1))
      period = factor;
}

bool FootprintAnalysis::assumeMultipleOfPeriod(HostExpr factor) {
  HostExpr divides = factor.apply(HostNode::Rem, period).apply(HostNode::Equal, 0);
  if (!divides || !specializer.getHint(divides))
    return false;
  assume(divides);
  return true;
}

/// A mask `start + i < limit` bounds the index together with the terms of `start`.
Interval FootprintAnalysis::getContiguousRange(const Access &access, unsigned axis,
                                               AddressTerms &address) {
  HostExpr zero = HostExpr::constant(address.base.getContext(), 0);
  Value limit, start, subtrahend;
  using matchers::m_Any;
  if (matchPattern(access.upper[axis],
                   m_Op<arith::SubIOp>(m_Op<arith::MaxSIOp>(m_Any(&limit), m_Any(&start)),
                                       m_Any(&subtrahend)))) {
    if (limit == subtrahend)
      std::swap(limit, start);
    AddressTerms remainder = address, startTerms(start);
    if (start == subtrahend &&
        llvm::all_of(startTerms.terms, [&](Value term) { return removeTerm(remainder, term); })) {
      address = remainder;
      address.constant -= startTerms.constant;
      return {getRange(start).low, HostExpr::of(limit).apply(HostNode::Sub, 1)};
    }
  }
  HostExpr size = zero.apply(HostNode::Add, tile::getShape(access.type)[axis]);
  HostExpr upper = HostExpr::of(access.upper[axis]);
  return {zero, (upper ? size.apply(HostNode::Min, upper) : size).apply(HostNode::Sub, 1)};
}

Interval FootprintAnalysis::getFootprint(const Access &access, AddressTerms address) {
  HostExpr base = HostExpr::of(address.base);
  assume(base.apply(HostNode::Rem, access.getElementBytes()).apply(HostNode::Equal, 0));
  base = base.apply(HostNode::Div, access.getElementBytes());
  Interval total{base, base};
  auto add = [&](Interval part) {
    total = {total.low.apply(HostNode::Add, part.low), total.high.apply(HostNode::Add, part.high)};
  };
  for (auto [axis, stride] : llvm::enumerate(access.strides))
    if (isOneInteger(stride))
      add(getContiguousRange(access, axis, address));
    else if (!isZeroInteger(stride) && !assumeMultipleOfPeriod(HostExpr::of(stride)))
      return {};
  for (Value term : address.terms)
    if (!assumeMultipleOfPeriod(getFactor(term)))
      add(getRange(term));
  return {total.low.apply(HostNode::Add, address.constant),
          total.high.apply(HostNode::Add, address.constant)};
}

HostExpr FootprintAnalysis::getDisjointCondition(Interval first, Interval second) {
  HostExpr distance = second.low.apply(HostNode::Sub, first.low);
  auto getExtent = [](Interval range) { return range.high.apply(HostNode::Sub, range.low); };
  HostExpr isDisjoint = first.high.apply(HostNode::Less, second.low)
                            .apply(HostNode::Or, second.high.apply(HostNode::Less, first.low));
  if (period) {
    assume(period.apply(HostNode::Less, 1).apply(HostNode::Equal, 0));
    distance = distance.apply(HostNode::Rem, period)
                   .apply(HostNode::Add, period)
                   .apply(HostNode::Rem, period);
    isDisjoint =
        getExtent(first)
            .apply(HostNode::Less, distance)
            .apply(HostNode::And,
                   distance.apply(HostNode::Add, getExtent(second)).apply(HostNode::Less, period));
  }
  return isDisjoint.apply(HostNode::And, assumed);
}

bool tegula::guardDisjointAccesses(Operation *first, Operation *second, Specializer &specializer) {
  Access lhs(first), rhs(second);
  AddressTerms left(lhs.pointer), right(rhs.pointer);
  if (isTile(lhs.pointer) || isTile(rhs.pointer) ||
      lhs.getElementBytes() != rhs.getElementBytes() || left.base == right.base ||
      !HostExpr::of(left.base) || !HostExpr::of(right.base))
    return false;
  // Common terms that are invariant in the program cancel.
  llvm::erase_if(left.terms,
                 [&](Value term) { return isInvariantInProgram(term) && removeTerm(right, term); });
  FootprintAnalysis footprints(specializer);
  footprints.updatePeriod(lhs, left);
  footprints.updatePeriod(rhs, right);
  Interval firstRange = footprints.getFootprint(lhs, left),
           secondRange = footprints.getFootprint(rhs, right);
  // If they overlap in the sample, the variant is valid for any launch and needs no guard.
  HostExpr isDisjoint = footprints.getDisjointCondition(firstRange, secondRange);
  return isDisjoint && specializer.getHint(isDisjoint) && specializer.guard(isDisjoint);
}

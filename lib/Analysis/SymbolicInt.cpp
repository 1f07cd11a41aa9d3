#include "tegula/Analysis/SymbolicInt.h"

#include <algorithm>

using namespace mlir;
using namespace tegula;

static Int128 getMagnitude(Int128 min, Int128 max) { return std::max(-min, max); }

SymbolicInt::SymbolicInt(HostExpr symbol, Int128 sample, Int128 min, Int128 max, unsigned nodeCount)
    : min(min), max(max), symbol(symbol), nodeCount(nodeCount), sample(sample), scale(1) {}

bool SymbolicInt::isTypeLimit() const { return !symbol && getMagnitude(min, max) > 1 << 30; }

bool SymbolicInt::isSameAs(const SymbolicInt &other) const {
  if (!symbol)
    return isConstant() && other.isConstant() && min == other.min;
  return symbol.attribute == other.symbol.attribute && scale == other.scale &&
         addend == other.addend;
}

HostExpr SymbolicInt::getHostExpr(MLIRContext *context) const {
  if (!symbol)
    return HostExpr::constant(context, static_cast<int64_t>(min));
  HostExpr scaled = scale == 1 ? symbol : symbol.apply(HostNode::Mul, static_cast<int64_t>(scale));
  return addend ? scaled.apply(HostNode::Add, static_cast<int64_t>(addend)) : scaled;
}

SymbolicInt SymbolicInt::withLimits(Int128 newMin, Int128 newMax) const {
  constexpr unsigned maxNodeCount = 96;
  SymbolicInt result = *this;
  bool isEvaluable = getMagnitude(newMin, newMax) <= INT64_MAX &&
                     getMagnitude(scale, scale) <= INT64_MAX &&
                     getMagnitude(addend, addend) <= INT64_MAX && nodeCount <= maxNodeCount;
  if (symbol && scale == 0)
    return addend;
  if (!symbol || !isEvaluable)
    result = newMin;
  result.min = newMin;
  result.max = newMax;
  return result;
}

SymbolicInt SymbolicInt::apply(HostNode::Kind kind, const SymbolicInt &rhs, Int128 newSample,
                               Int128 newMin, Int128 newMax) const {
  auto isUsable = [](const SymbolicInt &value) {
    return value.symbol || (value.isConstant() && !value.isTypeLimit());
  };
  if (!isUsable(*this) || !isUsable(rhs) || (!symbol && !rhs.symbol))
    return SymbolicInt().withLimits(newMin, newMax);
  MLIRContext *context = (symbol ? symbol : rhs.symbol).attribute.getContext();
  HostExpr result = getHostExpr(context).apply(kind, rhs.getHostExpr(context));
  return SymbolicInt(result, newSample, newMin, newMax, nodeCount + rhs.nodeCount + 1)
      .withLimits(newMin, newMax);
}

SymbolicInt SymbolicInt::operator+(const SymbolicInt &rhs) const {
  if (!symbol && rhs.symbol)
    return rhs + *this;
  bool hasSameSymbol = symbol && symbol.attribute == rhs.symbol.attribute;
  if (!hasSameSymbol && (!rhs.isConstant() || rhs.isTypeLimit()))
    return apply(HostNode::Add, rhs, getSample() + rhs.getSample(), min + rhs.min, max + rhs.max);
  SymbolicInt sum = *this;
  sum.scale += rhs.scale;
  sum.addend += rhs.addend;
  return sum.withLimits(min + rhs.min, max + rhs.max);
}

SymbolicInt SymbolicInt::operator*(const SymbolicInt &rhs) const {
  if (!symbol && rhs.symbol)
    return rhs * *this;
  auto [newMin, newMax] = std::minmax({min * rhs.min, min * rhs.max, max * rhs.min, max * rhs.max});
  if (!rhs.isConstant() || rhs.isTypeLimit())
    return apply(HostNode::Mul, rhs, getSample() * rhs.getSample(), newMin, newMax);
  SymbolicInt product = *this;
  product.scale *= rhs.min;
  product.addend *= rhs.min;
  return product.withLimits(newMin, newMax);
}

SymbolicInt SymbolicInt::operator/(const SymbolicInt &rhs) const {
  assert(rhs.min > 0 && "the divisor must be positive");
  if (rhs.max == 1)
    return *this;
  auto [newMin, newMax] = std::minmax({min / rhs.min, min / rhs.max, max / rhs.min, max / rhs.max});
  return apply(HostNode::Div, rhs, getSample() / std::max<Int128>(rhs.getSample(), 1), newMin,
               newMax);
}

SymbolicInt SymbolicInt::getMinimum(const SymbolicInt &rhs) const {
  if (max <= rhs.min || isSameAs(rhs))
    return *this;
  if (rhs.max <= min)
    return rhs;
  return apply(HostNode::Min, rhs, std::min(getSample(), rhs.getSample()), std::min(min, rhs.min),
               std::min(max, rhs.max));
}

SymbolicInt SymbolicInt::getMaximum(const SymbolicInt &rhs) const {
  if (min >= rhs.max || isSameAs(rhs))
    return *this;
  if (rhs.min >= max)
    return rhs;
  return apply(HostNode::Max, rhs, std::max(getSample(), rhs.getSample()), std::max(min, rhs.min),
               std::max(max, rhs.max));
}

bool Condition::implies(const Condition &other) const {
  return symbol.attribute == other.symbol.attribute && isUpper == other.isUpper &&
         (isUpper ? limit <= other.limit : limit >= other.limit);
}

HostExpr Condition::getHostExpr() const {
  if (isUpper)
    return symbol.apply(HostNode::Less, limit + 1);
  return HostExpr::constant(symbol.attribute.getContext(), limit - 1).apply(HostNode::Less, symbol);
}

static Int128 divideFloor(Int128 dividend, Int128 divisor) {
  return dividend / divisor - (dividend % divisor < 0);
}

bool Assumptions::assume(SymbolicInt &value, bool isUpper, Int128 limit) {
  if (isUpper ? value.max <= limit : value.min >= limit)
    return true;
  if (!value.symbol || (isUpper ? value.min > limit : value.max < limit))
    return false;
  // `scale * symbol <= distance`, with both sides negated for a lower limit.
  Int128 sign = isUpper ? 1 : -1, scale = sign * value.scale;
  Int128 distance = sign * (limit - value.addend);
  Int128 bound = scale > 0 ? divideFloor(distance, scale) : -divideFloor(distance, -scale);
  if (bound <= INT64_MIN || bound >= INT64_MAX)
    return false;
  Condition condition{value.symbol, scale > 0, static_cast<int64_t>(bound)};
  if (scale * value.sample > distance) {
    violated = violated.value_or(condition);
    return false;
  }
  add(condition);
  (isUpper ? value.max : value.min) = limit;
  return true;
}

void Assumptions::add(const Condition &condition) {
  if (llvm::any_of(conditions, [&](const Condition &known) { return known.implies(condition); }))
    return;
  llvm::erase_if(conditions, [&](const Condition &known) { return condition.implies(known); });
  conditions.push_back(condition);
}

void Assumptions::merge(const Assumptions &other) {
  for (const Condition &condition : other.conditions)
    add(condition);
  if (!violated)
    violated = other.violated;
}

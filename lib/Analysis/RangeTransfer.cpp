// The transfer functions of the integer-range analysis. Each computes the exact interval, and then
// checks that it fits the result's type. Division by zero gives -1, as on the executor and the GPU.
#include "tegula/Analysis/IntegerRange.h"

#include "tegula/Dialect/TileGPU/TileGPU.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;

IntegerRange IntegerRange::getFull(unsigned width) {
  return {llvm::minIntN(width), llvm::maxIntN(width)};
}

bool tegula::hasNoSignedWrap(Operation *op) {
  auto flagged = dyn_cast_or_null<arith::ArithIntegerOverflowFlagsInterface>(op);
  return flagged && flagged.hasNoSignedWrap();
}

namespace {
struct Interval {
  SymbolicInt low, high;

  Int128 getMagnitude() const { return std::max(-low.min, high.max); }
};

class Transfer {
public:
  Transfer(Operation *op, ArrayRef<IntegerRange> operands)
      : op(op), width(tile::getBitWidth(op->getResult(0).getType())),
        lhs{operands.front().low, operands.front().high},
        rhs{operands.back().low, operands.back().high} {
    for (const IntegerRange &operand : operands)
      assumptions.merge(operand.assumptions);
  }
  IntegerRange infer();

private:
  std::optional<Interval> computeExact();
  Interval multiply();
  Interval divide();
  Interval takeRemainder();
  Interval takeMinimum() const;
  Interval takeMaximum() const;
  std::optional<Interval> shiftLeft();
  Interval shiftRight();
  std::optional<Interval> shiftRightUnsigned();
  Interval combineBits();
  bool hasValidShiftAmount() const { return rhs.low.min >= 0 && rhs.high.max < width; }
  bool assumeNonNegative(Interval &operand) { return assumptions.assumeAtLeast(operand.low, 0); }
  bool assumeBothNonNegative() {
    return lhs.low.max >= 0 && rhs.low.max >= 0 && assumeNonNegative(lhs) && assumeNonNegative(rhs);
  }

  Operation *op;
  unsigned width;
  Interval lhs, rhs;
  Assumptions assumptions;
};
} // namespace

static bool isPoint(const Interval &interval) { return interval.low.isSameAs(interval.high); }

static Int128 getPowerOfTwo(Int128 exponent) {
  return Int128(1) << static_cast<int>(std::clamp<Int128>(exponent, 0, 64));
}

Interval Transfer::multiply() {
  if (isPoint(lhs) && lhs.low.isConstant())
    std::swap(lhs, rhs);
  if (isPoint(rhs) && rhs.low.isConstant()) {
    // The launcher's product must not overflow, or the bound would stop being symbolic.
    if (lhs.high.isSymbolic() && rhs.low.min > 0 && (lhs.high * rhs.low).max > INT64_MAX)
      (void)assumptions.assumeAtMost(lhs.high, INT32_MAX);
    return rhs.low.min < 0 ? Interval{lhs.high * rhs.low, lhs.low * rhs.low}
                           : Interval{lhs.low * rhs.low, lhs.high * rhs.low};
  }
  if (assumeBothNonNegative()) {
    // The launcher's product must not overflow either.
    if (lhs.high.isSymbolic() && rhs.high.isSymbolic() && (lhs.high * rhs.high).max > INT64_MAX)
      (void)(assumptions.assumeAtMost(lhs.high, INT32_MAX) &&
             assumptions.assumeAtMost(rhs.high, INT32_MAX));
    return {lhs.low * rhs.low, lhs.high * rhs.high};
  }
  auto [min, max] = std::minmax({lhs.low.min * rhs.low.min, lhs.low.min * rhs.high.max,
                                 lhs.high.max * rhs.low.min, lhs.high.max * rhs.high.max});
  return {min, max};
}

Interval Transfer::divide() {
  if (!assumptions.assumeAtLeast(rhs.low, 1))
    return {std::min<Int128>(-lhs.getMagnitude(), -1), lhs.getMagnitude()};
  if (isPoint(rhs))
    return {lhs.low / rhs.low, lhs.high / rhs.low};
  return {assumeNonNegative(lhs) ? 0 : lhs.low.getMinimum(0), lhs.high.getMaximum(0) / rhs.low};
}

Interval Transfer::takeRemainder() {
  if (!assumptions.assumeAtLeast(rhs.low, 1))
    return {std::min<Int128>(lhs.low.min, -1), std::max<Int128>(lhs.high.max, 0)};
  if (!assumeNonNegative(lhs))
    return {SymbolicInt(1) - rhs.high, rhs.high - 1};
  return {0, rhs.high.isTypeLimit() && !lhs.high.isTypeLimit() ? lhs.high : rhs.high - 1};
}

/// Either operand's upper bound is valid for a minimum, so one that the launch gives is preferred.
Interval Transfer::takeMinimum() const {
  SymbolicInt high = lhs.high.getMinimum(rhs.high);
  if (!high.isSymbolic() && high.isTypeLimit() && lhs.high.isSymbolic() != rhs.high.isSymbolic())
    high = lhs.high.isSymbolic() ? lhs.high : rhs.high;
  return {lhs.low.getMinimum(rhs.low), high};
}

Interval Transfer::takeMaximum() const {
  SymbolicInt low = lhs.low.getMaximum(rhs.low);
  if (!low.isSymbolic() && low.isTypeLimit() && lhs.low.isSymbolic() != rhs.low.isSymbolic())
    low = lhs.low.isSymbolic() ? lhs.low : rhs.low;
  return {low, lhs.high.getMaximum(rhs.high)};
}

std::optional<Interval> Transfer::shiftLeft() {
  if (!hasValidShiftAmount())
    return std::nullopt;
  rhs = {getPowerOfTwo(rhs.low.min), getPowerOfTwo(rhs.high.max)};
  return multiply();
}

Interval Transfer::shiftRight() {
  if (!hasValidShiftAmount())
    return {lhs.low.getMinimum(0), lhs.high.getMaximum(0)};
  if (assumeNonNegative(lhs))
    return {lhs.low / getPowerOfTwo(rhs.high.max), lhs.high / getPowerOfTwo(rhs.low.min)};
  auto amount = static_cast<int>(std::min<Int128>(rhs.low.min, width));
  return {std::min<Int128>(lhs.low.min, 0) >> amount, std::max<Int128>(lhs.high.max, 0) >> amount};
}

std::optional<Interval> Transfer::shiftRightUnsigned() {
  if (lhs.low.min >= 0)
    return shiftRight();
  if (!hasValidShiftAmount())
    return std::nullopt;
  return Interval{0, (getPowerOfTwo(width) - 1) / getPowerOfTwo(rhs.low.min)};
}

Interval Transfer::combineBits() {
  if (isa<arith::AndIOp>(op)) {
    if (rhs.low.min >= 0 && lhs.low.min >= 0)
      return {0, takeMinimum().high};
    if (rhs.low.min >= 0 || (lhs.low.min < 0 && assumeNonNegative(rhs)))
      return {0, rhs.high};
    if (assumeNonNegative(lhs))
      return {0, lhs.high};
  } else if ((lhs.high.isSymbolic() || rhs.high.isSymbolic()) && assumeBothNonNegative()) {
    return {0, lhs.high + rhs.high};
  }
  // The result has no more significant bits than its operands.
  auto largest = static_cast<uint64_t>(std::clamp<Int128>(
      std::max({~lhs.low.min, ~rhs.low.min, lhs.high.max, rhs.high.max}), 0, INT64_MAX));
  Int128 limit = getPowerOfTwo(std::bit_width(largest));
  return {lhs.low.min >= 0 && rhs.low.min >= 0 ? 0 : -limit, limit - 1};
}

std::optional<Interval> Transfer::computeExact() {
  using Result = std::optional<Interval>;
  using namespace arith;
  if (isa<DivUIOp, MinUIOp, MaxUIOp>(op) && !assumeBothNonNegative())
    return std::nullopt;
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](AddIOp) { return Interval{lhs.low + rhs.low, lhs.high + rhs.high}; })
      .Case([&](SubIOp) { return Interval{lhs.low - rhs.high, lhs.high - rhs.low}; })
      .Case([&](MulIOp) { return multiply(); })
      .Case<DivSIOp, DivUIOp>([&](auto) { return divide(); })
      .Case([&](RemSIOp) { return takeRemainder(); })
      .Case([&](RemUIOp) {
        return assumptions.assumeAtLeast(rhs.low, 1) ? Interval{0, rhs.high - 1} : Result();
      })
      .Case<MinSIOp, MinUIOp>([&](auto) { return takeMinimum(); })
      .Case<MaxSIOp, MaxUIOp>([&](auto) { return takeMaximum(); })
      .Case([&](ShLIOp) { return shiftLeft(); })
      .Case([&](ShRSIOp) { return shiftRight(); })
      .Case([&](ShRUIOp) { return shiftRightUnsigned(); })
      .Case<AndIOp, OrIOp, XOrIOp>([&](auto) { return combineBits(); })
      .Case([&](math::AbsIOp) { return Interval{0, lhs.high.getMaximum(lhs.low * -1)}; })
      .Case([&](ExtUIOp extension) {
        unsigned sourceWidth = tile::getBitWidth(extension.getIn().getType());
        return lhs.low.min >= 0 ? lhs : Interval{0, getPowerOfTwo(sourceWidth) - 1};
      })
      .Default([&](Operation *) -> Result {
        if (!tgpu::isView(op) && !isa<SelectOp, ExtSIOp, TruncIOp, tile::ConcatOp, tile::SplatOp,
                                      tile::UnsplatOp, tile::HintOp>(op))
          return std::nullopt;
        return Interval{lhs.low.getMinimum(rhs.low), lhs.high.getMaximum(rhs.high)};
      });
}

IntegerRange Transfer::infer() {
  IntegerRange full = IntegerRange::getFull(width);
  std::optional<Interval> exact = computeExact();
  bool mayWrap = !hasNoSignedWrap(op) && !isa<arith::SelectOp>(op) &&
                 isa<arith::ArithDialect, math::MathDialect>(op->getDialect());
  if (exact && (!mayWrap || (assumptions.assumeAtLeast(exact->low, full.low.min) &&
                             assumptions.assumeAtMost(exact->high, full.high.max))))
    return {exact->low, exact->high, assumptions};
  full.assumptions.violated = assumptions.violated;
  return full;
}

IntegerRange tegula::inferRange(Operation *op, ArrayRef<IntegerRange> operands) {
  IntegerRange range = Transfer(op, operands).infer();
  range.normalize(tile::getBitWidth(op->getResult(0).getType()));
  return range;
}

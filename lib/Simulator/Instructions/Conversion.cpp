// `cvt`, between any two types.
#include "../Decoder.h"

#include "llvm/ADT/APFloat.h"

using namespace tegula::sim;

namespace {
struct Conversion {
  Type to, from;
  RoundingMode mode;
  bool toIntegral, flushes, saturates, staysFinite, clampsAtZero;

  uint64_t operator()(uint64_t raw) const;

private:
  uint64_t convertInteger(uint64_t value) const;
  double integerToDouble(uint64_t value) const;
  uint64_t toInteger(double value) const;
};
} // namespace

static uint64_t getMinValue(Type type) { return type.isSigned() ? -type.getSignBit() : 0; }
static uint64_t getMaxValue(Type type) { return type.getMask() >> (type.isSigned() ? 1 : 0); }

uint64_t Conversion::convertInteger(uint64_t value) const {
  if (!saturates)
    return to.extend(value);
  if (from.isLess(value, 0))
    return std::max(int64_t(value), int64_t(getMinValue(to)));
  return std::min(value, getMaxValue(to));
}

/// Where a double cannot hold the value and is not the result, this rounds to odd.
double Conversion::integerToDouble(uint64_t value) const {
  if (from.bits < 64)
    return from.decode(value);
  llvm::APFloat result(0.0);
  auto status = result.convertFromAPInt(llvm::APInt(64, value), from.isSigned(),
                                        to == f64 ? mode : RoundingMode::TowardZero);
  bool isSticky = to != f64 && status != llvm::APFloat::opOK;
  return std::bit_cast<double>(result.bitcastToAPInt().getZExtValue() | uint64_t(isSticky));
}

uint64_t Conversion::toInteger(double value) const {
  if (std::isnan(value))
    return from == f64 || to.bits == 64 ? to.extend(to.getSignBit()) : 0;
  if (value <= to.decode(getMinValue(to)))
    return getMinValue(to);
  if (value >= to.decode(getMaxValue(to)))
    return getMaxValue(to);
  return to.isSigned() ? uint64_t(int64_t(value)) : uint64_t(value);
}

uint64_t Conversion::operator()(uint64_t raw) const {
  if (!from.isFloat() && !to.isFloat())
    return convertInteger(from.extend(raw));
  double value = from.isFloat() ? from.decode(flushes && from == f32 ? from.flush(raw) : raw)
                                : integerToDouble(raw);
  if (toIntegral)
    value = roundToIntegral(value, mode);
  if (!to.isFloat())
    return toInteger(value);
  if (clampsAtZero && value <= 0)
    value = 0;
  if (saturates)
    value = minimum(maximum(value, 0), 1);
  uint64_t result = to.encode(value, mode, staysFinite);
  return flushes && to == f32 ? to.flush(result) : result;
}

Action tegula::sim::decodeConversion(Decoder &decoder) {
  if (decoder.getMnemonic() != "cvt")
    return nullptr;
  Type to = decoder.takeType(), from = decoder.takeType();
  if ((to.isFloat() && to.bits == 8) || (from.isFloat() && from.bits == 8))
    decoder.requireCapability(89);
  std::optional<RoundingMode> integral = decoder.takeRounding("i");
  RoundingMode mode =
      integral ? *integral : decoder.takeRounding().value_or(RoundingMode::NearestTiesToEven);
  Conversion convert = {to,
                        from,
                        mode,
                        integral.has_value(),
                        decoder.accept("ftz"),
                        decoder.accept("sat"),
                        decoder.accept("satfinite"),
                        decoder.accept("relu")};
  if (to.count == 1)
    return createLanewise<1>(decoder, from, convert);
  auto pack = [=](uint64_t high, uint64_t low) { return convert(high) << to.bits | convert(low); };
  if (from.count == 1)
    return createLanewise<2>(decoder, from, pack);
  return createLanewise<1>(decoder, from,
                           [=](uint64_t pair) { return pack(pair >> from.bits, pair); });
}

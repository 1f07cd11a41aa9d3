// One encoder and one decoder for every float format, from its field widths.
#include "Numbers.h"

#include "llvm/ADT/StringSwitch.h"

using namespace tegula::sim;

std::optional<Type> Type::parse(llvm::StringRef name) {
  uint8_t count = name.consume_back("x2") ? 2 : 1;
  auto packable = llvm::StringSwitch<std::optional<Type>>(name)
                      .Case("f16", Type{Float, 16, count, 5, 10})
                      .Case("bf16", Type{Float, 16, count, 8, 7})
                      .Case("s16", Type{Signed, 16, count})
                      .Case("u16", Type{Unsigned, 16, count})
                      .Case("e4m3", Type{Float, 8, count, 4, 3})
                      .Case("e5m2", Type{Float, 8, count, 5, 2})
                      .Default(std::nullopt);
  if (packable || count == 2)
    return packable;
  size_t kind = llvm::StringRef("bus").find(name.take_front());
  uint8_t bits = 0;
  if (kind != llvm::StringRef::npos && !name.substr(1).getAsInteger(10, bits) &&
      std::has_single_bit(bits) && bits >= 8 && bits <= 64)
    return Type{Kind(kind), bits};
  return llvm::StringSwitch<std::optional<Type>>(name)
      .Case("f32", f32)
      .Case("f64", f64)
      .Case("tf32", Type{Float, 32, 1, 8, 10})
      .Case("pred", Type{Pred, 1})
      .Default(std::nullopt);
}

static double getPowerOfTwo(int exponent) {
  return std::bit_cast<double>(uint64_t(exponent + 1023) << 52);
}
static int getBias(Type type) { return (1 << (type.exponentBits - 1)) - 1; }
/// The unused low bits of tf32.
static unsigned getPaddingBits(Type type) {
  return type.bits - 1 - type.exponentBits - type.fractionBits;
}
/// e4m3 has no infinity, and uses only its last code for NaN.
static bool hasInfinity(Type type) { return type.exponentBits != 4; }
static uint64_t getMaxCode(Type type) {
  uint64_t codes = uint64_t(1) << (type.exponentBits + type.fractionBits);
  return hasInfinity(type) ? codes - (uint64_t(1) << type.fractionBits) - 1 : codes - 2;
}

double Type::decode(uint64_t raw) const {
  if (!isFloat())
    return isSigned() ? double(int64_t(extend(raw))) : double(extend(raw));
  if (bits == 64)
    return std::bit_cast<double>(raw);
  if (exponentBits == 8)
    return asFloat((raw << (32 - bits)) >> (23 - fractionBits) << (23 - fractionBits));
  uint64_t code = raw & (getMask() >> 1), largest = getMaxCode(*this);
  double magnitude = code == largest + 1 && hasInfinity(*this) ? INFINITY : NAN;
  if (code <= largest) {
    int64_t exponent = std::max<int64_t>(int64_t(code >> fractionBits), 1);
    int64_t significand = int64_t(code) - ((exponent - 1) << fractionBits);
    magnitude = double(significand) * getPowerOfTwo(int(exponent) - getBias(*this) - fractionBits);
  }
  return std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude) | raw >> (bits - 1) << 63);
}

uint64_t Type::encode(double value, RoundingMode mode, bool saturate) const {
  if (bits == 64)
    return std::bit_cast<uint64_t>(value);
  if (fractionBits == 23 && mode == RoundingMode::NearestTiesToEven)
    return getBits(float(value));
  if (std::isnan(value))
    return getMask() >> 1 >> getPaddingBits(*this) << getPaddingBits(*this);

  bool negative = std::signbit(value);
  uint64_t largest = getMaxCode(*this), code = largest + 1;
  if (!std::isinf(value)) {
    int exponent = int(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023;
    exponent = std::max(exponent, 1 - getBias(*this));
    double significand = roundToIntegral(value * getPowerOfTwo(fractionBits - exponent), mode);
    // The hidden bit, and any carry out of the fraction, add to the exponent.
    code = (uint64_t(exponent + getBias(*this) - 1) << fractionBits) +
           uint64_t(std::fabs(significand));
    saturate |= mode == RoundingMode::TowardZero ||
                mode == (negative ? RoundingMode::TowardPositive : RoundingMode::TowardNegative);
  }
  code = std::min(code, saturate ? largest : largest + 1);
  return code << getPaddingBits(*this) | (negative ? getSignBit() : 0);
}

double tegula::sim::roundToIntegral(double value, RoundingMode mode) {
  switch (mode) {
  case RoundingMode::TowardZero:
    return std::trunc(value);
  case RoundingMode::TowardNegative:
    return std::floor(value);
  case RoundingMode::TowardPositive:
    return std::ceil(value);
  case RoundingMode::NearestTiesToAway:
    return std::round(value);
  default:
    return std::rint(value);
  }
}

double tegula::sim::minimum(double lhs, double rhs) {
  return std::isnan(rhs) || lhs < rhs || (lhs == rhs && std::signbit(lhs)) ? lhs : rhs;
}

double tegula::sim::maximum(double lhs, double rhs) { return -minimum(-lhs, -rhs); }

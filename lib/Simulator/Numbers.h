// PTX's types, and the conversions between their bits and the host's numbers.
#ifndef TEGULA_LIB_SIMULATOR_NUMBERS_H
#define TEGULA_LIB_SIMULATOR_NUMBERS_H

#include "llvm/ADT/FloatingPointMode.h"
#include "llvm/ADT/StringRef.h"

#include <bit>
#include <cmath>
#include <optional>

namespace tegula::sim {

using llvm::RoundingMode;

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float, Pred };
  Kind kind = Bits;
  uint8_t bits = 32; ///< Of one element.
  uint8_t count = 1; ///< 2 for a packed pair.
  uint8_t exponentBits = 0, fractionBits = 0;

  static std::optional<Type> parse(llvm::StringRef name);
  bool operator==(const Type &) const = default;

  bool isFloat() const { return kind == Float; }
  bool isSigned() const { return kind == Signed; }
  unsigned getBytes() const { return (bits * count + 7) / 8; }
  uint64_t getMask() const { return ~uint64_t(0) >> (64 - bits); }
  uint64_t getSignBit() const { return uint64_t(1) << (bits - 1); }

  /// Extends the low element of `raw` to 64 bits, by its sign if the type is signed.
  uint64_t extend(uint64_t raw) const {
    uint64_t sign = isSigned() ? getSignBit() : 0;
    return ((raw & getMask()) ^ sign) - sign;
  }
  /// Compares two extended integers.
  bool isLess(uint64_t lhs, uint64_t rhs) const {
    return isSigned() ? int64_t(lhs) < int64_t(rhs) : lhs < rhs;
  }

  /// The value of the low element of `raw`.
  double decode(uint64_t raw) const;
  /// Rounds `value` to this float type. With `saturate`, what is too large stays finite.
  uint64_t encode(double value, RoundingMode mode = RoundingMode::NearestTiesToEven,
                  bool saturate = false) const;
  /// Replaces a subnormal by the zero of its sign.
  uint64_t flush(uint64_t raw) const {
    return (raw & (getMask() >> 1)) >> fractionBits ? raw : raw & getSignBit();
  }
};

constexpr Type b32 = {Type::Bits, 32}, b64 = {Type::Bits, 64}, s32 = {Type::Signed, 32};
constexpr Type f32 = {Type::Float, 32, 1, 8, 23}, f64 = {Type::Float, 64, 1, 11, 52};

inline float asFloat(uint64_t raw) { return std::bit_cast<float>(uint32_t(raw)); }
inline uint64_t getBits(float value) {
  return std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value);
}

double roundToIntegral(double value, RoundingMode mode);
/// PTX's `min` and `max`: a NaN loses to a number, and -0 is less than +0.
double minimum(double lhs, double rhs);
double maximum(double lhs, double rhs);

} // namespace tegula::sim

#endif // TEGULA_LIB_SIMULATOR_NUMBERS_H

// Floating-point arithmetic. Every type computes in double and rounds to its own format, and the
// approximate instructions give the correctly rounded result.
#include "../Decoder.h"

#include "llvm/ADT/StringSwitch.h"

#include <cfenv>

using namespace tegula::sim;

namespace {
struct Operation {
  unsigned arity = 0;
  double (*compute)(double, double, double) = nullptr;
};

/// An operation on the bits of one element, with its modifiers.
struct Arithmetic {
  Operation operation;
  Type type;
  RoundingMode mode;
  bool flushes, saturates, clampsAtZero, propagatesNaN, xorsSigns;

  uint64_t operator()(uint64_t a, uint64_t b, uint64_t c) const;
};
} // namespace

/// Rounds the sum to odd, so that rounding it again to a narrower type is as rounding once.
static double narrowMultiplyAdd(double a, double b, double c) {
  double product = a * b, sum = product + c;
  if (!std::isfinite(sum) || std::bit_cast<uint64_t>(sum) & 1)
    return sum;
  double share = sum - product, error = (product - (sum - share)) + (c - share);
  return error == 0 ? sum : std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

static Operation findOperation(StringRef name) {
  using D = double;
  return llvm::StringSwitch<Operation>(name)
      .Case("add", {2, [](D a, D b, D) { return a + b; }})
      .Case("sub", {2, [](D a, D b, D) { return a - b; }})
      .Case("mul", {2, [](D a, D b, D) { return a * b; }})
      .Case("div", {2, [](D a, D b, D) { return a / b; }})
      .Cases({"fma", "mad"}, {3, [](D a, D b, D c) { return std::fma(a, b, c); }})
      .Case("min", {2, [](D a, D b, D) { return minimum(a, b); }})
      .Case("max", {2, [](D a, D b, D) { return maximum(a, b); }})
      .Case("neg", {1, [](D a, D, D) { return -a; }})
      .Case("abs", {1, [](D a, D, D) { return std::fabs(a); }})
      .Case("rcp", {1, [](D a, D, D) { return 1 / a; }})
      .Case("sqrt", {1, [](D a, D, D) { return std::sqrt(a); }})
      .Case("rsqrt", {1, [](D a, D, D) { return 1 / std::sqrt(a); }})
      .Case("ex2", {1, [](D a, D, D) { return std::exp2(a); }})
      .Case("lg2", {1, [](D a, D, D) { return std::log2(a); }})
      .Case("sin", {1, [](D a, D, D) { return std::sin(a); }})
      .Case("cos", {1, [](D a, D, D) { return std::cos(a); }})
      .Case("tanh", {1, [](D a, D, D) { return std::tanh(a); }})
      .Default({});
}

static int getHostRounding(RoundingMode mode) {
  if (mode == RoundingMode::TowardZero)
    return FE_TOWARDZERO;
  return mode == RoundingMode::TowardNegative ? FE_DOWNWARD : FE_UPWARD;
}

uint64_t Arithmetic::operator()(uint64_t a, uint64_t b, uint64_t c) const {
  auto input = [&](uint64_t raw) { return type.decode(flushes ? type.flush(raw) : raw); };
  double x = input(a), y = operation.arity > 1 ? input(b) : 0;
  double z = operation.arity > 2 ? input(c) : 0, result = 0;
  if (xorsSigns) {
    result = std::copysign(operation.compute(std::fabs(x), std::fabs(y), 0),
                           (a ^ b) & type.getSignBit() ? -1 : 1);
  } else if (mode == RoundingMode::NearestTiesToEven) {
    result = operation.compute(x, y, z);
  } else {
    // Rounding twice in one direction is rounding once.
    std::fesetround(getHostRounding(mode));
    result = operation.compute(x, y, z);
    std::fesetround(FE_TONEAREST);
  }
  if (propagatesNaN && std::isunordered(x, y))
    result = NAN;
  if (clampsAtZero && result <= 0)
    result = 0;
  if (saturates)
    result = minimum(maximum(result, 0), 1);
  uint64_t raw = type.encode(result, mode);
  return flushes ? type.flush(raw) : raw;
}

/// Most of a kernel's arithmetic is one of these, which the host does directly.
static Action decodePlainSingle(Decoder &decoder) {
  auto binary = [&](auto function) {
    return createLanewise<2>(decoder, f32, [=](uint64_t a, uint64_t b) {
      return getBits(function(asFloat(a), asFloat(b)));
    });
  };
  if (decoder.getMnemonic() == "add")
    return binary(std::plus<>());
  if (decoder.getMnemonic() == "sub")
    return binary(std::minus<>());
  if (decoder.getMnemonic() == "mul")
    return binary(std::multiplies<>());
  return createLanewise<3>(decoder, f32, [](uint64_t a, uint64_t b, uint64_t c) {
    return getBits(std::fma(asFloat(a), asFloat(b), asFloat(c)));
  });
}

Action tegula::sim::decodeFloat(Decoder &decoder) {
  if (decoder.getMnemonic() == "copysign") {
    Type type = decoder.takeType();
    return createLanewise<2>(decoder, type, [sign = type.getSignBit()](uint64_t a, uint64_t b) {
      return (a & sign) | (b & ~sign);
    });
  }
  Operation operation = findOperation(decoder.getMnemonic());
  if (!operation.compute || !decoder.hasFloatType())
    return nullptr;
  Type type = decoder.takeType();
  if (type.bits == 16 && type.exponentBits == 8 && decoder.isOneOf({"add", "sub", "mul", "ex2"}))
    decoder.requireCapability(90);
  if (decoder.acceptOneOf({"approx", "full"}) == "approx" && decoder.getMnemonic() == "div")
    operation.compute = [](double a, double b, double) {
      return std::fabs(b) > 0x1p126 ? a * std::copysign(0, b) : a / b;
    };
  Arithmetic arithmetic = {operation,
                           type,
                           decoder.takeRounding().value_or(RoundingMode::NearestTiesToEven),
                           decoder.accept("ftz"),
                           decoder.accept("sat"),
                           decoder.accept("relu"),
                           decoder.accept("NaN"),
                           decoder.accept("xorsign") && decoder.accept("abs")};
  if (arithmetic.mode == RoundingMode::NearestTiesToEven) {
    if (type == f32 && !arithmetic.flushes && !arithmetic.saturates &&
        decoder.isOneOf({"add", "sub", "mul", "fma"}))
      return decodePlainSingle(decoder);
    if (operation.arity == 3 && type.bits < 64)
      arithmetic.operation.compute = narrowMultiplyAdd;
  }

  Row result = decoder.takeDestination();
  std::array<Row, 3> sources = {result, result, result};
  for (unsigned i = 0; i < operation.arity; ++i)
    sources[i] = decoder.takeSource(type);
  auto packed = [=](uint64_t a, uint64_t b, uint64_t c) {
    uint64_t low = arithmetic(a, b, c);
    return type.count == 1 ? low : low | arithmetic(a >> 16, b >> 16, c >> 16) << 16;
  };
  return createLanewise(packed, result, sources[0], sources[1], sources[2]);
}

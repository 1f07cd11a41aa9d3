// Integer arithmetic, logic and bit manipulation, on values extended to 64 bits.
#include "../Decoder.h"

using namespace tegula::sim;

using Wide = unsigned __int128;

static Wide widen(Type type, uint64_t raw) {
  return type.isSigned() ? Wide(int64_t(type.extend(raw))) : Wide(type.extend(raw));
}

/// `mul` and `mad`.
static Action decodeMultiply(Decoder &decoder, Type type) {
  StringRef part = decoder.acceptOneOf({"lo", "hi", "wide"});
  if (part.empty())
    failInvalid("expected .lo, .hi or .wide");
  unsigned shift = part == "hi" ? type.bits : 0;
  if (decoder.getMnemonic().ends_with("24")) {
    type.bits = 24;
    shift /= 2;
  }
  auto product = [=](uint64_t a, uint64_t b) {
    return uint64_t(widen(type, a) * widen(type, b) >> shift);
  };
  if (decoder.getMnemonic().starts_with("mul"))
    return createLanewise<2>(decoder, type, product);
  return createLanewise<3>(decoder, type,
                           [=](uint64_t a, uint64_t b, uint64_t c) { return product(a, b) + c; });
}

/// `add.cc`, `addc`, `sub.cc`, `subc`, `mad.cc` and `madc`.
static Action decodeCarrying(Decoder &decoder, Type type, bool carriesOut) {
  bool carriesIn = decoder.getMnemonic().ends_with("c"),
       subtracts = decoder.getMnemonic().starts_with("sub");
  bool multiplies = decoder.getMnemonic().starts_with("mad");
  unsigned shift = multiplies && decoder.acceptOneOf({"lo", "hi"}) == "hi" ? type.bits : 0;
  Row result = decoder.takeDestination(), a = decoder.takeSource();
  Row b = multiplies ? decoder.takeSource() : decoder.getConstant(1), c = decoder.takeSource();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      Wide lhs = widen(type, warp[a][lane]) * widen(type, warp[b][lane]) >> shift & type.getMask();
      Wide rhs = Wide(warp[c][lane] & type.getMask()) + (carriesIn && warp.carries >> lane & 1);
      Wide sum = subtracts ? lhs - rhs : lhs + rhs;
      warp[result][lane] = uint64_t(sum);
      if (carriesOut)
        warp.carries = (warp.carries & ~(Mask(1) << lane)) | Mask(sum >> type.bits & 1) << lane;
    }
  };
}

/// The hardware gives all ones for a division by zero, and does not trap.
static uint64_t divide(Type type, uint64_t a, uint64_t b, bool isRemainder) {
  a = type.extend(a);
  b = type.extend(b);
  if (b == 0)
    return ~uint64_t(0);
  uint64_t quotient = a / b;
  if (type.isSigned())
    quotient = int64_t(b) == -1 ? -a : int64_t(a) / int64_t(b);
  return isRemainder ? a - quotient * b : quotient;
}

/// A binary operation that also has a form for a pair of halves.
template <typename Function>
static Action decodePackable(Decoder &decoder, Type type, Function function) {
  if (type.count == 1)
    return createLanewise<2>(decoder, type, function);
  decoder.requireCapability(90);
  return createLanewise<2>(decoder, type, [=](uint64_t a, uint64_t b) {
    return uint16_t(function(a, b)) | function(a >> 16, b >> 16) << 16;
  });
}

static Action decodeArithmetic(Decoder &decoder, Type type) {
  StringRef name = decoder.getMnemonic();
  if (bool carriesOut = decoder.accept("cc"); carriesOut || name.ends_with("c"))
    return decodeCarrying(decoder, type, carriesOut);
  if (name == "add")
    return decodePackable(decoder, type, std::plus<>());
  if (name == "sub")
    return createLanewise<2>(decoder, type, std::minus<>());
  if (name.starts_with("mul") || name.starts_with("mad"))
    return decodeMultiply(decoder, type);
  if (name == "neg")
    return createLanewise<1>(decoder, type, std::negate<>());
  if (name == "abs")
    return createLanewise<1>(decoder, type,
                             [=](uint64_t a) { return a & type.getSignBit() ? -a : a; });
  if (name == "sad")
    return createLanewise<3>(decoder, type, [=](uint64_t a, uint64_t b, uint64_t c) {
      return c + (type.isLess(type.extend(a), type.extend(b)) ? b - a : a - b);
    });
  if (name == "div" || name == "rem")
    return createLanewise<2>(decoder, type,
                             [=, isRemainder = name == "rem"](uint64_t a, uint64_t b) {
                               return divide(type, a, b, isRemainder);
                             });
  bool isMax = name == "max", clamps = decoder.accept("relu");
  return decodePackable(decoder, type, [=](uint64_t a, uint64_t b) {
    uint64_t chosen = type.isLess(type.extend(a), type.extend(b)) == isMax ? b : a;
    return clamps && chosen & type.getSignBit() ? 0 : chosen;
  });
}

static uint64_t shiftRight(Type type, uint64_t value, uint32_t amount) {
  value = type.extend(value);
  if (type.isSigned())
    return int64_t(value) >> std::min(amount, 63U);
  return amount < 64 ? value >> amount : 0;
}

static uint64_t shiftLeft(uint64_t value, uint32_t amount) {
  return amount < 64 ? value << amount : 0;
}

static uint64_t concatenate(uint64_t low, uint64_t high) { return high << 32 | uint32_t(low); }

static Action decodeFunnelShift(Decoder &decoder, Type type) {
  bool isLeft = decoder.acceptOneOf({"l", "r"}) == "l";
  bool clamps = decoder.acceptOneOf({"clamp", "wrap"}) == "clamp";
  return createLanewise<3>(decoder, type, [=](uint64_t low, uint64_t high, uint32_t amount) {
    amount = clamps ? std::min(amount, 32U) : amount % 32;
    return concatenate(low, high) >> (isLeft ? 32 - amount : amount);
  });
}

static Action decodeLogic(Decoder &decoder, Type type) {
  StringRef name = decoder.getMnemonic();
  if (name == "and")
    return createLanewise<2>(decoder, type, std::bit_and<>());
  if (name == "or")
    return createLanewise<2>(decoder, type, std::bit_or<>());
  if (name == "xor")
    return createLanewise<2>(decoder, type, std::bit_xor<>());
  if (name == "not")
    return createLanewise<1>(decoder, type, std::bit_not<>());
  if (name == "shl")
    return createLanewise<2>(decoder, type, [](uint64_t a, uint32_t b) { return shiftLeft(a, b); });
  if (name == "shr")
    return createLanewise<2>(decoder, type,
                             [=](uint64_t a, uint32_t b) { return shiftRight(type, a, b); });
  if (name == "shf")
    return decodeFunnelShift(decoder, type);
  return createLanewise<4>(decoder, type, [](uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; ++row)
      if (table >> row & 1)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

static uint64_t permuteBytes(uint64_t low, uint64_t high, uint64_t selectors) {
  uint64_t result = 0;
  for (unsigned byte = 0; byte < 4; ++byte, selectors >>= 4) {
    auto chosen = int8_t(concatenate(low, high) >> (selectors & 7) * 8);
    result |= uint64_t(uint8_t(selectors & 8 ? chosen >> 7 : chosen)) << byte * 8;
  }
  return result;
}

static uint64_t getLowBitMask(unsigned count) { return shiftLeft(1, count) - 1; }

/// The ISA keeps eight bits of a field's position and length; for 64-bit types an H100 keeps all.
static uint32_t getFieldOperand(Type type, uint32_t raw) {
  return type.bits == 64 ? raw : raw % 256;
}

static uint64_t extractField(Type type, uint64_t value, uint32_t position, uint32_t length) {
  uint64_t field = shiftRight(type, value, position) & getLowBitMask(length);
  bool isNegative = type.isSigned() && length && field & shiftLeft(1, length - 1);
  return isNegative ? field | ~getLowBitMask(length) : field;
}

static Action decodeBitField(Decoder &decoder, Type type) {
  StringRef name = decoder.getMnemonic();
  if (name == "prmt")
    return createLanewise<3>(decoder, type, permuteBytes);
  if (name == "popc")
    return createLanewise<1>(decoder, type,
                             [=](uint64_t a) { return std::popcount(a & type.getMask()); });
  if (name == "clz")
    return createLanewise<1>(
        decoder, type, [=](uint64_t a) { return type.bits - std::bit_width(a & type.getMask()); });
  if (name == "brev")
    return createLanewise<1>(decoder, type,
                             [=](uint64_t a) { return llvm::reverseBits(a) >> (64 - type.bits); });
  if (name == "bfind")
    return createLanewise<1>(
        decoder, type, [=, returnsShift = decoder.accept("shiftamt")](uint64_t a) {
          int width = std::bit_width((type.isLess(type.extend(a), 0) ? ~a : a) & type.getMask());
          return returnsShift && width ? type.bits - width : width - 1;
        });
  if (name == "szext") {
    bool clamps = decoder.acceptOneOf({"clamp", "wrap"}) == "clamp";
    return createLanewise<2>(decoder, type, [=](uint64_t a, uint32_t length) {
      return extractField(type, a, 0, clamps ? std::min(length, 32U) : length % 32);
    });
  }
  if (name == "bfe")
    return createLanewise<3>(decoder, type, [=](uint64_t a, uint32_t position, uint32_t length) {
      return extractField(type, a, getFieldOperand(type, position), getFieldOperand(type, length));
    });
  return createLanewise<4>(
      decoder, type, [=](uint64_t a, uint64_t b, uint32_t position, uint32_t length) {
        position = getFieldOperand(type, position);
        uint64_t field = shiftLeft(getLowBitMask(getFieldOperand(type, length)), position);
        return (b & ~field) | (shiftLeft(a, position) & field);
      });
}

/// `dp4a` and `dp2a`, which LLVM also uses to extend a byte or a half.
static Action decodeDotProduct(Decoder &decoder, Type lhs) {
  Type rhs = decoder.takeType();
  unsigned count = decoder.getMnemonic() == "dp4a" ? 4 : 2;
  unsigned first = count == 2 && decoder.acceptOneOf({"lo", "hi"}) == "hi" ? 2 : 0;
  lhs.bits = 32 / count;
  rhs.bits = 8;
  return createLanewise<3>(decoder, b32, [=](uint64_t a, uint64_t b, uint64_t sum) {
    for (unsigned i = 0; i < count; ++i)
      sum += lhs.extend(a >> i * lhs.bits) * rhs.extend(b >> (first + i) * 8);
    return sum;
  });
}

Action tegula::sim::decodeInteger(Decoder &decoder) {
  if (decoder.isOneOf({"add", "addc", "sub", "subc", "mul", "mad", "madc", "div", "rem", "neg",
                       "abs", "sad", "mul24", "mad24", "min", "max"}))
    return decodeArithmetic(decoder, decoder.takeType());
  if (decoder.isOneOf({"and", "or", "xor", "not", "lop3", "shl", "shr", "shf"}))
    return decodeLogic(decoder, decoder.takeType());
  if (decoder.isOneOf({"prmt", "popc", "clz", "brev", "bfind", "szext", "bfe", "bfi"}))
    return decodeBitField(decoder, decoder.takeType());
  if (decoder.isOneOf({"dp4a", "dp2a"}))
    return decodeDotProduct(decoder, decoder.takeType());
  return nullptr;
}

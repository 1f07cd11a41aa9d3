// Logic, packing, conversions and fast math.
#include "Assembly.h"

#include "llvm/IR/PatternMatch.h"

#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

#include <cmath>

using namespace llvm;
using namespace tegula::ptx;

Reg Builder::createAnd(Reg lhs, Reg rhs) {
  if (!lhs || lhs == getTrue() || rhs == getFalse())
    return rhs ? rhs : getTrue();
  return !rhs || rhs == getTrue() || lhs == getFalse() ? lhs : CreateAnd(lhs, rhs);
}

Reg Builder::createOr(Reg lhs, Reg rhs) {
  if (lhs == getFalse() || rhs == getTrue())
    return rhs;
  return rhs == getFalse() || lhs == getTrue() ? lhs : CreateOr(lhs, rhs);
}

Reg Builder::createSelect(Reg condition, Reg ifTrue, Reg ifFalse) {
  if (condition == getTrue() || ifTrue == ifFalse)
    return ifTrue;
  return condition == getFalse() ? ifFalse : CreateSelect(condition, ifTrue, ifFalse);
}

Reg Builder::createAdd(Reg lhs, Reg rhs) {
  auto isZero = [](Reg value) {
    return isa<Constant>(value) && cast<Constant>(value)->isNullValue();
  };
  return isZero(lhs) ? rhs : isZero(rhs) ? lhs : CreateAdd(lhs, rhs);
}

Reg Builder::hasAnyBit(Reg value, uint32_t mask) {
  return mask ? CreateIsNotNull(CreateAnd(value, mask)) : getFalse();
}

Reg Builder::hasNoBit(Reg value, uint32_t mask) {
  return mask ? CreateIsNull(CreateAnd(value, mask)) : getTrue();
}

static unsigned getStorageBits(Type *type) {
  return std::max<unsigned>(type->getPrimitiveSizeInBits(), 8);
}

Reg Builder::convertPair(Reg low, Reg high, FP8 format) {
  return CreateIntrinsic(format == FP8::E4M3 ? Intrinsic::nvvm_ff_to_e4m3x2_rn
                                             : Intrinsic::nvvm_ff_to_e5m2x2_rn,
                         {}, {high, low});
}

/// Gathers up to four bytes with `prmt`, which picks from two words at a time.
Reg Builder::packBytes(ArrayRef<Reg> bytes) {
  SmallVector<std::pair<Reg, unsigned>, 4> sources;
  Regs pairs;
  for (unsigned index = 0; index < bytes.size(); ++index) {
    auto low = narrowedFrom.lookup(bytes[index]);
    auto high = index + 1 < bytes.size() ? narrowedFrom.lookup(bytes[index + 1]) : decltype(low)();
    if (low.first && high.first && low.second == high.second) {
      pairs.push_back(convertPair(low.first, high.first, low.second));
      Reg pair = CreateZExt(pairs.back(), getInt32Ty());
      sources.append({{pair, 0}, {pair, 1}});
      ++index;
    } else if (auto source = offsetsInWords.lookup(bytes[index]); source.first) {
      sources.push_back(source);
    } else {
      sources.push_back({CreateZExt(bytes[index], getInt32Ty()), 0});
    }
  }
  auto permute = [&](ArrayRef<std::pair<Reg, unsigned>> selections) -> Reg {
    Reg first = selections[0].first, second = first;
    unsigned selector = 0;
    for (auto [index, selection] : enumerate(selections)) {
      if (selection.first != first && second != first && selection.first != second)
        return nullptr;
      second = selection.first != first ? selection.first : second;
      selector |= (selection.second + (selection.first != first ? 4 : 0)) << 4 * index;
    }
    if (selector == (0x3210 & maskTrailingOnes<unsigned>(4 * selections.size())))
      return first;
    return CreateIntrinsic(Intrinsic::nvvm_prmt, {}, {first, second, getInt32(selector)});
  };
  // ptxas merges two conversions into one word at no cost, if it sees them as its halves.
  if (pairs.size() == 2)
    return packWord(pairs);
  if (Reg word = permute(sources))
    return word;
  Reg low = permute(ArrayRef(sources).take_front(2)),
      high = permute(ArrayRef(sources).drop_front(2));
  return permute({{low, 0}, {low, 1}, {high, 0}, {high, 1}});
}

/// A word, and the selectors with which `prmt` takes the low half of `value` from it. Those absorb
/// the whole bytes of a constant shift, so fields of one word share the shifts that remain.
std::pair<Reg, unsigned> Builder::selectHalf(Reg value) {
  using namespace PatternMatch;
  Reg word = nullptr;
  uint64_t bits = 0;
  if (!value->getType()->isIntegerTy(32) ||
      !match(value, m_AShr(m_Value(word), m_ConstantInt(bits))) || bits >= 32)
    return {CreateTrunc(value, getInt32Ty()), 0x10};
  constexpr unsigned selectors[] = {0x10, 0x21, 0x32, 0xb3}; // 0xb is the sign of byte 3.
  return {bits % 8 ? CreateAShr(word, bits % 8) : word, selectors[bits / 8]};
}

Reg Builder::setBits(Reg value, Reg bits) {
  using namespace PatternMatch;
  Reg word = nullptr;
  ConstantInt *mask = nullptr;
  if (!value->getType()->isIntegerTy(32) || !isa<ConstantInt>(bits) ||
      !match(value, m_And(m_Value(word), m_ConstantInt(mask))))
    return CreateOr(value, bits);
  // Otherwise ptxas spends an instruction on each constant.
  Assembly code(*this);
  std::string result = code.out(getInt32Ty());
  return code.emit("lop3.b32 " + result + ", " + Assembly::list(code.in(Regs{word, mask, bits})) +
                       ", 0xea;",
                   /*isPure=*/true)[0];
}

Reg Builder::packWord(ArrayRef<Reg> elements) {
  Type *type = elements[0]->getType();
  Type *word = getIntNTy(getStorageBits(type) * elements.size());
  if (elements.size() == 1)
    return type->isIntegerTy(1) ? CreateZExt(elements[0], word) : CreateBitCast(elements[0], word);
  if (all_of(elements, IsaPred<Constant>) && !type->isIntegerTy(1))
    return ConstantFoldCastOperand(
        Instruction::BitCast,
        ConstantVector::get(map_to_vector(elements, [](Reg each) { return cast<Constant>(each); })),
        word, GetInsertBlock()->getDataLayout());
  if (getStorageBits(type) == 8)
    return CreateTrunc(packBytes(elements), word);

  auto low = offsetsInWords.lookup(elements[0]), high = offsetsInWords.lookup(elements[1]);
  if (low.first && high.first) {
    if (low.first == high.first && low.second == 0 && high.second == 1)
      return low.first;
    unsigned selector = 0x5410 + 0x22 * low.second + 0x2200 * high.second;
    return CreateIntrinsic(Intrinsic::nvvm_prmt, {}, {low.first, high.first, getInt32(selector)});
  }
  if (isa<TruncInst>(elements[0]) && isa<TruncInst>(elements[1])) {
    auto [lowWord, lowBytes] = selectHalf(cast<TruncInst>(elements[0])->getOperand(0));
    auto [highWord, highBytes] = selectHalf(cast<TruncInst>(elements[1])->getOperand(0));
    return CreateIntrinsic(Intrinsic::nvvm_prmt, {},
                           {lowWord, highWord, getInt32(lowBytes | (highBytes | 0x44) << 8)});
  }
  auto createPair = [&](Reg first, Reg second) {
    Reg pair = PoisonValue::get(FixedVectorType::get(first->getType(), 2));
    return CreateInsertElement(CreateInsertElement(pair, first, uint64_t(0)), second, 1);
  };
  auto getTruncatedSource = [](Reg element) {
    auto *narrowing = dyn_cast<FPTruncInst>(element);
    return narrowing && narrowing->getSrcTy()->isFloatTy() ? narrowing->getOperand(0) : nullptr;
  };
  if (getTruncatedSource(elements[0]) && getTruncatedSource(elements[1]))
    return CreateBitCast(
        CreateIntrinsic(type->isHalfTy() ? Intrinsic::nvvm_ff2f16x2_rn
                                         : Intrinsic::nvvm_ff2bf16x2_rn,
                        {}, {getTruncatedSource(elements[1]), getTruncatedSource(elements[0])}),
        word);
  return CreateBitCast(createPair(elements[0], elements[1]), word);
}

Regs Builder::pack(ArrayRef<Reg> elements) {
  Regs words;
  unsigned bits = getStorageBits(elements[0]->getType());
  for (size_t index = 0, perWord = std::max(32 / bits, 1u); index < elements.size();
       index += perWord) {
    Reg word = packWord(elements.drop_front(index).take_front(perWord));
    if (bits == 64)
      words.append(
          {CreateTrunc(word, getInt32Ty()), CreateTrunc(CreateLShr(word, 32), getInt32Ty())});
    else
      words.push_back(word);
  }
  return words;
}

Regs Builder::unpack(ArrayRef<Reg> words, Type *element, unsigned count) {
  Regs elements;
  unsigned bits = getStorageBits(element), perWord = std::max(32 / bits, 1u);
  Type *integer = getIntNTy(bits);
  for (unsigned index = 0; index < count; ++index) {
    Reg word = words[bits == 64 ? 2 * index : index / perWord], value = word;
    if (bits == 64) {
      value = CreateZExt(word, integer);
      value = CreateOr(value, CreateShl(CreateZExt(words[2 * index + 1], integer), 32));
    } else if (word->getType() != integer) {
      value = CreateTrunc(CreateLShr(word, uint64_t(index % perWord) * bits), integer);
    }
    value = element->isIntegerTy(1) ? CreateIsNotNull(value) : CreateBitCast(value, element);
    if (bits < 32 && word->getType()->isIntegerTy(32) && !isa<Constant>(value))
      offsetsInWords[value] = {word, index % perWord};
    elements.push_back(value);
  }
  return elements;
}

Reg Builder::widen(Reg value, Type *to) {
  // A bf16 is the top of an f32, so either half of a word takes one instruction.
  auto [word, half] = offsetsInWords.lookup(value);
  if (!word || !value->getType()->isBFloatTy() || !to->isFloatTy())
    return CreateFPExt(value, to);
  return CreateBitCast(half ? CreateAnd(word, 0xffff0000) : CreateShl(word, 16), to);
}

Reg Builder::toFP8(Reg f32, FP8 format, bool towardZero) {
  if (target.hasFP8 && !towardZero) {
    Reg byte = CreateTrunc(convertPair(f32, f32, format), getInt8Ty());
    narrowedFrom[byte] = {f32, format};
    return byte;
  }
  int mantissa = format == FP8::E4M3 ? 3 : 2, bias = format == FP8::E4M3 ? 7 : 15,
      dropped = 23 - mantissa;
  auto number = [&](double value) { return ConstantFP::get(getFloatTy(), value); };
  Reg magnitude = CreateMinNum(CreateUnaryIntrinsic(Intrinsic::fabs, f32),
                               number(format == FP8::E4M3 ? 448 : 57344));
  Reg bits = CreateBitCast(magnitude, getInt32Ty());
  Reg steps = CreateFMul(magnitude, number(std::ldexp(1.0, bias - 1 + mantissa)));
  if (!towardZero) {
    Reg isOdd = CreateAnd(CreateLShr(bits, dropped), 1);
    bits = CreateAdd(bits, CreateAdd(isOdd, getInt32((1 << (dropped - 1)) - 1)));
    steps = CreateUnaryIntrinsic(Intrinsic::rint, steps);
  }
  Reg normal = CreateSub(CreateLShr(bits, dropped), getInt32((127 - bias) << mantissa));
  Reg isSubnormal = CreateFCmpOLT(magnitude, number(std::ldexp(1.0, 1 - bias)));
  Reg code = CreateSelect(isSubnormal, CreateFPToUI(steps, getInt32Ty()), normal);
  Reg sign = CreateAnd(CreateLShr(CreateBitCast(f32, getInt32Ty()), 24), 0x80);
  Reg isNaN = CreateFCmpUNO(f32, f32);
  return CreateTrunc(CreateSelect(isNaN, getInt32(0x7f), CreateOr(code, sign)), getInt8Ty());
}

Regs Builder::fromFP8(ArrayRef<Reg> bytes, FP8 format) {
  Regs halves;
  Type *pairType = FixedVectorType::get(getHalfTy(), 2);
  for (size_t index = 0; index < bytes.size(); index += 2) {
    Reg low = bytes[index], high = bytes[std::min(index + 1, bytes.size() - 1)], pair = nullptr;
    if (format == FP8::E4M3 && target.hasFP8) {
      pair = CreateIntrinsic(Intrinsic::nvvm_e4m3x2_to_f16x2_rn, {}, pack({low, high}));
    } else {
      // E5M2 is the high byte of an f16. E4M3 is one with a smaller bias and one NaN.
      pair = CreateAnd(packBytes({low, low, high, high}), 0xff00ff00);
      if (format == FP8::E4M3) {
        Reg magnitude = CreateLShr(CreateAnd(pair, 0x7f007f00), 1);
        Reg isNaN = CreateAnd(CreateAdd(magnitude, getInt32(0x00800080)), 0x40004000);
        Reg signs = CreateAnd(pair, 0x80008000);
        pair = CreateOr(signs, CreateOr(magnitude, isNaN));
        pair = CreateFMul(CreateBitCast(pair, pairType), ConstantFP::get(pairType, 256));
      }
    }
    halves.append(unpack(CreateBitCast(pair, getInt32Ty()), getHalfTy(),
                         std::min<size_t>(2, bytes.size() - index)));
  }
  return halves;
}

static StringRef getFloatName(Type *type) {
  return type->isHalfTy() ? "f16" : type->isBFloatTy() ? "bf16" : type->isFloatTy() ? "f32" : "f64";
}

static Reg applyPure(Builder &builder, const Twine &instruction, Type *result,
                     ArrayRef<Reg> operands) {
  Assembly code(builder);
  std::string out = code.out(result);
  return code.emit(instruction + " " + out + ", " + Assembly::list(code.in(operands)) + ";",
                   /*isPure=*/true)[0];
}

Reg Builder::materialize(Reg value) { return applyPure(*this, "mov.b32", value->getType(), value); }

Reg Builder::narrowTowardZero(Reg value, Type *to) {
  if (value->getType()->isDoubleTy() && !to->isFloatTy())
    value = narrowTowardZero(value, getFloatTy());
  Type *bits = to->isFloatTy() ? to : getInt16Ty();
  return CreateBitCast(
      applyPure(*this, "cvt.rz." + getFloatName(to) + "." + getFloatName(value->getType()), bits,
                value),
      to);
}

Reg Builder::divide(Reg lhs, Reg rhs) {
  return CreateIntrinsic(Intrinsic::nvvm_div_full, {}, {lhs, rhs});
}

Reg Builder::divideByUniform(Reg lhs, Reg rhs) {
  // The steps of `div.full`, so that all but two are done once for each divisor.

  auto &[scale, reciprocal] = reciprocals[{rhs, GetInsertBlock()}];
  if (!scale) {
    auto number = [&](float value) { return ConstantFP::get(getFloatTy(), value); };
    Reg magnitude = CreateUnaryIntrinsic(Intrinsic::fabs, rhs);
    Reg isHuge = CreateFCmpOGT(magnitude, number(0x1p126F));
    scale = CreateSelect(
        isHuge, number(0.25F),
        CreateSelect(CreateFCmpOLT(magnitude, number(0x1p-126F)), number(0x1p24F), number(1)));
    reciprocal = CreateIntrinsic(Intrinsic::nvvm_rcp_approx_ftz_f, {}, {CreateFMul(rhs, scale)});
  }
  return CreateFMul(CreateFMul(lhs, scale), reciprocal);
}

Reg Builder::exp2(Reg value, bool flushDenormals) {
  return CreateUnaryIntrinsic(
      flushDenormals ? Intrinsic::nvvm_ex2_approx_ftz : Intrinsic::nvvm_ex2_approx, value);
}

Reg Builder::sqrt(Reg value) {
  return CreateIntrinsic(Intrinsic::nvvm_sqrt_approx_ftz_f, {}, {value});
}

Reg Builder::rsqrt(Reg value) {
  return CreateIntrinsic(Intrinsic::nvvm_rsqrt_approx_ftz_f, {}, {value});
}

// Elementwise ops.
#include "Emitter.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/InlineAsm.h"

#include <numbers>

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;
using llvm::Instruction;
namespace Intrinsic = llvm::Intrinsic;

/// An op's name without its dialect.
static StringRef getMnemonic(Operation *op) { return op->getName().stripDialect(); }

static std::optional<Instruction::BinaryOps> getBinaryOpcode(Operation *op) {
  static const llvm::StringMap<Instruction::BinaryOps> table = {
      {"addi", Instruction::Add},   {"subi", Instruction::Sub},   {"muli", Instruction::Mul},
      {"divsi", Instruction::SDiv}, {"divui", Instruction::UDiv}, {"remsi", Instruction::SRem},
      {"remui", Instruction::URem}, {"andi", Instruction::And},   {"ori", Instruction::Or},
      {"xori", Instruction::Xor},   {"shli", Instruction::Shl},   {"shrsi", Instruction::AShr},
      {"shrui", Instruction::LShr}, {"addf", Instruction::FAdd},  {"subf", Instruction::FSub},
      {"mulf", Instruction::FMul},  {"divf", Instruction::FDiv}};
  auto found = table.find(getMnemonic(op));
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

static std::optional<Instruction::CastOps> getCastOpcode(Operation *op) {
  static const llvm::StringMap<Instruction::CastOps> table = {
      {"extsi", Instruction::SExt},          {"extui", Instruction::ZExt},
      {"trunci", Instruction::Trunc},        {"extf", Instruction::FPExt},
      {"truncf", Instruction::FPTrunc},      {"sitofp", Instruction::SIToFP},
      {"uitofp", Instruction::UIToFP},       {"fptosi", Instruction::FPToSI},
      {"fptoui", Instruction::FPToUI},       {"bitcast", Instruction::BitCast},
      {"pointer_cast", Instruction::BitCast}};
  auto found = table.find(getMnemonic(op));
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

static Intrinsic::ID getIntrinsic(Operation *op) {
  static const llvm::StringMap<Intrinsic::ID> table = {
      {"maxsi", Intrinsic::smax},       {"minsi", Intrinsic::smin},
      {"maxui", Intrinsic::umax},       {"minui", Intrinsic::umin},
      {"maxnumf", Intrinsic::maxnum},   {"minnumf", Intrinsic::minnum},
      {"maximumf", Intrinsic::maximum}, {"minimumf", Intrinsic::minimum},
      {"absf", Intrinsic::fabs},        {"floor", Intrinsic::floor},
      {"ceil", Intrinsic::ceil},        {"trunc", Intrinsic::trunc},
      {"fma", Intrinsic::fma},          {"copysign", Intrinsic::copysign},
      {"ctpop", Intrinsic::ctpop}};
  return table.lookup(getMnemonic(op));
}

static Reg compare(Emitter &e, arith::CmpIOp op, ArrayRef<Reg> in) {
  using enum llvm::CmpInst::Predicate;
  constexpr llvm::CmpInst::Predicate table[] = {ICMP_EQ,  ICMP_NE,  ICMP_SLT, ICMP_SLE, ICMP_SGT,
                                                ICMP_SGE, ICMP_ULT, ICMP_ULE, ICMP_UGT, ICMP_UGE};
  return e.CreateICmp(table[static_cast<int>(op.getPredicate())], in[0], in[1]);
}

static Reg compare(Emitter &e, arith::CmpFOp op, ArrayRef<Reg> in) {
  using enum llvm::CmpInst::Predicate;
  constexpr llvm::CmpInst::Predicate table[] = {
      FCMP_FALSE, FCMP_OEQ, FCMP_OGT, FCMP_OGE, FCMP_OLT, FCMP_OLE, FCMP_ONE, FCMP_ORD,
      FCMP_UEQ,   FCMP_UGT, FCMP_UGE, FCMP_ULT, FCMP_ULE, FCMP_UNE, FCMP_UNO, FCMP_TRUE};
  return e.CreateFCmp(table[static_cast<int>(op.getPredicate())], in[0], in[1]);
}

/// The approximate instructions that Triton uses for f32; null for any other op.
static Reg approximate(Emitter &e, Operation *op, ArrayRef<Reg> in) {
  return TypeSwitch<Operation *, Reg>(op)
      .Case([&](arith::DivFOp quotient) {
        Operation *divisor = quotient.getRhs().getDefiningOp();
        if (isa_and_nonnull<ConvertLayoutOp>(divisor))
          divisor = divisor->getOperand(0).getDefiningOp();
        bool isUniform = isa_and_nonnull<tile::SplatOp, tile::BroadcastOp>(divisor);
        return isUniform ? e.divideByUniform(in[0], in[1]) : e.divide(in[0], in[1]);
      })
      .Case([&](math::Exp2Op) { return e.exp2(in[0], /*flushDenormals=*/true); })
      .Case([&](math::ExpOp) {
        return e.exp2(
            e.CreateFMul(in[0], llvm::ConstantFP::get(e.getFloatTy(), std::numbers::log2e)), false);
      })
      .Case([&](math::SqrtOp) { return e.sqrt(in[0]); })
      .Case([&](math::RsqrtOp) { return e.rsqrt(in[0]); })
      .Default([](Operation *) { return nullptr; });
}

static Reg multiplyHigh(Emitter &e, ArrayRef<Reg> in, bool isSigned) {
  llvm::Type *type = in[0]->getType(), *wide = type->getExtendedType();
  Reg lhs = e.CreateIntCast(in[0], wide, isSigned), rhs = e.CreateIntCast(in[1], wide, isSigned);
  Reg product = e.CreateMul(lhs, rhs);
  return e.CreateTrunc(e.CreateLShr(product, type->getIntegerBitWidth()), type);
}

/// Masked-out elements divide by zero and shift too far. To LLVM the result is poison, which would
/// spread to any sum that it enters, even multiplied by zero.
static Reg applyBinary(Emitter &e, Instruction::BinaryOps opcode, Reg lhs, Reg rhs) {
  if (opcode == Instruction::Or)
    return e.setBits(lhs, rhs);
  Reg result = e.CreateBinOp(opcode, lhs, rhs);
  bool isDefined = isa<llvm::Constant>(rhs) && !isa<llvm::PoisonValue>(result);
  bool isPartial = Instruction::isIntDivRem(opcode) || Instruction::isShift(opcode);
  return isPartial && !isDefined ? e.CreateFreeze(result) : result;
}

/// Whether `value` is a few sums or differences of numbers of up to 16 bits.
static bool isSmall(Value value, unsigned depth = 5) {
  Operation *op = depth ? value.getDefiningOp() : nullptr;
  if (APInt number; op && matchPattern(op, m_ConstantInt(&number)))
    return number.isIntN(16);
  if (isa_and_nonnull<arith::AndIOp>(op))
    return matchPattern(op->getOperand(1), m_Constant()) && isSmall(op->getOperand(1));
  if (isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(op))
    return tile::getBitWidth(op->getOperand(0).getType()) <= 16;
  return op && (isView(op) || isa<arith::AddIOp, arith::SubIOp, ConvertLayoutOp>(op)) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isSmall(operand, depth - 1); });
}

/// An integer as a 16-bit float, rounded once. Converting through f32 avoids a slow unit, and is
/// exact for all that an f16 does not make infinite. Before sm_90, a bf16 must go through f64.
static Reg convertTo16BitFloat(Emitter &e, Operation *op, Reg value, llvm::Type *to) {
  auto opcode = isa<arith::SIToFPOp>(op) ? Instruction::SIToFP : Instruction::UIToFP;
  unsigned bits = value->getType()->getIntegerBitWidth();
  if (bits == 32 && (to->isHalfTy() || isSmall(op->getOperand(0))))
    return e.CreateFPTrunc(e.CreateCast(opcode, value, e.getFloatTy()), to);
  if (bits < 32 || to->isHalfTy() || e.target.hasBFloat16Ops)
    return e.CreateCast(opcode, value, to);
  if (bits == 64) {
    // Round to odd: the bits that an f64 would drop set the lowest bit that it keeps.
    constexpr uint64_t dropped = 0x7ff;
    Reg kept = e.CreateAnd(
        e.CreateOr(value, e.CreateAdd(e.CreateAnd(value, dropped), e.getInt64(dropped))), ~dropped);
    Reg size = opcode == Instruction::SIToFP
                   ? e.CreateBinaryIntrinsic(Intrinsic::abs, value, e.getFalse())
                   : value;
    value = e.createSelect(e.CreateIsNull(e.CreateLShr(size, 53)), value, kept);
  }
  return e.CreateFPTrunc(e.CreateCast(opcode, value, e.getDoubleTy()), to);
}

/// The exact remainder. LLVM's `frem` computes `x - trunc(x / y) * y`, which rounds twice.
static Reg createRemainder(Emitter &e, Reg dividend, Reg divisor) {
  llvm::Type *type = dividend->getType();
  if (type->isDoubleTy())
    return e.callExternal("__nv_fmod", type, {dividend, divisor});
  Regs operands = {e.CreateFPExt(dividend, e.getFloatTy()), e.CreateFPExt(divisor, e.getFloatTy())};
  return e.CreateFPTrunc(e.callExternal("__nv_fmodf", e.getFloatTy(), operands), type);
}

/// One element of result `index`; null for an op that is not known.
static Reg compute(Emitter &e, Operation *op, unsigned index, llvm::Type *type, ArrayRef<Reg> in) {
  if (Reg fast = type->isFloatTy() ? approximate(e, op, in) : nullptr)
    return fast;
  if (auto binary = getBinaryOpcode(op))
    return applyBinary(e, *binary, in[0], in[1]);
  if (isa<arith::ExtFOp>(op))
    return e.widen(in[0], type);
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op) && type->is16bitFPTy())
    return convertTo16BitFloat(e, op, in[0], type);
  if (auto conversion = getCastOpcode(op))
    return e.CreateCast(*conversion, in[0], type);
  if (Intrinsic::ID id = getIntrinsic(op))
    return e.CreateIntrinsic(id, type, in);
  return TypeSwitch<Operation *, Reg>(op)
      .Case<arith::CmpIOp, arith::CmpFOp>([&](auto typed) { return compare(e, typed, in); })
      .Case([&](arith::SelectOp) { return e.createSelect(in[0], in[1], in[2]); })
      .Case([&](arith::RemFOp) { return createRemainder(e, in[0], in[1]); })
      .Case([&](arith::NegFOp) { return e.CreateFNeg(in[0]); })
      .Case([&](math::AbsIOp) {
        return e.CreateBinaryIntrinsic(Intrinsic::abs, in[0], e.getFalse());
      })
      .Case<arith::MulUIExtendedOp, arith::MulSIExtendedOp>([&](auto) {
        return index ? multiplyHigh(e, in, isa<arith::MulSIExtendedOp>(op))
                     : e.CreateMul(in[0], in[1]);
      })
      .Case([&](tile::OffsetOp offset) {
        Reg bytes = e.getInt64(getElementBytes(tile::getPointeeType(offset.getType())));
        return e.createAdd(in[0], e.CreateMul(e.CreateSExt(in[1], type), bytes));
      })
      .Case([&](tile::LibdeviceOp call) { return e.callExternal(call.getSymbol(), type, in); })
      .Default([&](Operation *) -> Reg {
        if (!isa<math::MathDialect>(op->getDialect()) || !(type->isFloatTy() || type->isDoubleTy()))
          return nullptr;
        StringRef name = isa<math::PowFOp>(op) ? "pow" : getMnemonic(op);
        return e.callExternal(("__nv_" + name + (type->isFloatTy() ? "f" : "")).str(), type, in);
      });
}

bool Emitter::emitElementwise(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>())
    return false;
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value value) { return values.lookup(value); });
  // Rounding two elements at once is several times faster than rounding each.
  if (isa<arith::ExtFOp>(op) && isa<llvm::FPTruncInst>(operands[0][0]))
    operands[0] = unpack(pack(operands[0]), operands[0][0]->getType(), operands[0].size());
  for (OpResult result : op->getResults()) {
    llvm::Type *type = convertType(result.getType());
    Layout layout = getLayoutOf(result.getType());
    SmallVector<uint32_t> coordinates = layout.getRegisterCoordinates();
    // 16-bit elements are computed in pairs.
    bool isBitwise = isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::BitcastOp>(op);
    bool isPaired =
        type->getScalarSizeInBits() == 16 && coordinates.size() > 1 &&
        (isBitwise ||
         isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp, math::FmaOp>(op));
    llvm::Type *unit = !isPaired   ? type
                       : isBitwise ? getInt32Ty()
                                   : static_cast<llvm::Type *>(llvm::FixedVectorType::get(type, 2));
    unsigned pairBit = isPaired ? layout.getRegisterIndex(layout.getPackingOrder()(1)) : 0;
    Regs out(coordinates.size());
    for (size_t index = 0; index < coordinates.size(); ++index) {
      if (index & pairBit)
        continue;
      Regs in;
      for (ArrayRef<Reg> operand : operands)
        in.push_back(isPaired
                         ? CreateBitCast(pack({operand[index], operand[index | pairBit]})[0], unit)
                         : operand[index % operand.size()]);
      Reg value = layout.shape.contains(coordinates[index])
                      ? compute(*this, op, result.getResultNumber(), unit, in)
                      : llvm::Constant::getNullValue(unit);
      if (!value)
        return false;
      Regs elements = isPaired ? unpack(CreateBitCast(value, getInt32Ty()), type, 2) : Regs{value};
      out[index] = elements.front();
      out[index | pairBit] = elements.back();
    }
    bind(result, out);
  }
  return true;
}

void Emitter::emit(arith::ConstantOp op) {
  Attribute value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<Attribute>();
  if (!isa<IntegerAttr, FloatAttr>(value))
    return fail(op, "must be the same everywhere");
  APInt bits = isa<IntegerAttr>(value) ? cast<IntegerAttr>(value).getValue()
                                       : cast<FloatAttr>(value).getValue().bitcastToAPInt();
  bind(op, Regs(getLayoutOf(op.getType()).getNumRegisters(),
                CreateBitCast(getInt(bits), convertType(op.getType()))));
}

static std::optional<ptx::FP8> getFP8Format(Type type) {
  if (!type.isFloat(8))
    return std::nullopt;
  return isa<Float8E4M3FNType>(type) ? ptx::FP8::E4M3 : ptx::FP8::E5M2;
}

void Emitter::emit(tile::FloatCastOp op) {
  Regs elements = values.lookup(op.getSource());
  if (std::optional<ptx::FP8> from = getFP8Format(getElementType(op.getSource())))
    elements = fromFP8(elements, *from);
  std::optional<ptx::FP8> to = getFP8Format(getElementType(op));
  llvm::Type *type = convertType(op.getType());
  for (Reg &element : elements) {
    if (element->getType() != type && element->getType()->is16bitFPTy())
      element = widen(element, getFloatTy());
    if (to)
      element = toFP8(CreateFPTrunc(element, getFloatTy()), *to, op.getTowardZero());
    else if (op.getTowardZero() &&
             type->getPrimitiveSizeInBits() < element->getType()->getPrimitiveSizeInBits())
      element = narrowTowardZero(element, type);
    else
      element = CreateFPCast(element, type);
  }
  bind(op, elements);
}

void Emitter::emit(tile::InlinePtxOp op) {
  // Elements narrower than 32 bits share registers.
  unsigned count = op.getPack();
  auto toOperands = [&](Regs elements) {
    elements.resize(count, llvm::Constant::getNullValue(elements[0]->getType()));
    return llvm::is_contained({8u, 16u}, elements[0]->getType()->getScalarSizeInBits())
               ? pack(elements)
               : elements;
  };
  SmallVector<Tile> results =
      llvm::map_to_vector(op.getResultTypes(), [&](Type type) { return createPoisonTile(type); });
  SmallVector<llvm::Type *> outputs;
  SmallVector<unsigned> sizes;
  for (const Tile &result : results) {
    Regs sample = toOperands({llvm::Constant::getNullValue(result.registers[0]->getType())});
    sizes.push_back(sample.size());
    outputs.append(sample.size(), sample[0]->getType());
  }
  auto widenBytes = [&](llvm::Type *type) { return type->isIntegerTy(8) ? getInt16Ty() : type; };
  auto wideOutputs = llvm::map_to_vector(outputs, widenBytes);
  llvm::Type *returned =
      outputs.size() == 1 ? wideOutputs[0] : llvm::StructType::get(Context, wideOutputs);

  size_t total = results.front().registers.size();
  for (size_t first = 0; first < total; first += count) {
    Regs inputs;
    for (Value source : op.getSources())
      for (Reg input :
           toOperands(Regs(ArrayRef(values[source]).drop_front(first).take_front(count))))
        inputs.push_back(CreateZExtOrBitCast(input, widenBytes(input->getType())));
    auto *type = llvm::FunctionType::get(
        returned, llvm::map_to_vector(inputs, [](Reg in) { return in->getType(); }), false);
    if (llvm::Error error = llvm::InlineAsm::verify(type, op.getConstraints()))
      return fail(op,
                  "has constraints that do not match its operands: " + toString(std::move(error)));
    Reg call = CreateCall(
        llvm::InlineAsm::get(type, op.getText(), op.getConstraints(), !op.getPure()), inputs);

    unsigned next = 0;
    for (auto [result, size] : llvm::zip(results, sizes)) {
      Regs words;
      for (; words.size() < size; ++next)
        words.push_back(CreateTruncOrBitCast(
            outputs.size() == 1 ? call : CreateExtractValue(call, next), outputs[next]));
      llvm::Type *element = result.registers[first]->getType();
      if (words[0]->getType() != element)
        words = unpack(words, element, count);
      llvm::copy(ArrayRef(words).take_front(total - first), result.registers.begin() + first);
    }
  }
  for (auto [value, result] : llvm::zip(op.getResults(), results))
    bind(value, result.registers);
}

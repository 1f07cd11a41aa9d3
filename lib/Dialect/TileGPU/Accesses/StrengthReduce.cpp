// Local rewrites that save at least one instruction for each element of a tile, and change no bit:
//
//   max(x * c)                 =>   max(x) * c                 for a positive c
//   sitofp(x & 15)             =>   bitcast(x & 15 | 1024.0) - 1024.0
//   extsi(indices) == label    =>   indices == trunci(label), if the label fits
//   x >> (indices % 8)         =>   x >> [0, 1, ..., 7, 0, 1, ...]
//
// Precondition: `tgpu-contract-fma` has run. See strength-reduce.mlir.
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Analysis/Combiner.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_STRENGTHREDUCE
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Whether an f32 scalar is positive and finite. Its bounds ensure that a product of two is too.
static bool guardPositive(Value value, Specializer &specializer, bool mayBeProduct = true) {
  constexpr float min = 0x1p-60F, max = 0x1p60F;
  if (APFloat number(0.0F); matchPattern(value, m_ConstantFloat(&number)))
    return number.convertToFloat() >= min && number.convertToFloat() <= max;
  if (auto splat = value.getDefiningOp<tile::SplatOp>())
    return guardPositive(splat.getSource(), specializer, mayBeProduct);
  if (auto product = value.getDefiningOp<arith::MulFOp>(); product && mayBeProduct)
    return guardPositive(product.getLhs(), specializer, false) &&
           guardPositive(product.getRhs(), specializer, false);
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || !isa<func::FuncOp>(argument.getOwner()->getParentOp()))
    return false;
  HostExpr bits =
      specializer.leaf(HostNode::Argument, argument.getArgNumber()).apply(HostNode::SignExtend, 32);
  return specializer.guardAtLeast(bits, std::bit_cast<int32_t>(min)) &&
         specializer.guardAtMost(bits, std::bit_cast<int32_t>(max));
}

/// Rounding is monotonic, so `max(x * c)` is exactly `max(x) * c` for a positive `c`. The products
/// then leave the critical path of a softmax, and overlap its exponentials.
static void scaleAfterMaximum(tile::ReduceOp op, Specializer &specializer) {
  auto product = op.getOperand(0).getDefiningOp<arith::MulFOp>();
  if (!product || !getElementType(product).isF32() ||
      !isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp>(getCommutativeOp(op)))
    return;
  for (unsigned index : {1, 0}) {
    Value factor = product->getOperand(index), maximum = op.getResult(0);
    auto splat = factor.getDefiningOp<tile::SplatOp>();
    SplatElementsAttr constant;
    if (!(splat || matchPattern(factor, m_Constant(&constant))) ||
        !guardPositive(factor, specializer))
      continue;
    TileBuilder builder = TileBuilder::after(maximum);
    Value scalar = splat ? splat.getSource()
                         : builder.create<arith::ConstantOp>(constant.getSplatValue<TypedAttr>());
    auto scaled =
        builder.create<arith::MulFOp>(maximum, builder.broadcast(scalar, getShape(maximum)));
    maximum.replaceAllUsesExcept(scaled, scaled);
    return op.setOperand(0, product->getOperand(1 - index));
  }
}

/// Converting an integer takes a slow unit. A field of a few bits can be written straight into the
/// mantissa of a 16-bit float, two at a time, and the leading one subtracted with any zero point.
static void convertField(Operation *op) {
  auto type = dyn_cast<FloatType>(getElementType(op->getResult(0)));
  Value source = op->getOperand(0), field;
  APInt mask, zeroPoint;
  auto isField = m_Op<arith::AndIOp>(matchers::m_Any(&field), m_ConstantInt(&mask));
  bool isShifted = isa<arith::SIToFPOp>(op) &&
                   matchPattern(source, m_Op<arith::SubIOp>(isField, m_ConstantInt(&zeroPoint)));
  if (!type || type.getWidth() != 16 || !isTile(source) ||
      !(isShifted || matchPattern(source, isField)))
    return;
  int64_t one = int64_t(1) << (type.getFPMantissaWidth() - 1);
  if (mask.isNegative() || mask.uge(one) ||
      (isShifted && (zeroPoint.isNegative() || zeroPoint.uge(one))))
    return;
  TileBuilder builder(op);
  Type result = op->getResult(0).getType();
  auto number = [&](int64_t value) {
    return builder.getFloatAttr(type, static_cast<double>(value));
  };
  Value bits = builder.binary<arith::AndIOp>(builder.resize(field, builder.getI16Type()),
                                             mask.getSExtValue());
  bits = builder.binary<arith::OrIOp>(bits, number(one).getValue().bitcastToAPInt().getSExtValue());
  Value bias =
      builder.create<arith::ConstantOp>(number(one + (isShifted ? zeroPoint.getSExtValue() : 0)));
  op->getResult(0).replaceAllUsesWith(
      builder.binary<arith::SubFOp>(builder.create<arith::BitcastOp>(result, bits), bias));
}

/// Narrow indices equal a wide scalar, such as a label, only if that fits their type.
static void compareNarrow(arith::CmpIOp op) {
  if (op.getPredicate() != arith::CmpIPredicate::eq &&
      op.getPredicate() != arith::CmpIPredicate::ne)
    return;
  for (unsigned index : {0, 1}) {
    auto widened = op->getOperand(index).getDefiningOp<arith::ExtSIOp>();
    auto splat = op->getOperand(1 - index).getDefiningOp<tile::SplatOp>();
    if (!widened || !splat)
      continue;
    TileBuilder builder(op);
    Value wide = splat.getSource(), narrow = builder.resize(wide, getElementType(widened.getIn()));
    Value each = builder.create<arith::CmpIOp>(op.getPredicate(), widened.getIn(),
                                               builder.broadcast(narrow, getShape(op)));
    Value fits = builder.create<arith::CmpIOp>(op.getPredicate(),
                                               builder.resize(narrow, wide.getType()), wide);
    return op.replaceAllUsesWith(op.getPredicate() == arith::CmpIPredicate::eq
                                     ? builder.createAnd(each, fits)
                                     : builder.binary<arith::OrIOp>(each, fits));
  }
}

/// The low bits of indices that count up repeat the first few indices. A thread that holds whole
/// periods then knows them as constants.
static void repeatIndices(Operation *op, Specializer &specializer) {
  constexpr int64_t maxPeriod = 32;
  Value indices = op->getOperand(0);
  APInt number;
  if (getShape(indices).size() != 1 || !getElementType(indices).isInteger(32) ||
      !matchPattern(op->getOperand(1), m_ConstantInt(&number)))
    return;
  int64_t period = number.getSExtValue() + isa<arith::AndIOp>(op), size = getShape(indices)[0];
  AxisInfoAnalysis axisInfo(specializer);
  if (period < 2 || period > maxPeriod || !llvm::isPowerOf2_64(period) ||
      !llvm::isPowerOf2_64(size) || size <= period ||
      axisInfo.getContiguity(indices, 0, period) < period ||
      (isa<arith::RemSIOp>(op) && !axisInfo.isNonNegative(indices)))
    return;
  TileBuilder builder(op);
  SmallVector<int64_t> split = {size / period, period};
  op->getResult(0).replaceAllUsesWith(
      builder.reshape(builder.broadcast(builder.iota(split, 1), split), size));
}

/// Whether `value` is the amount of a shift, or leads to one.
static bool isShiftAmount(Value value, unsigned depth = 4) {
  return depth && llvm::any_of(value.getUses(), [&](OpOperand &use) {
           Operation *user = use.getOwner();
           if (isa<arith::ShRSIOp, arith::ShRUIOp>(user))
             return use.getOperandNumber() == 1;
           return (isView(user) || isa<arith::MulIOp, arith::ShLIOp>(user)) &&
                  isShiftAmount(user->getResult(0), depth - 1);
         });
}

namespace {
struct StrengthReduce : tgpu::impl::StrengthReduceBase<StrengthReduce> {
  void runOnOperation() override {
    Specializer specializer(getOperation());
    getOperation().walk([&](Operation *op) {
      if (auto reduction = dyn_cast<tile::ReduceOp>(op))
        scaleAfterMaximum(reduction, specializer);
      else if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
        convertField(op);
      else if (auto comparison = dyn_cast<arith::CmpIOp>(op))
        compareNarrow(comparison);
      else if (isa<arith::RemSIOp, arith::AndIOp>(op) && isShiftAmount(op->getResult(0)))
        repeatIndices(op, specializer);
    });
  }
};
} // namespace

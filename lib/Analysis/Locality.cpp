#include "tegula/Analysis/Locality.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

constexpr Progression uniform = {0, INT32_MAX};

static Progression add(Progression lhs, Progression rhs) {
  int64_t step = 0;
  return llvm::AddOverflow(lhs.step, rhs.step, step)
             ? Progression()
             : Progression{step, std::min(lhs.length, rhs.length)};
}

Progression LocalityAnalysis::getProgression(const Access &access, unsigned axis) {
  std::optional<int64_t> stride = estimator.estimate(access.strides[axis]);
  return stride ? add(getProgression(access.pointer, axis, 0),
                      {*stride, access.getPaddedShape().getDimSize(axis)})
                : Progression();
}

Progression LocalityAnalysis::getProgression(Value value, unsigned axis, unsigned depth) {
  constexpr unsigned maxDepth = 48;
  if (!isTile(value) || getShape(value)[axis] == 1)
    return uniform;
  if (auto known = progressions.find({value, axis}); known != progressions.end())
    return known->second;
  Operation *op = value.getDefiningOp();
  Progression result = op && depth < maxDepth ? derive(op, axis, depth + 1) : Progression();
  return progressions[{value, axis}] = result;
}

Progression LocalityAnalysis::derive(Operation *op, unsigned axis, unsigned depth) {
  if (isa<tile::IotaOp>(op))
    return {1, uniform.length};
  if (isa<tile::SplatOp, arith::ConstantOp>(op))
    return uniform;
  if (auto expand = dyn_cast<tile::ExpandDimsOp>(op))
    return getProgression(expand.getSource(), axis - (axis > expand.getAxis()), depth);
  if (isa<tile::BroadcastOp, tile::HintOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op))
    return getProgression(op->getOperand(0), axis, depth);
  auto getIfConstant = [](Progression source) { return source.step ? Progression() : source; };
  if (isa<LoadOp>(op))
    return getIfConstant(getProgression(Access(op), axis));
  if (!op->hasTrait<OpTrait::Elementwise>() || !op->getNumOperands())
    return {};

  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return getProgression(operand, axis, depth); });
  Progression lhs = operands.front(), rhs = operands.back();
  if (isa<arith::AddIOp, tile::OffsetOp>(op))
    return add(lhs, rhs);
  if (isa<arith::SelectOp>(op))
    return rhs;
  if (isa<arith::SubIOp>(op) && rhs.step != INT64_MIN)
    return add(lhs, {-rhs.step, rhs.length});
  if (llvm::all_of(operands, [](Progression operand) { return operand.step == 0; }))
    return std::reduce(operands.begin(), operands.end(), uniform, add);

  bool isSwapped = isa<arith::MulIOp>(op) && lhs.step == 0;
  int64_t step = (isSwapped ? rhs : lhs).step;
  std::optional<int64_t> factor =
      estimator.estimate(op->getOperand(isSwapped ? 0 : op->getNumOperands() - 1));
  if (!factor || *factor <= 0 || step <= 0)
    return {};
  int64_t length = std::min(lhs.length, rhs.length);
  if (isa<arith::MulIOp>(op) && !llvm::MulOverflow(step, *factor, step))
    return {step, length};
  length = std::clamp<int64_t>(*factor / step, 1, length);
  if (isa<arith::DivSIOp, arith::DivUIOp>(op))
    return {0, length};
  return isa<arith::RemSIOp, arith::RemUIOp>(op) ? Progression{step, length} : Progression();
}

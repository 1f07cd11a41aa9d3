#include "tegula/Analysis/ScalarEstimator.h"

#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

std::optional<int64_t> ScalarEstimator::estimate(Value value, unsigned depth) {
  constexpr unsigned maxDepth = 32;
  if (depth > maxDepth || !isa<IntegerType>(getElementType(value)))
    return std::nullopt;
  if (auto known = estimates.find(value); known != estimates.end())
    return known->second;
  std::optional<int64_t> result;
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *owner = value.getParentBlock()->getParentOp();
  if (!argument)
    result = evaluate(value.getDefiningOp(), depth + 1);
  else if (isa<func::FuncOp>(owner))
    result = specializer.getHint(specializer.leaf(HostNode::Argument, argument.getArgNumber()));
  else if (auto loop = dyn_cast<scf::ForOp>(owner))
    result = estimate(value == loop.getInductionVar() ? loop.getLowerBound()
                                                      : loop.getTiedLoopInit(argument)->get(),
                      depth + 1);
  return estimates[value] = result;
}

std::optional<int64_t> ScalarEstimator::evaluate(Operation *op, unsigned depth) {
  auto getGridSize = [&](unsigned axis) {
    return specializer.getHint(specializer.leaf(HostNode::Grid, axis));
  };
  if (auto id = dyn_cast<tile::ProgramIdOp>(op))
    return (getGridSize(id.getAxis()) - 1) / 2;
  if (auto count = dyn_cast<tile::NumProgramsOp>(op))
    return getGridSize(count.getAxis());
  if (APInt number; matchPattern(op->getResult(0), m_ConstantInt(&number)))
    return number.getSExtValue();
  if (isa<tile::SplatOp, tile::BroadcastOp, tile::ExpandDimsOp>(op))
    return estimate(op->getOperand(0), depth);
  if ((!isa<arith::ArithDialect>(op->getDialect()) && !isa<tile::HintOp>(op)) ||
      !op->getNumOperands())
    return std::nullopt;
  SmallVector<APInt, 3> operands;
  for (Value operand : op->getOperands()) {
    std::optional<int64_t> number = estimate(operand, depth);
    if (!number)
      return std::nullopt;
    operands.emplace_back(64, *number, /*isSigned=*/true);
  }
  const APInt &lhs = operands.front(), &rhs = operands.back();
  APInt divisor = rhs.isZero() ? APInt(64, 1) : rhs;
  using Result = std::optional<APInt>;
  Result result =
      TypeSwitch<Operation *, Result>(op)
          .Case<tile::HintOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(
              [&](auto) { return lhs; })
          .Case([&](arith::AddIOp) { return lhs + rhs; })
          .Case([&](arith::SubIOp) { return lhs - rhs; })
          .Case([&](arith::MulIOp) { return lhs * rhs; })
          .Case<arith::DivSIOp, arith::DivUIOp>([&](auto) { return lhs.sdiv(divisor); })
          .Case<arith::RemSIOp, arith::RemUIOp>([&](auto) { return lhs.srem(divisor); })
          .Case<arith::MinSIOp, arith::MinUIOp>(
              [&](auto) { return llvm::APIntOps::smin(lhs, rhs); })
          .Case<arith::MaxSIOp, arith::MaxUIOp>(
              [&](auto) { return llvm::APIntOps::smax(lhs, rhs); })
          .Case([&](arith::ShLIOp) { return lhs.shl(rhs); })
          .Case<arith::ShRSIOp, arith::ShRUIOp>([&](auto) { return lhs.ashr(rhs); })
          .Case([&](arith::AndIOp) { return lhs & rhs; })
          .Case([&](arith::OrIOp) { return lhs | rhs; })
          .Case([&](arith::SelectOp) { return lhs.isZero() ? rhs : operands[1]; })
          .Case([&](arith::CmpIOp comparison) {
            return APInt(64, arith::applyCmpPredicate(comparison.getPredicate(), lhs, rhs));
          })
          .Default([](Operation *) { return Result(); });
  return result.transform(std::mem_fn(&APInt::getSExtValue));
}

double ScalarEstimator::estimateTripCount(scf::ForOp loop) {
  std::optional<int64_t> lower = estimate(loop.getLowerBound());
  std::optional<int64_t> upper = estimate(loop.getUpperBound());
  std::optional<int64_t> step = estimate(loop.getStep());
  if (!lower || !upper || !step || *step <= 0)
    return threshold::assumedTripCount;
  // Other programs may iterate where this one does not.
  return std::max(std::ceil((double(*upper) - double(*lower)) / double(*step)), 1.0);
}

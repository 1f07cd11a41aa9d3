// Leaves, control flow and queries. RangeTransfer.cpp has the rules for arithmetic.
#include "tegula/Analysis/IntegerRange.h"

#include "tegula/Analysis/PostOrder.h"
#include "tegula/Dialect/TileGPU/TileGPU.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tegula;

SmallVector<Value, 2> tegula::getIncomingValues(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *owner = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  unsigned index = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
  if (auto branch = dyn_cast<scf::IfOp>(owner))
    return {branch.thenYield().getOperand(index), branch.elseYield().getOperand(index)};
  if (auto loop = dyn_cast<scf::ForOp>(owner); loop && value != loop.getInductionVar()) {
    index -= argument ? 1 : 0;
    return {loop.getInitArgs()[index], loop.getYieldedValues()[index]};
  }
  auto loop = dyn_cast<scf::WhileOp>(owner);
  if (!loop)
    return {};
  if (argument && argument.getOwner() == loop.getBeforeBody())
    return {loop.getInits()[index], loop.getYieldOp().getOperand(index)};
  return {loop.getConditionOp().getArgs()[index]};
}

void IntegerRange::normalize(unsigned width) {
  constexpr size_t maxConditions = 24;
  IntegerRange full = getFull(width);
  if (assumptions.conditions.size() > maxConditions) {
    *this = full;
    return;
  }
  if (!low.isSymbolic())
    low = std::clamp(low.min, full.low.min, full.high.max);
  if (!high.isSymbolic())
    high = std::clamp(high.max, full.low.min, full.high.max);
}

static unsigned getWidth(Value value) { return tile::getBitWidth(value.getType()); }
static bool isInteger(Value value) { return tgpu::getElementType(value).isInteger(); }

/// The loop of which `value` is the induction variable, or null.
static scf::ForOp getCountingLoop(Value value) {
  auto loop = scf::getForInductionVarOwner(value);
  return loop && value == loop.getInductionVar() && !loop.getUnsignedCmp() ? loop : nullptr;
}

/// Whether `value` is a loop's argument that its previous iteration can supply.
static bool isLoopCarried(Value value) {
  return isa<BlockArgument>(value) && getIncomingValues(value).size() == 2;
}

namespace {
/// A loop-carried value that is always one of `seeds` plus some number of `steps`.
struct Recurrence {
  struct Step {
    Value amount;
    bool isSubtracted;
  };
  static std::optional<Recurrence> match(Value carried);
  IntegerRange getRange(unsigned width, const DenseMap<Value, IntegerRange> &ranges) const;

  SmallVector<Value> seeds;
  SmallVector<Step> steps;
  /// The loop, if each step runs at most once for each value of its induction variable.
  scf::ForOp countingLoop;
  bool mayWrap = false;
};
} // namespace

/// The operands that a step of a recurrence or a choice between values forwards.
static SmallVector<Value, 2> getRecurrenceOperands(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, tile::HintOp>(op))
    return op->getOperands();
  if (isa_and_nonnull<arith::SelectOp>(op))
    return op->getOperands().drop_front();
  return getIncomingValues(value);
}

/// The values in `carried`'s loop that lie on a cycle through it; none if there are too many.
static SetVector<Value> findCycle(Value carried) {
  constexpr size_t maxValues = 64;
  Operation *loop = carried.getParentBlock()->getParentOp();
  SetVector<Value> sources, cycle;
  sources.insert(carried);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (sources.size() > maxValues)
      return {};
    for (Value operand : getRecurrenceOperands(sources[next]))
      if (loop->isAncestor(operand.getParentBlock()->getParentOp()))
        sources.insert(operand);
  }
  cycle.insert(carried);
  for (size_t previousSize = 0; std::exchange(previousSize, cycle.size()) != cycle.size();)
    for (Value source : llvm::reverse(sources))
      if (llvm::any_of(getRecurrenceOperands(source),
                       [&](Value operand) { return cycle.contains(operand); }))
        cycle.insert(source);
  return cycle;
}

std::optional<Recurrence> Recurrence::match(Value carried) {
  SetVector<Value> cycle = findCycle(carried);
  Recurrence recurrence;
  if (auto loop = dyn_cast<scf::ForOp>(carried.getParentBlock()->getParentOp()))
    recurrence.countingLoop = getCountingLoop(loop.getInductionVar());
  for (Value value : cycle) {
    SmallVector<Value, 2> inputs = getRecurrenceOperands(value);
    llvm::erase_if(inputs, [&](Value input) { return cycle.contains(input); });
    if (value != carried && isLoopCarried(value))
      recurrence.countingLoop = nullptr;
    Operation *op = value.getDefiningOp();
    if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
      recurrence.seeds.append(inputs);
      continue;
    }
    bool isSubtraction = isa<arith::SubIOp>(op);
    if (inputs.empty() || (isSubtraction && inputs[0] != op->getOperand(1)))
      return std::nullopt;
    recurrence.steps.push_back({inputs[0], isSubtraction});
    recurrence.mayWrap |= !hasNoSignedWrap(op);
  }
  return recurrence.seeds.empty() ? std::nullopt : std::optional(recurrence);
}

static IntegerRange computeUnion(ArrayRef<Value> values,
                                 const DenseMap<Value, IntegerRange> &ranges) {
  IntegerRange result = ranges.at(values.front());
  for (Value value : values.drop_front()) {
    const IntegerRange &other = ranges.at(value);
    result.low = result.low.getMinimum(other.low);
    result.high = result.high.getMaximum(other.high);
    result.assumptions.merge(other.assumptions);
  }
  return result;
}

/// An upper bound on the number of iterations, up to 2^32.
static std::optional<SymbolicInt> boundTripCount(scf::ForOp loop, Assumptions &assumptions,
                                                 const DenseMap<Value, IntegerRange> &ranges) {
  IntegerRange lower = ranges.at(loop.getLowerBound()), upper = ranges.at(loop.getUpperBound());
  IntegerRange step = ranges.at(loop.getStep());
  for (const IntegerRange *bound : {&lower, &upper, &step})
    assumptions.merge(bound->assumptions);
  Int128 minStep = std::max<Int128>(step.low.min, 1);
  SymbolicInt count = ((upper.high - lower.low + (minStep - 1)) / minStep).getMaximum(0);
  return assumptions.assumeAtMost(count, Int128(1) << 32) ? std::optional(count) : std::nullopt;
}

IntegerRange Recurrence::getRange(unsigned width,
                                  const DenseMap<Value, IntegerRange> &ranges) const {
  IntegerRange full = IntegerRange::getFull(width), result = computeUnion(seeds, ranges);
  Assumptions &assumptions = result.assumptions;
  // The maximum decrease and increase in one iteration.
  SymbolicInt decrease, increase;
  for (auto [amount, isSubtracted] : steps) {
    IntegerRange range = ranges.at(amount);
    assumptions.merge(range.assumptions);
    if (!assumptions.assumeAtLeast(range.low, 0))
      (isSubtracted ? increase : decrease) =
          (isSubtracted ? increase : decrease) - range.low.getMinimum(0);
    (isSubtracted ? decrease : increase) =
        (isSubtracted ? decrease : increase) + range.high.getMaximum(0);
  }
  std::optional<SymbolicInt> tripCount = countingLoop && !steps.empty()
                                             ? boundTripCount(countingLoop, assumptions, ranges)
                                             : std::nullopt;
  SymbolicInt beyondType = Int128(1) << 65;
  if (decrease.max > 0)
    result.low = result.low - (tripCount ? decrease * *tripCount : beyondType);
  if (increase.max > 0)
    result.high = result.high + (tripCount ? increase * *tripCount : beyondType);
  if (!mayWrap || (assumptions.assumeAtLeast(result.low, full.low.min) &&
                   assumptions.assumeAtMost(result.high, full.high.max)))
    return result;
  full.assumptions.violated = assumptions.violated;
  return full;
}

static SmallVector<Value> getDependencies(Value value) {
  if (scf::ForOp loop = getCountingLoop(value))
    return {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()};
  if (isLoopCarried(value)) {
    std::optional<Recurrence> recurrence = Recurrence::match(value);
    if (!recurrence)
      return {};
    SmallVector<Value> inputs = recurrence->seeds;
    for (const Recurrence::Step &step : recurrence->steps)
      inputs.push_back(step.amount);
    if (recurrence->countingLoop)
      inputs.append(getDependencies(recurrence->countingLoop.getInductionVar()));
    return inputs;
  }
  if (auto loop = value.getDefiningOp<scf::ForOp>())
    return {loop.getRegionIterArg(cast<OpResult>(value).getResultNumber())};
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() > 0)
    return SmallVector<Value>(getIncomingValues(value));
  if (op->getNumResults() != 1 || !isMemoryEffectFree(op) ||
      !llvm::all_of(op->getOperands(), isInteger))
    return {};
  return op->getOperands().drop_front(isa<arith::SelectOp>(op));
}

static IntegerRange getInductionRange(scf::ForOp loop,
                                      const DenseMap<Value, IntegerRange> &ranges) {
  IntegerRange result = ranges.at(loop.getLowerBound()), upper = ranges.at(loop.getUpperBound());
  SymbolicInt last = upper.high - 1;
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  if (step > 0 && last.isConstant() && result.isPoint() && result.low.isConstant())
    last = result.low + (last - result.low) / *step * *step;
  result.high = last;
  result.assumptions.merge(upper.assumptions);
  return result;
}

SymbolicInt IntegerRangeAnalysis::getLeaf(HostNode::Kind kind, unsigned index, Int128 min,
                                          Int128 max) const {
  HostExpr symbol = specializer.leaf(kind, index);
  return {symbol, specializer.getHint(symbol), min, max};
}

IntegerRange IntegerRangeAnalysis::computeRange(Value value, bool usesLaunch) {
  const DenseMap<Value, IntegerRange> &ranges = usesLaunch ? launchRanges : staticRanges;
  IntegerRange full = IntegerRange::getFull(getWidth(value));
  Operation *op = value.getDefiningOp();
  auto getGridSize = [&](unsigned axis) -> IntegerRange {
    SymbolicInt size = getLeaf(HostNode::Grid, axis, 1, INT32_MAX);
    return {usesLaunch ? size : 1, usesLaunch ? size : INT32_MAX};
  };
  if (APInt number; matchPattern(value, m_ConstantInt(&number)))
    return {number.getSExtValue(), number.getSExtValue()};
  if (isa_and_nonnull<tile::IotaOp>(op))
    return {0, tile::getSize(value.getType()) - 1};
  if (auto id = dyn_cast_or_null<tile::ProgramIdOp>(op))
    return {0, getGridSize(id.getAxis()).high - 1};
  if (auto programs = dyn_cast_or_null<tile::NumProgramsOp>(op))
    return getGridSize(programs.getAxis());
  if (!op && isa<func::FuncOp>(value.getParentBlock()->getParentOp())) {
    if (!usesLaunch || getWidth(value) == 1 || tgpu::isTile(value))
      return full;
    SymbolicInt argument = getLeaf(HostNode::Argument, cast<BlockArgument>(value).getArgNumber(),
                                   full.low.min, full.high.max);
    return {argument, argument};
  }
  SmallVector<Value> inputs = getDependencies(value);
  if (inputs.empty())
    return full;
  if (op && op->getNumRegions() == 0)
    return inferRange(op, llvm::map_to_vector<2>(inputs, [&](Value in) { return ranges.at(in); }));
  scf::ForOp loop = getCountingLoop(value);
  std::optional<Recurrence> recurrence =
      isLoopCarried(value) ? Recurrence::match(value) : std::nullopt;
  IntegerRange range = loop         ? getInductionRange(loop, ranges)
                       : recurrence ? recurrence->getRange(getWidth(value), ranges)
                                    : computeUnion(inputs, ranges);
  range.normalize(getWidth(value));
  return range;
}

IntegerRange IntegerRangeAnalysis::getRange(Value value, bool usesLaunch) {
  return computeInPostOrder(
      value, usesLaunch ? launchRanges : staticRanges, getDependencies,
      [](Value each) { return IntegerRange::getFull(getWidth(each)); },
      [&](Value each) { return computeRange(each, usesLaunch); });
}

bool IntegerRangeAnalysis::guard(const Assumptions &assumptions) {
  return llvm::all_of(assumptions.conditions, [&](const Condition &condition) {
    std::pair<Attribute, int> key(condition.symbol.attribute, condition.isUpper);
    auto known = tightestGuards.find(key);
    if (known != tightestGuards.end() && known->second.implies(condition))
      return true;
    if (!specializer.guard(condition.getHostExpr()))
      return false;
    tightestGuards.insert_or_assign(key, condition);
    return true;
  });
}

bool IntegerRangeAnalysis::guardWithin(Value value, int64_t min, int64_t max) {
  IntegerRange known = getStaticRange(value);
  bool needsLow = known.low.min<min, needsHigh = known.high.max> max;
  if (!needsLow && !needsHigh)
    return true;
  IntegerRange range = getLaunchRange(value);
  if ((!needsLow || range.assumptions.assumeAtLeast(range.low, min)) &&
      (!needsHigh || range.assumptions.assumeAtMost(range.high, max)))
    return guard(range.assumptions);
  // Keeps this variant from serving the launches that would get better code.
  if (range.assumptions.violated)
    specializer.guard(range.assumptions.violated->getHostExpr());
  return false;
}

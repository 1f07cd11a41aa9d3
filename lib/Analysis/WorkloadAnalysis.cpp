#include "tegula/Analysis/WorkloadAnalysis.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/Combiner.h"
#include "tegula/Analysis/Locality.h"
#include "tegula/Analysis/Mma.h"
#include "tegula/Analysis/ReductionLoop.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static unsigned getPaddedSize(Value value) { return getPaddedShape(value).getMask() + 1; }

/// The SASS instructions, and the special function operations among them, for one element.
static std::pair<double, double> countInstructions(Operation *op) {
  if (isView(op) || isa<arith::ConstantOp, arith::BitcastOp, arith::TruncIOp, arith::NegFOp,
                        math::AbsFOp, tile::SplatOp, tile::UnsplatOp, tile::HintOp>(op))
    return {0, 0};
  Value result = op->getResult(0);
  double words = getElementBytes(result) == 8 ? 2 : 1;
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op)) {
    APInt divisor;
    if (!matchPattern(op->getOperand(1), m_ConstantInt(&divisor)))
      return {12 * words * words, 1};
    return {(divisor.isPowerOf2() ? 2 : 5) * words, 0};
  }
  if (isa<arith::DivFOp, math::ExpOp, math::Exp2Op, math::SqrtOp, math::RsqrtOp>(op))
    return {words > 1 ? 40 : 2, 1};
  if (isa<arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(op))
    return {1, 0.5};
  if (isa<arith::TruncFOp>(op))
    return {0.5, 0};
  if (isa<tile::LibdeviceOp, arith::RemFOp, math::LogOp, math::Log2Op, math::SinOp, math::CosOp,
          math::ErfOp>(op))
    return {20 * words, 1};
  return {words, 0};
}

scf::ForOp tgpu::findSplitLoop(func::FuncOp kernel) {
  scf::ForOp found;
  if (canUseClusters(kernel))
    kernel.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
      bool isLegal = attribute::chunkCount.get(loop)
                         ? checkSplitContext(loop).empty()
                         : !(setting::fixedOrder.get(loop) && hasFloatSum(loop)) &&
                               checkSplitLegality(loop).empty();
      found = isLegal ? loop : nullptr;
      return isLegal ? WalkResult::interrupt() : WalkResult::skip();
    });
  return found;
}

namespace {
class WorkloadBuilder {
public:
  explicit WorkloadBuilder(func::FuncOp kernel)
      : kernel(kernel), specializer(kernel), estimator(kernel), locality(estimator),
        aliasAnalysis(kernel), splitLoop(findSplitLoop(kernel)) {}
  Workload build();

private:
  /// Where an op executes.
  struct Context {
    unsigned regionIndex;
    double count;
  };
  /// How many loads wait for each other before a value is ready.
  struct Depth {
    unsigned all = 0, ifPipelined = 0;
    bool dependsOnDot = false;
    void merge(Depth other) {
      *this = {std::max(all, other.all), std::max(ifPipelined, other.ifPipelined),
               dependsOnDot || other.dependsOnDot};
    }
  };
  /// The bytes that each region of one program accesses in one array.
  struct Traffic {
    llvm::SmallMapVector<unsigned, double, 2> bytesByRegion;
    unsigned gridAxes = 0;
    bool feedsDot = false;
  };

  void visit(Block &block, Context context, Depth &barrier);
  void visitLoop(Operation *loop, Context context);
  void addArithmetic(Operation *op, unsigned size, Context context);
  double countRepeats(Operation *op);
  bool addAccess(Operation *op, Context context, bool dependsOnDot);
  void addReduction(Operation *op, Context context);
  void addDot(Operation *op, Context context);
  unsigned propagateGridAxes(Operation *op);
  void addTraffic();
  void addSplitFactors();
  int64_t getHint(HostNode::Kind kind, int64_t index = 0) const {
    return specializer.getHint(specializer.leaf(kind, index));
  }

  func::FuncOp kernel;
  Specializer specializer;
  ScalarEstimator estimator;
  LocalityAnalysis locality;
  AliasAnalysis aliasAnalysis;
  scf::ForOp splitLoop;
  Workload workload;
  DenseMap<Value, Depth> depths;
  /// A bit for each axis of the grid along which a value varies.
  DenseMap<Value, unsigned> gridAxes;
  /// By the index of the pointer argument, or -1 if unknown, and whether the access is a load.
  std::map<std::pair<int, bool>, Traffic> traffic;
  /// Of the largest access so far, counted from the last axis.
  unsigned contiguousAxis = 0, maxAccessSize = 0;
};
} // namespace

void WorkloadBuilder::addArithmetic(Operation *op, unsigned size, Context context) {
  auto &arithmetic = workload.regions[context.regionIndex].arithmetic;
  auto found = std::ranges::find(arithmetic, size, &Workload::Arithmetic::size);
  if (found == arithmetic.end())
    found = arithmetic.insert(found, {size});
  auto [instructions, specialFunctions] = countInstructions(op);
  found->instructions += context.count * instructions;
  found->specialFunctions += context.count * specialFunctions;
}

/// How many adjacent elements share one execution of an op on indices.
double WorkloadBuilder::countRepeats(Operation *op) {
  constexpr int64_t typicalVectorSize = 4;
  Value result = op->getResult(0);
  int64_t count = 1;
  for (auto [axis, size] : llvm::enumerate(getShape(result)))
    if (Progression progression = locality.getProgression(result, axis);
        progression.step == 0 || isa<arith::RemSIOp, arith::RemUIOp>(op))
      count = std::max(count, std::min({progression.length, size, typicalVectorSize}));
  return double(count);
}

/// Returns whether the access can be pipelined.
bool WorkloadBuilder::addAccess(Operation *op, Context context, bool dependsOnDot) {
  Access access(op);
  PaddedShape shape = access.getPaddedShape();
  Workload::Access summary{.count = context.count,
                           .size = shape.getMask() + 1,
                           .elementBytes = access.getElementBytes(),
                           .vectorSize = access.vectorSize,
                           .contiguousBytes = access.vectorSize * access.getElementBytes(),
                           .isLoad = isa<LoadOp>(op),
                           .hasTileOfAddresses = isTile(access.pointer)};
  for (auto [axis, upper] : llvm::enumerate(access.upper)) {
    double size = shape.getDimSize(axis);
    double active = std::clamp<double>(estimator.estimate(upper).value_or(size), 1, size);
    summary.activeFraction *= active / size;
    auto [step, length] = locality.getProgression(access, axis);
    if (step == 0)
      summary.activeFraction /= std::min(double(length), active);
    else if (axis == access.axis && step == 1)
      summary.contiguousBytes =
          std::max(summary.contiguousBytes,
                   static_cast<unsigned>(std::min(double(length), active)) * summary.elementBytes);
  }
  if (summary.size > maxAccessSize)
    std::tie(maxAccessSize, contiguousAxis) =
        std::pair(summary.size, shape.getRank() - 1 - access.axis);
  if (summary.isLoad && shape.getRank()) {
    summary.feedsDot = feedsOnlyDots(op->getResult(0));
    summary.isUsedInNestedLoop = op->isUsedOutsideOfBlock(op->getBlock());
    summary.canPipeline = isa<scf::ForOp>(op->getParentOp()) && !dependsOnDot &&
                          !access.isVolatile() && !access.hasPartialHead &&
                          access.vectorSize * summary.elementBytes >= 4;
  }
  Workload::Region &region = workload.regions[context.regionIndex];
  region.accesses.push_back(summary);
  AliasAnalysis::Origins origins = aliasAnalysis.getOrigins(op);
  int argument = origins && origins->size() == 1 ? static_cast<int>(origins->front()) : -1;
  Traffic &array = traffic[{argument, summary.isLoad}];
  array.gridAxes |= propagateGridAxes(op);
  array.feedsDot |= summary.feedsDot;
  array.bytesByRegion[context.regionIndex] += region.iterationCount * context.count * summary.size *
                                              summary.elementBytes * summary.activeFraction;
  return summary.canPipeline;
}

void WorkloadBuilder::addReduction(Operation *op, Context context) {
  PaddedShape shape = getPaddedShape(op->getOperand(0));
  unsigned axis = getCombinedAxis(op), size = shape.getMask() + 1;
  // A scan combines each element about twice.
  context.count *= isa<tile::ScanOp>(op) ? 2 : 1;
  for (Operation &combine : op->getRegion(0).front().without_terminator())
    addArithmetic(&combine, size, context);
  workload.regions[context.regionIndex].reductions.push_back(
      {.count = context.count * op->getNumOperands(),
       .size = size,
       .axisSize = shape.getDimSize(axis),
       .isAlongLanes =
           shape.getDimSize(axis) == size ||
           shape.getRank() - 1 - axis == (workload.getMaxDotSize() ? 0 : contiguousAxis),
       .isOrdered = hasFixedOrder(op)});
}

void WorkloadBuilder::addDot(Operation *op, Context context) {
  auto dot = dyn_cast<tile::DotOp>(op);
  DotPlan plan = dot ? planDot(dot, /*allowWgmma=*/true) : DotPlan{cast<MmaOp>(op).getKind()};
  Value lhs = op->getOperand(0);
  PaddedShape shape = getPaddedShape(op->getResult(0));
  unsigned last = shape.getRank() - 1, columns = shape.getDimSize(plan.isSwapped ? 0 : last);
  workload.regions[context.regionIndex].dots.push_back(
      {.count = context.count,
       .kind = plan.kind == MmaKind::Wgmma     ? Workload::Dot::Wgmma
               : plan.kind == MmaKind::MmaSync ? Workload::Dot::MmaSync
                                               : Workload::Dot::Fma,
       .rows = (shape.getMask() + 1) / columns,
       .columns = columns,
       .kSize = getPaddedShape(lhs).getDimSize(last),
       .elementBytes = getElementBytes(lhs),
       .isFloat8 = getElementType(lhs).isFloat(8)});
}

void WorkloadBuilder::visitLoop(Operation *loop, Context context) {
  auto counted = dyn_cast<scf::ForOp>(loop);
  const Workload::Region &parent = workload.regions[context.regionIndex];
  double entryCount = parent.iterationCount * context.count;
  workload.regions.push_back(
      {.entryCount = entryCount,
       .iterationCount = entryCount * (counted ? estimator.estimateTripCount(counted)
                                               : threshold::assumedTripCount),
       .isLoop = true,
       .isInSplitLoop = parent.isInSplitLoop || loop == splitLoop});
  Context body{static_cast<unsigned>(workload.regions.size() - 1), 1};
  Depth barrier;
  for (Region &region : loop->getRegions())
    visit(region.front(), body, barrier);
}

/// No load starts before `barrier`, which is the depth of the last reduction or store.
void WorkloadBuilder::visit(Block &block, Context context, Depth &barrier) {
  Operation *scope = isa<scf::IfOp>(block.getParentOp())
                         ? block.getParentOp()->getParentOfType<LoopLikeOpInterface>()
                         : block.getParentOp();
  for (Operation &op : block.without_terminator()) {
    propagateGridAxes(&op);
    Depth depth;
    for (Value operand : op.getOperands())
      if (!scope || scope->isAncestor(operand.getParentBlock()->getParentOp()))
        depth.merge(depths.lookup(operand));
    for (Value result : op.getResults())
      if (isTile(result) && !isView(&op) && !isa<tile::SplatOp, arith::ConstantOp>(op))
        workload.maxTileSize = std::max(workload.maxTileSize, getPaddedSize(result));

    if (isa<scf::ForOp, scf::WhileOp>(op)) {
      visitLoop(&op, context);
      const Workload::Region &region = workload.regions[context.regionIndex];
      barrier.merge({region.loadDepth, region.pipelinedLoadDepth});
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      double probability = branch.elseBlock() ? 0.5 : 1;
      barrier.merge({depth.all, depth.ifPipelined});
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          visit(nested, {context.regionIndex, context.count * probability}, barrier);
    } else if (isAccess(&op)) {
      bool canPipeline = addAccess(&op, context, depth.dependsOnDot);
      workload.maxTileSize = std::max(workload.maxTileSize, maxAccessSize);
      if (op.use_empty()) {
        barrier.merge({depth.all, depth.ifPipelined});
      } else {
        depth.merge(barrier);
        ++depth.all;
        depth.ifPipelined += !canPipeline;
      }
    } else if (isa<tile::ReduceOp, tile::ScanOp>(op)) {
      addReduction(&op, context);
      barrier.merge({depth.all, depth.ifPipelined});
    } else if (isa<tile::DotOp, MmaOp>(op)) {
      addDot(&op, context);
      barrier.merge({depth.all, depth.ifPipelined});
      depth.dependsOnDot = true;
    } else if (op.getNumResults() && !isa<TileGPUDialect>(op.getDialect())) {
      addArithmetic(&op, getPaddedSize(op.getResult(0)),
                    {context.regionIndex, context.count / countRepeats(&op)});
    }

    for (Value result : op.getResults())
      depths[result] = depth;
    Workload::Region &region = workload.regions[context.regionIndex];
    region.loadDepth = std::max(region.loadDepth, depth.all);
    region.pipelinedLoadDepth = std::max(region.pipelinedLoadDepth, depth.ifPipelined);
  }
}

unsigned WorkloadBuilder::propagateGridAxes(Operation *op) {
  auto id = dyn_cast<tile::ProgramIdOp>(op);
  unsigned axes = id ? 1 << id.getAxis() : 0;
  for (Value operand : op->getOperands())
    axes |= gridAxes.lookup(operand);
  for (Region &region : op->getRegions())
    for (Value argument : region.getArguments())
      gridAxes[argument] = axes;
  // The result of control flow may come from anything in its regions.
  for (Value result : op->getResults())
    gridAxes[result] = isa<RegionBranchOpInterface>(op) ? ~0u : axes;
  return axes;
}

void WorkloadBuilder::addTraffic() {
  double programCount = workload.gridSizeX * workload.gridSizeYZ;
  for (const auto &[key, array] : traffic) {
    auto [argument, isLoad] = key;
    auto bytes = llvm::make_second_range(array.bytesByRegion);
    double totalBytes = std::accumulate(bytes.begin(), bytes.end(), 0.0);
    double firstBytes = isLoad ? *llvm::max_element(bytes) : totalBytes;
    // Programs share what does not depend on their index, and what exceeds the array's size.
    double sharers = 1;
    for (unsigned axis : llvm::seq(3))
      sharers *= array.gridAxes & (1 << axis) ? 1 : double(getHint(HostNode::Grid, axis));
    double arrayBytes = argument < 0 ? INFINITY
                                     : double(getHint(HostNode::StorageEnd, argument)) -
                                           double(getHint(HostNode::StorageBegin, argument));
    if (arrayBytes < threshold::maxTrustedArrayBytes)
      sharers = std::max(sharers, firstBytes * programCount / std::max(arrayBytes, 1.0));
    else if (array.feedsDot)
      sharers = std::max(
          sharers, std::min(threshold::assumedOperandSharers, programCount / workload.smCount));
    workload.dramBytes += firstBytes / sharers;
    workload.rereadBytes += std::min(totalBytes - firstBytes, firstBytes) / sharers;
  }
}

void WorkloadBuilder::addSplitFactors() {
  int64_t maxFactor = std::min<int64_t>(getHint(HostNode::MaxClusterSize), portableClusterSize);
  if (Attribute chunkCount = attribute::chunkCount.get(splitLoop)) {
    if (int64_t count = specializer.getHint(HostExpr(chunkCount)); count > 1 && count <= maxFactor)
      workload.splitFactors = {static_cast<unsigned>(count)};
  } else {
    // A CTA's part of the loop must take at least as long as the reduction over the cluster.
    int64_t iterationBytes = 1;
    splitLoop.walk([&](LoadOp load) { iterationBytes += getTileBytes(load); });
    auto minLength = double(llvm::divideCeil(getClusterSumCost(splitLoop), iterationBytes));
    for (int64_t factor = 2; factor <= maxFactor; ++factor)
      if (double(factor) * minLength <= estimator.estimateTripCount(splitLoop))
        workload.splitFactors.push_back(factor);
  }
  workload.splitSumBytes = getSumBytes(splitLoop);
}

Workload WorkloadBuilder::build() {
  workload.gridSizeX = double(getHint(HostNode::Grid, 0));
  workload.gridSizeYZ = double(getHint(HostNode::Grid, 1)) * double(getHint(HostNode::Grid, 2));
  workload.smCount = getHint(HostNode::Processors);
  workload.regions.emplace_back();
  Depth barrier;
  visit(kernel.front(), {0, 1}, barrier);
  addTraffic();
  if (splitLoop)
    addSplitFactors();
  estimateLiveRegisters(kernel, workload);
  return std::move(workload);
}

Workload tgpu::analyzeWorkload(func::FuncOp kernel) { return WorkloadBuilder(kernel).build(); }

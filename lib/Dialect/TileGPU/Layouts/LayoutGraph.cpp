#include "LayoutGraph.h"

#include "tegula/Analysis/Combiner.h"
#include "tegula/Analysis/Mma.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Tma.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Layout/Reduction.h"
#include "tegula/Layout/Transfer.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static double getWeight(Operation *op) {
  double weight = 1;
  for (; op; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op) && !isTileLoop(op))
      weight *= threshold::assumedTripCount;
  return weight;
}

unsigned LayoutGraph::addNode(Operation *op, PaddedShape shape, ValueRange values) {
  for (Value value : values)
    if (isTile(value))
      nodeOf[value] = nodes.size();
  nodes.push_back({op, std::move(shape), getWeight(op)});
  return nodes.size() - 1;
}

void LayoutGraph::addEdge(OpOperand &use, unsigned to, LinearMap map, std::optional<Layout> fixed) {
  edges.push_back({&use, std::nullopt, to, std::move(map), std::move(fixed)});
}

void LayoutGraph::addCarried(Operation *op, ValueRange values, ArrayRef<OpOperand *> uses) {
  if (!isTile(uses[0]->get()))
    return;
  PaddedShape shape = getPaddedShape(uses[0]->get());
  unsigned node = addNode(op, shape, values);
  for (OpOperand *use : uses)
    addEdge(*use, node, shape.mapTo(shape));
}

void LayoutGraph::addControlFlow(Operation *op) {
  auto getYieldedUse = [&](unsigned region, unsigned index) {
    return &op->getRegion(region).front().getTerminator()->getOpOperand(index);
  };
  for (OpResult result : op->getResults()) {
    unsigned index = result.getResultNumber();
    if (auto loop = dyn_cast<scf::ForOp>(op))
      addCarried(op, {result, loop.getRegionIterArg(index)},
                 {&loop.getInitArgsMutable()[index], getYieldedUse(0, index)});
    else if (auto loop = dyn_cast<scf::WhileOp>(op))
      addCarried(op, {result, loop.getAfterArguments()[index]}, getYieldedUse(0, index + 1));
    else
      addCarried(op, result, {getYieldedUse(0, index), getYieldedUse(1, index)});
  }
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    for (auto [index, argument] : llvm::enumerate(loop.getBeforeArguments()))
      addCarried(op, argument, {&op->getOpOperand(index), getYieldedUse(1, index)});
}

static bool isElementwise(Operation *op) { return op->hasTrait<OpTrait::Elementwise>(); }

bool LayoutGraph::isRematerializable(Operation *op) const {
  if (isa<tile::IotaOp, tile::SplatOp, arith::ConstantOp>(op))
    return true;
  return (isView(op) || isElementwise(op)) && !isa<tile::InlinePtxOp>(op) &&
         llvm::none_of(op->getOperands(), [&](Value operand) { return nodeOf.contains(operand); });
}

void LayoutGraph::addOp(Operation *op) {
  auto tiles = llvm::make_filter_range(op->getOpOperands(),
                                       [](OpOperand &use) { return isTile(use.get()); });
  if (auto mma = dyn_cast<MmaOp>(op)) {
    Layout acc = getAccumulatorLayout(mma);
    unsigned node = addNode(op, acc.shape, op->getResults());
    nodes[node].layout = acc;
    nodes[node].isFixed = true;
    for (OpOperand &use : tiles)
      if (unsigned operandIndex = use.getOperandNumber(); operandIndex < 2)
        addEdge(use, node, {}, getOperandLayout(mma, acc, operandIndex == 0));
      else
        addEdge(use, node, acc.shape.mapTo(acc.shape));
    return;
  }
  if (isa<tile::PrintOp>(op)) {
    for (OpOperand &use : tiles)
      addCarried(op, {}, &use);
    return;
  }
  PaddedShape shape;
  if (isAccess(op))
    shape = Access(op).getPaddedShape();
  else if (isView(op) || isElementwise(op) || isa<LocalLoadOp>(op))
    shape = getPaddedShape(op->getResult(0));
  else if (!tiles.empty())
    shape = getPaddedShape(tiles.begin()->get());
  if (shape.getRank() == 0)
    return;
  // A histogram's result is read from scratch memory, in a layout of its own.
  bool hasSeparateResult = isa<tile::HistogramOp>(op);
  unsigned node = addNode(op, shape, hasSeparateResult ? ValueRange() : op->getResults());
  if (hasSeparateResult)
    addNode(op, getPaddedShape(op->getResult(0)), op->getResults());
  for (OpOperand &use : tiles)
    addEdge(use, node, isView(op) ? getViewMap(use) : shape.mapTo(getPaddedShape(use.get())));
  if (auto copy = dyn_cast<AsyncCopyOp>(op); copy && copy.getCoalescedAttr()) {
    nodes[node].layout = Layout{shape, {Bits(copy.getCoalescedAttr().getThreads())}};
    nodes[node].isFixed = true;
  }
}

LayoutGraph::LayoutGraph(func::FuncOp kernel) : hasStoreMatrix(getTarget(kernel).hasStoreMatrix) {
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
      addControlFlow(op);
    else if (!op->hasTrait<OpTrait::IsTerminator>() && !isRematerializable(op))
      addOp(op);
  });
  for (auto [index, edge] : llvm::enumerate(edges))
    if (const auto *source = nodeOf.find(edge.use->get()); source != nodeOf.end()) {
      edge.from = source->second;
      nodes[source->second].edges.push_back(index);
      nodes[edge.to].edges.push_back(index);
    }
}

Layout LayoutGraph::getLayoutOf(Value value) const {
  const Node &node = nodes[nodeOf.lookup(value)];
  auto reduce = value.getDefiningOp<tile::ReduceOp>();
  if (!reduce)
    return *node.layout;
  SmallVector<int> axes;
  for (unsigned axis : llvm::seq(node.shape.getRank()))
    axes.push_back(axis == reduce.getAxis() ? -1
                                            : static_cast<int>(axis - (axis > reduce.getAxis())));
  PaddedShape shape = getPaddedShape(value);
  return node.layout->mapTo(shape, node.shape.mapTo(shape, axes));
}

Layout LayoutGraph::getRequiredLayout(const Edge &edge) const {
  return edge.fixed ? *edge.fixed
                    : nodes[edge.to].layout->mapTo(getPaddedShape(edge.use->get()), edge.map);
}

/// Each instruction costs its issue, and a pass through the cache for each line that it touches.
static double getAccessCost(const Access &access, const Layout &layout) {
  uint32_t inLine =
      layout.shape.getCoordinate(access.axis, std::min(cacheLineBytes / access.getElementBytes(),
                                                       layout.shape.getDimSize(access.axis)) -
                                                  1);
  auto lines = llvm::count_if(layout.getLaneBases(), [&](uint32_t bit) { return bit & ~inLine; });
  unsigned instructions =
      layout.getNumRegisters() / layout.getContiguity(access.axis, access.vectorSize);
  return static_cast<double>(instructions) * (threshold::globalIssueCost + (1 << lines));
}

double LayoutGraph::getCost(const Node &node) const {
  const Layout &layout = *node.layout;
  auto getSharedCost = [&](MemDescType type, bool allowMatrix) {
    LinearMap offsets = layout.shape.mapTo(type.getPaddedShape()).then(type.getOffsets());
    return planSharedAccess(layout, offsets, getElementBytes(type), allowMatrix).cost;
  };
  // Large enough to outweigh any number of conversions.
  constexpr double costPerExcessByte = 1e5;
  if (unsigned excessBytes = getExcessExchangeBytes(node.op, layout))
    return node.weight * excessBytes * costPerExcessByte;
  if (auto store = dyn_cast<StoreOp>(node.op); store && store.getTmaBytes())
    if (Access access(node.op); WarpStore::plan(access, layout, *store.getTmaBytes()))
      return node.weight * layout.getNumRegisters() * access.getElementBytes() / 4;
  return node.weight *
         TypeSwitch<Operation *, double>(node.op)
             .Case<LoadOp, StoreOp, AtomicOp>(
                 [&](auto op) { return getAccessCost(Access(op), layout); })
             .Case([&](LocalLoadOp op) { return getSharedCost(op.getSource().getType(), true); })
             .Case([&](ProducerStoreOp op) {
               return getSharedCost(op.getChannel().getType().getBuffer(), hasStoreMatrix);
             })
             .Case([&](LocalAllocOp op) { return getSharedCost(op.getType(), hasStoreMatrix); })
             .Case<tile::ReduceOp, tile::ScanOp>([&](auto op) {
               return planReduction(layout, op.getAxis(), hasFixedOrder(op)).cost;
             })
             .Default([&](Operation *op) { return isView(op) ? 0 : layout.getNumRegisters(); });
}

double LayoutGraph::getCost(const Edge &edge) const {
  if (!edge.from)
    return 0;
  Value value = edge.use->get();
  return getWeight(value.getParentBlock()->getParentOp()) *
         planConversion(getLayoutOf(value), getRequiredLayout(edge), getElementBytes(value),
                        hasStoreMatrix)
             .cost;
}

// Assigns a layout to every tile, by minimizing the cost of a LayoutGraph:
//
//   %x = tgpu.load {coalesced = #a}              %x = tgpu.load : tensor<..., #a>
//   %y = addf %x, %product              =>       %p = tgpu.convert_layout %product : #mma -> #a
//                                                %y = addf %x, %p : tensor<..., #a>
//
// There are three phases, of which only the last changes the IR.
//
// 1. Label. Seeds propagate their layouts to every unlabeled node that they reach without a
//    conversion: first the MMAs, then the layouts that their operands require, then the other
//    nodes, largest first.
// 2. Improve. Each access tries its preferred layouts, alone and with all the nodes that they
//    propagate to. A move is kept only if it lowers the total cost, so this terminates.
// 3. Rewrite. Set the types, rematerialize index tiles in each layout that uses them, and convert
//    the other tiles.
//
// Precondition: `convert-tile-to-gpu` has run, and no tile has a layout. See assign-layouts.mlir.
#include "LayoutGraph.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Combiner.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

using Node = LayoutGraph::Node;
using Edge = LayoutGraph::Edge;

namespace {
class LayoutSolver {
public:
  explicit LayoutSolver(LayoutGraph &graph)
      : graph(graph),
        hasCombiningOp(llvm::any_of(
            graph.nodes,
            [](const Node &node) { return isa<tile::ReduceOp, tile::ScanOp, MmaOp>(node.op); })),
        hasOrderedCombiningOp(llvm::any_of(graph.nodes, [](const Node &node) {
          return isa<tile::ReduceOp, tile::ScanOp>(node.op) && hasFixedOrder(node.op);
        })) {}
  void label();
  void improve();

private:
  /// The previous labels of the nodes that a move changed.
  using UndoLog = llvm::MapVector<unsigned, std::optional<Layout>>;
  UndoLog propagate(unsigned seed, const Layout &layout,
                    function_ref<bool(const Node &)> canRelabel);
  std::optional<Layout> inferAcross(const Edge &edge, unsigned node) const;
  double getCostAround(const UndoLog &changed) const;
  bool tryMove(unsigned seed, const Layout &layout, bool isSingleNode);
  SmallVector<Layout> getPreferredLayouts(const Node &node) const;

  LayoutGraph &graph;
  /// The labels of the large moves that were rejected since the last change. Every other node of
  /// such a move would repeat it, which takes quadratic time.
  DenseMap<unsigned, SmallVector<Layout, 1>> rejectedLayouts;
  bool hasCombiningOp; ///< Whether the kernel has a reduction, a scan or an MMA.
  bool hasOrderedCombiningOp;
};
} // namespace

/// The layout for `node` that needs no conversion on `edge`, if the other end determines it.
std::optional<Layout> LayoutSolver::inferAcross(const Edge &edge, unsigned node) const {
  Value value = edge.use->get();
  if (node != edge.to)
    return value.getDefiningOp<tile::ReduceOp>() ? std::nullopt
                                                 : std::optional(graph.getRequiredLayout(edge));
  if (edge.fixed || (edge.map.getBroadcastBits() && !isa<tile::ConcatOp>(edge.use->getOwner())))
    return std::nullopt;
  Layout sourceLayout = graph.getLayoutOf(value);
  return sourceLayout.mapTo(graph.nodes[node].shape,
                            edge.map.invert(sourceLayout.shape.getBitCount()));
}

LayoutSolver::UndoLog LayoutSolver::propagate(unsigned seed, const Layout &layout,
                                              function_ref<bool(const Node &)> canRelabel) {
  UndoLog undo;
  undo[seed] = std::exchange(graph.nodes[seed].layout, layout);
  for (unsigned next = 0; next < undo.size(); ++next) {
    unsigned current = (undo.begin() + next)->first;
    for (unsigned index : graph.nodes[current].edges) {
      const Edge &edge = graph.edges[index];
      unsigned other = edge.to == current ? *edge.from : edge.to;
      if (edge.fixed || undo.contains(other) || !canRelabel(graph.nodes[other]))
        continue;
      if (std::optional<Layout> inferred = inferAcross(edge, other))
        undo[other] = std::exchange(graph.nodes[other].layout, inferred);
    }
  }
  return undo;
}

/// The layout that a transposed ldmatrix produces, for a buffer that is contiguous along `axis`.
static Layout getTransposingLayout(const PaddedShape &shape, unsigned threads, unsigned axis,
                                   unsigned elementsPerUnit) {
  LinearMap map{{shape.getCoordinate(1 - axis, 2), shape.getCoordinate(1 - axis, 4),
                 shape.getCoordinate(axis, elementsPerUnit),
                 shape.getCoordinate(axis, 2 * elementsPerUnit),
                 shape.getCoordinate(axis, 4 * elementsPerUnit)}};
  Bits remainingBits =
      splitBits(shape.getMask(axis) & ~shape.getCoordinate(axis, 8 * elementsPerUnit - 1));
  remainingBits.append(splitBits(shape.getMask(1 - axis) & ~shape.getCoordinate(1 - axis, 31)));
  remainingBits.resize(std::countr_zero(threads) - laneBits);
  map.bases.append(remainingBits);
  return {shape, map};
}

/// Threads cover one cache line of a row, and then other rows if there are any. So few threads take
/// part in the reduction of a row.
static Layout getNarrowLayout(const Access &access, unsigned threads) {
  PaddedShape shape = access.getPaddedShape();
  uint32_t rowBits =
      shape.getMask(access.axis) & ~shape.getCoordinate(access.axis, access.vectorSize - 1);
  uint32_t inLine = shape.getCoordinate(access.axis, cacheLineBytes / access.getElementBytes() - 1);
  Bits order = splitBits(rowBits & inLine), remainingBits = splitBits(rowBits & ~inLine);
  Bits otherRowBits = splitBits(shape.getMask() & ~shape.getMask(access.axis));
  // If there are too few rows, the lanes cover more of each, since lanes need no barrier.
  size_t threadBits = std::countr_zero(threads);
  remainingBits.truncate(std::min(
      remainingBits.size(), threadBits - std::min(threadBits, order.size() + otherRowBits.size())));
  llvm::append_range(order, llvm::concat<uint32_t>(remainingBits, otherRowBits));
  order.resize(threadBits);
  return {shape, {order}};
}

/// `layout`, where each thread has adjacent lines across `axis`, not evenly spaced ones. That is
/// as coalesced, and lets a reduction across lines start within threads.
static Layout withAdjacentLines(Layout layout, unsigned axis) {
  for (unsigned other : llvm::seq(layout.shape.getRank())) {
    Bits bits = splitBits(layout.shape.getMask(other));
    for (uint32_t &basis : llvm::reverse(layout.threads.bases))
      if (other != axis && (basis & layout.shape.getMask(other)))
        basis = bits.pop_back_val();
  }
  return layout;
}

/// The layouts that minimize the cost of `node` alone, best first.
SmallVector<Layout> LayoutSolver::getPreferredLayouts(const Node &node) const {
  unsigned threads = getNumThreads(node.op), axis = node.shape.getRank() - 1, vectorSize = 4;
  if (isa<tile::ReduceOp, tile::ScanOp>(node.op) && node.layout) {
    // Warps that have whole lines exchange nothing, and those that have whole blocks of a line only
    // their totals.
    uint32_t axisBits = node.shape.getMask(getCombinedAxis(node.op));
    Bits bits = splitBits(axisBits);
    bits.append(splitBits(node.shape.getMask() & ~axisBits));
    return {getBlockedLayout(node.shape, threads, axis, 1,
                             ArrayRef(bits).take_back(node.layout->getWarpBases().size()))};
  }
  auto accessOp = dyn_cast<AccessOpInterface>(node.op);
  LayoutAttr coalesced = accessOp ? accessOp.getCoalescedAttr() : nullptr;
  Value buffer = isa<LocalLoadOp>(node.op) ? node.op->getOperand(0) : Value();
  if (buffer) {
    axis = cast<MemDescType>(buffer.getType()).getAxis();
    vectorSize = vectorBytes / getElementBytes(buffer);
  }
  if (!coalesced) {
    SmallVector<Layout> layouts = {
        getBlockedLayout(node.shape, threads, axis,
                         std::clamp((node.shape.getMask() + 1) / threads, 1u, vectorSize))};
    if (buffer && node.shape.getRank() == 2 && getElementBytes(buffer) <= 2 && threads >= warpSize)
      layouts.push_back(
          getTransposingLayout(node.shape, threads, axis, 2 / getElementBytes(buffer)));
    if (buffer && hasOrderedCombiningOp)
      layouts.push_back(withAdjacentLines(layouts.front(), axis));
    return layouts;
  }
  SmallVector<Layout> layouts = {{node.shape, {Bits(coalesced.getThreads())}}};
  if (!node.layout)
    return layouts;
  // If each warp keeps the elements that it has, the conversion needs no barrier.
  Access access(node.op);
  layouts.push_back(getBlockedLayout(node.shape, threads, access.axis, access.vectorSize,
                                     node.layout->getWarpBases()));
  if (node.shape.getRank() > 1 && hasCombiningOp)
    layouts.push_back(getNarrowLayout(access, threads));
  if (node.shape.getRank() > 1 && hasOrderedCombiningOp)
    layouts.append({withAdjacentLines(layouts.front(), access.axis),
                    withAdjacentLines(layouts.back(), access.axis)});
  return layouts;
}

void LayoutSolver::label() {
  auto isUnlabeled = [](const Node &node) { return !node.layout; };
  auto order = llvm::to_vector(llvm::seq<unsigned>(graph.nodes.size()));
  auto getPriority = [&](unsigned index) {
    const Node &node = graph.nodes[index];
    unsigned vectorSize =
        isAccess(node.op) ? Access(node.op).vectorSize : isa<LocalLoadOp>(node.op);
    return std::tuple(node.shape.getBitCount(), vectorSize, node.weight, ~index);
  };
  llvm::sort(order,
             [&](unsigned lhs, unsigned rhs) { return getPriority(lhs) > getPriority(rhs); });

  for (unsigned index : order)
    if (graph.nodes[index].isFixed)
      propagate(index, Layout(*graph.nodes[index].layout), isUnlabeled);
  for (const Edge &edge : graph.edges)
    if (edge.fixed && edge.from && isUnlabeled(graph.nodes[*edge.from]))
      if (std::optional<Layout> inferred = inferAcross(edge, *edge.from))
        propagate(*edge.from, *inferred, isUnlabeled);
  for (unsigned index : order)
    if (isUnlabeled(graph.nodes[index]))
      propagate(index, getPreferredLayouts(graph.nodes[index]).front(), isUnlabeled);
  assert(llvm::none_of(graph.nodes, isUnlabeled) && "every node must have a layout");
}

double LayoutSolver::getCostAround(const UndoLog &changed) const {
  double cost = 0;
  SetVector<unsigned> edges;
  for (unsigned index : llvm::make_first_range(changed)) {
    cost += graph.getCost(graph.nodes[index]);
    edges.insert_range(graph.nodes[index].edges);
  }
  for (unsigned index : edges)
    cost += graph.getCost(graph.edges[index]);
  return cost;
}

bool LayoutSolver::tryMove(unsigned seed, const Layout &layout, bool isSingleNode) {
  if (*graph.nodes[seed].layout == layout ||
      (!isSingleNode && llvm::is_contained(rejectedLayouts.lookup(seed), layout)))
    return false;
  UndoLog undo =
      propagate(seed, layout, [&](const Node &node) { return !isSingleNode && !node.isFixed; });
  auto swapLabels = [&] {
    for (auto &[index, other] : undo)
      std::swap(graph.nodes[index].layout, other);
  };
  double after = getCostAround(undo);
  swapLabels();
  if (getCostAround(undo) <= after) {
    constexpr size_t minRememberedNodes = 256;
    if (undo.size() >= minRememberedNodes)
      for (auto &[index, tried] : undo)
        rejectedLayouts[index].push_back(*tried);
    return false;
  }
  swapLabels();
  rejectedLayouts.clear();
  return true;
}

void LayoutSolver::improve() {
  constexpr unsigned maxRounds = 3;
  bool changed = true;
  for (unsigned round = 0; changed && round < maxRounds; ++round) {
    changed = false;
    for (auto [index, node] : llvm::enumerate(graph.nodes))
      if (!node.isFixed && (isAccess(node.op) || isa<LocalLoadOp>(node.op) ||
                            getExcessExchangeBytes(node.op, *node.layout)))
        for (bool isSingleNode : {false, true})
          for (const Layout &layout : getPreferredLayouts(node))
            changed |= tryMove(index, layout, isSingleNode);
  }
}

namespace {
class LayoutRewriter {
public:
  explicit LayoutRewriter(const LayoutGraph &graph) : graph(graph) {}

  void run() {
    auto requiredLayouts = llvm::map_to_vector(
        graph.edges, [&](const Edge &edge) { return graph.getRequiredLayout(edge); });
    for (Value value : llvm::make_first_range(graph.nodeOf))
      value.setType(withLayout(value.getType(), graph.getLayoutOf(value)));
    for (auto [edge, layout] : llvm::zip(graph.edges, requiredLayouts))
      edge.use->set(getInLayout(edge.use->get(), layout));
  }

private:
  Value getInLayout(Value value, const Layout &layout) {
    Type type = withLayout(value.getType(), layout);
    if (value.getType() == type)
      return value;
    if (Value cached = cache.lookup({value, type}))
      return cached;
    Value result =
        graph.nodeOf.contains(value) ? convert(value, type) : rematerialize(value, layout);
    return cache[{value, type}] = result;
  }

  static Value convert(Value value, Type type) {
    auto op = TileBuilder::after(value).create<ConvertLayoutOp>(type, value);
    const char *names[] = {"within threads", "by shuffles", "through shared memory"};
    emitRemark(op) << "tile changes its layout " << names[planConversion(op).kind];
    return op;
  }

  Value rematerialize(Value value, const Layout &layout) {
    Operation *op = value.getDefiningOp();
    Operation *clone = OpBuilder(op).clone(*op);
    for (OpOperand &use : clone->getOpOperands())
      if (isTile(use.get()))
        use.set(getInLayout(use.get(),
                            isView(op) ? layout.mapTo(getPaddedShape(use.get()), getViewMap(use))
                                       : layout));
    for (Value result : clone->getResults())
      result.setType(withLayout(result.getType(), layout));
    if (auto constant = dyn_cast<arith::ConstantOp>(clone))
      constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                                .reshape(cast<ShapedType>(constant.getType())));
    return clone->getResult(cast<OpResult>(value).getResultNumber());
  }

  const LayoutGraph &graph;
  DenseMap<std::pair<Value, Type>, Value> cache;
};
} // namespace

/// Reports an access of which each thread makes several scalar ones.
static void reportIfNotVectorized(AccessOpInterface op) {
  Access access(op);
  if (!isa<LoadOp, StoreOp>(*op) || access.strides.empty() || access.vectorSize > 1 ||
      getLayout(access.type).getNumRegisters() * access.getElementBytes() < vectorBytes)
    return;
  auto variesAlongAxis = [&](Value value) {
    return value && isTile(value) && getShape(value)[access.axis] > 1;
  };
  StringRef reason = !isOneInteger(access.strides[access.axis]) || variesAlongAxis(access.pointer)
                         ? "its elements are not known to be contiguous"
                     : variesAlongAxis(access.mask)
                         ? "its mask may differ within a vector"
                         : "its address, a stride or a bound is unaligned";
  emitMissedOptimization(op) << "access is not vectorized: " << reason;
}

namespace {
struct AssignLayouts : tgpu::impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    LayoutGraph graph(kernel);
    LayoutSolver solver(graph);
    solver.label();
    solver.improve();
    LayoutRewriter(graph).run();
    kernel.walk([](AccessOpInterface op) {
      // A copy has no tile in registers, so only this attribute records its layout.
      if (!isa<AsyncCopyOp>(*op))
        op.setCoalescedAttr(nullptr);
    });
    eraseDeadCode(kernel.front());
    kernel.walk(reportIfNotVectorized);
  }
};
} // namespace

// Strip mining of 1-D tiles that exceed the registers of a CTA. Each reduction and each store of
// such a tile becomes a loop that recomputes the tile from its loads, one chunk per iteration:
//
//   x = load(X)                    for chunk: partial = max(partial, load(X + chunk))
//   m = max(x)             =>      m = max(partial)
//   store(Y, x - m)                for chunk: store(Y + chunk, load(X + chunk) - m)
//
// The code no longer grows with the tile, and later passes serve the repeated loads from shared
// memory or the cache.
//
// Whether a tile can be strip-mined depends on the launch. So a fixed-order reduction combines the
// slices of a long tile in the same order if the tile stays in registers.
//
// Precondition: accesses are structured, and any `tgpu.rotate` feeds only reductions. See
// tile-reductions.mlir.
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Combiner.h"
#include "tegula/Analysis/Dependence.h"
#include "tegula/Analysis/Rank1Tiles.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/IRMapping.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_TILEREDUCTIONS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

constexpr int64_t chunkLength = threshold::stripLength;
static_assert(chunkLength % threshold::reductionSliceLength == 0,
              "a chunk must consist of whole slices, or strip mining would change the rounding");

/// Clones `op` for 1-D tiles of `length`. Scalar operands are splatted.
static void cloneElementwise(TileBuilder &builder, Operation *op, int64_t length,
                             IRMapping &mapping) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
    Value scalar = builder.create<arith::ConstantOp>(splat ? splat.getSplatValue<TypedAttr>()
                                                           : constant.getValue());
    return mapping.map(constant.getResult(), builder.broadcast(scalar, length));
  }
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return builder.broadcast(mapping.lookupOrDefault(operand), length);
  });
  if (isa<tile::SplatOp, tile::HintOp>(op))
    return mapping.map(op->getResult(0), operands[0]);
  Operation *clone = builder.clone(*op, mapping);
  clone->setOperands(operands);
  for (Value result : clone->getResults())
    result.setType(withShape(result.getType(), length));
}

static Access getChunk(TileBuilder &builder, Operation *op, Value start, const IRMapping &mapping) {
  Access access(op);
  Value offset = builder.mul(builder.resize(start, builder.getI64Type()), access.strides[0]);
  access.pointer = builder.offset(mapping.lookupOrDefault(access.pointer), offset);
  access.mask = mapping.lookupOrDefault(access.mask);
  if (access.hasLower(0))
    access.lower[0] = builder.sub(access.lower[0], start);
  access.upper[0] = getConstantIntValue(access.upper[0]) >= tile::getSize(access.type)
                        ? builder.i32(chunkLength)
                        : builder.sub(access.upper[0], start);
  access.type = withShape(access.type, chunkLength);
  return access;
}

namespace {
/// Combines the slices of a reduction's operands elementwise, and makes the partial results the
/// reduction's operands.
///
/// If the operands are rotations, it combines their sources and rotates the partial results. The
/// first `shift` elements of the first slice are then the last of the row, and so are combined
/// last.
class SliceCombiner {
public:
  using Tiles = SmallVector<Value>;
  explicit SliceCombiner(tile::ReduceOp op);

  /// Combines the slices of `tiles` into `partials`, which are empty at the start of the row.
  Tiles accumulate(TileBuilder &builder, const Tiles &tiles, Tiles partials) const;
  void finish(TileBuilder &builder, Tiles partials, function_ref<Tiles()> getLeadingTiles);

  Tiles sources;

private:
  Tiles getSlices(TileBuilder &builder, const Tiles &tiles, int64_t start) const;
  Tiles combine(TileBuilder &builder, const Tiles &lhs, const Tiles &rhs) const;
  Tiles selectRotated(TileBuilder &builder, const Tiles &rotated, const Tiles &others) const;

  mutable tile::ReduceOp op;
  int64_t sliceLength;
  Value shift;
};

/// A reduction or a store, and the ops that compute its operands, which become one loop.
class ChunkedLoop {
public:
  ChunkedLoop(Operation *sink, int64_t length) : sink(sink), length(length) { collectProducers(); }

  bool isLegal(AliasAnalysis &aliasing) const;
  void rewrite();

private:
  void collectProducers();
  bool canReload(LoadOp load, AliasAnalysis &aliasing) const;
  /// With `isMasked`, loads are replaced by their `fill`.
  IRMapping computeChunk(TileBuilder &builder, Value start, bool isMasked = false) const;

  Operation *sink;
  int64_t length;
  SetVector<Operation *> ops;
};
} // namespace

/// If the order is free, a CTA with half the maximum thread count also gets one vector of partial
/// results per thread.
static int64_t getSliceLength(tile::ReduceOp op) {
  bool isFullLength = hasFixedOrder(op) ||
                      setting::warpsHint.get(op) * warpSize >= Target::maxThreads ||
                      Specializer(getKernel(op)).guardManyPrograms();
  return threshold::reductionSliceLength / (isFullLength ? 1 : 2);
}

SliceCombiner::Tiles SliceCombiner::getSlices(TileBuilder &builder, const Tiles &tiles,
                                              int64_t start) const {
  return llvm::map_to_vector(
      tiles, [&](Value tile) { return builder.slice(tile, 0, start, sliceLength); });
}

SliceCombiner::SliceCombiner(tile::ReduceOp op)
    : sources(op.getOperands()), op(op), sliceLength(getSliceLength(op)) {
  for (Value &source : sources)
    if (auto rotation = source.getDefiningOp<RotateOp>()) {
      source = rotation.getSource();
      shift = rotation.getShift();
    }
}

SliceCombiner::Tiles SliceCombiner::combine(TileBuilder &builder, const Tiles &lhs,
                                            const Tiles &rhs) const {
  Block &combiner = op.getCombiner().front();
  IRMapping mapping;
  mapping.map(combiner.getArguments(), llvm::concat<const Value>(lhs, rhs));
  for (Operation &inner : combiner.without_terminator())
    cloneElementwise(builder, &inner, sliceLength, mapping);
  return llvm::map_to_vector(combiner.getTerminator()->getOperands(), [&](Value value) {
    return builder.broadcast(mapping.lookupOrDefault(value), sliceLength);
  });
}

SliceCombiner::Tiles SliceCombiner::selectRotated(TileBuilder &builder, const Tiles &rotated,
                                                  const Tiles &others) const {
  Value isRotated = builder.createSLT(builder.iota(sliceLength, 0), shift);
  Tiles results;
  for (auto [ifRotated, otherwise] : llvm::zip(rotated, others))
    results.push_back(builder.create<arith::SelectOp>(isRotated, ifRotated, otherwise));
  return results;
}

SliceCombiner::Tiles SliceCombiner::accumulate(TileBuilder &builder, const Tiles &tiles,
                                               Tiles partials) const {
  bool isStart = partials.empty();
  for (int64_t start = 0; start < getShape(tiles[0])[0]; start += sliceLength) {
    Tiles slices = getSlices(builder, tiles, start);
    partials = partials.empty() ? slices : combine(builder, partials, slices);
    if (shift && isStart && start == sliceLength)
      partials = selectRotated(builder, slices, partials);
  }
  return partials;
}

void SliceCombiner::finish(TileBuilder &builder, Tiles partials,
                           function_ref<Tiles()> getLeadingTiles) {
  if (shift) {
    Tiles completed = combine(builder, partials, getSlices(builder, getLeadingTiles(), 0));
    partials = selectRotated(builder, completed, partials);
    for (Value &partial : partials)
      partial = builder.create<RotateOp>(partial, shift);
  }
  op->setOperands(partials);
}

void ChunkedLoop::collectProducers() {
  assert((isa<StoreOp, tile::ReduceOp>(sink)) && "only a store or a reduction consumes a tile");
  SmallVector<Operation *> worklist = {sink};
  while (!worklist.empty())
    for (Value operand : worklist.pop_back_val()->getOperands())
      if (isTile(operand) && ops.insert(operand.getDefiningOp()))
        worklist.push_back(operand.getDefiningOp());
  ops.remove_if(llvm::IsaPred<RotateOp>);
  ops = topologicalSort(ops);
}

bool ChunkedLoop::canReload(LoadOp load, AliasAnalysis &aliasing) const {
  Operation *end = load->getBlock()->findAncestorOpInBlock(*sink);
  auto canMovePast = [&](Operation &op) { return canReorder(load, &op, aliasing); };
  return std::all_of(load->getIterator(), end->getIterator(), canMovePast) &&
         (canMovePast(*end) || (end == sink && isa<StoreOp>(sink) && isInPlace(load, sink)));
}

bool ChunkedLoop::isLegal(AliasAnalysis &aliasing) const {
  if (auto reduce = dyn_cast<tile::ReduceOp>(sink); reduce && !canCombineSlices(reduce))
    return false;
  return llvm::all_of(ops, [&](Operation *op) {
    return !isa<LoadOp>(op) || canReload(cast<LoadOp>(op), aliasing);
  });
}

IRMapping ChunkedLoop::computeChunk(TileBuilder &builder, Value start, bool isMasked) const {
  IRMapping mapping;
  for (Operation *op : ops) {
    builder.setLoc(op->getLoc());
    if (isa<tile::IotaOp>(op)) {
      mapping.map(op->getResult(0), builder.add(builder.iota(chunkLength, 0), start));
    } else if (auto load = dyn_cast<LoadOp>(op)) {
      Access access = getChunk(builder, op, start, mapping);
      Value value = mapping.lookupOrDefault(load.getFill());
      if (!isMasked)
        value = access.create<LoadOp>(builder, op->getLoc(), access.type, value);
      mapping.map(load.getResult(), value ? value : builder.zero(access.type));
    } else {
      cloneElementwise(builder, op, chunkLength, mapping);
    }
  }
  builder.setLoc(sink->getLoc());
  return mapping;
}

void ChunkedLoop::rewrite() {
  TileBuilder builder(sink);
  Value step = builder.i32(chunkLength);
  if (auto store = dyn_cast<StoreOp>(sink)) {
    Value end = builder.binary<arith::MinSIOp>(store.getUpper()[0], length);
    auto loop = builder.create<scf::ForOp>(builder.i32(0), end, step);
    builder.setInsertionPointToStart(loop.getBody());
    IRMapping chunk = computeChunk(builder, loop.getInductionVar());
    getChunk(builder, store, loop.getInductionVar(), chunk)
        .create<StoreOp>(builder, store.getLoc(), {}, chunk.lookup(store.getValue()));
    store.erase();
    return;
  }

  SliceCombiner sliceCombiner(cast<tile::ReduceOp>(sink));
  auto computeSources = [&](Value start, bool isMasked = false) {
    IRMapping chunk = computeChunk(builder, start, isMasked);
    return llvm::map_to_vector(sliceCombiner.sources,
                               [&](Value source) { return chunk.lookup(source); });
  };
  Value zero = builder.i32(0), end = builder.i32(length);
  auto loop = builder.create<scf::ForOp>(
      step, end, step, sliceCombiner.accumulate(builder, computeSources(zero), {}));
  builder.setInsertionPointToStart(loop.getBody());
  builder.create<scf::YieldOp>(
      sliceCombiner.accumulate(builder, computeSources(loop.getInductionVar()),
                               SliceCombiner::Tiles(loop.getRegionIterArgs())));
  builder.setInsertionPoint(sink);
  // The elements that a rotation moves to the front are below the lower bound of every load.
  sliceCombiner.finish(builder, loop.getResults(),
                       [&] { return computeSources(zero, /*isMasked=*/true); });
}

static void stripMine(func::FuncOp kernel, int64_t length) {
  auto decline = [&](StringRef reason) {
    emitMissedOptimization(kernel)
        << "a tile of " << length << " elements is not strip-mined: " << reason;
  };
  if (length % chunkLength != 0)
    return decline("its length is not a multiple of the chunk length");
  SmallVector<Operation *> ops = collectRank1Ops(kernel, length);
  if (ops.empty())
    return decline("an op on it is neither elementwise nor a reduction");
  if (llvm::any_of(ops, llvm::IsaPred<scf::ForOp, scf::IfOp>))
    return decline("it is the result of a loop or a branch");
  SmallVector<ChunkedLoop> loops;
  for (Operation *op : ops)
    if (isa<StoreOp, tile::ReduceOp>(op))
      loops.emplace_back(op, length);
  if (AliasAnalysis aliasing(kernel);
      !llvm::all_of(loops, [&](const ChunkedLoop &loop) { return loop.isLegal(aliasing); }))
    return decline("a store may change what it loads, or a combiner is not elementwise");
  emitRemark(*llvm::find_if(ops, isAccess))
      << "a tile of " << length << " elements does not fit in registers, so it is strip-mined into "
      << loops.size() << " loops";
  for (ChunkedLoop &loop : loops)
    loop.rewrite();
  eraseDeadCode(kernel.front());
}

namespace {
struct TileReductions : tgpu::impl::TileReductionsBase<TileReductions> {
  void runOnOperation() override {
    for (int64_t length : collectRank1Lengths(getOperation()))
      if (length > threshold::maxRegisterTileLength)
        stripMine(getOperation(), length);
    bool hasChanged = false;
    getOperation().walk([&](tile::ReduceOp op) {
      if (!hasFixedOrder(op) || !canCombineSlices(op))
        return;
      TileBuilder builder(op);
      SliceCombiner sliceCombiner(op);
      sliceCombiner.finish(builder, sliceCombiner.accumulate(builder, sliceCombiner.sources, {}),
                           [&] { return sliceCombiner.sources; });
      hasChanged = true;
    });
    if (hasChanged)
      eraseDeadCode(getOperation().front());
  }
};
} // namespace

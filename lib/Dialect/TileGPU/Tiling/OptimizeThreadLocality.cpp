// Four lanes hold each row of a dot's result, as interleaved pairs of columns. Combining adjacent
// columns first would take a shuffle for each pair. So a reduction of such rows is given another
// order, whatever layout it gets: each pair, then the pairs of one lane, then the four lanes.
//
// Where a loop only rescales and adds such sums, as a softmax does, the last step moves behind it:
//
//   for:  total = total * scale + sum(p)    =>    for:  parts = parts * scale + lane sums(p)
//                                                 total = sum(parts)
//
// Both rewrites change the rounding, so they depend on the source alone.
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Combiner.h"
#include "tegula/Analysis/Mma.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_OPTIMIZETHREADLOCALITY
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// An accumulator's columns go to these lanes in pairs.
constexpr int64_t lanes = 4, pair = 2;

namespace {
/// `carried * scale + sum`, where the product is optional.
struct Recurrence {
  Value scale;
  tile::ReduceOp sum;
};
} // namespace

static Value getOtherOperand(Operation *op, Value operand) {
  return op->getOperand(op->getOperand(0) == operand);
}

/// Dots on the FMA units, and those too short for WGMMA's rows, give their columns to other lanes.
static bool interleavesColumns(tile::DotOp dot) {
  DotPlan plan = planDot(dot, /*allowWgmma=*/true);
  return plan.kind == MmaKind::MmaSync ||
         (plan.kind == MmaKind::Wgmma && getPaddedShape(dot).getDimSize(0) >= wgmmaRows);
}

static bool reducesRowsOfDot(tile::ReduceOp op) {
  ArrayRef<int64_t> shape = getShape(op.getOperand(0));
  if (shape.size() != 2 || op.getAxis() != 1 || !llvm::isPowerOf2_64(shape[1]) ||
      shape[1] <= lanes * pair)
    return false;
  BackwardSlice sources(getKernel(op));
  for (Value operand : op.getOperands())
    sources.add(operand);
  auto dots = llvm::filter_to_vector(sources.getOps(), llvm::IsaPred<tile::DotOp>);
  return !dots.empty() && llvm::all_of(dots, [](Operation *dot) {
    return interleavesColumns(cast<tile::DotOp>(dot));
  });
}

/// `op`'s combiner applied along `axis` of `tiles`.
static SmallVector<Value> reduceAlong(TileBuilder &builder, tile::ReduceOp op, ValueRange tiles,
                                      unsigned axis) {
  SmallVector<int64_t> shape(getShape(tiles[0]));
  shape.erase(shape.begin() + axis);
  auto clone = cast<tile::ReduceOp>(builder.clone(*op));
  clone->setOperands(tiles);
  clone.setAxis(axis);
  for (Value result : clone.getResults())
    result.setType(withShape(result.getType(), shape));
  return clone.getResults();
}

/// The result of `op` over each lane's own columns.
static SmallVector<Value> reduceWithinLanes(TileBuilder &builder, tile::ReduceOp op) {
  auto tiles = llvm::map_to_vector(op.getOperands(), [&](Value tile) {
    return builder.reshape(tile,
                           {getShape(tile)[0], getShape(tile)[1] / lanes / pair, lanes, pair});
  });
  return reduceAlong(builder, op, reduceAlong(builder, op, tiles, 3), 1);
}

/// Whether `value` is `exp(x - max(x, y))`. A factor above one might overflow a part and not the
/// sum.
static bool isAtMostOne(Value value) {
  Operation *power = value.getDefiningOp();
  auto difference = isa_and_nonnull<math::ExpOp, math::Exp2Op>(power)
                        ? power->getOperand(0).getDefiningOp<arith::SubFOp>()
                        : nullptr;
  Operation *maximum = difference ? difference.getRhs().getDefiningOp() : nullptr;
  return isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp>(maximum) &&
         llvm::is_contained(maximum->getOperands(), difference.getLhs());
}

static std::optional<Recurrence> matchRecurrence(scf::ForOp loop, BlockArgument carried) {
  Operation *next = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp();
  if (!next || !next->hasOneUse() || !carried.hasOneUse() || !getElementType(carried).isF32())
    return std::nullopt;
  Recurrence found;
  Value term = carried;
  Operation *user = *carried.user_begin();
  if (isa<arith::MulFOp, math::FmaOp>(user)) {
    if (!llvm::is_contained(user->getOperands().take_front(2), carried))
      return std::nullopt;
    found.scale = getOtherOperand(user, carried);
    term = user->getResult(0);
  }
  if (isa<math::FmaOp>(user) && user == next)
    found.sum = next->getOperand(2).getDefiningOp<tile::ReduceOp>();
  else if (!isa<math::FmaOp>(user) && isa<arith::AddFOp>(next) && term.hasOneUse() &&
           *term.user_begin() == next)
    found.sum = getOtherOperand(next, term).getDefiningOp<tile::ReduceOp>();
  bool matches = found.sum && found.sum->hasOneUse() &&
                 isa_and_nonnull<arith::AddFOp>(getCommutativeOp(found.sum)) &&
                 (!found.scale || isAtMostOne(found.scale)) && reducesRowsOfDot(found.sum);
  return matches ? std::optional(found) : std::nullopt;
}

static scf::ForOp deferReduction(scf::ForOp loop, unsigned index, Recurrence recurrence) {
  TileBuilder builder(loop);
  SmallVector<int64_t> shape = {getShape(recurrence.sum.getResult(0))[0], lanes};
  Value initial = builder.broadcast(builder.expand(loop.getInitArgs()[index], 1), shape);
  Value laneIndices = builder.iota(shape, 1);
  Value isFirstLane = builder.broadcast(builder.createSLT(laneIndices, builder.i32(1)), shape);
  initial = builder.create<arith::SelectOp>(isFirstLane, initial, builder.zero(initial.getType()));

  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(**loop.replaceWithAdditionalIterOperands(
      rewriter, initial, /*replaceInitOperandUsesInLoop=*/false));
  Operation *next = loop.getYieldedValues()[index].getDefiningOp();
  builder.setInsertionPoint(next);
  Value parts = loop.getRegionIterArgs().back(),
        terms = reduceWithinLanes(builder, recurrence.sum)[0];
  Value scale =
      recurrence.scale ? builder.broadcast(builder.expand(recurrence.scale, 1), shape) : Value();
  if (isa<math::FmaOp>(next))
    parts = builder.create<math::FmaOp>(parts, scale, terms);
  else
    parts = builder.create<arith::AddFOp>(
        scale ? builder.create<arith::MulFOp>(parts, scale) : parts, terms);
  loop.getBody()->getTerminator()->setOperand(loop.getNumResults() - 1, parts);
  builder.setInsertionPointAfter(loop);
  loop.getResult(index).replaceAllUsesWith(
      reduceAlong(builder, recurrence.sum, loop.getResults().back(), 1)[0]);
  emitRemark(recurrence.sum) << "lanes keep their own sums until the loop ends";
  return loop;
}

namespace {
struct OptimizeThreadLocality : tgpu::impl::OptimizeThreadLocalityBase<OptimizeThreadLocality> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!kernel.walk([](tile::DotOp) { return WalkResult::interrupt(); }).wasInterrupted())
      return;
    kernel.walk([&](scf::ForOp loop) {
      for (unsigned index : llvm::seq(loop.getNumResults()))
        if (std::optional<Recurrence> found = matchRecurrence(loop, loop.getRegionIterArg(index)))
          loop = deferReduction(loop, index, *found);
    });
    kernel.walk([&](tile::ReduceOp op) {
      if (!hasFixedOrder(op) || !reducesRowsOfDot(op))
        return;
      TileBuilder builder(op);
      op->setOperands(reduceWithinLanes(builder, op));
    });
    eraseDeadCode(kernel.front());
  }
};
} // namespace

// tile-combine: local rewrites, applied until none matches. Each removes an op or replaces a tile
// op by a scalar one, so the pass terminates.
#include "tegula/Dialect/Tile/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace tegula::tile {
#define GEN_PASS_DEF_TILECOMBINE
#include "tegula/Dialect/Tile/Passes.h.inc"
} // namespace tegula::tile

using namespace mlir;
using namespace tegula::tile;

/// The dot that defines `term`, if its accumulator is zero and can be replaced by the other term.
static DotOp getAbsorbingDot(Value term, Operation *add) {
  auto dot = term.getDefiningOp<DotOp>();
  // A dot from another block could end up inside a loop.
  if (!dot || !term.hasOneUse() || dot->getBlock() != add->getBlock() ||
      isFloat8(dot.getLhs().getType()))
    return {};
  bool fromZero =
      matchPattern(dot.getAcc(), m_AnyZeroFloat()) || matchPattern(dot.getAcc(), m_Zero());
  return fromZero ? dot : DotOp();
}

template <typename Add>
static LogicalResult accumulateInDot(Add add, PatternRewriter &rewriter) {
  for (unsigned side : {1, 0}) {
    DotOp dot = getAbsorbingDot(add->getOperand(side), add);
    if (!dot)
      continue;
    rewriter.moveOpBefore(dot, add);
    rewriter.modifyOpInPlace(dot, [&] { dot.getAccMutable().assign(add->getOperand(1 - side)); });
    rewriter.replaceOp(add, dot);
    return success();
  }
  return failure();
}

/// Whether one step by `first + second` yields the same address as the two steps.
static bool addsExactly(Value first, Value second) {
  if (first.getType() != second.getType())
    return false;
  if (getBitWidth(first.getType()) == 64)
    return true;
  APInt lhs, rhs;
  bool wraps = true;
  if (matchPattern(first, m_ConstantInt(&lhs)) && matchPattern(second, m_ConstantInt(&rhs)))
    (void)lhs.sadd_ov(rhs, wraps);
  return !wraps;
}

static LogicalResult mergeOffsets(OffsetOp outer, PatternRewriter &rewriter) {
  auto inner = outer.getPointer().getDefiningOp<OffsetOp>();
  if (!inner || !inner->hasOneUse() || inner->getBlock() != outer->getBlock() ||
      !addsExactly(inner.getOffset(), outer.getOffset()))
    return failure();
  Value sum = arith::AddIOp::create(rewriter, outer.getLoc(), inner.getOffset(), outer.getOffset());
  rewriter.replaceOpWithNewOp<OffsetOp>(outer, outer.getType(), inner.getPointer(), sum);
  return success();
}

/// `(x + step * n) + step` becomes `x + step * (n + 1)`. An unrolled loop leaves chains of such
/// sums, for which the time of LLVM and ptxas is quadratic.
static LogicalResult mergeRepeatedSteps(arith::AddIOp outer, PatternRewriter &rewriter) {
  auto inner = outer.getLhs().getDefiningOp<arith::AddIOp>();
  Value step = outer.getRhs();
  if (!inner || !inner->hasOneUse() || inner->getBlock() != outer->getBlock() ||
      !step.getType().isInteger(64) || matchPattern(step, m_Constant()))
    return failure();
  APInt count(64, 1);
  if (inner.getRhs() != step &&
      !matchPattern(inner.getRhs(),
                    m_Op<arith::MulIOp>(matchers::m_Val(step), m_ConstantInt(&count))))
    return failure();
  Value factor = arith::ConstantIntOp::create(rewriter, outer.getLoc(), step.getType(), count + 1);
  Value steps = arith::MulIOp::create(rewriter, outer.getLoc(), step, factor);
  rewriter.replaceOpWithNewOp<arith::AddIOp>(outer, inner.getLhs(), steps);
  return success();
}

static Value skipBroadcasts(Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getSource();
  return value;
}

static LogicalResult selectInLoad(arith::SelectOp select, PatternRewriter &rewriter) {
  auto load = select.getTrueValue().getDefiningOp<LoadOp>();
  if (!load || !load->hasOneUse() || !load.getMask() ||
      skipBroadcasts(load.getMask()) != skipBroadcasts(select.getCondition()) ||
      !DominanceInfo().properlyDominates(select.getFalseValue(), load))
    return failure();
  rewriter.modifyOpInPlace(load, [&] { load.getFillMutable().assign(select.getFalseValue()); });
  rewriter.replaceOp(select, load);
  return success();
}

static bool isUniform(Value value) {
  SplatElementsAttr constant;
  return !isa<RankedTensorType>(value.getType()) || value.getDefiningOp<SplatOp>() ||
         matchPattern(value, m_Constant(&constant));
}

static Value getScalar(Value uniform, PatternRewriter &rewriter) {
  if (auto splat = uniform.getDefiningOp<SplatOp>())
    return splat.getSource();
  SplatElementsAttr constant;
  if (!matchPattern(uniform, m_Constant(&constant)))
    return uniform;
  return arith::ConstantOp::create(rewriter, uniform.getLoc(), constant.getSplatValue<TypedAttr>());
}

namespace {
struct ComputeBeforeSplat : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    // Inline PTX sees how many elements there are, and may see which thread has them.
    if (isa<InlinePtxOp>(op) || op->getNumResults() != 1 ||
        !hasTileShape(op->getResult(0).getType()) || !llvm::all_of(op->getOperands(), isUniform))
      return failure();
    Type tile = op->getResult(0).getType();
    auto scalars = llvm::map_to_vector(op->getOperands(),
                                       [&](Value value) { return getScalar(value, rewriter); });
    Operation *once = rewriter.create(op->getLoc(), op->getName().getIdentifier(), scalars,
                                      getElementTypeOrSelf(tile), op->getAttrs());
    rewriter.replaceOpWithNewOp<SplatOp>(op, tile, once->getResult(0));
    return success();
  }
};

struct Combine : tegula::tile::impl::TileCombineBase<Combine> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(accumulateInDot<arith::AddFOp>);
    patterns.add(accumulateInDot<arith::AddIOp>);
    patterns.add(mergeOffsets);
    patterns.add(mergeRepeatedSteps);
    patterns.add(selectInLoad);
    patterns.add<ComputeBeforeSplat>(&getContext());
    // Stopping early leaves valid IR.
    (void)applyPatternsGreedily(getOperation(), std::move(patterns),
                                GreedyRewriteConfig().setUseTopDownTraversal());
  }
};
} // namespace

// A causal, window or length mask selects every element in most iterations of its loop, but costs a
// comparison and a selection per element in all of them. If the mask compares affine indices, their
// minimum and maximum identify those iterations, and a branch skips the work:
//
//   where(rows >= cols, s, -inf)    =>    if first row >= last column: s
//                                         else: where(rows >= cols, s, -inf)
//
// This has the effect of splitting the loop into ranges, with one copy of its body.
//
// Precondition: dots are still `tile.dot`, and tiles have no layouts. See version-masked-ops.mlir.
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/AffineForm.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_VERSIONMASKEDOPS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
/// Builds a scalar test, from the minimum and maximum of a tile of indices, that a mask is uniform.
class UniformMaskTest {
public:
  explicit UniformMaskTest(Operation *insertionPoint)
      : builder(insertionPoint), specializer(getKernel(insertionPoint)), axisInfo(specializer),
        affine(axisInfo) {}

  /// A scalar that, if true, shows that every element of `mask` is `expected`; else null.
  Value create(Value mask, bool expected);

private:
  Value create(arith::CmpIOp op, bool expected);
  Value compare(arith::CmpIPredicate predicate, Value lhs, Value rhs) {
    return builder.createOrFold<arith::CmpIOp>(predicate, lhs, rhs);
  }

  TileBuilder builder;
  Specializer specializer;
  AxisInfoAnalysis axisInfo;
  AffineDecomposer affine;
  unsigned opBudget = 128;
};
} // namespace

Value UniformMaskTest::create(arith::CmpIOp op, bool expected) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate =
      expected ? op.getPredicate() : arith::invertPredicate(op.getPredicate());
  if (!llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return {};
  Value min[2], max[2], hasNoOverflow;
  for (auto [operandIndex, indices] : llvm::enumerate(op->getOperands())) {
    AffineForm form = affine.getAffineForm(indices);
    std::optional<OffsetRange> range = form.getOffsetRange(getShape(indices));
    if (!range)
      return {};
    min[operandIndex] =
        builder.add(form.offset, builder.constant(getElementType(indices), range->min));
    max[operandIndex] =
        builder.add(form.offset, builder.constant(getElementType(indices), range->max));
    // The minimum exceeds the maximum if the indices overflow.
    if (!affine.guardExact(indices))
      hasNoOverflow =
          builder.createAnd(hasNoOverflow, compare(sle, min[operandIndex], max[operandIndex]));
  }
  Value isSatisfied = predicate == slt || predicate == sle ? compare(predicate, max[0], min[1])
                                                           : compare(predicate, min[0], max[1]);
  return builder.createAnd(isSatisfied, hasNoOverflow);
}

Value UniformMaskTest::create(Value mask, bool expected) {
  if (!isTile(mask))
    return builder.binary<arith::XOrIOp>(mask, !expected);
  if (opBudget == 0)
    return {};
  --opBudget;
  Operation *op = mask.getDefiningOp();
  if (isa_and_nonnull<tile::SplatOp, tile::BroadcastOp, tile::ExpandDimsOp, tile::TransposeOp>(op))
    return create(op->getOperand(0), expected);
  if (auto comparison = dyn_cast_or_null<arith::CmpIOp>(op))
    return create(comparison, expected);
  if (isa_and_nonnull<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return create(op->getOperand(0), !expected);
  if (!isa_and_nonnull<arith::AndIOp, arith::OrIOp>(op))
    return {};
  Value lhs = create(op->getOperand(0), expected), rhs = create(op->getOperand(1), expected);
  if (isa<arith::AndIOp>(op) == expected)
    return lhs && rhs ? builder.createAnd(lhs, rhs) : Value();
  return lhs && rhs ? builder.binary<arith::OrIOp>(lhs, rhs) : lhs ? lhs : rhs;
}

/// Rematerializes the elementwise ops that compute `value`, so that they are dead outside the
/// branch.
static Value rematerialize(TileBuilder &builder, Value value, IRMapping &mapping,
                           unsigned depth = 32) {
  Operation *op = value.getDefiningOp();
  if (op && depth > 0 && !mapping.contains(value) && isTile(value) &&
      getElementType(value).isInteger() && isPure(op) && op->hasTrait<OpTrait::Elementwise>()) {
    for (Value operand : op->getOperands())
      rematerialize(builder, operand, mapping, depth - 1);
    builder.clone(*op, mapping);
  }
  return mapping.lookupOrDefault(value);
}

static void versionSelect(arith::SelectOp select) {
  // The operand for masked-out elements is a constant. If both are, as in a bias, it is the nonzero
  // one.
  bool isBias = matchPattern(select.getTrueValue(), m_Constant()) &&
                matchPattern(select.getFalseValue(), m_Constant());
  bool unmaskedCondition = isBias ? matchPattern(select.getTrueValue(), m_AnyZeroFloat())
                                  : matchPattern(select.getFalseValue(), m_Constant());
  Operation *root = isBias && select->hasOneUse() ? *select->user_begin() : select;
  if (!matchPattern(select.getOperand(unmaskedCondition ? 2 : 1), m_Constant()) ||
      (isBias && !isa<arith::AddFOp, arith::SubFOp, math::FmaOp>(root)))
    return;
  // tgpu-insert-waits merges the reset of an accumulator into the branch that reads it.
  if (!isTile(select.getCondition()) &&
      select.getOperand(unmaskedCondition ? 1 : 2).getDefiningOp<tile::DotOp>())
    return;
  Value isUnmasked = UniformMaskTest(root).create(select.getCondition(), unmaskedCondition);
  if (!isUnmasked) {
    emitMissedOptimization(select)
        << "mask is applied in every iteration: it does not compare indices with constant strides";
    return;
  }
  if (isUnmasked.getParentBlock() != root->getBlock() || matchPattern(isUnmasked, m_Constant()))
    return;

  TileBuilder builder(root);
  auto branch =
      builder.create<scf::IfOp>(root->getResultTypes(), isUnmasked, /*withElseRegion=*/true);
  for (Block *block : {branch.thenBlock(), branch.elseBlock()}) {
    builder.setInsertionPointToStart(block);
    IRMapping mapping;
    if (block == branch.thenBlock()) {
      mapping.map(select.getResult(), select.getOperand(unmaskedCondition ? 1 : 2));
    } else {
      rematerialize(builder, select.getCondition(), mapping);
      builder.clone(*select, mapping);
    }
    if (isBias)
      builder.clone(*root, mapping);
    builder.create<scf::YieldOp>(mapping.lookup(root->getResult(0)));
  }
  root->replaceAllUsesWith(branch);
  emitRemark(select) << "mask is skipped in the iterations in which it selects every element";
}

namespace {
struct VersionMaskedOps : tgpu::impl::VersionMaskedOpsBase<VersionMaskedOps> {
  void runOnOperation() override {
    SetVector<arith::SelectOp> selects;
    getOperation().walk([&](tile::DotOp dot) {
      if (isa<scf::ForOp>(dot->getParentOp()))
        for (auto select : dot->getBlock()->getOps<arith::SelectOp>())
          if (tile::getSize(select.getType()) >= threshold::minVersionedElements &&
              isa<FloatType>(getElementType(select)))
            selects.insert(select);
    });
    llvm::for_each(selects, versionSelect);
    if (!selects.empty())
      eraseDeadCode(getOperation().front());
  }
};
} // namespace

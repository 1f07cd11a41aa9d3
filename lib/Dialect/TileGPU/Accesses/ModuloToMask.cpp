// Kernels often keep the loads of an edge tile in bounds by modulo indexing, `rows % M`, or by
// `where(rows < M, rows, 0)`, and mask only the store. That hides the tile's strides from
// vectorization and from TMA. This pass masks the loads instead:
//
//   a = load(A + (rows % M) * lda)               a = load(A + rows * lda, mask = rows < M)
//   store(C + rows, f(a), rows < M)      =>      store(C + rows, f(a), rows < M)
//
// A forward taint analysis follows the out-of-range elements. It must show that they never combine
// with other elements, and that every store which they reach masks them out.
//
// Precondition: accesses are not raised yet. See modulo-to-mask.mlir.
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Dialect/TileGPU/AffineForm.h"
#include "tegula/Dialect/TileGPU/Passes.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_MODULOTOMASK
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Whether two scalars have the same value, whatever their widths.
static bool isSameValue(Value lhs, Value rhs, unsigned depth = 8) {
  for (Value *operand : {&lhs, &rhs})
    while (isa_and_nonnull<tile::HintOp, arith::ExtSIOp>(operand->getDefiningOp()))
      *operand = operand->getDefiningOp()->getOperand(0);
  if (isEqualConstantIntOrValue(lhs, rhs))
    return true;
  // Sums and products of different widths wrap differently.
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  return depth > 0 && isa_and_nonnull<arith::AddIOp, arith::MulIOp>(left) && right &&
         left->getName() == right->getName() && lhs.getType() == rhs.getType() &&
         llvm::all_of_zip(left->getOperands(), right->getOperands(),
                          [&](Value x, Value y) { return isSameValue(x, y, depth - 1); });
}

namespace {
/// A value whose elements past the bound, along `axis`, depend on the modulo.
using Tainted = std::pair<Value, unsigned>;

/// `op` maps the indices outside `bound` into it, and `loads` use the result along the given axes.
struct ModuloIndex {
  Operation *op;
  Bound bound;
  SetVector<std::pair<Operation *, unsigned>> loads;
};

class TaintAnalysis {
public:
  TaintAnalysis(ModuloIndex &modulo, AffineDecomposer &affine) : modulo(modulo), affine(affine) {}

  bool isUnobservable() {
    tainted.insert({modulo.op->getResult(0), modulo.bound.axis});
    for (unsigned next = 0; next < tainted.size(); ++next) {
      auto [value, axis] = tainted[next];
      // The affine decomposition adds uses during this loop.
      for (OpOperand *use : llvm::to_vector(llvm::make_pointer_range(value.getUses())))
        if (!propagate(*use, axis))
          return false;
    }
    return true;
  }

private:
  bool taint(ValueRange values, unsigned axis) {
    for (Value value : values)
      tainted.insert({value, axis});
    return true;
  }

  bool isMaskedOut(Value mask, unsigned axis) {
    return llvm::any_of(affine.getMaskBounds(mask).bounds, [&](const Bound &bound) {
      return bound.axis == axis && bound.isUpper && isSameValue(bound.start, modulo.bound.start) &&
             isSameValue(bound.limit, modulo.bound.limit);
    });
  }

  bool propagateThroughLoop(scf::ForOp loop, unsigned iterArgIndex, unsigned axis) {
    // In the next iteration, the same mask would exclude other indices.
    if (!loop.isDefinedOutsideOfLoop(modulo.bound.start) ||
        !loop.isDefinedOutsideOfLoop(modulo.bound.limit))
      return false;
    return taint({loop.getRegionIterArg(iterArgIndex), loop.getResult(iterArgIndex)}, axis);
  }

  bool propagate(OpOperand &use, unsigned axis) {
    Operation *op = use.getOwner();
    unsigned operandIndex = use.getOperandNumber(), rank = getShape(use.get()).size();
    if (auto store = dyn_cast<tile::StoreOp>(op))
      return isMaskedOut(store.getMask(), axis);
    if (auto atomic = dyn_cast<tile::AtomicOp>(op))
      return isMaskedOut(atomic.getMask(), axis);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return propagateThroughLoop(loop, operandIndex - loop.getNumControlOperands(), axis);
    if (isa<scf::YieldOp>(op)) {
      if (auto loop = dyn_cast<scf::ForOp>(op->getParentOp()))
        return propagateThroughLoop(loop, operandIndex, axis);
      return isa<scf::IfOp>(op->getParentOp()) &&
             taint(op->getParentOp()->getResult(operandIndex), axis);
    }
    if (auto expand = dyn_cast<tile::ExpandDimsOp>(op))
      return taint(op->getResults(), axis + (axis >= expand.getAxis()));
    if (auto transpose = dyn_cast<tile::TransposeOp>(op))
      return taint(op->getResults(),
                   llvm::find(transpose.getOrder(), axis) - transpose.getOrder().begin());
    if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      return axis != reduce.getAxis() && taint(op->getResults(), axis - (axis > reduce.getAxis()));
    if (isa<tile::DotOp>(op))
      return (operandIndex == 2 || axis != rank - 1 - operandIndex) &&
             taint(op->getResults(), axis);
    if (isa<tile::LoadOp>(op)) {
      modulo.loads.insert({op, axis});
      return modulo.op->getBlock()->findAncestorOpInBlock(*op) && taint(op->getResults(), axis);
    }
    bool preservesIndices = isa<tile::BroadcastOp, tile::HintOp>(op) ||
                            (op->hasTrait<OpTrait::Elementwise>() && !isa<tile::InlinePtxOp>(op));
    return preservesIndices && taint(op->getResults(), axis);
  }

  ModuloIndex &modulo;
  AffineDecomposer &affine;
  SetVector<Tainted> tainted;
};
} // namespace

static std::optional<ModuloIndex> matchModuloIndex(Operation *op, AxisInfoAnalysis &axisInfo,
                                                   AffineDecomposer &affine) {
  if (!isa<arith::RemSIOp, arith::SelectOp>(op) || !isTile(op->getResult(0)) ||
      !getElementType(op->getResult(0)).isInteger())
    return std::nullopt;
  bool isSelect = isa<arith::SelectOp>(op);
  Value indices = op->getOperand(0);
  MaskBounds maskBounds = affine.getMaskBounds(
      isSelect ? indices : TileBuilder(op).createSLT(indices, op->getOperand(1)));
  if (maskBounds.nonAffinePart || maskBounds.bounds.size() != 1 || !maskBounds.bounds[0].isUpper)
    return std::nullopt;
  ModuloIndex modulo{op, maskBounds.bounds[0]};
  bool isUnobservable = TaintAnalysis(modulo, affine).isUnobservable();
  if (modulo.loads.empty())
    return std::nullopt;
  if (!isUnobservable) {
    emitMissedOptimization(op) << "modulo indexing is not replaced by a mask: an element with an "
                                  "out-of-range index may affect a stored value";
    return std::nullopt;
  }
  // `%` changes an index of `-M` or less too.
  if (!isSelect && !axisInfo.isNonNegative(modulo.bound.start)) {
    emitMissedOptimization(op)
        << "modulo indexing is not replaced by a mask: the index may be negative";
    return std::nullopt;
  }
  return modulo;
}

static void replaceByMasks(const ModuloIndex &modulo) {
  for (auto [op, axis] : modulo.loads) {
    auto load = cast<tile::LoadOp>(op);
    TileBuilder builder(load);
    ArrayRef<int64_t> shape = getShape(load);
    Type type = modulo.bound.start.getType();
    Value index = createExactAdd(builder, builder.resize(builder.iota(shape, axis), type),
                                 modulo.bound.start);
    Value isInBounds =
        builder.createSLT(builder.resize(index, modulo.bound.limit.getType()), modulo.bound.limit);
    load.getMaskMutable().assign(
        builder.createAnd(load.getMask(), builder.broadcast(isInBounds, shape)));
  }
  emitRemark(modulo.op)
      << "modulo indexing is replaced by a mask, because no store uses its out-of-range elements";
  modulo.op->getResult(0).replaceAllUsesWith(
      modulo.op->getOperand(isa<arith::SelectOp>(modulo.op)));
}

namespace {
struct ModuloToMask : tgpu::impl::ModuloToMaskBase<ModuloToMask> {
  void runOnOperation() override {
    eraseDeadCode(getOperation().front());
    Specializer specializer(getOperation());
    std::optional<AxisInfoAnalysis> axisInfo(specializer);
    std::optional<AffineDecomposer> affine(*axisInfo);
    getOperation().walk([&](Operation *op) {
      if (std::optional<ModuloIndex> modulo = matchModuloIndex(op, *axisInfo, *affine)) {
        replaceByMasks(*modulo);
        // That changed the values of the masked-out elements.
        affine.emplace(axisInfo.emplace(specializer));
      }
    });
  }
};
} // namespace

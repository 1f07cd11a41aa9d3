#include "tegula/Analysis/Mma.h"

#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool transposesLastAxes(tile::TransposeOp op) {
  ArrayRef<int32_t> order = op.getOrder();
  return llvm::is_sorted(order.drop_back()) && order.back() + 2 == order.size();
}

DotOperand::DotOperand(Value value, bool isLeft) : source(value) {
  for (tile::TransposeOp op;
       (op = source.getDefiningOp<tile::TransposeOp>()) && transposesLastAxes(op);) {
    source = op.getSource();
    isTransposed = !isTransposed;
  }
  unsigned rank = getShape(value).size();
  kDim = rank - (isLeft != isTransposed ? 1 : 2);
  load = source.getDefiningOp<LoadOp>();
  if (load && Access(load).axis + 2 < rank)
    load = nullptr;
}

bool DotOperand::isLegalForWgmma() const {
  unsigned axis = Access(load).axis, bytes = getElementBytes(source);
  return axis == kDim ||
         (bytes == 2 && getPaddedShape(source).getDimSize(axis) * bytes >= mmaKBytes);
}

bool tgpu::dependsOnDot(Value value) {
  BackwardSlice slice(getKernel(value.getParentBlock()->getParentOp()));
  slice.add(value);
  return llvm::any_of(slice.getOps(), llvm::IsaPred<tile::DotOp, MmaOp>);
}

static DotPlan planWithoutRegisterLimit(tile::DotOp dot, bool allowWgmma) {
  Type element = getElementType(dot.getLhs());
  if (element.isF64() || (element.isF32() && dot.getPrecision() == tile::Precision::Ieee))
    return {MmaKind::Fma};
  PaddedShape shape = getPaddedShape(dot);
  if (!allowWgmma || !getTarget(dot).hasWgmma || shape.getRank() != 2)
    return {MmaKind::MmaSync};
  bool hasEnoughRows = shape.getDimSize(0) >= wgmmaRows,
       hasEnoughColumns = shape.getDimSize(1) >= wgmmaRows;
  if (!hasEnoughRows || !hasEnoughColumns)
    return {hasEnoughRows || hasEnoughColumns ? MmaKind::Wgmma : MmaKind::MmaSync,
            hasEnoughColumns};

  // Only the left operand may be in registers, so swap if only the right one needs them.
  DotOperand lhs(dot.getLhs(), true), rhs(dot.getRhs(), false);
  bool needsRegisters = rhs.load ? !rhs.isLegalForWgmma() : !dependsOnDot(rhs.source);
  return {MmaKind::Wgmma, needsRegisters && lhs.load && lhs.isLegalForWgmma()};
}

DotPlan tgpu::planDot(tile::DotOp dot, bool allowWgmma) {
  DotPlan plan = planWithoutRegisterLimit(dot, allowWgmma);
  if (plan.kind != MmaKind::Wgmma)
    return plan;
  // ptxas cannot spill the operands of one WGMMA, and needs 26 registers beside its accumulators.
  constexpr unsigned maxColumns = 256, otherRegisters = 32;
  unsigned columns = std::min(getPaddedShape(dot).getDimSize(plan.isSwapped ? 0 : 1), maxColumns);
  return columns / 2 + otherRegisters <= getRegisterLimit(dot) ? plan : DotPlan{MmaKind::MmaSync};
}

namespace {
/// Assigns the coordinate bits of an accumulator to the bits of the thread index, lowest first.
struct ThreadBasisBuilder {
  explicit ThreadBasisBuilder(MmaOp op)
      : shape(getPaddedShape(op)), m(shape.getRank() - 2), n(shape.getRank() - 1),
        unassignedBits(shape.getMask()), threadBits(std::countr_zero(getNumThreads(op))) {}

  void assignBit(uint32_t bit) {
    threads.bases.push_back(bit & unassignedBits);
    unassignedBits &= ~bit;
  }
  void assignBits(unsigned axis, std::initializer_list<uint32_t> indices) {
    for (uint32_t index : indices)
      assignBit(shape.getCoordinate(axis, index));
  }
  /// The unassigned bits of `axis` that leave each instruction at least `minSize` elements.
  uint32_t getBitsAbove(unsigned axis, uint32_t minSize) const {
    return unassignedBits & shape.getMask(axis) & ~shape.getCoordinate(axis, minSize - 1);
  }
  uint32_t getBatchBits() const { return unassignedBits & ~shape.getMask(m) & ~shape.getMask(n); }
  /// Splits batches, then rows and columns: rows first, or else so that the parts are square.
  Layout finish(uint32_t minRows, uint32_t minColumns, bool rowsFirst) {
    while (threads.bases.size() < threadBits) {
      uint32_t rows = getBitsAbove(m, minRows), columns = getBitsAbove(n, minColumns);
      bool takeRows = rows && (rowsFirst || shape.getIndex(rows, m) >= shape.getIndex(columns, n));
      assignBit(std::bit_floor(getBatchBits() ? getBatchBits() : takeRows ? rows : columns));
    }
    threads.bases.truncate(threadBits);
    return {shape, threads};
  }

  PaddedShape shape;
  unsigned m, n;
  uint32_t unassignedBits;
  unsigned threadBits;
  LinearMap threads;
};
} // namespace

/// Whether the left operand is read from a buffer in which M is contiguous.
static bool isLhsMMajor(MmaOp op) {
  auto load = op.getLhs().getDefiningOp<LocalLoadOp>();
  return load && load.getSource().getType().getAxis() == 0;
}

/// One dot's result feeds another's left operand with no traffic between warps if whole rows stay
/// in a warp.
static bool hasChainedDots(func::FuncOp kernel) {
  auto isChained = [](MmaOp op) {
    return dependsOnDot(op.getLhs()) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return kernel.walk(isChained).wasInterrupted();
}

// In every tensor core's accumulator, a warp has 16x8 blocks (PTX ISA, "Matrix Fragments"):
//
//            columns 0 1  2 3  4 5  6 7
//   row 0    lane     0    1    2    3       rows 8-15 are in the same lanes' next registers
//   row 1             4    5    6    7
Layout tgpu::getAccumulatorLayout(MmaOp op) {
  ThreadBasisBuilder builder(op);
  unsigned m = builder.m, n = builder.n;
  if (op.getKind() == MmaKind::Fma) {
    bool isLarge =
        builder.shape.getBitCount() >= builder.threadBits + 2 && builder.shape.getDimSize(n) >= 32;
    builder.assignBits(n, {isLarge ? 4u : 1u, isLarge ? 8u : 2u, isLarge ? 16u : 4u});
    builder.assignBits(m, {1, 2});
    return builder.finish(1, 1, false);
  }
  // An assigned layout is final, because later passes move the ops that determined it.
  std::optional<Layout> chosen;
  if (isa_and_present<LayoutAttr>(cast<RankedTensorType>(op.getType()).getEncoding()))
    chosen = getLayout(op.getType());
  builder.assignBits(n, {2, 4});
  if (op.getKind() == MmaKind::MmaSync) {
    builder.assignBits(m, {1, 2, 4});
    bool rowsFirst =
        chosen ? *chosen == ThreadBasisBuilder(builder).finish(mmaSyncRows, mmaColumns, true)
               : hasChainedDots(getKernel(op));
    return builder.finish(mmaSyncRows, mmaColumns, rowsFirst);
  }
  // Rows that come from registers may be numbered in any way. If M is contiguous in their
  // buffer, give each thread two adjacent rows: 8-bit pairs then match a transposed ldmatrix, and
  // 32-bit pairs make wide loads without bank conflicts.
  unsigned bytes = getElementBytes(op.getLhs());
  bool isMMajor =
      chosen ? chosen->threads(1 << 2) == builder.shape.getCoordinate(m, 2) : isLhsMMajor(op);
  if (isMMajor && bytes == 1)
    builder.assignBits(m, {2, 4, 8, 16, 32});
  else if (isMMajor && bytes == 4)
    builder.assignBits(m, {2, 16, 4, 8, 32});
  else
    builder.assignBits(m, {1, 2, 4, 16, 32});
  return builder.finish(wgmmaRows, 2 * mmaColumns, true);
}

Layout tgpu::getOperandLayout(MmaOp op, const Layout &accumulator, bool isLeft) {
  Value operand = isLeft ? op.getLhs() : op.getRhs();
  PaddedShape shape = getPaddedShape(operand);
  unsigned last = shape.getRank() - 1, kDim = isLeft ? last : last - 1;
  auto axes = llvm::to_vector(llvm::seq<int>(static_cast<int>(shape.getRank())));
  axes[kDim] = -1;
  Layout layout = accumulator.mapTo(shape, accumulator.shape.mapTo(shape, axes));
  if (op.getKind() == MmaKind::Fma)
    return layout;
  // Lanes 0-1 select a word along K, and lanes 2-4 a row of the left or a column of the right.
  unsigned perWord = 4 / getElementBytes(operand);
  for (unsigned lane : {0, 1})
    layout.threads.bases[lane] = shape.getCoordinate(kDim, perWord << lane);
  if (!isLeft)
    for (unsigned lane : {2, 3, 4})
      layout.threads.bases[lane] = shape.getCoordinate(last, 1u << (lane - 2));
  return layout;
}

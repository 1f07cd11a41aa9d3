// Tile IR computes indices in 64 bits. This pass computes them in 32 wherever the integer-range
// analysis shows that the values stay the same:
//
//   %i = muli (extsi %id), 128 : i64           %i = muli %id, 128 overflow<nsw> : i32
//   %c = remsi %i, (extsi %n) : i64      =>    %c = remsi %i, %n : i32         if grid[0] <= 2^24
//
// It considers only what is slow in 64 bits: divisions, comparisons, loop counters, offsets that
// are tiles or in loops, and the values that those are computed from. Other offsets cost a few
// scalar instructions once, which is not worth a guard.
//
// Precondition: accesses are structured, so their strides are scalars. See narrow-indices.mlir.
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Dialect/Tile/IntegerFlow.h"
#include "tegula/Dialect/TileGPU/AffineForm.h"
#include "tegula/Dialect/TileGPU/Passes.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_NARROWINDICES
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;
using tile::hasWidth;

/// Whether the low 32 bits of the result of `op` depend only on the low 32 bits of its operands.
static bool commutesWithTruncation(Operation *op) {
  using namespace arith;
  return isa<AddIOp, SubIOp, MulIOp, AndIOp, OrIOp, XOrIOp>(op) || tile::movesElements(op);
}

static bool isWideComparison(Operation *op) {
  return tile::isSignedComparison(op) && hasWidth(op->getOperand(0), 64);
}

/// Whether the range of a scalar offset is about as large as the array that it spans. A remainder
/// correlates with its quotient, so the range of their sum can be many times larger, and a guard on
/// it would cause recompilation for arrays far below 2^31 elements.
static bool hasTightRange(Value offset) {
  constexpr size_t maxValues = 64;
  SetVector<Value> sources;
  sources.insert(offset);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (sources.size() > maxValues || sources[next].getDefiningOp<arith::RemSIOp>())
      return false;
    for (OpOperand *source : tile::getOrigin(sources[next]).sources)
      sources.insert(source->get());
  }
  return true;
}

static bool isWorthNarrowing(tile::OffsetOp op) {
  return isTile(op) || (op->getParentOfType<scf::ForOp>() && hasTightRange(op.getOffset()));
}

/// `start + i < limit + j` becomes `i < clamp(limit - start) + j`, which needs 64 bits only for the
/// scalars. This serves bounds that a program loads, which no guard on the launch can constrain.
static void compareRelativeIndices(arith::CmpIOp comparison, AxisInfoAnalysis &axisInfo,
                                   AffineDecomposer &affine) {
  constexpr int64_t maxRangeSize = 1 << 28, maxDistance = 1 << 30, maxOffset = int64_t(1) << 61;
  IntegerRangeAnalysis &ranges = axisInfo.getRanges();
  ArrayRef<int64_t> shape = getShape(comparison);
  auto isEligible = [&](Value operand) {
    AffineForm form = affine.getAffineForm(operand);
    std::optional<OffsetRange> range = form.getOffsetRange(shape);
    return range && range->max - range->min < maxRangeSize &&
           (!form.offset || ranges.guardWithin(form.offset, -maxOffset, maxOffset));
  };
  if (llvm::all_of(comparison->getOperands(),
                   [&](Value operand) { return ranges.guardInt32(operand); }) ||
      !llvm::all_of(comparison->getOperands(), isEligible))
    return;
  TileBuilder builder(comparison);
  AffineForm lhs = affine.getAffineForm(comparison.getLhs());
  AffineForm rhs = affine.getAffineForm(comparison.getRhs());
  Value distance = builder.sub(rhs.offset, lhs.offset);
  if (!distance)
    return;
  distance = builder.binary<arith::MinSIOp>(distance, maxDistance);
  rhs.offset = builder.binary<arith::MaxSIOp>(distance, -maxDistance);
  lhs.offset = {};
  Value left = lhs.materialize(builder, shape, builder.getI32Type());
  Value right = rhs.materialize(builder, shape, builder.getI32Type());
  comparison.replaceAllUsesWith(
      builder.createOrFold<arith::CmpIOp>(comparison.getPredicate(), left, right));
}

namespace {
class IndexNarrower {
public:
  explicit IndexNarrower(Specializer &specializer) : ranges(specializer) {}
  void run(func::FuncOp kernel);

private:
  void collectCandidates(func::FuncOp kernel);
  bool guardSources(const tile::Origin &origin);
  void narrowIfInRange(Value value);
  void narrowIfTruncated(Operation *op);
  void include(const tile::Origin &origin, bool hasNoOverflow);

  IntegerRangeAnalysis ranges;
  SetVector<Value> candidates, values;
  SetVector<OpOperand *> uses;
  SmallVector<Operation *> comparisons;
  SmallVector<std::pair<Operation *, bool>> overflowFlags;
};
} // namespace

void IndexNarrower::collectCandidates(func::FuncOp kernel) {
  auto add = [&](Value value) {
    if (hasWidth(value, 64))
      candidates.insert(value);
  };
  kernel.walk([&](Operation *op) {
    using namespace arith;
    if (isWideComparison(op))
      comparisons.push_back(op);
    if (isWideComparison(op) || isa<TruncIOp, SIToFPOp>(op) ||
        (isa<tile::OffsetOp>(op) && isWorthNarrowing(cast<tile::OffsetOp>(op))))
      llvm::for_each(op->getOperands(), add);
    else if (isa<DivSIOp, RemSIOp, ShRSIOp, MinSIOp, MaxSIOp>(op))
      add(op->getResult(0));
    else if (auto loop = dyn_cast<scf::ForOp>(op); loop && !loop.getUnsignedCmp())
      add(loop.getInductionVar());
  });
  for (size_t next = 0; next < candidates.size(); ++next)
    for (OpOperand *source : tile::getOrigin(candidates[next]).sources)
      add(source->get());
}

bool IndexNarrower::guardSources(const tile::Origin &origin) {
  return llvm::all_of(origin.sources,
                      [&](OpOperand *source) { return ranges.guardInt32(source->get()); });
}

void IndexNarrower::include(const tile::Origin &origin, bool hasNoOverflow) {
  values.insert_range(origin.values);
  uses.insert_range(origin.sources);
  if (Operation *op = origin.values.front().getDefiningOp())
    overflowFlags.emplace_back(op, hasNoOverflow);
}

void IndexNarrower::narrowIfInRange(Value value) {
  tile::Origin origin = tile::getOrigin(value);
  Operation *op = value.getDefiningOp();
  if (origin.values.empty() || isa_and_present<arith::ExtSIOp>(op) ||
      !llvm::all_of(origin.values, [&](Value each) { return ranges.guardInt32(each); }))
    return;
  if (isa_and_present<arith::ShLIOp, arith::ShRSIOp>(op) &&
      !ranges.guardWithin(op->getOperand(1), 0, 31))
    return;
  // A branch or a loop forwards only values that fit, or the range of `value` would not.
  bool isControlFlow = !getIncomingValues(value).empty();
  bool hasNarrowSources = isControlFlow || guardSources(origin);
  if (hasNarrowSources || (op && commutesWithTruncation(op)))
    include(origin, hasNarrowSources);
}

/// A result of which only the low 32 bits are used may wrap.
void IndexNarrower::narrowIfTruncated(Operation *op) {
  if (!commutesWithTruncation(op) || !hasWidth(op->getResult(0), 64) ||
      values.contains(op->getResult(0)))
    return;
  if (llvm::all_of(op->getUses(), [&](OpOperand &use) {
        return uses.contains(&use) || isa<arith::TruncIOp>(use.getOwner());
      }))
    include(tile::getOrigin(op->getResult(0)), /*hasNoOverflow=*/false);
}

void IndexNarrower::run(func::FuncOp kernel) {
  collectCandidates(kernel);
  // Users come first: their guards often imply those of their operands.
  for (Value candidate : candidates)
    narrowIfInRange(candidate);
  for (Operation *comparison : comparisons)
    if (llvm::all_of(comparison->getOperands(), [&](Value in) { return ranges.guardInt32(in); }))
      uses.insert_range(llvm::make_pointer_range(comparison->getOpOperands()));
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) { narrowIfTruncated(op); });

  for (auto [op, hasNoOverflow] : overflowFlags) {
    auto flags =
        hasNoOverflow ? arith::IntegerOverflowFlags::nsw : arith::IntegerOverflowFlags::none;
    TypeSwitch<Operation *>(op).Case<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp>(
        [&](auto flagged) { flagged.setOverflowFlags(flags); });
  }
  tile::changeWidth(values.getArrayRef(), uses, 32);
}

namespace {
struct NarrowIndices : tgpu::impl::NarrowIndicesBase<NarrowIndices> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    Specializer specializer(kernel);
    {
      AxisInfoAnalysis axisInfo(specializer);
      AffineDecomposer affine(axisInfo);
      kernel.walk([&](arith::CmpIOp comparison) {
        if (isWideComparison(comparison) && isTile(comparison) && !comparison->use_empty())
          compareRelativeIndices(comparison, axisInfo, affine);
      });
    }
    eraseDeadCode(kernel.front());
    IndexNarrower(specializer).run(kernel);
    kernel.walk([](Operation *op) {
      if (isa<arith::DivSIOp, arith::RemSIOp>(op) && isTile(op->getResult(0)) &&
          hasWidth(op->getResult(0), 64))
        emitMissedOptimization(op)
            << "division stays in 64 bits: its operands are not known to fit in 32";
    });
  }
};
} // namespace

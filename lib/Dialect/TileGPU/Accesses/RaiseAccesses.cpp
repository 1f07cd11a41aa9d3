// Rewrites accesses through pointer tiles in structured form, in two phases. First, from the inner
// loops out, a loop-carried tile that advances by a scalar becomes its initial value plus a
// loop-carried scalar. Then each access is rebuilt from the affine form of its pointers and the
// bounds of its mask:
//
//   for k (pointers = X + iota):                 for k (offset = 0):
//     tile.load pointers if iota < n      =>       tgpu.load (X + offset)[1] from[0] to[n]
//     yield pointers + 64                          yield offset + 64
//
// The pass never fails: what is not affine stays in the `pointer` and `mask` operands.
//
// Precondition: the tile pipeline has run, so offsets are `i64`. See raise-accesses.mlir.
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Locality.h"
#include "tegula/Analysis/VectorSize.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/AffineForm.h"
#include "tegula/Dialect/TileGPU/Passes.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_RAISEACCESSES
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// The form of a carried tile's next value, if that is the tile plus a scalar.
static std::optional<AffineForm> matchUniformStep(BlockArgument carried, Value next,
                                                  Specializer &specializer) {
  Type element = getElementType(carried);
  bool isPointer = isa<tile::PointerType>(element);
  if (!isTile(carried) || !(isPointer || element.isInteger()))
    return std::nullopt;
  AxisInfoAnalysis axisInfo(specializer);
  AffineForm form = AffineDecomposer(axisInfo).getAffineForm(next);
  bool advancesUniformly =
      isPointer ? form.base == carried && !form.nonAffinePart : form.nonAffinePart == carried;
  return advancesUniformly && form.offset && !form.hasStrides() ? std::optional(form)
                                                                : std::nullopt;
}

static void carryScalars(scf::ForOp loop, Specializer &specializer) {
  IRRewriter rewriter(loop);
  for (unsigned index : llvm::seq(loop.getNumRegionIterArgs())) {
    std::optional<AffineForm> next =
        matchUniformStep(loop.getRegionIterArg(index), loop.getYieldedValues()[index], specializer);
    if (!next)
      continue;
    // The distance between two values of an index fits in `i64` as they do.
    Value step = next->offset;
    bool isExact = next->hasNoSignedWrap && step.getType().isInteger(64);
    auto advance = [&](OpBuilder &builder, Location loc, ArrayRef<BlockArgument> sum) {
      auto flags = isExact ? arith::IntegerOverflowFlags::nsw : arith::IntegerOverflowFlags::none;
      return SmallVector<Value>{arith::AddIOp::create(builder, loc, sum[0], step, flags)};
    };
    loop = cast<scf::ForOp>(
        **loop.replaceWithAdditionalYields(rewriter, TileBuilder(loop).zero(step.getType()),
                                           /*replaceInitOperandUsesInLoop=*/false, advance));
    Value initial = loop.getInitArgs()[index];
    auto replace = [&](Value tile, Value sum) {
      TileBuilder builder = TileBuilder::after(sum);
      tile.replaceAllUsesWith(next->base ? builder.offset(initial, sum)
                              : isExact  ? createExactAdd(builder, initial, sum)
                                         : builder.add(initial, sum));
    };
    replace(loop.getRegionIterArg(index), loop.getRegionIterArgs().back());
    replace(loop.getResult(index), loop.getResults().back());
  }
}

namespace {
class AccessRaiser {
public:
  explicit AccessRaiser(func::FuncOp kernel)
      : specializer(kernel), axisInfo(specializer), affine(axisInfo), estimator(kernel),
        locality(estimator) {}
  void raise(Operation *op);

private:
  Value getDistance(TileBuilder &builder, const Bound &bound);
  void setBounds(TileBuilder &builder, Access &access, const MaskBounds &maskBounds);
  void chooseAxis(TileBuilder &builder, Access &access);
  void trimMaskedTail(TileBuilder &builder, Access &access);

  Specializer specializer;
  AxisInfoAnalysis axisInfo;
  AffineDecomposer affine;
  ScalarEstimator estimator;
  LocalityAnalysis locality;
};
} // namespace

/// `limit - start` as an `i32`. A distance that exceeds every tile size may be clamped.
Value AccessRaiser::getDistance(TileBuilder &builder, const Bound &bound) {
  // `maxDistance` exceeds the size of any tile, and the sum of two does not overflow.
  constexpr int64_t maxDistance = 1 << 29, maxOperand = (int64_t(1) << 62) - 1;
  IntegerRangeAnalysis &ranges = axisInfo.getRanges();
  bool isNarrow = bound.isUpper && ranges.guardWithin(bound.start, 0, INT32_MAX) &&
                  ranges.guardInt32(bound.limit);
  Type type = builder.getIntegerType(isNarrow ? 32 : 64);
  Value limit = builder.resize(bound.limit, type), start = builder.resize(bound.start, type);
  if (isNarrow)
    return builder.sub(builder.binary<arith::MaxSIOp>(limit, start), start);
  Value distance;
  if (ranges.guardWithin(limit, -maxOperand, maxOperand) &&
      ranges.guardWithin(start, -maxOperand, maxOperand)) {
    distance = builder.binary<arith::MinSIOp>(builder.sub(limit, start), maxDistance);
    distance = builder.binary<arith::MaxSIOp>(distance, -maxDistance);
  } else {
    // An absolute difference is exact as an unsigned number.
    Value larger = builder.binary<arith::MaxSIOp>(limit, start);
    Value smaller = bound.isUpper ? start : builder.binary<arith::MinSIOp>(limit, start);
    distance = builder.binary<arith::MinUIOp>(builder.sub(larger, smaller), maxDistance);
    if (!bound.isUpper) {
      Value isNegative = builder.createSLT(limit, start), negated = builder.sub({}, distance);
      distance = builder.create<arith::SelectOp>(isNegative, negated, distance);
    }
  }
  return builder.resize(distance, builder.getI32Type());
}

void AccessRaiser::setBounds(TileBuilder &builder, Access &access, const MaskBounds &maskBounds) {
  SmallVector<Attribute> spans;
  for (auto [axis, size] : llvm::enumerate(tile::getShape(access.type))) {
    SmallVector<Bound, 2> lower, upper;
    for (const Bound &bound : maskBounds.bounds)
      if (bound.axis == axis && bound.isUpper)
        upper.push_back(bound);
      else if (bound.axis == axis &&
               !(isZeroInteger(bound.limit) && axisInfo.isNonNegative(bound.start)))
        lower.push_back(bound);

    Value from = lower.empty() ? builder.i32(0) : Value();
    Value to = upper.empty() || !llvm::isPowerOf2_64(size) ? builder.i32(size) : Value();
    bool isInterval =
        lower.size() == 1 && upper.size() == 1 && !to && lower[0].start == upper[0].start;
    for (const Bound &bound : lower)
      from = from ? builder.binary<arith::MaxSIOp>(from, getDistance(builder, bound))
                  : getDistance(builder, bound);
    for (const Bound &bound : upper)
      to = to ? builder.binary<arith::MinSIOp>(to, getDistance(builder, bound))
              : getDistance(builder, bound);
    access.lower.push_back(from);
    access.upper.push_back(to);

    HostExpr span;
    if (isInterval)
      span = HostExpr::of(upper[0].limit).apply(HostNode::Sub, HostExpr::of(lower[0].limit));
    spans.push_back(span ? span.attribute : builder.getUnitAttr());
  }
  if (!llvm::all_of(spans, llvm::IsaPred<mlir::UnitAttr>))
    access.spans = builder.getArrayAttr(spans);
}

/// Prefers an axis whose stride is one in the source, then one whose stride is one in the launch,
/// then the smallest typical step.
void AccessRaiser::chooseAxis(TileBuilder &builder, Access &access) {
  ArrayRef<int64_t> shape = tile::getShape(access.type);
  auto axes = llvm::filter_to_vector(llvm::reverse(llvm::seq<unsigned>(shape.size())),
                                     [&](unsigned axis) { return shape[axis] > 1; });
  auto chooseFirst = [&](function_ref<bool(unsigned)> predicate) {
    const unsigned *found = llvm::find_if(axes, predicate);
    access.axis = found == axes.end() ? shape.size() - 1 : *found;
    return found != axes.end();
  };
  if (chooseFirst([&](unsigned axis) { return isOneInteger(access.strides[axis]); }))
    return;
  if (chooseFirst([&](unsigned axis) {
        return isZeroInteger(access.strides[axis]) &&
               axisInfo.getContiguity(access.pointer, axis, 2) > 1;
      }))
    return;
  if (chooseFirst([&](unsigned axis) { return axisInfo.isOne(access.strides[axis]); })) {
    access.strides[access.axis] = builder.constant(builder.getI64Type(), 1);
    return;
  }
  auto getStrideMagnitude = [&](unsigned axis) {
    auto [step, length] = locality.getProgression(access, axis);
    return step && length > 1 ? llvm::AbsoluteValue(step) : UINT64_MAX;
  };
  if (!axes.empty())
    access.axis = *llvm::min_element(axes, [&](unsigned lhs, unsigned rhs) {
      return getStrideMagnitude(lhs) < getStrideMagnitude(rhs);
    });
}

/// A tile's length is often the power of two above a row's width. If its last quarter is then
/// masked out, a constant bound makes those registers, and the arithmetic on them, dead code.
void AccessRaiser::trimMaskedTail(TileBuilder &builder, Access &access) {
  int64_t size = tile::getSize(access.type), trimmedSize = size / 4 * 3;
  if (access.upper.size() == 1 && size >= threshold::minTrimmedLength && access.vectorSize > 1 &&
      !access.hasPartialTail && !getConstantIntValue(access.upper[0]) &&
      specializer.guardAtMost(HostExpr::of(access.upper[0]), trimmedSize))
    access.upper[0] = builder.binary<arith::MinSIOp>(access.upper[0], trimmedSize);
}

void AccessRaiser::raise(Operation *op) {
  TileBuilder builder(op);
  Value pointer = op->getOperand(0), mask;
  TypeSwitch<Operation *>(op).Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(
      [&](auto masked) { mask = masked.getMask(); });

  // Axes of size one would only hide a matrix from TMA and from the tensor cores.
  SmallVector<int64_t> shape(getShape(pointer));
  while (shape.size() > 2 && llvm::is_contained(shape, 1))
    shape.erase(llvm::find(shape, 1));
  auto squeeze = [&](Value value) { return value ? builder.reshape(value, shape) : value; };

  AffineForm form = affine.getAffineForm(squeeze(pointer));
  MaskBounds maskBounds = affine.getMaskBounds(squeeze(mask));
  Access access;
  access.type = withShape(tile::getPointeeType(pointer.getType()), shape);
  access.pointer = builder.offset(builder.offset(form.base, form.offset), form.nonAffinePart);
  access.mask = maskBounds.nonAffinePart && !matchPattern(maskBounds.nonAffinePart, m_One())
                    ? maskBounds.nonAffinePart
                    : Value();
  for (Value stride : form.strides)
    access.strides.push_back(stride ? stride : builder.zero(builder.getI64Type()));
  setBounds(builder, access, maskBounds);
  if (!shape.empty()) {
    chooseAxis(builder, access);
    computeVectorSize(access, axisInfo);
    trimMaskedTail(builder, access);
  }

  assert(access.strides.size() == shape.size() && "an affine form has a stride for each axis");

  Location loc = op->getLoc();
  Operation *raised =
      TypeSwitch<Operation *, Operation *>(op)
          .Case([&](tile::LoadOp load) {
            access.options = {load.getCache(), load.getEviction(), load.getIsVolatile()};
            Value fill = load.getFill();
            bool isZero =
                !fill || matchPattern(fill, m_Zero()) || matchPattern(fill, m_PosZeroFloat());
            return access.create<LoadOp>(builder, loc, access.type,
                                         isZero ? Value() : squeeze(fill));
          })
          .Case([&](tile::StoreOp store) {
            access.options = {store.getCache(), store.getEviction()};
            return access.create<StoreOp>(builder, loc, {}, squeeze(store.getValue()));
          })
          .Case([&](tile::AtomicOp atomic) {
            return access.create<AtomicOp>(builder, loc, access.type, squeeze(atomic.getValue()),
                                           Value(), atomic.getKind(), atomic.getOrdering(),
                                           atomic.getScope());
          })
          .Case([&](tile::CompareSwapOp swap) {
            Value value = squeeze(swap.getValue()), expected = squeeze(swap.getExpected());
            return access.create<AtomicOp>(builder, loc, access.type, value, expected,
                                           tile::AtomicKind::Xchg, swap.getOrdering(),
                                           swap.getScope());
          });
  raised->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  for (auto [original, result] : llvm::zip(op->getResults(), raised->getResults()))
    original.replaceAllUsesWith(builder.reshape(result, getShape(original)));
}

namespace {
struct RaiseAccesses : tgpu::impl::RaiseAccessesBase<RaiseAccesses> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    Specializer specializer(kernel);
    kernel.walk([&](scf::ForOp loop) { carryScalars(loop, specializer); });
    SmallVector<Operation *> accesses;
    kernel.walk([&](Operation *op) {
      if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CompareSwapOp>(op))
        accesses.push_back(op);
    });
    AccessRaiser raiser(kernel);
    for (Operation *op : accesses)
      raiser.raise(op);
    for (Operation *op : accesses)
      op->erase();
    eraseDeadCode(kernel.front());

    // A later access may have added a guard on the bound of an earlier one.
    kernel.walk([&](AccessOpInterface op) {
      if (Access access(op); access.hasPartialTail &&
                             AxisInfoAnalysis(specializer)
                                     .getKnownDivisibility(access.upper[access.axis],
                                                           access.vectorSize) == access.vectorSize)
        op.setPartialTail(false);
    });
  }
};
} // namespace

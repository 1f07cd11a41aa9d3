// A load of packed weights reads each address several times. This pass loads each once, and repeats
// the elements by a broadcast, which is free in registers:
//
//   load(W + arange(0, 64) // 8)      =>      words = load(W + arange(0, 8))
//                                             reshape(broadcast(words[:, None], 8x8), 64)
//
// Precondition: accesses are structured. See deduplicate-broadcast-loads.mlir.
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Dialect/TileGPU/AffineForm.h"
#include "tegula/Dialect/TileGPU/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_DEDUPLICATEBROADCASTLOADS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// The number of adjacent elements along `axis` that have the same address and mask.
static int64_t countRepeats(const Access &access, unsigned axis, AxisInfoAnalysis &axisInfo) {
  int64_t size = tile::getShape(access.type)[axis];
  if (!isZeroInteger(access.strides[axis]) || access.hasLower(axis))
    return 1;
  int64_t repeats = axisInfo.getConstancy(access.pointer, axis, size & -size);
  if (access.mask)
    repeats = axisInfo.getConstancy(access.mask, axis, repeats);
  return axisInfo.getDivisibility(access.upper[axis], repeats);
}

static SmallVector<int64_t> splitAxis(ArrayRef<int64_t> shape, unsigned axis, int64_t repeats) {
  SmallVector<int64_t> split(shape);
  split[axis] /= repeats;
  split.insert(split.begin() + axis + 1, repeats);
  return split;
}

/// `(start + i * step) / step`, which the caller knows to be exact, in a form that stays affine.
static Value divideExactly(TileBuilder &builder, Value dividend, Value divisor, int64_t step,
                           AxisInfoAnalysis &axisInfo) {
  APInt number;
  AffineDecomposer affine(axisInfo);
  AffineForm form = affine.getAffineForm(dividend);
  if (!matchPattern(divisor, m_ConstantInt(&number)) || number != step || form.nonAffinePart ||
      form.strides.size() != 1 || !form.strides[0] || !isConstantIntValue(form.strides[0], step) ||
      !affine.guardExact(dividend))
    return {};
  Value indices = builder.resize(builder.iota(getShape(dividend), 0), getElementType(dividend));
  return builder.add(indices,
                     form.offset ? builder.binary<arith::DivSIOp>(form.offset, step) : Value());
}

/// Every `step`th element of `value` along `axis`. Index arithmetic is rematerialized at those
/// indices, for up to `opBudget` ops.
static Value subsample(TileBuilder &builder, Value value, unsigned axis, int64_t step,
                       AxisInfoAnalysis &axisInfo, unsigned &opBudget) {
  if (!value || !isTile(value) || getShape(value)[axis] == 1)
    return value;
  Type type = withSize(value.getType(), axis, getShape(value)[axis] / step);
  ArrayRef<int64_t> shape = tile::getShape(type);
  Operation *op = opBudget ? value.getDefiningOp() : nullptr;
  opBudget -= opBudget > 0;
  auto subsampleOperand = [&](Value source, unsigned sourceAxis) {
    return subsample(builder, source, sourceAxis, step, axisInfo, opBudget);
  };
  if (isa_and_nonnull<tile::IotaOp>(op))
    return builder.binary<arith::MulIOp>(builder.iota(shape, 0), step);
  if (APInt number; op && matchPattern(op, m_ConstantInt(&number)))
    return builder.constant(type, number.getSExtValue());
  if (isa_and_nonnull<tile::SplatOp, tile::BroadcastOp>(op))
    return builder.broadcast(subsampleOperand(op->getOperand(0), axis), shape);
  if (auto expand = dyn_cast_or_null<tile::ExpandDimsOp>(op))
    return builder.expand(subsampleOperand(expand.getSource(), axis - (axis > expand.getAxis())),
                          expand.getAxis());
  if (!isa_and_nonnull<tile::OffsetOp, arith::AddIOp, arith::MulIOp, arith::DivSIOp,
                       arith::ExtSIOp>(op))
    return builder.reshape(
        builder.slice(builder.reshape(value, splitAxis(getShape(value), axis, step)), axis + 1, 0,
                      1),
        shape);

  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value source) { return subsampleOperand(source, axis); });
  if (isa<arith::DivSIOp>(op) && axisInfo.getContiguity(op->getOperand(0), axis, step) == step)
    if (Value quotient = divideExactly(builder, operands[0], operands[1], step, axisInfo))
      return quotient;
  return mlir::clone(builder, op, type, operands)->getResult(0);
}

static LoadOp deduplicate(LoadOp load, unsigned axis, int64_t repeats, AxisInfoAnalysis &axisInfo) {
  TileBuilder builder(load);
  Access access(load);
  ArrayRef<int64_t> shape = getShape(load);
  assert(llvm::isPowerOf2_64(repeats) && shape[axis] % repeats == 0 &&
         "`repeats` must be a power of two that divides the axis");
  access.type = withSize(access.type, axis, shape[axis] / repeats);
  unsigned opBudget = 256;
  AffineForm form = AffineDecomposer(axisInfo).getAffineForm(
      subsample(builder, access.pointer, axis, repeats, axisInfo, opBudget));
  access.pointer = builder.offset(builder.offset(form.base, form.offset), form.nonAffinePart);
  for (auto [stride, affineStride] : llvm::zip(access.strides, form.strides))
    stride = builder.add(stride, affineStride);
  access.mask = subsample(builder, access.mask, axis, repeats, axisInfo, opBudget);
  access.upper[axis] = builder.binary<arith::ShRSIOp>(access.upper[axis], llvm::Log2_64(repeats));
  auto distinct = access.create<LoadOp>(builder, load.getLoc(), access.type, Value());
  Value repeated = repeats == shape[axis] ? builder.broadcast(distinct, shape)
                                          : builder.broadcast(builder.expand(distinct, axis + 1),
                                                              splitAxis(shape, axis, repeats));
  load.replaceAllUsesWith(builder.reshape(repeated, shape));
  emitRemark(load) << "each address is loaded once, not " << repeats << " times";
  return distinct;
}

namespace {
struct DeduplicateBroadcastLoads
    : tgpu::impl::DeduplicateBroadcastLoadsBase<DeduplicateBroadcastLoads> {
  void runOnOperation() override {
    Specializer specializer(getOperation());
    AxisInfoAnalysis axisInfo(specializer);
    SmallVector<LoadOp> replaced;
    getOperation().walk([&](LoadOp load) {
      if (load.getFill() || Access(load).isVolatile())
        return;
      for (unsigned axis : llvm::seq<unsigned>(getShape(load).size()))
        if (int64_t repeats = countRepeats(Access(load), axis, axisInfo); repeats > 1) {
          replaced.push_back(load);
          load = deduplicate(load, axis, repeats, axisInfo);
        }
    });
    for (LoadOp load : replaced)
      load.erase();
  }
};
} // namespace

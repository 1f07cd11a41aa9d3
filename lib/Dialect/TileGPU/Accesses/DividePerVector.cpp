// Consecutive indices that do not cross a multiple of the divisor share their quotient, so a thread
// divides once for each vector. With groups of 4:
//
//   x / d  =>  first(x) / d                       first(x) = [x0, x0, x0, x0, x4, x4, ...]
//   x % d  =>  first(x) % d + [0, 1, 2, 3, 0, 1, ...]
//
// The elements of a group are then one register, so LLVM merges all that is computed from them.
//
// Preconditions: program ids are not lowered yet. The index analyses cannot see through `first`, so
// the passes that query them about tiles have run. See divide-per-vector.mlir.
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_DIVIDEPERVECTOR
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// The replacement for a division or a remainder; null if its dividend has no such groups.
static Value divideGroups(Operation *op, AxisInfoAnalysis &axisInfo) {
  Value dividend = op->getOperand(0), divisor = op->getOperand(1);
  ArrayRef<int64_t> shape = getShape(dividend);
  if (!llvm::all_of(shape, llvm::isPowerOf2_64))
    return {};
  for (auto [axis, size] : llvm::enumerate(shape)) {
    int64_t length = axisInfo.getContiguity(dividend, axis, std::min<int64_t>(size, vectorBytes));
    length = axisInfo.getDivisibility(divisor, axisInfo.getConstancy(divisor, axis, length));
    if (length == 1 || !axisInfo.isNonNegative(dividend) ||
        !axisInfo.getRanges().guardWithin(divisor, 1, INT64_MAX))
      continue;
    TileBuilder builder(op);
    SmallVector<int64_t> grouped(shape);
    grouped[axis] /= length;
    grouped.insert(grouped.begin() + axis + 1, length);
    auto ungroup = [&](Value tile) {
      return builder.reshape(builder.broadcast(tile, grouped), shape);
    };
    Value first = ungroup(builder.slice(builder.reshape(dividend, grouped), axis + 1, 0, 1));
    // Unsigned division needs no correction for the sign.
    if (isa<arith::DivSIOp, arith::DivUIOp>(op))
      return builder.binary<arith::DivUIOp>(first, divisor);
    Value remainder = builder.binary<arith::RemUIOp>(first, divisor);
    Value offsets = builder.resize(builder.iota(grouped, axis + 1), getElementType(dividend));
    return builder.add(remainder, ungroup(offsets));
  }
  return {};
}

namespace {
struct DividePerVector : tgpu::impl::DividePerVectorBase<DividePerVector> {
  void runOnOperation() override {
    Specializer specializer(getOperation());
    // The analysis cannot see through the groups, so all queries come before any replacement.
    AxisInfoAnalysis axisInfo(specializer);
    SmallVector<std::pair<Operation *, Value>> replacements;
    getOperation().walk([&](Operation *op) {
      if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op) &&
          !op->use_empty())
        replacements.emplace_back(op, divideGroups(op, axisInfo));
    });
    for (auto &[op, replacement] : replacements)
      if (replacement)
        op->getResult(0).replaceAllUsesWith(replacement);
  }
};
} // namespace

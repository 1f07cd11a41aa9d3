#include "tegula/Analysis/VectorSize.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

void tgpu::computeVectorSize(Access &access, AxisInfoAnalysis &axisInfo) {
  unsigned axis = access.axis;
  int64_t bytes = access.getElementBytes();
  int64_t size = std::min<int64_t>(vectorBytes / bytes, access.getPaddedShape().getDimSize(axis));
  if (access.mask)
    size = axisInfo.getConstancy(access.mask, axis, size);
  if (isOneInteger(access.strides[axis]))
    size = axisInfo.getDivisibility(access.pointer,
                                    axisInfo.getConstancy(access.pointer, axis, size) * bytes) /
           bytes;
  else
    size = isZeroInteger(access.strides[axis]) ? axisInfo.getContiguity(access.pointer, axis, size)
                                               : 1;
  for (auto [other, stride] : llvm::enumerate(access.strides))
    size = axisInfo.getDivisibility(other == axis ? access.lower[axis] : stride, size);
  access.vectorSize = size;
  // The width of aligned rows is nearly always aligned too, so its guard costs no variant.
  bool isRowWidth = HostExpr::of(access.upper[axis]) && !HostExpr::of(access.pointer);
  access.hasPartialTail =
      (isRowWidth ? axisInfo.getDivisibility(access.upper[axis], size)
                  : axisInfo.getKnownDivisibility(access.upper[axis], size)) < size;
}

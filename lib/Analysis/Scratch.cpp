#include "tegula/Analysis/Scratch.h"

#include "tegula/Analysis/Combiner.h"
#include "tegula/Analysis/Tma.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Layout/Reduction.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

Conversion tgpu::planConversion(ConvertLayoutOp op) {
  return tegula::planConversion(getLayout(op.getSource().getType()), getLayout(op.getType()),
                                getElementBytes(op), getTarget(op).hasStoreMatrix);
}

static unsigned getExchangeBytes(Operation *op, const Layout &layout) {
  unsigned axis = getCombinedAxis(op);
  uint32_t bits = getExchangedBits(layout, axis, hasFixedOrder(op));
  unsigned bufferCount = layout.shape.isPadded(axis) ? getExchangeSlotBytes(1) : 0;
  for (Value source : op->getOperands())
    bufferCount += getExchangeSlotBytes(getElementBytes(source));
  return bits ? bufferCount << std::popcount(bits) : 0;
}

unsigned tgpu::getExcessExchangeBytes(Operation *op, const Layout &layout) {
  if (!isa<tile::ReduceOp, tile::ScanOp>(op) || !hasFixedOrder(op))
    return 0;
  return std::max(getExchangeBytes(op, layout), threshold::maxExchangeBytes) -
         threshold::maxExchangeBytes;
}

Scratch tgpu::getScratch(Operation *op) {
  if (auto convert = dyn_cast<ConvertLayoutOp>(op)) {
    Conversion plan = planConversion(convert);
    return {plan.scratchBytes, plan.warpBytes != 0};
  }
  if (std::optional<WarpStore> store = getWarpStore(op))
    return {store->bufferCount * store->boxBytes * getNumThreads(op) / warpSize, true};
  if (auto reduce = dyn_cast<ClusterReduceOp>(op)) {
    unsigned registers = isTile(reduce) ? getLayout(reduce.getType()).getNumRegisters() : 1;
    return {std::min(registers * getElementBytes(reduce) * getNumThreads(op),
                     ClusterReduceOp::maxBytes)};
  }
  if (isa<tile::ReduceOp, tile::ScanOp>(op))
    return {getExchangeBytes(op, getLayout(op->getOperand(0).getType()))};
  bool isBroadcast = isa<AtomicOp>(op) || (isa<LoadOp>(op) && cast<LoadOp>(op).getBroadcast());
  if ((!isBroadcast && !isa<tile::HistogramOp>(op)) || op->use_empty())
    return {};
  // One thread accesses each element, and broadcasts it to the threads that replicate it.
  Value result = op->getResult(0);
  if (isBroadcast && isTile(result) && !getLayout(result.getType()).threads.getBroadcastBits())
    return {};
  return {getElementBytes(result) << getPaddedShape(result).getBitCount()};
}

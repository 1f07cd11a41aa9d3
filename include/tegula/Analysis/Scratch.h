// The shared memory that an op uses internally.
#ifndef TEGULA_ANALYSIS_SCRATCH_H
#define TEGULA_ANALYSIS_SCRATCH_H

#include "tegula/Dialect/TileGPU/TileGPU.h"
#include "tegula/Layout/Transfer.h"

namespace tegula::tgpu {

/// An op with scratch memory writes it, waits at a barrier and reads it back. With `isPerWarp`,
/// each warp uses only its own part, and there is no barrier.
struct Scratch {
  unsigned bytes = 0;
  bool isPerWarp = false;
};
Scratch getScratch(mlir::Operation *op);

Conversion planConversion(ConvertLayoutOp op);

/// By how much the exchange of a fixed-order reduction or scan in `layout` exceeds
/// `threshold::maxExchangeBytes`; 0 for any other op.
unsigned getExcessExchangeBytes(mlir::Operation *op, const Layout &layout);
/// The scratch memory for one value of a partial result, or for its validity flag.
constexpr unsigned getExchangeSlotBytes(unsigned elementBytes) {
  return std::max(elementBytes, 4u);
}

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_SCRATCH_H

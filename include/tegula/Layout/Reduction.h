// The plan for a reduction along one axis of a layout. Layout assignment uses its cost, the
// allocator its size, and the emitter its steps.
//
// An *ordered* reduction combines adjacent pairs, then adjacent pairs of those, and so on:
//
//   ((x0 + x1) + (x2 + x3)) + ((x4 + x5) + (x6 + x7))
//
// That removes the bits of the index from the lowest up, wherever the layout has put them, so the
// result is the same for every layout and thread count. Any other reduction removes the register
// bits first, which takes the fewest shuffles.
#ifndef TEGULA_LAYOUT_REDUCTION_H
#define TEGULA_LAYOUT_REDUCTION_H

#include "tegula/Layout/Layout.h"

namespace tegula {

/// Combines the partial results whose coordinates differ in `bit`.
struct ReductionStep {
  uint32_t bit;
  /// The bit of the lane index that selects `bit`; 0 if both results are in one thread.
  uint32_t laneBit = 0;
  /// A register bit of the axis that `laneBit` selects afterwards, or 0. Each lane of a pair then
  /// combines half of the registers, which halves this step's shuffles and all later work.
  uint32_t scatteredBit = 0;
};

/// Steps that need no communication between warps.
struct ReductionPhase {
  /// The coordinates that the threads select, before and after the steps.
  LinearMap threadsBefore, threadsAfter;
  /// The bits of the axis that index a thread's registers, before and after the steps.
  uint32_t registersBefore = 0, registersAfter = 0;
  llvm::SmallVector<ReductionStep> steps;
};

struct ReductionPlan {
  ReductionPhase withinWarps;
  /// Starts from the partial results in shared memory. Has no steps if each warp has whole lines.
  ReductionPhase acrossWarps;
  unsigned cost = 0; ///< Approximate cycles per warp.
};

ReductionPlan planReduction(const Layout &layout, unsigned axis, bool isOrdered);

/// The coordinate bits that distinguish the partial results which warps exchange through shared
/// memory; 0 if each warp has whole lines.
uint32_t getExchangedBits(const Layout &layout, unsigned axis, bool isOrdered);

} // namespace tegula

#endif // TEGULA_LAYOUT_REDUCTION_H

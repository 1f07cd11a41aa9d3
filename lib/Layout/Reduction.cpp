#include "tegula/Layout/Reduction.h"

#include "tegula/CostModel/Thresholds.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

using namespace tegula;

using threshold::barrierCost, threshold::selectCost, threshold::sharedAccessCost,
    threshold::shuffleCost;

uint32_t tegula::getExchangedBits(const Layout &layout, unsigned axis, bool isOrdered) {
  uint32_t axisBits = layout.shape.getMask(axis);
  uint32_t warpBits = LinearMap{Bits(layout.getWarpBases())}.getSupport() & axisBits;
  if (!warpBits)
    return 0;
  // In order, no bit can be removed before the lowest warp bit below it.
  return (layout.shape.getMask() & ~axisBits) |
         (isOrdered ? axisBits & -(warpBits & -warpBits) : warpBits);
}

/// Removes the bits of `order` one after the other.
static ReductionPhase planPhase(const LinearMap &threads, uint32_t registers,
                                llvm::ArrayRef<uint32_t> order) {
  ReductionPhase phase{threads, threads, registers, registers};
  for (uint32_t bit : order) {
    ReductionStep step{bit};
    if (!(bit & phase.registersAfter)) {
      uint32_t *basis = llvm::find(phase.threadsAfter.bases, bit);
      step.laneBit = 1u << (basis - phase.threadsAfter.bases.begin());
      *basis = step.scatteredBit = std::bit_floor(phase.registersAfter);
    }
    phase.registersAfter &= ~(bit | step.scatteredBit);
    phase.steps.push_back(step);
  }
  return phase;
}

/// Each thread reads up to four partial results. Where there are more, its lanes share them.
static ReductionPhase planAcrossWarps(const Layout &layout, unsigned axis, uint32_t remainingBits) {
  constexpr int maxUnsharedBits = 2;
  LinearMap readers = layout.threads;
  uint32_t registers = remainingBits;
  for (auto [index, basis] : llvm::enumerate(readers.bases)) {
    if (!(basis & layout.shape.getMask(axis)))
      continue;
    bool isSharing = index < laneBits && std::popcount(remainingBits) > maxUnsharedBits;
    basis = isSharing ? std::bit_floor(registers) : 0;
    registers &= ~basis;
  }
  return planPhase(readers, registers, splitBits(remainingBits));
}

static unsigned getShuffleCost(const ReductionPhase &phase) {
  unsigned cost = 0;
  uint32_t registers = phase.registersBefore;
  for (const ReductionStep &step : phase.steps) {
    registers &= ~(step.bit | step.scatteredBit);
    if (step.laneBit)
      cost += (shuffleCost + (step.scatteredBit ? 2 * selectCost : 0)) << std::popcount(registers);
  }
  return cost;
}

ReductionPlan tegula::planReduction(const Layout &layout, unsigned axis, bool isOrdered) {
  uint32_t axisBits = layout.shape.getMask(axis), registers = layout.getRegisterMask() & axisBits;
  uint32_t remainingBits = getExchangedBits(layout, axis, isOrdered) & axisBits;
  Bits order = splitBits(axisBits & ~remainingBits);
  if (!isOrdered)
    std::ranges::stable_partition(order, [&](uint32_t bit) { return bit & registers; });

  ReductionPlan plan{planPhase(layout.threads, registers, order),
                     planAcrossWarps(layout, axis, remainingBits)};
  unsigned lineCost = getShuffleCost(plan.withinWarps) + getShuffleCost(plan.acrossWarps);
  if (remainingBits)
    lineCost += (sharedAccessCost << std::popcount(plan.withinWarps.registersAfter)) +
                (sharedAccessCost << std::popcount(plan.acrossWarps.registersBefore));
  plan.cost = layout.getNumRegisters() +
              (lineCost << std::popcount(layout.getRegisterMask() & ~axisBits)) +
              (remainingBits ? barrierCost : 0);
  return plan;
}

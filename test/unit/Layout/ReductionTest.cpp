// Reduction plans, executed on the ranges of indices that each register covers.
#include "tegula/Layout/Reduction.h"
#include "Random.h"

#include <map>

using namespace tegula;

namespace {
using ReductionTest = RandomTest;
/// The first coordinate that a partial result covers, and the bits in which the others differ.
using Coverage = std::pair<uint32_t, uint32_t>;

/// Follows `phase` in `thread` and returns what its register `coordinate` covers after `count`
/// steps.
Coverage traceCoverage(const ReductionPhase &phase, size_t count, uint32_t thread,
                       uint32_t coordinate) {
  if (count == 0)
    return {phase.threadsBefore(thread) | coordinate, 0};
  const ReductionStep &step = phase.steps[count - 1];
  coordinate |= thread & step.laneBit ? step.scatteredBit : 0;
  Coverage first = traceCoverage(phase, count - 1, thread & ~step.laneBit, coordinate);
  Coverage second = traceCoverage(phase, count - 1, thread | step.laneBit,
                                  step.laneBit ? coordinate : coordinate | step.bit);
  EXPECT_EQ(second, Coverage(first.first | step.bit, first.second));
  return {first.first, first.second | step.bit};
}

TEST_F(ReductionTest, StepsCombineEachBitOnceInTheRequestedOrder) {
  checkProperty([&] {
    PaddedShape shape = drawShape(10);
    unsigned threadCount = drawPowerOfTwo(10), axis = drawBelow(shape.getRank());
    Layout layout = drawLayout(shape, threadCount);
    bool isOrdered = drawBelow(2);
    ReductionPlan plan = planReduction(layout, axis, isOrdered);
    Bits order;
    for (const ReductionPhase &phase : {plan.withinWarps, plan.acrossWarps}) {
      for (const ReductionStep &step : phase.steps) {
        EXPECT_LT(step.laneBit, warpSize);
        order.push_back(step.bit);
      }
      uint32_t thread = drawBelow(threadCount),
               coordinate = drawBelow(shape.getMask() + 1) & phase.registersAfter;
      EXPECT_EQ(traceCoverage(phase, phase.steps.size(), thread, coordinate).first,
                phase.threadsAfter(thread) | coordinate);
    }
    if (!isOrdered)
      std::ranges::sort(order);
    EXPECT_EQ(order, splitBits(shape.getMask(axis)));
  });
}
} // namespace

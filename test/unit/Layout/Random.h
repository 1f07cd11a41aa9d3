// Random inputs for the properties of the layout algebra.
#ifndef TEGULA_TEST_UNIT_LAYOUT_RANDOM_H
#define TEGULA_TEST_UNIT_LAYOUT_RANDOM_H

#include "tegula/Layout/Layout.h"

#include <gtest/gtest.h>

#include <random>

namespace tegula {

struct RandomTest : testing::Test {
  /// Runs `property` on many inputs, up to the first that it fails on.
  template <typename Property>
  void checkProperty(Property property) {
    for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed);
      engine.seed(seed);
      property();
    }
  }

  uint32_t drawBelow(uint32_t limit) { return engine() % limit; }
  uint32_t drawPowerOfTwo(unsigned maxBits) { return 1u << drawBelow(maxBits + 1); }

  LinearMap drawMap(unsigned inputBits, unsigned outputBits) {
    LinearMap map{Bits(inputBits)};
    for (uint32_t &basis : map.bases)
      basis = drawBelow(4) ? drawBelow(1u << outputBits) : 0;
    return map;
  }

  /// Of rank one to three, with at most `width` bits; a size need not be a power of two.
  PaddedShape drawShape(unsigned width = 12) {
    llvm::SmallVector<int64_t> sizes(1 + drawBelow(3));
    for (int64_t &size : sizes) {
      unsigned bits = &size == &sizes.back() && drawBelow(2) ? width : drawBelow(width + 1);
      width -= bits;
      size = (1 << bits) - (bits > 1 && drawBelow(3) == 0 ? drawBelow(1 << (bits - 1)) : 0);
    }
    return PaddedShape(sizes);
  }

  /// Blocked, shaped like a tensor core's fragment, or with its bits in any order.
  Layout drawLayout(const PaddedShape &shape, unsigned numThreads) {
    Layout layout =
        getBlockedLayout(shape, numThreads, drawBelow(shape.getRank()), drawPowerOfTwo(4));
    unsigned style = drawBelow(3);
    if (style == 0)
      return layout;
    Bits order = splitBits(shape.getMask());
    std::shuffle(order.begin(), order.end(), engine);
    if (style == 1) {
      unsigned along = drawBelow(shape.getRank()), across = (along + 1) % shape.getRank(),
               unit = drawPowerOfTwo(2);
      Bits lanes = {shape.getCoordinate(along, unit), shape.getCoordinate(along, 2 * unit)};
      for (uint32_t row : {1, 2, 4})
        lanes.push_back(along == across ? 0 : shape.getCoordinate(across, row));
      llvm::erase_if(order, [&](uint32_t bit) { return llvm::is_contained(lanes, bit); });
      order.insert(order.begin(), lanes.begin(), lanes.end());
    } else if (drawBelow(2)) {
      order.insert(order.begin() + drawBelow(order.size() + 1), 0);
    }
    order.resize(layout.threads.bases.size());
    return {shape, {order}};
  }

  std::mt19937 engine;
};

} // namespace tegula

#endif // TEGULA_TEST_UNIT_LAYOUT_RANDOM_H

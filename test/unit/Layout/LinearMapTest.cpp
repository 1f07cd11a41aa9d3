// Linear maps and padded shapes, against enumeration.
#include "Random.h"

#include <bit>
#include <set>

using namespace tegula;

namespace {
using LinearMapTest = RandomTest;
using PaddedShapeTest = RandomTest;

TEST_F(LinearMapTest, SplitsAndEnumeratesMasks) {
  checkProperty([&] {
    uint32_t mask = drawBelow(1 << 10);
    llvm::SmallVector<uint32_t> subsets;
    Bits singles;
    for (uint32_t number = 0; number <= mask; ++number)
      if (!(number & ~mask)) {
        subsets.push_back(number);
        if (std::has_single_bit(number))
          singles.push_back(number);
      }
    EXPECT_EQ(listSubsets(mask), subsets);
    EXPECT_EQ(splitBits(mask), singles);
  });
}

TEST_F(LinearMapTest, IsLinearAndComposes) {
  checkProperty([&] {
    LinearMap first = drawMap(8, 6), second = drawMap(6, 9);
    uint32_t x = drawBelow(256), y = drawBelow(256), bit = drawBelow(8);
    EXPECT_EQ(first(1u << bit), first.bases[bit]);
    EXPECT_EQ(first(x ^ y), first(x) ^ first(y));
    EXPECT_EQ(first.then(second)(x), second(first(x)));
  });
}

TEST_F(LinearMapTest, RankAndSupportMatchItsImage) {
  checkProperty([&] {
    unsigned inputBits = drawBelow(9);
    LinearMap map = drawMap(inputBits, drawBelow(8));
    std::set<uint32_t> outputs;
    uint32_t support = 0, broadcastBits = 0;
    for (uint32_t input = 0; input < 1u << inputBits; ++input) {
      outputs.insert(map(input));
      support |= map(input);
      broadcastBits |= std::has_single_bit(input) && map(input) == 0 ? input : 0;
    }
    EXPECT_EQ(1u << map.getRank(), outputs.size());
    EXPECT_EQ(map.getSupport(), support);
    EXPECT_EQ(map.getBroadcastBits(), broadcastBits);
  });
}

TEST_F(LinearMapTest, InverseFindsTheSmallestInput) {
  checkProperty([&] {
    PaddedShape shape = drawShape();
    LinearMap map = drawLayout(shape, 128).threads, inverse = map.invert(shape.getBitCount());
    uint32_t input = drawBelow(128), output = drawBelow(shape.getMask() + 1);
    EXPECT_EQ(inverse(map(input)), input & ~map.getBroadcastBits());
    EXPECT_EQ(map(inverse(output)), output & map.getSupport());
  });
}

TEST_F(PaddedShapeTest, CoordinatesAreRowMajorIndices) {
  checkProperty([&] {
    PaddedShape shape = drawShape();
    uint32_t rowMajorIndex = 0, coordinate = 0;
    bool isInside = true;
    for (auto [axis, size] : llvm::enumerate(shape.getTrueShape())) {
      ASSERT_EQ(shape.getDimSize(axis), std::bit_ceil<uint32_t>(size));
      uint32_t index = drawBelow(shape.getDimSize(axis));
      rowMajorIndex = rowMajorIndex * shape.getDimSize(axis) + index;
      coordinate |= shape.getCoordinate(axis, index + shape.getDimSize(axis));
      isInside &= index < size;
      EXPECT_EQ(shape.getIndex(coordinate, axis), index);
    }
    EXPECT_EQ(coordinate, rowMajorIndex);
    EXPECT_EQ(shape.contains(coordinate), isInside);
    EXPECT_EQ(shape.isPadded(), !shape.contains(shape.getMask()));
  });
}

TEST_F(PaddedShapeTest, MapsEachAxisSeparately) {
  checkProperty([&] {
    PaddedShape from = drawShape(), to = drawShape();
    llvm::SmallVector<int> axes = {-1, 0, 1, 2};
    std::shuffle(axes.begin(), axes.end(), engine);
    uint32_t coordinate = drawBelow(from.getMask() + 1), expected = 0;
    for (unsigned axis = 0; axis < from.getRank(); ++axis)
      if (axes[axis] >= 0 && axes[axis] < to.getRank())
        expected += (from.getIndex(coordinate, axis) % to.getDimSize(axes[axis]))
                    << to.getShift(axes[axis]);
    EXPECT_EQ(from.mapTo(to, axes)(coordinate), expected);
    EXPECT_EQ(from.mapTo(from)(coordinate), coordinate);
  });
}
} // namespace

// Layouts in registers and in shared memory, against enumeration and the PTX ISA's formulas.
#include "Random.h"

#include <bit>

using namespace tegula;

namespace {
using LayoutTest = RandomTest;

TEST_F(LayoutTest, EachElementHasOneOwnerAndIsEquallyReplicated) {
  checkProperty([&] {
    PaddedShape shape = drawShape(10);
    unsigned numThreads = drawPowerOfTwo(8);
    Layout layout = drawLayout(shape, numThreads);
    std::vector<unsigned> owners(shape.getMask() + 1), copies(owners);
    ASSERT_EQ(layout.getRegisterCoordinates().size(), layout.getNumRegisters());
    for (uint32_t thread = 0; thread < numThreads; ++thread)
      for (auto [index, first] : llvm::enumerate(layout.getRegisterCoordinates())) {
        uint32_t coordinate = first + layout.threads(thread);
        ASSERT_EQ(layout.getRegisterIndex(coordinate), index);
        ++copies.at(coordinate);
        owners[coordinate] += !(thread & layout.threads.getBroadcastBits());
      }
    EXPECT_EQ(llvm::count(owners, 1u), owners.size());
    EXPECT_TRUE(llvm::all_equal(copies));
  });
}

TEST_F(LayoutTest, PackingOrderVisitsEachRegisterOnce) {
  checkProperty([&] {
    Layout layout = drawLayout(drawShape(), drawPowerOfTwo(8));
    Bits order = layout.getPackingOrder().bases;
    llvm::sort(order);
    EXPECT_EQ(order, splitBits(layout.getRegisterMask()));
  });
}

TEST_F(LayoutTest, ContiguityCountsAdjacentElementsOfAThread) {
  checkProperty([&] {
    PaddedShape shape = drawShape();
    Layout layout = drawLayout(shape, 128);
    unsigned axis = drawBelow(shape.getRank()), limit = drawPowerOfTwo(4), count = 0;
    while (count < std::min(limit, shape.getDimSize(axis)) &&
           llvm::is_contained(layout.getRegisterCoordinates(), shape.getCoordinate(axis, count)))
      ++count;
    EXPECT_EQ(layout.getContiguity(axis, limit), count);
  });
}

TEST_F(LayoutTest, BlockedLayoutAssignsAdjacentVectorsToAdjacentThreads) {
  checkProperty([&] {
    PaddedShape shape = drawShape();
    unsigned axis = drawBelow(shape.getRank()), numThreads = drawPowerOfTwo(10);
    unsigned vectorSize = std::min(drawPowerOfTwo(4), shape.getDimSize(axis));
    Layout layout = getBlockedLayout(shape, numThreads, axis, vectorSize);
    EXPECT_EQ(layout.getContiguity(axis, vectorSize), vectorSize);
    EXPECT_EQ(layout.getNumRegisters(), std::max((shape.getMask() + 1) / numThreads, vectorSize));
    for (uint32_t thread = 0; thread < std::min(numThreads, shape.getDimSize(axis) / vectorSize);
         ++thread)
      ASSERT_EQ(layout.threads(thread), shape.getCoordinate(axis, thread * vectorSize));
  });
}

TEST_F(LayoutTest, BlockedLayoutPreservesWarpBases) {
  checkProperty([&] {
    PaddedShape shape = drawShape();
    unsigned numThreads = warpSize * drawPowerOfTwo(5);
    Layout given = drawLayout(shape, numThreads);
    Layout layout = getBlockedLayout(shape, numThreads, drawBelow(shape.getRank()),
                                     drawPowerOfTwo(3), given.getWarpBases());
    EXPECT_EQ(layout.getWarpBases(), given.getWarpBases());
    EXPECT_EQ(layout.threads.getRank(), llvm::count_if(layout.threads.bases, std::identity()));
  });
}

TEST_F(LayoutTest, SwizzledLayoutMatchesTma) {
  checkProperty([&] {
    PaddedShape shape({drawPowerOfTwo(6), drawPowerOfTwo(7)});
    unsigned axis = drawBelow(2), bytes = drawPowerOfTwo(3);
    unsigned swizzle = getMaxSwizzleBytes(shape, bytes, axis) >> drawBelow(3);
    swizzle = swizzle < 32 ? 0 : swizzle;
    LinearMap offsets = getSwizzledLayout(shape, bytes, axis, swizzle);
    EXPECT_EQ(offsets.getRank(), shape.getBitCount());

    uint32_t width = swizzle ? swizzle : shape.getDimSize(axis) * bytes;
    for (uint32_t coordinate = 0; coordinate <= shape.getMask(); ++coordinate) {
      uint32_t row = shape.getIndex(coordinate, 1 - axis),
               byte = shape.getIndex(coordinate, axis) * bytes;
      uint32_t plain = (byte / width * shape.getDimSize(1 - axis) + row) * width + byte % width;
      uint32_t xorOffset = swizzle ? plain / 128 % (swizzle / 16) * 16 : 0;
      ASSERT_EQ(offsets(coordinate), plain ^ xorOffset) << coordinate;
    }
  });
}
} // namespace

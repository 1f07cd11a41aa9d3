// Plans for moving tiles, executed lane by lane on a model of shared memory.
#include "tegula/Layout/Transfer.h"

#include "Random.h"

#include <bit>
#include <map>
#include <set>

using namespace tegula;

namespace {
/// The byte that an instruction moves to or from a thread's `index`th element, given each lane's
/// address (PTX ISA, "Warp-level matrix load instruction").
uint32_t getByteOffset(SharedAccess::Kind kind, llvm::function_ref<uint32_t(uint32_t)> address,
                       uint32_t thread, uint32_t index, unsigned elementBytes) {
  uint32_t byte = index * elementBytes, lane = thread % warpSize;
  uint32_t firstRow = thread - lane + byte / 4 * 8;
  if (kind == SharedAccess::Vector)
    return address(thread) + byte;
  if (kind == SharedAccess::Matrix)
    return address(firstRow + lane / 4) + lane % 4 * 4 + byte % 4;
  return address(firstRow + lane % 4 * 2 + byte % 4 / 2) + lane / 4 * 2 + byte % 2;
}

unsigned getBytesPerAddress(const SharedAccess &access, unsigned elementBytes) {
  return access.kind == SharedAccess::Vector ? elementBytes << access.elements.bases.size() : 16;
}

/// The maximum number of words that one bank serves while the first lanes fetch their 128 bytes.
unsigned countConflicts(const SharedAccess &access, const LinearMap &offsets, unsigned bytes) {
  unsigned width = getBytesPerAddress(access, bytes), maxWords = 0;
  std::map<uint32_t, std::set<uint32_t>> banks;
  for (uint32_t lane = 0; lane < 128 / std::max(width, 4u); ++lane)
    for (uint32_t byte = 0; byte < width; ++byte) {
      uint32_t word = (offsets(access.addresses(lane)) + byte) / 4;
      banks[word % 32].insert(word);
      maxWords = std::max<unsigned>(maxWords, banks[word % 32].size());
    }
  return maxWords;
}

void checkAccess(const SharedAccess &access, const Layout &layout, const LinearMap &offsets,
                 unsigned bytes, uint32_t excludedBits) {
  uint32_t within = access.elements.getSupport();
  ASSERT_EQ(within & ~(layout.getRegisterMask() & ~excludedBits), 0u);
  ASSERT_EQ(std::popcount(within), access.elements.bases.size());
  ASSERT_LE(bytes << access.elements.bases.size(), vectorBytes);
  for (uint32_t first : listSubsets(layout.getRegisterMask() & ~within & ~excludedBits)) {
    auto address = [&](uint32_t thread) { return offsets(first ^ access.addresses(thread)); };
    for (uint32_t thread = 0; thread < 1u << layout.threads.bases.size(); ++thread) {
      ASSERT_EQ(address(thread) % getBytesPerAddress(access, bytes), 0u);
      for (uint32_t index = 0; index < 1u << access.elements.bases.size(); ++index)
        ASSERT_EQ(getByteOffset(access.kind, address, thread, index, bytes),
                  offsets(first ^ layout.threads(thread) ^ access.elements(index)));
    }
  }
  EXPECT_EQ(access.conflicts, countConflicts(access, offsets, bytes));
}

/// Whether each group of `size` threads has in `from` all the elements that it has in `to`.
bool staysWithin(const Layout &from, const Layout &to, uint32_t size) {
  for (uint32_t first = 0; first < 1u << from.threads.bases.size(); first += size) {
    std::vector<bool> isPresent(from.shape.getMask() + 1);
    for (const Layout *layout : {&from, &to})
      for (uint32_t thread = first; thread < first + size; ++thread)
        for (uint32_t registerCoordinate : layout->getRegisterCoordinates())
          if (auto present = isPresent[registerCoordinate ^ layout->threads(thread)];
              layout == &from)
            present = true;
          else if (!present)
            return false;
  }
  return true;
}

/// Each thread writes its elements' coordinates to the scratch memory, and reads its new ones back.
void checkScratch(const Conversion &plan, const Layout &from, const Layout &to, unsigned bytes) {
  ASSERT_EQ(plan.roundBits & ~(from.getRegisterMask() & to.getRegisterMask()), 0u);
  for (uint32_t round : listSubsets(plan.roundBits)) {
    std::vector<uint32_t> scratch(plan.scratchBytes / bytes, ~0u);
    for (const Layout *layout : {&from, &to})
      for (uint32_t thread = 0; thread < 1u << from.threads.bases.size(); ++thread)
        for (uint32_t registerCoordinate :
             listSubsets(layout->getRegisterMask() & ~plan.roundBits)) {
          uint32_t coordinate = round ^ registerCoordinate ^ layout->threads(thread);
          uint32_t offset = plan.offsets(coordinate);
          ASSERT_LT(offset, plan.warpBytes ? plan.warpBytes : plan.scratchBytes);
          uint32_t &cell = scratch.at((offset + thread / warpSize * plan.warpBytes) / bytes);
          cell = layout == &from ? coordinate : cell;
          ASSERT_EQ(cell, coordinate);
        }
  }
}

using TransferTest = RandomTest;

TEST_F(TransferTest, SharedAccessesMoveEachElementToItsRegister) {
  std::set<SharedAccess::Kind> kinds;
  checkProperty([&] {
    PaddedShape shape =
        drawBelow(2) ? drawShape() : PaddedShape({8 * drawPowerOfTwo(3), 16 * drawPowerOfTwo(2)});
    unsigned bytes = drawPowerOfTwo(3), axis = drawBelow(shape.getRank());
    LinearMap offsets = getSwizzledLayout(shape, bytes, axis,
                                          drawBelow(2) * getMaxSwizzleBytes(shape, bytes, axis));
    for (bool allowMatrix : {false, true, true, true}) {
      Layout layout = drawLayout(shape, warpSize * drawPowerOfTwo(2));
      uint32_t excludedBits = drawBelow(4) ? 0 : layout.getRegisterMask() & engine();
      SharedAccess access = planSharedAccess(layout, offsets, bytes, allowMatrix, excludedBits);
      EXPECT_TRUE(allowMatrix || access.kind == SharedAccess::Vector);
      checkAccess(access, layout, offsets, bytes, excludedBits);
      kinds.insert(access.kind);
    }
  });
  EXPECT_EQ(kinds.size(), 3u);
}

TEST_F(TransferTest, ConversionsDeliverEachElementToItsThread) {
  std::set<Conversion::Kind> kinds;
  checkProperty([&] {
    PaddedShape shape = drawShape(13);
    unsigned bytes = drawPowerOfTwo(3), numThreads = warpSize * drawPowerOfTwo(3);
    bool hasStoreMatrix = drawBelow(2);
    Layout from = drawLayout(shape, numThreads);
    Layout to = drawBelow(2) ? drawLayout(shape, numThreads)
                             : getBlockedLayout(shape, numThreads, 0, drawPowerOfTwo(3),
                                                from.getWarpBases());
    Conversion plan = planConversion(from, to, bytes, hasStoreMatrix);
    kinds.insert(plan.kind);
    EXPECT_EQ(plan.kind == Conversion::Select, staysWithin(from, to, 1));
    EXPECT_EQ(plan.cost == 0, from == to);
    if (plan.kind != Conversion::Shared) {
      EXPECT_TRUE(staysWithin(from, to, warpSize));
      EXPECT_EQ(plan.packedBits & ~(from.getRegisterMask() & to.getRegisterMask()), 0u);
      EXPECT_EQ(plan.scratchBytes, 0u);
      return;
    }
    checkScratch(plan, from, to, bytes);
    for (const auto &[layout, allowMatrix] : {std::pair(from, hasStoreMatrix), std::pair(to, true)})
      checkAccess(planSharedAccess(layout, plan.offsets, bytes, allowMatrix, plan.roundBits),
                  layout, plan.offsets, bytes, plan.roundBits);
  });
  EXPECT_EQ(kinds.size(), 3u);
}

TEST_F(TransferTest, TranspositionsAreFreeOfConflicts) {
  checkProperty([&] {
    PaddedShape shape({32 * drawPowerOfTwo(2), 32 * drawPowerOfTwo(2)});
    unsigned bytes = 2 * drawPowerOfTwo(1), numThreads = 128 * drawPowerOfTwo(1);
    Layout from = getBlockedLayout(shape, numThreads, 0, vectorBytes / bytes);
    Layout to = getBlockedLayout(shape, numThreads, 1, vectorBytes / bytes);
    Conversion plan = planConversion(from, to, bytes, /*hasStoreMatrix=*/true);
    ASSERT_EQ(plan.kind, Conversion::Shared);
    for (const Layout &layout : {from, to})
      EXPECT_EQ(countConflicts(planSharedAccess(layout, plan.offsets, bytes, true, plan.roundBits),
                               plan.offsets, bytes),
                1u);
  });
}
} // namespace

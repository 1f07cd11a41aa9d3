#include "tegula/Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

using namespace tegula;

unsigned Layout::getNumRegisters() const { return 1u << std::popcount(getRegisterMask()); }

unsigned Layout::getRegisterIndex(uint32_t coordinate) const {
  unsigned index = 0, weight = 1;
  for (uint32_t mask = getRegisterMask(); mask; mask &= mask - 1, weight *= 2)
    if (coordinate & mask & -mask)
      index += weight;
  return index;
}

LinearMap Layout::getPackingOrder() const {
  uint32_t first = 0;
  for (unsigned axis = 0; axis < shape.getRank() && !getLaneBases().empty(); ++axis)
    if (getLaneBases()[0] & shape.getMask(axis))
      first = getRegisterMask() & shape.getMask(axis) & (getLaneBases()[0] - 1);
  LinearMap order{splitBits(first)};
  order.bases.append(splitBits(getRegisterMask() & ~first));
  return order;
}

unsigned Layout::getContiguity(unsigned axis, unsigned limit) const {
  unsigned count = 1;
  while (count < limit && (shape.getCoordinate(axis, count) & getRegisterMask()))
    count *= 2;
  return count;
}

Layout tegula::getBlockedLayout(const PaddedShape &shape, unsigned numThreads, unsigned axis,
                                unsigned vectorSize, llvm::ArrayRef<uint32_t> warpBases) {
  unsigned threadBits = std::countr_zero(numThreads);
  uint32_t unassigned = shape.getMask() & ~LinearMap{Bits(warpBases)}.getSupport();
  Bits order;
  if (shape.getRank()) {
    order = splitBits(unassigned & shape.getMask(axis) &
                      ~shape.getCoordinate(axis, std::min(vectorSize, shape.getDimSize(axis)) - 1));
    order.append(splitBits(unassigned & ~shape.getMask(axis)));
  }
  order.resize(threadBits - warpBases.size());
  order.append(warpBases.begin(), warpBases.end());
  return {shape, {order}};
}

LinearMap tegula::getSwizzledLayout(const PaddedShape &shape, unsigned elementBytes, unsigned axis,
                                    unsigned swizzleBytes) {
  uint32_t inAtom = swizzleBytes ? shape.getCoordinate(axis, swizzleBytes / elementBytes - 1)
                                 : shape.getMask(axis);
  Bits order = splitBits(inAtom);
  order.append(splitBits(shape.getMask() & ~shape.getMask(axis)));
  order.append(splitBits(shape.getMask(axis) & ~inAtom));

  LinearMap offsets = LinearMap{order}.invert(shape.getBitCount());
  uint32_t columns = swizzleBytes ? swizzleBytes - vectorBytes : 0;
  for (uint32_t &offset : offsets.bases) {
    offset *= elementBytes;
    offset ^= offset >> 3 & columns;
  }
  return offsets;
}

unsigned tegula::getMaxSwizzleBytes(const PaddedShape &shape, unsigned elementBytes,
                                    unsigned axis) {
  constexpr unsigned patternRows = 8;
  if ((shape.getMask() + 1) / shape.getDimSize(axis) < patternRows)
    return 0;
  unsigned bytes = std::min(shape.getDimSize(axis) * elementBytes, 128u);
  return bytes >= 32 ? bytes : 0;
}

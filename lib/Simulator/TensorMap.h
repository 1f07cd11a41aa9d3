// The simulator's own encoding of the 128 opaque bytes of a tensor map.
#ifndef TEGULA_LIB_SIMULATOR_TENSORMAP_H
#define TEGULA_LIB_SIMULATOR_TENSORMAP_H

#include "Program.h"

namespace tegula::sim {

/// Where the swizzle of a `width` of 32, 64 or 128 bytes puts a shared address: bits 7 and up are
/// XORed into the index of its 16-byte chunk. Narrower widths do not swizzle.
inline uint64_t swizzle(uint64_t address, unsigned width) {
  return width <= 16 ? address : address ^ (address >> 3 & (width - 16));
}

/// Up to 16 bytes of a box: `bytes` of them come from global memory and the rest are outside.
struct BoxChunk {
  uint64_t global = 0;
  uint32_t bytes = 0;
};

struct EncodedTensorMap {
  static constexpr unsigned maxRank = 5;

  /// Fails where the driver's cuTensorMapEncodeTiled would.
  static EncodedTensorMap encode(const TensorMap &map, ArrayRef<int64_t> values);

  /// The box at `corner`, as consecutive 16-byte chunks of unswizzled shared memory.
  std::vector<BoxChunk> listChunks(ArrayRef<int64_t> corner) const;

  uint64_t base;
  std::array<uint64_t, maxRank> extents, byteStrides;
  std::array<uint16_t, maxRank> box;
  uint8_t rank, elementBytes, swizzleBytes;
};
static_assert(sizeof(EncodedTensorMap) <= Parameter::tensorMapBytes);

} // namespace tegula::sim

#endif // TEGULA_LIB_SIMULATOR_TENSORMAP_H

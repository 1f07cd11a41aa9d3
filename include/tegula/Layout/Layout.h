// The layouts of a tile: distributed over the registers of threads, or in shared memory.
#ifndef TEGULA_LAYOUT_LAYOUT_H
#define TEGULA_LAYOUT_LAYOUT_H

#include "tegula/Layout/LinearMap.h"

namespace tegula {

constexpr unsigned laneBits = 5;
constexpr unsigned warpSize = 32;
constexpr unsigned warpgroupSize = 128;
/// The widest load or store of one thread.
constexpr unsigned vectorBytes = 16;
constexpr unsigned cacheLineBytes = 128;

/// A tile in registers. Each bit of the thread index selects one bit of the coordinate, or none, in
/// which case the tile is replicated in both threads. The remaining coordinate bits index a
/// thread's registers. Registers have no order, so layouts that differ by register moves are equal.
///
/// The layout covers the padded shape. Elements outside the true shape are undefined.
struct Layout {
  PaddedShape shape;
  LinearMap threads;

  uint32_t getRegisterMask() const { return shape.getMask() & ~threads.getSupport(); }
  unsigned getNumRegisters() const;
  /// The coordinates of thread 0's registers. Thread `id` adds `threads(id)` to each.
  llvm::SmallVector<uint32_t> getRegisterCoordinates() const {
    return listSubsets(getRegisterMask());
  }
  /// The index in that list of the register that has the register bits of `coordinate`.
  unsigned getRegisterIndex(uint32_t coordinate) const;

  llvm::ArrayRef<uint32_t> getLaneBases() const {
    return llvm::ArrayRef(threads.bases).take_front(laneBits);
  }
  llvm::ArrayRef<uint32_t> getWarpBases() const {
    return llvm::ArrayRef(threads.bases).drop_front(getLaneBases().size());
  }
  /// The order in which narrow elements are packed into 32-bit words: first the register bits just
  /// below the first lane basis, which is how both loads and tensor cores group them.
  LinearMap getPackingOrder() const;
  /// The number of adjacent elements along `axis` that one thread has, up to `limit`.
  unsigned getContiguity(unsigned axis, unsigned limit) const;

  /// The layout of a tile of shape `to`, where `map` gives its coordinate for each one of this.
  Layout mapTo(const PaddedShape &to, const LinearMap &map) const {
    return {to, threads.then(map)};
  }

  bool operator==(const Layout &other) const { return threads == other.threads; }
};

/// Each thread has vectors of `vectorSize` elements along `axis`, and adjacent threads have
/// adjacent vectors. `warpBases`, if not empty, fixes the coordinates that the warps select.
Layout getBlockedLayout(const PaddedShape &shape, unsigned numThreads, unsigned axis,
                        unsigned vectorSize, llvm::ArrayRef<uint32_t> warpBases = {});

/// The byte offset of each coordinate in the form that TMA writes and WGMMA reads (PTX ISA,
/// "Tensor Swizzling Modes"). `axis` is contiguous, and is divided into consecutive swizzle atoms
/// that are `swizzleBytes` wide. Within an atom, the low bits of the row are XORed into the index
/// of the 16-byte column. Without a swizzle, the layout is dense.
LinearMap getSwizzledLayout(const PaddedShape &shape, unsigned elementBytes, unsigned axis,
                            unsigned swizzleBytes);

/// The widest swizzle that `shape` allows: 0, 32, 64 or 128 bytes.
unsigned getMaxSwizzleBytes(const PaddedShape &shape, unsigned elementBytes, unsigned axis);

} // namespace tegula

#endif // TEGULA_LAYOUT_LAYOUT_H

// Plans for moving a tile: between registers and shared memory, and from one layout to another.
// Layout assignment uses their costs, the allocator their sizes, and the emitter their steps.
// Costs are approximate cycles per warp.
#ifndef TEGULA_LAYOUT_TRANSFER_H
#define TEGULA_LAYOUT_TRANSFER_H

#include "tegula/Layout/Layout.h"

namespace tegula {

/// One kind of instruction, repeated over the registers that `elements` does not cover.
struct SharedAccess {
  enum Kind : uint8_t { Vector, Matrix, TransposedMatrix }; ///< ld/st, or ldmatrix/stmatrix.
  Kind kind = Vector;
  /// From an element's index in the instruction's data to its register.
  LinearMap elements;
  /// From a thread to the coordinate whose address it supplies.
  LinearMap addresses;
  unsigned conflicts = 1; ///< The degree of its bank conflicts.
  unsigned cost = 0;
};

/// The cheapest way to move `layout` to or from the byte offsets `offsets`. Register bits in
/// `excludedBits` are not vectorized.
SharedAccess planSharedAccess(const Layout &layout, const LinearMap &offsets, unsigned elementBytes,
                              bool allowMatrix, uint32_t excludedBits = 0);

struct Conversion {
  enum Kind : uint8_t {
    Select,  ///< No data leaves its thread.
    Shuffle, ///< No data leaves its warp.
    Shared
  };
  Kind kind = Select;
  unsigned cost = 0;

  /// Select and Shuffle: the register bits that are packed into one word.
  uint32_t packedBits = 0;

  /// Shared: the byte offsets, and the register bits that select a round. All rounds use the same
  /// scratch memory.
  LinearMap offsets;
  uint32_t roundBits = 0;
  /// Shared: if not 0, each warp uses its own part of this size, and needs no barrier.
  unsigned warpBytes = 0;
  unsigned scratchBytes = 0;
};

Conversion planConversion(const Layout &from, const Layout &to, unsigned elementBytes,
                          bool hasStoreMatrix);

} // namespace tegula

#endif // TEGULA_LAYOUT_TRANSFER_H

// The algebra of all layouts: linear maps over F2, and tile coordinates as bit strings.
//
// The coordinate of an element is one number, its row-major index in the tile. In a 4x8 tile, row 2
// and column 5 is 0b10'101. A layout then only has to map each *bit* of a hardware index to a
// coordinate, because the images of several bits combine by XOR:
//
//   bit of the lane   0  1  2  3   4
//   coordinate        2  4  8  16  0     lane 0b00110 has coordinate 4 ^ 8: row 1, column 4
//
// That list of bases is a LinearMap. The same class maps threads to coordinates, coordinates to
// swizzled offsets in shared memory, and the coordinates of a view to those of its source.
#ifndef TEGULA_LAYOUT_LINEARMAP_H
#define TEGULA_LAYOUT_LINEARMAP_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <optional>

namespace tegula {

/// A list of bit strings; usually each has one bit set.
using Bits = llvm::SmallVector<uint32_t, 12>;

/// The set bits of `mask`, lowest first.
Bits splitBits(uint32_t mask);
/// Every number whose set bits are among those of `mask`, in ascending order.
llvm::SmallVector<uint32_t> listSubsets(uint32_t mask);

struct LinearMap {
  Bits bases;

  uint32_t operator()(uint32_t input) const;
  /// The composition that applies this map first and `next` second.
  LinearMap then(const LinearMap &next) const;
  /// The output bits that some input sets.
  uint32_t getSupport() const;
  /// The input bits whose basis is zero.
  uint32_t getBroadcastBits() const;
  /// The dimension of the image.
  unsigned getRank() const;
  /// The inverse on `bitCount` output bits. The bases must be distinct single bits, or zero.
  LinearMap invert(unsigned bitCount) const;

  bool operator==(const LinearMap &) const = default;
};

/// A tile's shape with each size rounded up to a power of two, so that each axis has a bit field in
/// a coordinate.
class PaddedShape {
public:
  explicit PaddedShape(llvm::ArrayRef<int64_t> shape = {});

  /// The sizes without padding.
  llvm::ArrayRef<int64_t> getTrueShape() const { return sizes; }
  unsigned getRank() const { return sizes.size(); }
  /// The number of bits in a coordinate, and their mask.
  unsigned getBitCount() const { return bitCount; }
  uint32_t getMask() const { return (1u << bitCount) - 1; }

  /// The padded size of `axis`, and its bit field.
  uint32_t getDimSize(unsigned axis) const;
  unsigned getShift(unsigned axis) const { return shifts[axis]; }
  uint32_t getMask(unsigned axis) const { return (getDimSize(axis) - 1) << getShift(axis); }
  /// The index of `coordinate` along `axis`.
  uint32_t getIndex(uint32_t coordinate, unsigned axis) const {
    return (coordinate & getMask(axis)) >> getShift(axis);
  }
  /// The coordinate that has `index`, modulo the padded size, along `axis` and zero elsewhere.
  uint32_t getCoordinate(unsigned axis, uint32_t index) const {
    return (index << getShift(axis)) & getMask(axis);
  }

  bool isPadded(unsigned axis) const { return getDimSize(axis) != sizes[axis]; }
  bool isPadded() const;
  /// Whether `coordinate` is within the true shape.
  bool contains(uint32_t coordinate) const;

  /// Maps axis `i` to axis `axes[i]` of `to`, or to axis `i` if `axes` is empty. Bits that `to`
  /// does not have, and those of an axis with a negative entry, map to zero.
  LinearMap mapTo(const PaddedShape &to, llvm::ArrayRef<int> axes = {}) const;

private:
  llvm::SmallVector<int64_t, 4> sizes;
  llvm::SmallVector<unsigned, 4> shifts;
  unsigned bitCount = 0;
};

} // namespace tegula

#endif // TEGULA_LAYOUT_LINEARMAP_H

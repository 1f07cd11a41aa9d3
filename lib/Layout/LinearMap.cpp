#include "tegula/Layout/LinearMap.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <bit>

using namespace tegula;

Bits tegula::splitBits(uint32_t mask) {
  Bits bits;
  for (; mask; mask &= mask - 1)
    bits.push_back(mask & -mask);
  return bits;
}

llvm::SmallVector<uint32_t> tegula::listSubsets(uint32_t mask) {
  llvm::SmallVector<uint32_t> subsets = {0};
  while (subsets.back() != mask)
    subsets.push_back((subsets.back() - mask) & mask);
  return subsets;
}

uint32_t LinearMap::operator()(uint32_t input) const {
  uint32_t output = 0;
  for (auto [bit, basis] : llvm::enumerate(bases))
    if (input >> bit & 1)
      output ^= basis;
  return output;
}

LinearMap LinearMap::then(const LinearMap &next) const {
  LinearMap result = *this;
  for (uint32_t &basis : result.bases)
    basis = next(basis);
  return result;
}

uint32_t LinearMap::getSupport() const {
  uint32_t bits = 0;
  for (uint32_t basis : bases)
    bits |= basis;
  return bits;
}

uint32_t LinearMap::getBroadcastBits() const {
  uint32_t bits = 0;
  for (auto [bit, basis] : llvm::enumerate(bases))
    bits |= static_cast<uint32_t>(basis == 0) << bit;
  return bits;
}

unsigned LinearMap::getRank() const {
  Bits pivots;
  for (uint32_t basis : bases) {
    for (uint32_t pivot : pivots)
      basis = std::min(basis, basis ^ pivot);
    if (basis)
      pivots.push_back(basis);
  }
  return pivots.size();
}

LinearMap LinearMap::invert(unsigned bitCount) const {
  LinearMap result{Bits(bitCount, 0)};
  for (auto [bit, basis] : llvm::enumerate(bases))
    if (basis)
      result.bases[std::countr_zero(basis)] = 1u << bit;
  return result;
}

PaddedShape::PaddedShape(llvm::ArrayRef<int64_t> shape) : sizes(shape), shifts(shape.size()) {
  for (unsigned axis : llvm::reverse(llvm::seq(getRank()))) {
    shifts[axis] = bitCount;
    bitCount += std::countr_zero(getDimSize(axis));
  }
}

uint32_t PaddedShape::getDimSize(unsigned axis) const {
  return std::bit_ceil<uint32_t>(sizes[axis]);
}

bool PaddedShape::isPadded() const {
  return llvm::any_of(llvm::seq(getRank()), [&](unsigned axis) { return isPadded(axis); });
}

bool PaddedShape::contains(uint32_t coordinate) const {
  return llvm::all_of(llvm::seq(getRank()),
                      [&](unsigned axis) { return getIndex(coordinate, axis) < sizes[axis]; });
}

LinearMap PaddedShape::mapTo(const PaddedShape &to, llvm::ArrayRef<int> axes) const {
  LinearMap map;
  for (unsigned axis : llvm::reverse(llvm::seq(getRank()))) {
    int target = axes.empty() ? static_cast<int>(axis) : axes[axis];
    for (uint32_t index = 1; index < getDimSize(axis); index *= 2)
      map.bases.push_back(target < 0 || target >= to.getRank() ? 0
                                                               : to.getCoordinate(target, index));
  }
  return map;
}

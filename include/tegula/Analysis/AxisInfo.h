// Divisibility, contiguity and constancy of integers and pointers. For the tile
//
//   [[ 8,  9, 10, 11],        divisibility 1
//    [ 8,  9, 10, 11]]        contiguity 4 along axis 1, constancy 2 along axis 0
//
// All three are powers of two and depend only on low bits, so they hold under wrapping.
#ifndef TEGULA_ANALYSIS_AXISINFO_H
#define TEGULA_ANALYSIS_AXISINFO_H

#include "tegula/Analysis/IntegerRange.h"

namespace tegula {

/// Each query follows the definitions backwards, and adds guards on the launch only where the code
/// alone proves less than `limit`. No result exceeds `limit`. A loop-carried value is assumed to
/// have the property while its next value is examined, which is induction.
///
/// Like its range analysis, it must not be used after an op that it has seen is erased.
class AxisInfoAnalysis {
public:
  explicit AxisInfoAnalysis(Specializer &specializer)
      : specializer(specializer), ranges(specializer) {}

  /// A divisor of every element; in bytes for pointers. The `Known` form adds no guards.
  int64_t getDivisibility(mlir::Value value, int64_t limit);
  int64_t getKnownDivisibility(mlir::Value value, int64_t limit);

  /// Aligned groups of this many elements along `axis` are equal.
  int64_t getConstancy(mlir::Value value, unsigned axis, int64_t limit);
  /// Aligned groups of this many elements along `axis` count up from a multiple of that number.
  int64_t getContiguity(mlir::Value value, unsigned axis, int64_t limit);

  bool isNonNegative(mlir::Value value) { return ranges.guardNonNegative(value); }
  bool isOne(mlir::Value value);
  IntegerRangeAnalysis &getRanges() { return ranges; }

private:
  enum Property : uint8_t { Divisibility, KnownDivisibility, Constancy, Contiguity };
  /// The minimum over the values that control flow brings to `value`, else `rule()`.
  int64_t visit(Property property, mlir::Value value, unsigned axis, int64_t limit,
                llvm::function_ref<int64_t(mlir::Operation *)> rule);
  int64_t query(Property property, mlir::Value value, unsigned axis, int64_t limit);
  int64_t findDivisibility(Property property, mlir::Value value, int64_t limit);

  Specializer &specializer;
  IntegerRangeAnalysis ranges;
  llvm::DenseSet<std::tuple<mlir::Value, unsigned, unsigned>> assumed;
  unsigned depth = 0, steps = 0;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_AXISINFO_H

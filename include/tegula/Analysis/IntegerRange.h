// Signed bounds on an integer, or on the elements of a tile, over all the programs of a launch.
//
//   program_id(0) * 128 + arange(0, 128)     [0, 128 * grid[0] - 1], if grid[0] <= 2^24
//   load(p) % 8                              [-7, 7]
//
// Arithmetic wraps, so a sum or product has the full range of its type unless it cannot overflow:
// by its operands' types, under a condition on the launch, or because it is marked `nsw`. A query
// first tries without the launch, and otherwise adds the conditions that it needs as guards.
#ifndef TEGULA_ANALYSIS_INTEGERRANGE_H
#define TEGULA_ANALYSIS_INTEGERRANGE_H

#include "tegula/Analysis/Specializer.h"
#include "tegula/Analysis/SymbolicInt.h"

namespace tegula {

struct IntegerRange {
  static IntegerRange getFull(unsigned width);
  bool isPoint() const { return low.isSameAs(high); }
  /// Replaces each bound that is not symbolic by a constant of `width` bits.
  void normalize(unsigned width);

  /// Inclusive; each is a constant or symbolic. `high < low` for a value in a loop that never runs.
  SymbolicInt low, high;
  Assumptions assumptions;
};

/// The transfer function: the range of the integer result of an `arith`, `math` or view op, from
/// those of its operands. An `i1` condition of `select` is not among `operands`.
IntegerRange inferRange(mlir::Operation *op, llvm::ArrayRef<IntegerRange> operands);

/// Whether `op` is marked as free of signed overflow.
bool hasNoSignedWrap(mlir::Operation *op);

/// Caches its results, so it must not be used after an op that it has seen is erased.
class IntegerRangeAnalysis {
public:
  explicit IntegerRangeAnalysis(Specializer &specializer) : specializer(specializer) {}

  /// Whether every element of `value` lies in `[min, max]`, under the guards that this adds.
  bool guardWithin(mlir::Value value, int64_t min, int64_t max);
  bool guardNonNegative(mlir::Value value) { return guardWithin(value, 0, INT64_MAX); }
  bool guardInt32(mlir::Value value) { return guardWithin(value, INT32_MIN, INT32_MAX); }

  /// The range in every launch; its bounds are constants.
  IntegerRange getStaticRange(mlir::Value value) { return getRange(value, /*usesLaunch=*/false); }
  /// The range in the launches that satisfy its assumptions. Adds no guards.
  IntegerRange getLaunchRange(mlir::Value value) { return getRange(value, /*usesLaunch=*/true); }
  /// Adds a guard for each condition; false if the specializer declines one.
  bool guard(const Assumptions &assumptions);

private:
  IntegerRange getRange(mlir::Value value, bool usesLaunch);
  IntegerRange computeRange(mlir::Value value, bool usesLaunch);
  SymbolicInt getLeaf(HostNode::Kind kind, unsigned index, Int128 min, Int128 max) const;

  Specializer &specializer;
  llvm::DenseMap<mlir::Value, IntegerRange> staticRanges, launchRanges;
  llvm::DenseMap<std::pair<mlir::Attribute, int>, Condition> tightestGuards;
};

/// The values that a loop's argument or result, or a branch's result, can take; else none.
llvm::SmallVector<mlir::Value, 2> getIncomingValues(mlir::Value value);

} // namespace tegula

#endif // TEGULA_ANALYSIS_INTEGERRANGE_H

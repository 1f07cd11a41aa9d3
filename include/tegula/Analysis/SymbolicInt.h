// Integers that are known at launch, and the conditions on them that become guards.
//
// The last element of `program_id(0) * 128 + arange(0, 128)` is `128 * grid[0] - 1`. Keeping the
// scale and the addend outside the host expression turns "that fits in int32" into the single
// comparison `grid[0] <= 2^24`, and lets conditions on one expression merge.
#ifndef TEGULA_ANALYSIS_SYMBOLICINT_H
#define TEGULA_ANALYSIS_SYMBOLICINT_H

#include "tegula/Analysis/HostExpr.h"

namespace tegula {

using Int128 = __int128_t;

/// `scale * symbol + addend`, between `min` and `max` in every launch. Arithmetic is exact. A
/// result that the launcher could not evaluate cheaply and without overflow keeps only `min` and
/// `max`.
class SymbolicInt {
public:
  SymbolicInt(Int128 constant = 0) : min(constant), max(constant), addend(constant) {}
  SymbolicInt(HostExpr symbol, Int128 sample, Int128 min, Int128 max, unsigned nodeCount = 1);

  bool isConstant() const { return !symbol && min == max; }
  bool isSymbolic() const { return static_cast<bool>(symbol); }
  /// Whether this is a constant as large as the limits of int32, which loaded values have. A guard
  /// on a sum or product with it would hold only for a few special launches.
  bool isTypeLimit() const;
  bool isSameAs(const SymbolicInt &other) const;
  /// Requires a constant or a symbolic value.
  HostExpr getHostExpr(mlir::MLIRContext *context) const;

  SymbolicInt operator+(const SymbolicInt &rhs) const;
  SymbolicInt operator-(const SymbolicInt &rhs) const { return *this + rhs * -1; }
  SymbolicInt operator*(const SymbolicInt &rhs) const;
  /// Truncates. `rhs.min` must be positive.
  SymbolicInt operator/(const SymbolicInt &rhs) const;
  SymbolicInt getMinimum(const SymbolicInt &rhs) const;
  SymbolicInt getMaximum(const SymbolicInt &rhs) const;

  Int128 min, max;

private:
  friend class Assumptions;
  Int128 getSample() const { return scale * sample + addend; }
  SymbolicInt withLimits(Int128 newMin, Int128 newMax) const;
  SymbolicInt apply(HostNode::Kind kind, const SymbolicInt &rhs, Int128 newSample, Int128 newMin,
                    Int128 newMax) const;

  HostExpr symbol = HostExpr();
  unsigned nodeCount = 0;
  Int128 sample = 0; ///< Of `symbol`.
  Int128 scale = 0, addend = 0;
};

/// `symbol <= limit` or `symbol >= limit`.
struct Condition {
  HostExpr symbol;
  bool isUpper;
  int64_t limit;

  bool implies(const Condition &other) const;
  HostExpr getHostExpr() const;
};

/// The conditions that a result depends on. The sample launch satisfies all of them.
class Assumptions {
public:
  /// Whether `value <= limit` in the sample. If so, assumes it and tightens `value.max`.
  bool assumeAtMost(SymbolicInt &value, Int128 limit) { return assume(value, true, limit); }
  bool assumeAtLeast(SymbolicInt &value, Int128 limit) { return assume(value, false, limit); }
  void merge(const Assumptions &other);

  llvm::SmallVector<Condition, 0> conditions;
  /// The first condition that the sample violates, though another launch may satisfy it.
  std::optional<Condition> violated;

private:
  bool assume(SymbolicInt &value, bool isUpper, Int128 limit);
  void add(const Condition &condition);
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_SYMBOLICINT_H

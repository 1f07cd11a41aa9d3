// Specialization on demand.
//
// A kernel compiles for one sample launch. A pass that would gain from a fact about the launch
// queries it, and the variant's launch plan records what the code depends on:
//
//   getHint(value)      Reads the sample, and records nothing.
//   addHint(condition)  Records a hint: the variant is the preferred one only while it holds.
//   guard(condition)    True records a guard: the variant is valid only while it holds.
//                       False records the negation as a hint.
//
// So the code may rely on a true result of `guard`, but never on a false one, which means
// "unknown". That includes the bits of its results, since a launch may use any valid variant. A
// pass that needs the opposite fact guards the negation.
//
// A condition that the kernel's author has excluded is unknown, and records nothing:
//
//   do_not_specialize                 any condition on the argument's value
//   do_not_specialize_on_alignment    its remainders and low bits
#ifndef TEGULA_ANALYSIS_SPECIALIZER_H
#define TEGULA_ANALYSIS_SPECIALIZER_H

#include "tegula/Analysis/HostExpr.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/BitVector.h"

namespace tegula {

/// The sample, the guards and the hints are attributes of the kernel. Without a sample, pointers
/// are aligned and disjoint, integers are 1024, and the grid has 1024 programs.
class Specializer {
public:
  /// The facts that a variant may rely on.
  enum class Mode : uint8_t {
    Full,
    /// Only those in Triton's specialization key: that an argument is 1, or a multiple of 16. The
    /// variant is valid for every launch with the sample's key, and is never preferred.
    Fallback,
    General ///< None. The variant is valid and preferred for every launch.
  };

  explicit Specializer(mlir::func::FuncOp kernel);
  static void attachSample(mlir::func::FuncOp kernel, const Launch &sample, Mode mode = Mode::Full);

  /// Whether `condition` is known to be nonzero. A null condition is unknown.
  bool guard(HostExpr condition);
  bool guardAtMost(HostExpr value, int64_t limit) {
    return guard(value.apply(HostNode::Less, limit + 1));
  }
  bool guardAtLeast(HostExpr value, int64_t limit) {
    return guard(value.apply(HostNode::Less, limit).apply(HostNode::Equal, 0));
  }
  /// The largest power of two up to `limit` that divides `value`.
  int64_t guardDivisibility(HostExpr value, int64_t limit);
  /// The same, from the guards added so far.
  int64_t getKnownDivisibility(HostExpr value, int64_t limit) const;
  /// Whether two pointer arguments point into different allocations.
  bool guardDisjoint(unsigned first, unsigned second);

  /// The sample's value, for a choice that is correct either way.
  int64_t getHint(HostExpr value) const;
  /// Records `condition` as a hint, or its negation if it is zero for the sample. Does nothing if
  /// it is null or excluded, so add independent conditions separately.
  void addHint(HostExpr condition);

  HostExpr leaf(HostNode::Kind kind, int64_t index = 0) const {
    return HostExpr::leaf(kernel->getContext(), kind, index);
  }
  /// The number of programs in the user's grid.
  HostExpr numPrograms() const;
  /// Whether the sample has more programs than SMs. Records only a hint.
  bool guardManyPrograms();
  /// Whether an argument is in `do_not_specialize`. The grid usually follows it, so a guard on the
  /// grid is likely to fail.
  bool isGridUnspecialized() const { return unspecializedValues.any(); }
  llvm::ArrayRef<mlir::Attribute> guards() const;
  llvm::ArrayRef<mlir::Attribute> hints() const;
  /// The number of guards and hints.
  size_t getConditionCount() const { return guards().size() + hints().size(); }

private:
  bool isExcluded(HostExpr condition) const;
  /// Adds `condition` to the list `name`. Returns false if it is new and the list is full.
  bool append(llvm::StringRef name, HostExpr condition);

  mlir::func::FuncOp kernel;
  Mode mode = Mode::Full;
  std::vector<Argument> arguments;
  Launch sample;
  llvm::BitVector unspecializedValues, unspecializedAlignments;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_SPECIALIZER_H

// The addresses that one program's access can cover, as far as the launch bounds them.
//
// Slices of one array, such as a fused Q, K and V, interleave, so their whole extents overlap. But
// within a program they are disjoint, either as ranges or modulo the array's row stride.
#ifndef TEGULA_ANALYSIS_FOOTPRINT_H
#define TEGULA_ANALYSIS_FOOTPRINT_H

#include "tegula/Analysis/Specializer.h"

namespace tegula {

/// A pointer as `base + terms[0] + terms[1] + ... + constant`, in elements; an integer has no base.
struct AddressTerms {
  explicit AddressTerms(mlir::Value pointer);
  bool hasSameTerms(const AddressTerms &other) const {
    return std::ranges::is_permutation(terms, other.terms);
  }

  mlir::Value base;
  llvm::SmallVector<mlir::Value, 4> terms;
  int64_t constant = 0;
};

/// Whether two structured accesses, through different arguments, are disjoint within one program,
/// under the guard that this adds.
bool guardDisjointAccesses(mlir::Operation *first, mlir::Operation *second,
                           Specializer &specializer);

} // namespace tegula

#endif // TEGULA_ANALYSIS_FOOTPRINT_H

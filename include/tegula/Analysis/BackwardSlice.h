// The ops and values that a set of roots depends on, through loops and branches.
#ifndef TEGULA_ANALYSIS_BACKWARDSLICE_H
#define TEGULA_ANALYSIS_BACKWARDSLICE_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/SetVector.h"

namespace tegula {

/// Contains only the needed results of an `scf.for` or an `scf.if`, so it excludes dead cycles.
class BackwardSlice {
public:
  /// The slice stops at values from outside `scope`'s regions.
  explicit BackwardSlice(mlir::Operation *scope) : scope(scope) {}

  void add(mlir::Operation *op);
  void add(mlir::Value value);
  bool contains(mlir::Operation *op) const { return ops.contains(op); }
  bool contains(mlir::Value value) const { return values.contains(value); }
  llvm::ArrayRef<mlir::Operation *> getOps() const { return ops.getArrayRef(); }

private:
  void visit(mlir::Operation *op);
  void visit(mlir::Value value);
  void processWorklist();

  mlir::Operation *scope;
  llvm::SetVector<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> values;
  llvm::SmallVector<mlir::Value> worklist;
};

/// Whether a slice can contain `op` without all of its results.
bool hasSeparableResults(mlir::Operation *op);

} // namespace tegula

#endif // TEGULA_ANALYSIS_BACKWARDSLICE_H

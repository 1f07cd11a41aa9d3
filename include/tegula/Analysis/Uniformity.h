// Uniformity analysis: on which values all threads of a program agree.
//
// A scalar is uniform if every thread has the same value, and a tile if all copies of each element
// are equal. A branch or a loop is divergent if its condition or a bound is not uniform:
//
//   %tid = tile.inline_ptx "mov.u32 $0, %tid.x;"    not uniform
//   %first = arith.cmpi eq, %tid, %zero             not uniform
//   %result = scf.if %first {                       divergent, so %result is not uniform
//     %flag = tgpu.load %pointer {isVolatile}       not uniform: each thread loads for itself
//     %next = arith.addi %n, %one                   uniform among the threads that compute it
//
// Thread-dependent inline PTX is the only source of non-uniform values. Memory that changes during
// the launch is not a source, because one thread accesses it and broadcasts the result: always for
// an atomic, and for the loads that tgpu-broadcast-loads marks.
#ifndef TEGULA_ANALYSIS_UNIFORMITY_H
#define TEGULA_ANALYSIS_UNIFORMITY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

class UniformityAnalysis {
public:
  explicit UniformityAnalysis(mlir::func::FuncOp kernel);

  bool isUniform(mlir::Value value) const { return !nonUniformValues.contains(value); }
  /// Whether threads that reach the branch or loop `op` together may take different paths in it.
  bool isDivergent(mlir::Operation *op) const { return divergentOps.contains(op); }
  /// The outermost divergent op that encloses `op`, or null if all threads reach `op` together.
  mlir::Operation *getDivergentAncestor(mlir::Operation *op) const {
    return divergentAncestors.lookup(op);
  }
  /// Whether all threads of the program compute `value` together, with equal results.
  bool isUniformAndConverged(mlir::Value value) const;

private:
  void markNonUniform(mlir::ValueRange values);
  void markDivergent(mlir::Operation *op);
  void propagateThrough(mlir::OpOperand &use);

  llvm::DenseSet<mlir::Value> nonUniformValues;
  llvm::DenseSet<mlir::Operation *> divergentOps;
  llvm::DenseMap<mlir::Operation *, mlir::Operation *> divergentAncestors;
  llvm::SmallVector<mlir::Value> worklist;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_UNIFORMITY_H

// Typical values of integer scalars, for choices that are correct either way: those in the first
// iteration of the program in the middle of the sample's grid.
#ifndef TEGULA_ANALYSIS_SCALARESTIMATOR_H
#define TEGULA_ANALYSIS_SCALARESTIMATOR_H

#include "tegula/Analysis/Specializer.h"

namespace tegula::tgpu {

class ScalarEstimator {
public:
  explicit ScalarEstimator(mlir::func::FuncOp kernel) : specializer(kernel) {}
  /// Of a scalar, or of a tile that repeats one. None if it depends on memory.
  std::optional<int64_t> estimate(mlir::Value value, unsigned depth = 0);
  double estimateTripCount(mlir::scf::ForOp loop);

private:
  std::optional<int64_t> evaluate(mlir::Operation *op, unsigned depth);

  Specializer specializer;
  llvm::DenseMap<mlir::Value, std::optional<int64_t>> estimates;
};

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_SCALARESTIMATOR_H

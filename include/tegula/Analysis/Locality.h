// How the elements of an index or pointer tile usually relate to their neighbours. For
//
//   X + (i % 49) + 1568 * (i // 49)
//
// nothing can be proved about a vector, but the addresses count up by 1 for about 49 elements at a
// time. That is enough to coalesce the access and to estimate its cost. No result may depend on it.
#ifndef TEGULA_ANALYSIS_LOCALITY_H
#define TEGULA_ANALYSIS_LOCALITY_H

#include "tegula/Analysis/ScalarEstimator.h"
#include "tegula/Dialect/TileGPU/Access.h"

namespace tegula::tgpu {

/// About `length` adjacent elements differ by `step` each. A length of 1 says nothing.
struct Progression {
  int64_t step = 0, length = 1;
};

class LocalityAnalysis {
public:
  explicit LocalityAnalysis(ScalarEstimator &estimator) : estimator(estimator) {}
  /// Of the addresses along `axis`, in elements.
  Progression getProgression(const Access &access, unsigned axis);
  Progression getProgression(mlir::Value value, unsigned axis, unsigned depth = 0);

private:
  Progression derive(mlir::Operation *op, unsigned axis, unsigned depth);

  ScalarEstimator &estimator;
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, Progression> progressions;
};

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_LOCALITY_H

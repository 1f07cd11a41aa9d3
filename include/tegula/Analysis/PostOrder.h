// Demand-driven evaluation of an analysis, without recursion: an unrolled loop makes chains of
// definitions that would overflow the stack.
#ifndef TEGULA_ANALYSIS_POSTORDER_H
#define TEGULA_ANALYSIS_POSTORDER_H

#include "mlir/IR/Value.h"

namespace tegula {

/// Returns `cache[root]`, after calling `compute` on `root` and on its uncached dependencies, each
/// after its own dependencies. A value on a cycle has `getFallback(value)` in the meantime.
template <typename Result>
Result
computeInPostOrder(mlir::Value root, llvm::DenseMap<mlir::Value, Result> &cache,
                   llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::Value)> getDependencies,
                   std::type_identity_t<llvm::function_ref<Result(mlir::Value)>> getFallback,
                   std::type_identity_t<llvm::function_ref<Result(mlir::Value)>> compute) {
  llvm::SmallVector<std::pair<mlir::Value, bool>> stack = {{root, false}};
  while (!stack.empty()) {
    auto [value, isExpanded] = stack.pop_back_val();
    if (isExpanded) {
      Result result = compute(value);
      cache.find(value)->second = std::move(result);
    } else if (!cache.contains(value)) {
      cache.try_emplace(value, getFallback(value));
      stack.emplace_back(value, true);
      for (mlir::Value dependency : getDependencies(value))
        stack.emplace_back(dependency, false);
    }
  }
  return cache.at(root);
}

} // namespace tegula

#endif // TEGULA_ANALYSIS_POSTORDER_H

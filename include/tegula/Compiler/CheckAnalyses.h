// A test mode that checks the analyses against execution.
//
// A copy of a kernel asserts each claim about its values: range, divisibility, contiguity,
// constancy, affine form, mask bounds, and that two accesses are disjoint. It has the kernel's own
// effects, so the executor can run it in the kernel's place. It serves every launch that passes the
// guards that the analyses added, so a missing guard shows too.
#ifndef TEGULA_COMPILER_CHECKANALYSES_H
#define TEGULA_COMPILER_CHECKANALYSES_H

#include "tegula/Plan/LaunchPlan.h"

#include "llvm/Support/Error.h"

namespace tegula {

struct CheckedKernel {
  /// The values of the kernel's `i64` bound arguments; none if `launch` fails a guard.
  std::optional<std::vector<int64_t>> evaluateBounds(const Launch &launch) const;

  /// Takes the original arguments, a pointer to `scratchBytes` zero bytes, and the bounds.
  std::string tileIR;
  size_t scratchBytes = 0;
  std::vector<HostNode> nodes;
  std::vector<NodeId> guards, bounds;
};

/// `tileIR` has been through the tile pipeline.
llvm::Expected<CheckedKernel> buildCheckedKernel(llvm::StringRef tileIR, const Launch &sample);

} // namespace tegula

#endif // TEGULA_COMPILER_CHECKANALYSES_H

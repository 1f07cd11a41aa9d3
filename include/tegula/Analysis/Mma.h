// Instruction selection for dots, and the layouts that each instruction requires.
#ifndef TEGULA_ANALYSIS_MMA_H
#define TEGULA_ANALYSIS_MMA_H

#include "tegula/Dialect/TileGPU/Access.h"

namespace tegula::tgpu {

/// Every tensor core instruction takes this many bytes along K.
constexpr unsigned mmaKBytes = 32;
constexpr unsigned wgmmaRows = 64, mmaSyncRows = 16, mmaColumns = 8;

/// The source of an operand of a dot.
struct DotOperand {
  /// `isLeft` says which of the last two axes is K.
  DotOperand(mlir::Value value, bool isLeft);

  /// Whether WGMMA can read it from a buffer that has the load's contiguous axis. Only 16-bit
  /// operands may be contiguous along M or N.
  bool isLegalForWgmma() const;

  mlir::Value source; ///< The operand before any transposition.
  bool isTransposed = false;
  LoadOp load;       ///< Null if the source is computed.
  unsigned kDim = 0; ///< The source's axis that is K.
};

struct DotPlan {
  MmaKind kind;
  /// Compute the transposed product, `rhs^T @ lhs^T`.
  bool isSwapped = false;
};
DotPlan planDot(tile::DotOp dot, bool allowWgmma);

Layout getAccumulatorLayout(MmaOp op);
/// The layout of an operand that is in registers.
Layout getOperandLayout(MmaOp op, const Layout &accumulator, bool isLeft);

/// Whether `value` is computed from the result of a dot or an MMA.
bool dependsOnDot(mlir::Value value);

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_MMA_H

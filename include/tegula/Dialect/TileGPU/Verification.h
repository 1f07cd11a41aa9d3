// What the GPU passes and the translation assume of a whole kernel, beyond each op's own verifier.
#ifndef TEGULA_DIALECT_TILEGPU_VERIFICATION_H
#define TEGULA_DIALECT_TILEGPU_VERIFICATION_H

#include "tegula/Dialect/TileGPU/KernelConfig.h"

namespace tegula::tgpu {

/// The function is inlined, contains only supported ops and types, and fits in a CTA.
/// The output of the tile pipeline always satisfies this, so only the tools call it.
mlir::LogicalResult verifyKernel(mlir::func::FuncOp kernel);

/// Every tile has a layout for the threads that use it.
mlir::LogicalResult verifyLayouts(mlir::func::FuncOp kernel);

mlir::LogicalResult verifyField(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
                                const KernelConfig::Field &field, unsigned value);

} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_VERIFICATION_H

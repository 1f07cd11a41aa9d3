// A kernel's `KernelConfig`, as an attribute of its function.
//
//   func.func @kernel(...) attributes {tgpu.config = #tgpu.config<threads = 64, num_stages = 3>}
//
// A field that is present before planning is forced: the planner chooses only the others.
#ifndef TEGULA_DIALECT_TILEGPU_KERNELCONFIG_H
#define TEGULA_DIALECT_TILEGPU_KERNELCONFIG_H

#include "tegula/CostModel/KernelConfig.h"
#include "tegula/Dialect/TileGPU/TileGPU.h"

namespace tegula::tgpu {

constexpr llvm::StringLiteral configName = "tgpu.config";

/// The configuration of the kernel that contains `op`, with defaults for the absent fields.
KernelConfig getConfig(mlir::Operation *op);
void setConfig(mlir::func::FuncOp kernel, const KernelConfig &config);
/// One field, if it is present.
std::optional<unsigned> getConfigField(mlir::Operation *op, KernelConfig::Member member);
void setConfigField(mlir::func::FuncOp kernel, KernelConfig::Member member, unsigned value);

} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_KERNELCONFIG_H

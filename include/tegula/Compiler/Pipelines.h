// The order of the passes, shared by Python and the tools.
#ifndef TEGULA_COMPILER_PIPELINES_H
#define TEGULA_COMPILER_PIPELINES_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassManager.h"

namespace tegula {
namespace tgpu {
struct PlannerExchange;
} // namespace tgpu

void registerDialects(mlir::DialectRegistry &registry);
/// Makes every pass and named pipeline known to the command line.
void registerPasses();

/// From the front end's output to one inlined and simplified function of Tile IR.
void buildTilePipeline(mlir::OpPassManager &passes);
/// From there to GPU IR that is ready for translation.
void buildGPUPipeline(mlir::OpPassManager &passes, tgpu::PlannerExchange *exchange = nullptr);

} // namespace tegula

#endif // TEGULA_COMPILER_PIPELINES_H

#include "tegula/Compiler/Pipelines.h"

#include "tegula/Dialect/Tile/Passes.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/Planner.h"

#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void tegula::registerDialects(DialectRegistry &registry) {
  registry.insert<tile::TileDialect, tgpu::TileGPUDialect, arith::ArithDialect, func::FuncDialect,
                  math::MathDialect, scf::SCFDialect>();
  func::registerInlinerExtension(registry);
}

void tegula::registerPasses() {
  registerInlinerPass();
  registerCanonicalizerPass();
  registerCSEPass();
  registerLoopInvariantCodeMotionPass();
  tile::registerTilePasses();
  PassPipelineRegistration<>("tile-pipeline", "The hardware-agnostic passes", buildTilePipeline);
  tgpu::registerTileGPUPasses();
  PassPipelineRegistration<>("gpu-pipeline", "From Tile IR to finished GPU IR",
                             [](OpPassManager &passes) { buildGPUPipeline(passes); });
}

void tegula::buildTilePipeline(OpPassManager &passes) {
  passes.addPass(createInlinerPass({}, [](OpPassManager &) {}));
  OpPassManager &kernel = passes.nest<func::FuncOp>();
  kernel.addPass(createCSEPass());
  kernel.addPass(tile::createTileWidenAddresses());
  kernel.addPass(tile::createTileCombine());
  kernel.addPass(createCanonicalizerPass());
  kernel.addPass(createCSEPass());
  kernel.addPass(createLoopInvariantCodeMotionPass());
}

void tegula::buildGPUPipeline(OpPassManager &passes, tgpu::PlannerExchange *exchange) {
  using namespace tgpu;
  OpPassManager &kernel = passes.nest<func::FuncOp>();
  kernel.addPass(createContractFma());
  kernel.addPass(createWhileToFor());
  kernel.addPass(createModuloToMask());
  kernel.addPass(createRaiseAccesses());
  kernel.addPass(createDeduplicateBroadcastLoads());
  kernel.addPass(createNarrowIndices());
  kernel.addPass(createStrengthReduce());
  kernel.addPass(createCanonicalizerPass());
  kernel.addPass(createCSEPass());
  kernel.addPass(createLoopInvariantCodeMotionPass());

  kernel.addPass(createRelaxAtomics());
  kernel.addPass(createChunkReductions());
  kernel.addPass(createMergeInterleaved());
  kernel.addPass(createRealignAccesses());
  kernel.addPass(createCSEPass());
  kernel.addPass(createTileReductions());
  kernel.addPass(createPromoteToSharedMemory());
  kernel.addPass(createReverseLoopsForLocality());

  kernel.addPass(exchange ? createPlan(*exchange) : createPlan());
  kernel.addPass(createSplitReduction());
  kernel.addPass(createVersionMaskedOps());
  kernel.addPass(createOptimizeThreadLocality());
  kernel.addPass(createDividePerVector());
  kernel.addPass(createConvertTileToGPU());
  kernel.addPass(createPipeline());
  kernel.addPass(createScheduleTiles());
  kernel.addPass(createMulticast());
  kernel.addPass(createPrefetch());
  kernel.addPass(createPipelineMma());

  kernel.addPass(createCoalesce());
  kernel.addPass(createAssignLayouts());
  kernel.addPass(tile::createTileCombine());
  kernel.addPass(createCSEPass());
  kernel.addPass(createLoopInvariantCodeMotionPass());

  kernel.addPass(createSelectTmaBase());
  kernel.addPass(createBroadcastLoads());
  kernel.addPass(createInsertWaits());
  kernel.addPass(createAllocateShared());
  kernel.addPass(createInsertBarriers());
  kernel.addPass(createInsertOrderBarriers());
  kernel.addPass(createAssignResources());
}

tegula_library(TegulaPlan Plan Target HOT)

tegula_library(TegulaCostModel CostModel HOT LINK TegulaPlan)

tegula_library(TegulaTile Dialect/Tile PCH MLIR)

tegula_library(TegulaExecutor Executor HOT LINK TegulaTile TegulaPlan)
# A precompiled header serves one optimisation level only.
target_precompile_headers(TegulaExecutor PRIVATE ../cmake/PrecompiledMLIR.h)

tegula_library(TegulaLayout Layout PCH MLIR)
tegula_library(TegulaTileGPU Dialect/TileGPU/IR PCH MLIR LINK TegulaTile TegulaLayout TegulaPlan)
# Analyses create, change and erase no ops, so they do not link Dialect/TileGPU/Rewriting.
tegula_library(TegulaAnalysis Analysis PCH MLIR LINK TegulaTileGPU TegulaCostModel)
set(phases Rewriting Accesses Planning Tiling Scheduling Layouts Memory)
list(TRANSFORM phases PREPEND Dialect/TileGPU/)
tegula_library(TegulaGPU ${phases} PCH MLIR LINK TegulaAnalysis)
tegula_library(TegulaCompiler Compiler Conversion PTX PCH LLVM LINK TegulaGPU)

tegula_library(TegulaSimulator Simulator HOT LINK TegulaPlan)

tegula_library(TegulaRuntime Runtime HOT LINK TegulaPlan ${CMAKE_DL_LIBS})
target_include_directories(TegulaRuntime SYSTEM PUBLIC ${CUDA_HEADERS})

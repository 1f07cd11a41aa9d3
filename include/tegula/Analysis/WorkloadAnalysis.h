// Summarizes a kernel for the cost model. Everything here is an estimate for the sample launch, so
// it adds no guards, and no result may depend on it.
#ifndef TEGULA_ANALYSIS_WORKLOADANALYSIS_H
#define TEGULA_ANALYSIS_WORKLOADANALYSIS_H

#include "tegula/Analysis/ScalarEstimator.h"
#include "tegula/CostModel/Workload.h"

namespace tegula::tgpu {

/// `kernel` has structured accesses, and either dots or MMAs.
Workload analyzeWorkload(mlir::func::FuncOp kernel);

/// The loop that split-K would divide; null if there is none.
mlir::scf::ForOp findSplitLoop(mlir::func::FuncOp kernel);

/// Fills in `workload.liveRegisters`, given its `maxTileSize`.
void estimateLiveRegisters(mlir::func::FuncOp kernel, Workload &workload);

/// Whether a dot reads `value` from shared memory, and nothing else uses it.
bool feedsOnlyDots(mlir::Value value);

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_WORKLOADANALYSIS_H

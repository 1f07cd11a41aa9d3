// The planner chooses a kernel's `KernelConfig`. It is the only client of the time model.
#ifndef TEGULA_DIALECT_TILEGPU_PLANNER_H
#define TEGULA_DIALECT_TILEGPU_PLANNER_H

#include "tegula/CostModel/Workload.h"
#include "tegula/Dialect/TileGPU/KernelConfig.h"

#include "mlir/Pass/Pass.h"

namespace tegula::tgpu {

struct RankedConfig {
  KernelConfig config;
  double microseconds = 0;
  unsigned registers = 0;
};

/// What the compiler's driver and the planner tell each other.
struct PlannerExchange {
  /// A configuration that ptxas has assembled, with its actual use of registers.
  struct Feedback {
    KernelConfig config;
    unsigned registers, spilledRegisters;
    bool serializesWgmma;
  };
  std::optional<Feedback> feedback;

  Workload workload;
  /// The chosen configuration, then the others in order of predicted time.
  std::vector<RankedConfig> candidates;
  /// If the chosen one needs more registers per thread than this, another is probably faster.
  unsigned toleratedRegisters = 0;
};

/// The legal configurations that are worth comparing, without duplicates, and with the fields that
/// `kernel` has set already. The first is the literal mapping.
std::vector<KernelConfig> enumerateConfigs(mlir::func::FuncOp kernel, const Workload &workload);

/// Sets every field of the configuration, and adds hints for the sizes at which it is preferred.
void planKernel(mlir::func::FuncOp kernel, PlannerExchange &exchange);
/// For a pass that runs alone on IR whose threads are mapped already.
void planRemainingFields(mlir::func::FuncOp kernel);

/// `tgpu-plan`. `exchange` must outlive the pass.
std::unique_ptr<mlir::Pass> createPlan(PlannerExchange &exchange);

} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_PLANNER_H

// A modulo schedule: a stage and a position for each op directly in a loop's body.
//
// The pipelined loop runs in steps. Step `t` executes the ops in `order`, each for iteration
// `t - stage` of the source loop. With `load` in stage 0 and `use` in stage 2:
//
//   step      0         1         2         3        ...   n + 1
//   stage 0   load(0)   load(1)   load(2)   load(3)        load(n + 1), masked off
//   stage 2                       use(0)    use(1)         use(n - 1)
//
// DependenceGraph.h states the problem, and Scheduler.h solves it. `verifySchedule` checks a
// solution whatever made it, and `expandSchedule` is the only code that rewrites a loop.
#ifndef TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_SCHEDULE_H
#define TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_SCHEDULE_H

#include "DependenceGraph.h"

namespace tegula::tgpu {

/// On an op: its ScheduleAttr.
constexpr llvm::StringLiteral scheduleName = "tgpu.schedule";

struct LoopSchedule {
  /// The schedule that executes the loop as it is written.
  explicit LoopSchedule(const DependenceGraph &graph);

  unsigned getStage(mlir::Operation *op) const { return stages.lookup(op); }
  llvm::SmallVector<mlir::Operation *> getOpsInStage(unsigned stage) const;
  unsigned getLastStage() const;
  /// The first stage that executes exactly the source loop's iterations. The stages before it are
  /// speculative: they also run past the last iteration, with their loads and copies disabled.
  unsigned getMainStage() const;
  llvm::DenseMap<mlir::Operation *, unsigned> getPositions() const;

  /// Stores the schedule in the ops' attributes, and reads it back. Reading removes the attributes.
  void attachToOps() const;
  static LoopSchedule takeFromOps(const DependenceGraph &graph);

  llvm::SmallVector<mlir::Operation *> order;
  llvm::DenseMap<mlir::Operation *, unsigned> stages;
};

/// Whether `op` may be in a speculative stage.
bool isSpeculatableInLoop(mlir::Operation *op);

struct ScheduleViolation {
  mlir::Operation *op;
  llvm::StringRef reason;
  mlir::Operation *predecessor = nullptr; ///< The source of the violated dependence, if any.
};
/// The first reason why expanding `schedule` could change what the loop does.
std::optional<ScheduleViolation> verifySchedule(const DependenceGraph &graph,
                                                const LoopSchedule &schedule);

/// Replaces the loop with a prologue, a steady-state loop and an epilogue. `schedule` must have
/// passed `verifySchedule`.
void expandSchedule(const DependenceGraph &graph, const LoopSchedule &schedule);

/// Verifies `schedule`, and then expands it or, without `expand`, attaches it to the ops. If it is
/// not legal, returns the reason and leaves the loop unchanged.
llvm::StringRef applySchedule(const DependenceGraph &graph, const LoopSchedule &schedule,
                              bool expand);

/// For a decision about an op that has been replaced.
inline mlir::InFlightDiagnostic emitMissedOptimization(mlir::Location loc) {
  return mlir::emitRemark(loc) << "missed optimization: ";
}

} // namespace tegula::tgpu

#endif // TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_SCHEDULE_H

// Derives a LoopSchedule from a DependenceGraph and from the latencies of its ops.
//
// A client states which results arrive late, or which ops it delays. The stages of all other ops
// follow from the dependences, and the order within a step follows from a preferred sequence.
#ifndef TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_SCHEDULER_H
#define TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_SCHEDULER_H

#include "Schedule.h"

namespace tegula::tgpu {

/// For an op, the number of stages until its result, or the data that it copies, may be used.
using Latencies = llvm::DenseMap<mlir::Operation *, unsigned>;

/// Puts each op into the latest stage that the latencies allow. The order is the source order.
LoopSchedule scheduleAsLateAsPossible(const DependenceGraph &graph, const Latencies &latencies);

/// Puts `delayed` and the ops that depend on them into stage 1, and the others into stage 0. An op
/// that only feeds stage 1 joins it if its operands take fewer registers than its result.
LoopSchedule scheduleWithDelay(const DependenceGraph &graph,
                               llvm::ArrayRef<mlir::Operation *> delayed);

/// Moves `ops`, in their given order, in front of `anchor`, or to the end if that is null.
void moveBefore(LoopSchedule &schedule, llvm::ArrayRef<mlir::Operation *> ops,
                mlir::Operation *anchor);

/// Makes the order satisfy the dependences within a step, by moving predecessors forward.
void legalizeOrder(const DependenceGraph &graph, LoopSchedule &schedule);

/// Whether the target of `dependence` has to wait for a WGMMA's result. Another WGMMA can
/// accumulate onto a pending result.
bool needsMmaWait(const Dependence &dependence);

/// Issues every WGMMA and load that needs no WGMMA's result before the first op that waits for one.
void issueAsyncOpsEarly(const DependenceGraph &graph, LoopSchedule &schedule);

/// Moves `ops` to the start of the body, with a private copy of the computation of their operands,
/// so that no intermediate value has to cross stages. Updates `loop` and `ops`. The ops that the
/// operands depend on must be speculatable, and must commute with the rest of the loop.
void hoistWithOperands(mlir::scf::ForOp &loop, llvm::MutableArrayRef<mlir::Operation *> ops);

/// Whether `load`, which is directly in `loop`, and all that it depends on may start one iteration
/// early, and no other load's result determines its address.
bool canPrefetchToRegisters(LoadOp load, mlir::scf::ForOp loop);

} // namespace tegula::tgpu

#endif // TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_SCHEDULER_H

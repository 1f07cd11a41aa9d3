// The scheduling problem: the ordering constraints among the ops directly in a loop's body.
//
// A dependence with distance `d` requires that `source` in iteration `i` executes before `target`
// in iteration `i + d`. An op with regions stands for all the ops in them.
//
//   scf.for ... iter_args(%acc = %zero) {
//     tgpu.async_copy %a                   copy -> wait, 0
//     %buffer = tgpu.consumer_wait %a      wait -> mma, 0
//     %next = tgpu.mma %buffer, %b, %acc   mma -> release, 0; mma -> mma, 1
//     tgpu.consumer_release %a             release -> wait, 1; release -> copy, stages of %a
//     scf.yield %next
//   }
#ifndef TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_DEPENDENCEGRAPH_H
#define TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_DEPENDENCEGRAPH_H

#include "tegula/Dialect/TileGPU/TileGPU.h"

#include "llvm/ADT/SetVector.h"

namespace tegula::tgpu {

struct Dependence {
  enum Kind : uint8_t {
    Data,        ///< `target` uses a result of `source`, directly or through iteration arguments.
    Memory,      ///< Through a channel, global memory or another side effect.
    CommitGroup, ///< `target` is the `tgpu.async_wait` for the group that `source` commits.
  };
  mlir::Operation *source, *target;
  unsigned distance;
  Kind kind;
};

/// Refers to the loop's ops, so any change to the loop invalidates it.
class DependenceGraph {
public:
  explicit DependenceGraph(mlir::scf::ForOp loop);

  mlir::scf::ForOp getLoop() const { return loop; }
  /// The body without its terminator.
  llvm::ArrayRef<mlir::Operation *> getOps() const { return ops; }
  llvm::ArrayRef<Dependence> getDependences() const { return dependences; }
  llvm::ArrayRef<Dependence> getIncoming(mlir::Operation *op) const;

private:
  struct ChannelUses;
  void addDataDependences();
  void addMemoryDependences();
  void addGroupDependences(ChannelOp channel, const ChannelUses &uses);
  void addMbarrierDependences(ChannelOp channel, const ChannelUses &uses);
  /// Keeps `sequence` in its order, also across iterations.
  void serialize(llvm::ArrayRef<mlir::Operation *> sequence);
  void serialize(mlir::Operation *first, mlir::Operation *second);

  mlir::scf::ForOp loop;
  llvm::SmallVector<mlir::Operation *> ops;
  llvm::SmallVector<Dependence> dependences; ///< Sorted by target, in the order of `ops`.
};

/// The arguments of `body`, and the results of its ops, that `op` or an op nested in it uses.
llvm::SetVector<mlir::Value> getUsedValues(mlir::Operation *op, mlir::Block *body);

/// Whether `op`, or an op nested in it, uses `value`, which may be null.
bool isUsedIn(mlir::Value value, mlir::Operation *op);

/// The op in the body of `loop` that computes `value`, in this iteration or an earlier one; or
/// null.
mlir::Operation *findDefinition(mlir::Value value, mlir::scf::ForOp loop);

} // namespace tegula::tgpu

#endif // TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_DEPENDENCEGRAPH_H

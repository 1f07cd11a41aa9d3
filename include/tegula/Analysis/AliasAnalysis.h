// Which accesses to global memory may overlap.
#ifndef TEGULA_ANALYSIS_ALIASANALYSIS_H
#define TEGULA_ANALYSIS_ALIASANALYSIS_H

#include "tegula/Analysis/Specializer.h"

#include "llvm/ADT/SetVector.h"

namespace tegula {

/// Traces pointers to the kernel's arguments, and adds guards that those are disjoint.
/// The number of guards that this adds to a kernel is linear in its number of arguments; past that
/// budget, accesses may alias.
class AliasAnalysis {
public:
  explicit AliasAnalysis(mlir::func::FuncOp kernel);

  /// Ops other than structured accesses, and pointers of unknown origin, alias everything.
  bool mayAlias(mlir::Operation *first, mlir::Operation *second);
  /// An op within `scope` that may write what `load` reads, or make another program's write of it
  /// visible; else null. With `earlierOnly`, only one that can run before `load`.
  mlir::Operation *findClobber(mlir::Operation *load, mlir::Operation *scope, bool earlierOnly);

  /// Whether any program of the launch may write, or may atomically update, what `load` reads.
  bool mayRaceWithWrite(mlir::Operation *load);
  bool mayRaceWithAtomic(mlir::Operation *load);

  /// The indices of the arguments that an access's pointers derive from, if those are known.
  using Origins = std::optional<llvm::SmallVector<unsigned, 2>>;
  Origins getOrigins(mlir::Operation *op);

private:
  /// The arguments that some ops write through. Empty if there are no such ops.
  struct WrittenArguments {
    llvm::SetVector<unsigned> indices;
    bool hasUnknown = false;
  };
  WrittenArguments collectWrittenArguments(llvm::function_ref<bool(mlir::Operation *)> filter);
  bool mayRead(mlir::Operation *load, const WrittenArguments &written);
  bool mayShareStorage(llvm::ArrayRef<unsigned> first, llvm::ArrayRef<unsigned> second);
  bool guardWithinBudget(llvm::function_ref<bool()> guard);

  mlir::func::FuncOp kernel;
  Specializer specializer;
  llvm::DenseMap<mlir::Value, Origins> origins;
  llvm::DenseMap<std::pair<unsigned, unsigned>, bool> disjointPairs;
  std::optional<WrittenArguments> writtenByAny, writtenByAtomics;
};

bool writesGlobal(mlir::Operation *op);
/// Whether `op` is an atomic whose ordering includes acquire, or release.
bool isAcquire(mlir::Operation *op);
bool isRelease(mlir::Operation *op);
/// Whether `op` is an atomic that only combines a value into memory, with its result unused.
bool isReduction(mlir::Operation *op);
/// Whether `op` may make other programs' writes visible to later accesses.
bool mayAcquire(mlir::Operation *op);

} // namespace tegula

#endif // TEGULA_ANALYSIS_ALIASANALYSIS_H

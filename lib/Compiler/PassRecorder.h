// Records which passes change a kernel, for the fuzzer's coverage report.
#ifndef TEGULA_COMPILER_PASSRECORDER_H
#define TEGULA_COMPILER_PASSRECORDER_H

#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"

#include <map>

namespace tegula {

/// Maps the name of every pass that runs to whether it changed the kernel. A pass that only queries
/// an analysis may add guards and unused ops, so neither counts as a change.
class PassRecorder : public mlir::PassInstrumentation {
public:
  explicit PassRecorder(std::map<std::string, bool> &changes) : changes(changes) {}

  void runBeforePass(mlir::Pass *, mlir::Operation *op) override {
    hashes.push_back(hashLiveOps(op));
  }
  void runAfterPass(mlir::Pass *pass, mlir::Operation *op) override {
    bool hasChanged = hashes.pop_back_val() != hashLiveOps(op);
    if (!pass->getArgument().empty())
      changes[pass->getArgument().str()] |= hasChanged;
  }
  void runAfterPassFailed(mlir::Pass *, mlir::Operation *) override { hashes.pop_back(); }

private:
  static llvm::hash_code hashLiveOps(mlir::Operation *root) {
    using namespace mlir;
    llvm::hash_code hash(0);
    DenseSet<Operation *> dead;
    root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (llvm::all_of(op->getUsers(), [&](Operation *user) { return dead.contains(user); }) &&
          op->getNumResults() && wouldOpBeTriviallyDead(op)) {
        dead.insert(op);
        return;
      }
      hash = llvm::hash_combine(hash, op, op->getBlock(), op->hashProperties(),
                                llvm::hash_combine_range(op->getOperands()),
                                llvm::hash_combine_range(op->getResultTypes()));
      for (NamedAttribute attribute : op->getRawDictionaryAttrs())
        if (attribute.getName() != "tgpu.guards" && attribute.getName() != "tgpu.hints")
          hash = llvm::hash_combine(hash, attribute);
    });
    return hash;
  }

  std::map<std::string, bool> &changes;
  llvm::SmallVector<llvm::hash_code> hashes; ///< One for each pass that is running.
};

} // namespace tegula

#endif // TEGULA_COMPILER_PASSRECORDER_H

// A compiled variant in one context, launched as its plan says:
//
//   if (kernel.match(arguments, grid) != Match::Invalid) {   // evaluates the plan
//     ContextScope scope(context);
//     kernel.pack(packet, stream);   // parameters, tensor maps and the real grid
//     packet.submit();
//   }
//
// A kernel caches its last launch and recomputes only what has changed, so `match` and `pack` go
// under one lock. A packet stands alone: `submit`, which can block, needs none.
#ifndef TEGULA_RUNTIME_LOADEDKERNEL_H
#define TEGULA_RUNTIME_LOADEDKERNEL_H

#include "tegula/Plan/LaunchPlan.h"
#include "tegula/Runtime/Context.h"

#include "llvm/ADT/SmallVector.h"

namespace tegula {

using Grid = std::array<int64_t, 3>;

class Packet {
public:
  llvm::Error submit();

private:
  friend class LoadedKernel;
  const Driver *driver = nullptr;
  CUfunction function = nullptr;
  CUlaunchConfig config;
  std::array<CUlaunchAttribute, 3> attributes;
  llvm::SmallVector<int64_t, 128> words;
  llvm::SmallVector<void *, 48> parameters; ///< Point into `words`.
};

class LoadedKernel {
public:
  /// `stream` is that of the launch that needs the kernel.
  static llvm::Expected<LoadedKernel> load(Context &context, LaunchPlan plan, llvm::StringRef cubin,
                                           CUstream stream);

  Match match(std::span<const Argument> arguments, const Grid &grid);
  /// Replaces the plan by one that differs only in its guards and hints.
  void setPlan(LaunchPlan newPlan) {
    *this = LoadedKernel(*context, std::move(newPlan), module, function);
  }
  /// Packs the launch that was last matched.
  llvm::Error pack(Packet &packet, CUstream stream);

private:
  /// A tensor map, with the base, extents and strides that it was encoded from.
  struct EncodedMap {
    CUtensorMap map;
    llvm::SmallVector<cuuint64_t, 10> fields;
  };

  LoadedKernel(Context &context, LaunchPlan plan, std::shared_ptr<Module> module,
               CUfunction function);
  /// Returns the set of inputs that differ from the last launch's.
  uint64_t recordInputs(std::span<const Argument> arguments, const Grid &grid);
  llvm::Error encode(const TensorMap &map, EncodedMap &encoded) const;
  llvm::Error configure(Packet &packet, CUstream stream) const;

  Context *context;
  int maxClusterSize;
  LaunchPlan plan;
  std::shared_ptr<Module> module;
  CUfunction function;
  size_t parameterWords = 0;
  std::vector<int64_t> values;
  std::vector<EncodedMap> maps;
  std::vector<Argument> lastArguments;
  Grid lastGrid = {};
  Match lastMatch = Match::Invalid;
  /// The inputs that have ever changed between launches, and the nodes that depend on them.
  uint64_t varyingInputs = 0;
  std::vector<NodeId> varyingNodes;
};

} // namespace tegula

#endif // TEGULA_RUNTIME_LOADEDKERNEL_H

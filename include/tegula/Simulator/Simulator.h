// Runs PTX on the CPU, from the same launch plan as the GPU, and checks it as it runs.
//
// The simulator is written from the PTX ISA and shares no code with the compiler, so that the two
// cannot share a bug. docs/simulator.md lists what it checks.
#ifndef TEGULA_SIMULATOR_SIMULATOR_H
#define TEGULA_SIMULATOR_SIMULATOR_H

#include "tegula/Plan/LaunchPlan.h"

#include "llvm/Support/Error.h"

#include <memory>

namespace tegula {
namespace sim {
struct Program;
} // namespace sim

struct SimulationOptions {
  /// Decides how warps interleave and when asynchronous copies complete.
  uint64_t seed = 0;
  /// The scope within which races are detected.
  enum Races : uint8_t { None, Cluster, Launch } races = Launch;
  /// The launch fails after this many warp instructions.
  uint64_t instructionLimit = UINT64_MAX;
  /// Receives what the kernel prints, if set.
  llvm::raw_ostream *output = nullptr;
  /// Set for a kernel that loads pointers or makes them from integers. Those may lead outside the
  /// arguments, so it may access all memory that the process has mapped.
  bool followsPointers = false;
};

/// What one launch did. A request is one load, store, atomic or `cp.async` of one warp; bulk copies
/// and the operands of WGMMA are not requests.
struct SimulationCounters {
  uint64_t instructions = 0; ///< Per warp.
  uint64_t globalRequests = 0;
  uint64_t globalSectors = 0; ///< Distinct 32-byte sectors, summed over requests.
  uint64_t globalBytes = 0;   ///< Distinct bytes, summed over requests.
  uint64_t sharedRequests = 0;
  uint64_t bankConflicts = 0; ///< Passes over the banks beyond those that the width requires.
};

class SimulationError : public llvm::ErrorInfo<SimulationError> {
public:
  enum Kind : uint8_t {
    Invalid, ///< Malformed or unknown PTX, a bad plan, or an instruction used against its rules.
    OutOfBounds,
    Misaligned,
    Race, ///< Also a missing proxy fence, or an access to a register of a pending WGMMA.
    Deadlock,
    Assertion ///< A device assertion or a trap.
  };
  SimulationError(Kind kind, std::string text) : kind(kind), text(std::move(text)) {}
  void log(llvm::raw_ostream &os) const override { os << text; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  static inline char ID = 0;
  Kind kind;
  std::string text;
};

class Simulator {
public:
  static llvm::Expected<Simulator> parse(llvm::StringRef ptx);

  /// Runs one launch on host memory. The kernel may access the storage of any argument whose extent
  /// is known, and without `followsPointers` nothing else. Safe to call from several threads at
  /// once.
  llvm::Expected<SimulationCounters> run(const LaunchPlan &plan, const Launch &launch,
                                         const SimulationOptions &options = {}) const;

private:
  explicit Simulator(std::shared_ptr<const sim::Program> program) : program(std::move(program)) {}

  std::shared_ptr<const sim::Program> program;
};

} // namespace tegula

#endif // TEGULA_SIMULATOR_SIMULATOR_H

// The compiler's entry point: Tile IR and a sample launch in, PTX and a launch plan out.
#ifndef TEGULA_COMPILER_COMPILER_H
#define TEGULA_COMPILER_COMPILER_H

#include "tegula/CostModel/KernelConfig.h"
#include "tegula/CostModel/Workload.h"
#include "tegula/Plan/LaunchPlan.h"

#include "llvm/Support/Error.h"

#include <map>

namespace tegula {

/// Fields of a `KernelConfig`, by the names that they have in IR.
using ConfigFields = std::map<std::string, unsigned>;
/// Absent fields have their defaults.
KernelConfig toKernelConfig(const ConfigFields &fields);

/// What ptxas made of an earlier compilation of the same kernel.
struct AssemblerFeedback {
  ConfigFields config; ///< Empty if there was none.
  unsigned registers = 0, spilledBytes = 0;
  bool serializesWgmma = false;
};

struct CompileOptions {
  int capability = 90;          ///< 80, 86, 89 or 90.
  int numWarps = 0;             ///< A hint; 0 for none.
  int numStages = 0;            ///< A hint; 0 for none.
  int maxRegisters = 0;         ///< Per thread; 0 for no limit.
  bool fuseMultiplyAdd = true;  ///< Whether `a * b + c` may round once.
  bool fixedOrder = true;       ///< Keeps the order of sums independent of the launch.
  bool cooperative = false;     ///< All programs must be resident at once.
  bool dependentLaunch = true;  ///< On sm_90, lets the launch overlap the end of its predecessor.
  bool general = false;         ///< Assumes nothing about the launch, so the plan has no guards.
  bool fallback = false;        ///< Assumes only what Triton's specialization key says.
  bool tritonAbi = false;       ///< Implies `fallback`. The cubin can be launched without its plan.
  bool keepStages = false;      ///< Fills in `gpuIR`, `llvmIR` and `remarks`.
  bool recordPasses = false;    ///< Fills in `passChanges` and `remarks`.
  bool verifyEach = false;      ///< Verifies the IR after every pass.
  bool checkUniformity = false; ///< The kernel asserts the uniformity analysis as it runs.
  std::string libdevice;        ///< The path of libdevice.10.bc.
  ConfigFields forcedConfig;    ///< The planner chooses the other fields.
  AssemblerFeedback feedback;
};

/// A decision that costs or saves time, or a buffer's size, with the source line that it concerns.
struct Remark {
  std::string file;
  unsigned line = 0;
  std::string text;
};

/// A configuration that the planner considered.
struct Candidate {
  ConfigFields config;
  double microseconds = 0; ///< Predicted.
  unsigned registers = 0;  ///< Predicted, per thread.
};

struct CompiledKernel {
  LaunchPlan plan;
  /// The chosen configuration, then the others in order of predicted time.
  std::vector<Candidate> candidates;
  /// If ptxas uses more registers per thread than this, `feedback` may lead to a faster plan.
  unsigned toleratedRegisters = 0;
  Workload workload;
  std::string ptx;
  std::string gpuIR, llvmIR;
  std::vector<Remark> remarks;
  std::map<std::string, bool> passChanges; ///< Whether each GPU pass changed the kernel.
};

class CompileError : public llvm::ErrorInfo<CompileError> {
public:
  enum Kind : uint8_t {
    OutOfResources, ///< The kernel does not fit the chip; the message lists its buffers.
    User,           ///< Anything else that the kernel's author must change.
    Fault           ///< The compiler's own mistake; `reproducer` is input for tegula-opt.
  };
  CompileError(Kind kind, std::string text, std::string reproducer = {})
      : kind(kind), text(std::move(text)), reproducer(std::move(reproducer)) {}
  void log(llvm::raw_ostream &os) const override { os << text; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  static inline char ID = 0;
  Kind kind;
  std::string text, reproducer;
};

/// Compiles the variant that suits `sample`, which passes the plan's guards. `tileIR` is text or
/// bytecode that has been through the tile pipeline. Deterministic, and safe to call from several
/// threads at once.
llvm::Expected<CompiledKernel> compile(llvm::StringRef tileIR, const CompileOptions &options,
                                       const Launch &sample);

} // namespace tegula

#endif // TEGULA_COMPILER_COMPILER_H

// Every whole-kernel decision. `tgpu-plan` makes them, and the later passes carry them out.
#ifndef TEGULA_COSTMODEL_KERNELCONFIG_H
#define TEGULA_COSTMODEL_KERNELCONFIG_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace tegula {

/// No field changes a result's bits. A pass skips a transformation that is not legal, whatever the
/// field says.
struct KernelConfig {
  /// The threads that compute one program, without a producer partition.
  unsigned threads = 128;
  unsigned programsPerCTA = 1;
  /// The CTAs, of one cluster, that share the reduction loop of one program.
  unsigned splitK = 1;
  /// The CTAs that must fit on one SM, which bounds their registers and shared memory.
  unsigned ctasPerSM = 1;
  /// The maximum number of buffers for a pipelined load; 1 disables software pipelining.
  unsigned numStages = 3;
  /// The number of producer partitions, each of one warpgroup, that issue the loads.
  unsigned warpSpecialize = 0;
  /// Whether the resident CTAs loop over the programs.
  unsigned persistent = 0;
  /// Whether pairs of persistent CTAs load a tile once if both need it.
  unsigned multicast = 0;
  /// Whether a kernel without producers loads through TMA. Producers always do.
  unsigned tmaLoad = 0;
  /// Whether small loads that cannot be copied to shared memory start one iteration early.
  unsigned prefetchLoads = 0;
  /// Whether the results of dots are stored through TMA.
  unsigned tmaStore = 0;
  /// Whether WGMMAs overlap the arithmetic of an adjacent iteration.
  unsigned overlapMma = 0;
  /// Whether two consumer warpgroups alternate on the special function units.
  unsigned pingPong = 0;
  /// Whether a long row that several loops read is cached in shared memory.
  unsigned cacheRows = 0;

  bool operator==(const KernelConfig &) const = default;

  using Member = unsigned KernelConfig::*;
  struct Field {
    llvm::StringLiteral name;
    Member member;
    unsigned min, max;
  };
  static llvm::ArrayRef<Field> getFields();
};

} // namespace tegula

#endif // TEGULA_COSTMODEL_KERNELCONFIG_H

// What one program of a kernel does, in terms that do not depend on its configuration.
// `analyzeWorkload` (Analysis/WorkloadAnalysis.h) derives this from IR and a sample launch.
//
// Sizes are element counts of padded shapes. A `count` is the expected number of executions in one
// iteration of the enclosing region, which is fractional within a branch.
#ifndef TEGULA_COSTMODEL_WORKLOAD_H
#define TEGULA_COSTMODEL_WORKLOAD_H

#include <array>
#include <cstdint>
#include <vector>

namespace tegula {

struct Workload {
  /// The elementwise ops on tiles of one size, per element.
  struct Arithmetic {
    unsigned size = 1;
    double instructions = 0, specialFunctions = 0;
  };

  struct Access {
    double count = 1;
    unsigned size = 1, elementBytes = 4, vectorSize = 1;
    /// The length of a line of adjacent addresses; `elementBytes` for a gather.
    unsigned contiguousBytes = 4;
    double activeFraction = 1; ///< The elements that are in bounds and have distinct addresses.
    bool isLoad = false, feedsDot = false;
    bool isUsedInNestedLoop = false;
    bool hasTileOfAddresses = false;
    /// Whether an asynchronous copy can probably perform it in an earlier iteration.
    bool canPipeline = false;
  };

  /// A reduction or a scan of one tile.
  struct Reduction {
    double count = 1;
    unsigned size = 1, axisSize = 1;
    /// Whether the reduced axis is the one along which the widest access is contiguous.
    bool isAlongLanes = true;
    bool isOrdered = false;
  };

  struct Dot {
    enum Kind : uint8_t { Fma, MmaSync, Wgmma };
    double count = 1;
    /// The instruction if the program has at least a warpgroup.
    Kind kind = Fma;
    /// After any swap of the operands, with the batch included in `rows`.
    unsigned rows = 1, columns = 1, kSize = 1, elementBytes = 2;
    bool isFloat8 = false;
  };

  /// The body of the kernel or of a loop, without its nested loops.
  struct Region {
    double entryCount = 1, iterationCount = 1; ///< Totals for one program.
    bool isLoop = false;
    bool isInSplitLoop = false; ///< Split-K divides its iterations.
    /// The longest chain of loads that wait for each other, in all and if the loop is pipelined.
    unsigned loadDepth = 0, pipelinedLoadDepth = 0;
    std::vector<Arithmetic> arithmetic;
    std::vector<Access> accesses;
    std::vector<Reduction> reductions;
    std::vector<Dot> dots;
  };

  std::vector<Region> regions;
  unsigned maxTileSize = 1;
  /// The maximum number of registers that hold tiles, for 1, 2, 4, ... 1,024 threads.
  std::array<float, 11> liveRegisters = {};

  /// The traffic to DRAM per program, if the caches keep all that is read more than once.
  double dramBytes = 0;
  /// What one program reads again in a later loop.
  double rereadBytes = 0;

  /// The split-K factors that leave the results unchanged, and the bytes that a cluster then adds.
  std::vector<unsigned> splitFactors;
  unsigned splitSumBytes = 0;

  /// Of the sample launch.
  double gridSizeX = 1, gridSizeYZ = 1;
  unsigned smCount = 1;

  /// The elements of a tile of `size` that each of `threads` threads holds, copies included.
  double getElementsPerThread(unsigned size, unsigned threads) const;
  /// The largest result of a dot, or 0.
  unsigned getMaxDotSize() const;
};

} // namespace tegula

#endif // TEGULA_COSTMODEL_WORKLOAD_H

// The time of a launch, in two steps.
//
// 1. One CTA alone takes a *latency*, and makes a *demand* on each unit of its SM: issue slots,
//    special functions, tensor cores, the L1 cache and its path to L2.
// 2. CTAs run in waves. A wave takes as long as its slowest bound: the latency, the total demand on
//    a unit, or the traffic to DRAM. A norm combines these, since they overlap only in part.
//
// More threads shorten the latency, and repeat more scalar work. Fewer threads let more programs be
// resident, until their registers run out.
#ifndef TEGULA_COSTMODEL_TIME_H
#define TEGULA_COSTMODEL_TIME_H

#include "tegula/CostModel/Rates.h"
#include "tegula/CostModel/Resources.h"

namespace tegula {

class TimeModel {
public:
  /// `registers` is what a thread needs in order not to spill. `workload` must outlive the model.
  TimeModel(const Workload &workload, const Target &target, const Rates &rates,
            const KernelConfig &config, unsigned registers);

  /// For `gridScale` times as many programs as the sample has. Infinite if no CTA fits on an SM.
  double getMicroseconds(double gridScale = 1) const;

private:
  enum Unit : uint8_t { Issue, SpecialFunction, TensorCore, L1, L2, UnitCount };

  /// One iteration of a region, for one program.
  struct Iteration {
    double instructions = 0, specialFunctions = 0; ///< Per thread.
    double tensorCycles = 0, l1Cycles = 0, bytes = 0;
    double mmaLatency = 0, exchangeLatency = 0;
  };
  void addAccess(const Workload::Access &access, bool isPipelined, Iteration &iteration) const;
  void addReduction(const Workload::Reduction &reduction, Iteration &iteration) const;
  void addDot(const Workload::Dot &dot, Iteration &iteration) const;
  void addRegion(const Workload::Region &region);
  /// For `ctaCount` CTAs per SM on average, which run together.
  double getWaveCycles(double ctaCount, double programsPerCTA) const;

  const Workload *workload;
  Rates rates;
  KernelConfig config;
  unsigned registers, occupancy, spilledRegisters, l1CapacityBytes, sharedBytesPerCTA;
  /// Per program. A persistent CTA pays `startLatency` once.
  double latency = 0, startLatency = 0, iterationCount = 0;
  std::array<double, UnitCount> demands = {};
};

} // namespace tegula

#endif // TEGULA_COSTMODEL_TIME_H

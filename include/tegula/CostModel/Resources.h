// The register model and the shared-memory model, and the occupancy that follows from them.
#ifndef TEGULA_COSTMODEL_RESOURCES_H
#define TEGULA_COSTMODEL_RESOURCES_H

#include "tegula/CostModel/KernelConfig.h"
#include "tegula/CostModel/Workload.h"
#include "tegula/Target/Target.h"

namespace tegula {

/// The threads of a CTA, with the producer's.
unsigned getThreadsPerCTA(const KernelConfig &config);
/// The registers that a computing thread may use, once any producer has given up its own.
unsigned getRegisterBudget(const KernelConfig &config);
/// The part of that budget which is left for tiles, beside addresses and temporaries.
unsigned getTileRegisterBudget(const KernelConfig &config);
/// The registers per thread that the kernel needs in order not to spill.
unsigned estimateRegisters(const Workload &workload, const KernelConfig &config);

/// A pipelined load's vectors wait in shared memory until they are used. Measured with ptxas on
/// strip-mined rows.
constexpr unsigned registersSavedByPipelining = 8;

/// The bytes of one stage of the pipelined loads in `region`.
unsigned getStageBytes(const Workload::Region &region);
/// Per CTA. With a producer, this is the minimum, since the buffers grow to fill their budget.
unsigned estimateSharedBytes(const Workload &workload, const KernelConfig &config);
/// Shared memory for layout conversions, reductions and mbarriers, which are sized after planning.
constexpr unsigned reservedScratchBytes = 2048;

/// The number of CTAs that are resident on one SM; 0 if none fits.
unsigned getOccupancy(const Target &target, const KernelConfig &config, unsigned registers,
                      unsigned sharedBytes);

} // namespace tegula

#endif // TEGULA_COSTMODEL_RESOURCES_H

#include "tegula/CostModel/Resources.h"

#include "tegula/CostModel/Scheduling.h"
#include "tegula/Layout/Layout.h"

#include "llvm/Support/MathExtras.h"

using namespace tegula;

/// For addresses, loop counters and temporaries.
constexpr unsigned baseRegisters = 14, dotBaseRegisters = 40;

unsigned tegula::getThreadsPerCTA(const KernelConfig &config) {
  return config.threads * config.programsPerCTA + config.warpSpecialize * warpgroupSize;
}

unsigned tegula::getRegisterBudget(const KernelConfig &config) {
  unsigned threads = llvm::alignTo(getThreadsPerCTA(config), warpSize);
  unsigned budget = llvm::alignDown(Target::registersPerSM / config.ctasPerSM / threads,
                                    Target::registerGranularity);
  unsigned producerRegisters = std::min(threshold::tmaProducerRegisters, budget);
  if (config.warpSpecialize)
    budget = llvm::alignDown(
        (budget * threads - producerRegisters * config.warpSpecialize * warpgroupSize) /
            config.threads,
        Target::registerGranularity);
  return std::min(budget, Target::maxRegistersPerThread);
}

unsigned tegula::getTileRegisterBudget(const KernelConfig &config) {
  return std::max(getRegisterBudget(config), dotBaseRegisters) - dotBaseRegisters;
}

unsigned tegula::estimateRegisters(const Workload &workload, const KernelConfig &config) {
  auto tileRegisters = static_cast<unsigned>(workload.liveRegisters[llvm::Log2_32(config.threads)]);
  return tileRegisters + (workload.getMaxDotSize() ? dotBaseRegisters : baseRegisters);
}

unsigned tegula::getStageBytes(const Workload::Region &region) {
  unsigned bytes = 0;
  for (const Workload::Access &access : region.accesses)
    bytes += access.canPipeline ? access.size * access.elementBytes : 0;
  return bytes;
}

unsigned tegula::estimateSharedBytes(const Workload &workload, const KernelConfig &config) {
  unsigned stageCount = config.warpSpecialize ? std::min(config.numStages, 2u) : config.numStages;
  // Regions reuse each other's buffers, apart from the operands that a nested loop reads.
  unsigned regionBytes = 0, invariantBytes = 0;
  for (const Workload::Region &region : workload.regions) {
    unsigned bytes = stageCount > 1 ? stageCount * getStageBytes(region) : 0;
    for (const Workload::Access &access : region.accesses)
      if (access.feedsDot && !(access.canPipeline && stageCount > 1))
        (access.isUsedInNestedLoop ? invariantBytes : bytes) += access.size * access.elementBytes;
    regionBytes = std::max(regionBytes, bytes);
  }
  // Each warp passes its part of a dot's result through a buffer of its own.
  unsigned scratchCount = 1 + (config.warpSpecialize ? config.threads / warpSize : 0);
  return (regionBytes + invariantBytes) * config.programsPerCTA +
         scratchCount * reservedScratchBytes;
}

unsigned tegula::getOccupancy(const Target &target, const KernelConfig &config, unsigned registers,
                              unsigned sharedBytes) {
  if (config.warpSpecialize)
    return sharedBytes <= target.getSharedBytesPerCTA(config.ctasPerSM) ? config.ctasPerSM : 0;
  // Each of an SM's four partitions holds whole warps in its own quarter of the registers.
  constexpr unsigned partitionCount = 4;
  unsigned warps = llvm::divideCeil(getThreadsPerCTA(config), warpSize);
  registers =
      llvm::alignTo(std::min(registers, getRegisterBudget(config)), Target::registerGranularity);
  unsigned warpsByRegisters =
      Target::registersPerSM / partitionCount / (registers * warpSize) * partitionCount;
  return std::min({warpsByRegisters / warps, target.maxThreadsPerSM / warpSize / warps,
                   (target.sharedBytes + Target::reservedSharedBytes) /
                       (sharedBytes + Target::reservedSharedBytes),
                   target.maxCTAsPerSM});
}

// The search space of the planner: thread counts, times the ways to map and to pipeline each.
#include "tegula/Dialect/TileGPU/Planner.h"

#include "tegula/CostModel/Resources.h"
#include "tegula/CostModel/Scheduling.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
class Enumerator {
public:
  Enumerator(func::FuncOp kernel, const Workload &workload);
  std::vector<KernelConfig> enumerate();

private:
  SmallVector<unsigned> listThreadCounts() const;
  SmallVector<unsigned> listStageCounts() const;
  void addMappings(unsigned threads);
  void addWarpSpecialized(KernelConfig config);
  void add(KernelConfig config);
  void legalize(KernelConfig &config) const;

  func::FuncOp kernel;
  const Workload &workload;
  Target target;
  unsigned hintedThreads, maxStages;
  bool isMappingFixed, areThreadsFixed;
  unsigned maxStageBytes = 0, maxWgmmaColumns = 0;
  bool hasDot = false, hasLoopWithDot = false, hasLoopWithMma = false, hasFloat8Wgmma = false;
  size_t maxDotsPerLoop = 0;
  bool hasChain = false; ///< An unrolled loop of dots.
  std::vector<KernelConfig> configs;
};
} // namespace

Enumerator::Enumerator(func::FuncOp kernel, const Workload &workload)
    : kernel(kernel), workload(workload), target(getTarget(kernel)),
      maxStages(std::clamp<int64_t>(setting::maxDepth.get(kernel), 1, setting::maxDepth.fallback)),
      isMappingFixed(dependsOnMapping(kernel)), areThreadsFixed(dependsOnThreads(kernel)) {
  int64_t warps = std::min<int64_t>(setting::warpsHint.get(kernel), Target::maxThreads / warpSize);
  hintedThreads = warps > 0 ? std::bit_floor<unsigned>(warps) * warpSize : warpgroupSize;
  for (const Workload::Region &region : workload.regions) {
    maxStageBytes = std::max(maxStageBytes, getStageBytes(region));
    maxDotsPerLoop = std::max(maxDotsPerLoop, region.isLoop ? region.dots.size() : 0);
    hasChain |= !region.isLoop && region.dots.size() >= threshold::minChainLength;
    for (const Workload::Dot &dot : region.dots) {
      hasDot = true;
      hasLoopWithDot |= region.isLoop;
      hasLoopWithMma |= region.isLoop && dot.kind != Workload::Dot::Fma;
      if (dot.kind == Workload::Dot::Wgmma) {
        maxWgmmaColumns = std::max(maxWgmmaColumns, dot.columns);
        hasFloat8Wgmma |= dot.isFloat8;
      }
    }
  }
}

/// Disables what the kernel or the other fields make illegal.
void Enumerator::legalize(KernelConfig &config) const {
  // Programs that wait for each other must stay as many to an SM as their author planned.
  if (isMappingFixed)
    config.threads = std::min(config.threads, hintedThreads);
  // WGMMA and mma.sync give the same bits for every operand type but FP8.
  if (hasDot)
    config.threads = std::max(config.threads, hasFloat8Wgmma ? warpgroupSize : warpSize);
  if (areThreadsFixed)
    config.threads = hintedThreads;

  // Packed programs synchronize as lanes of a warp. A retry for shared memory packs the fewest.
  bool canPack = config.threads <= warpSize && !hasDot && !isMappingFixed && !config.cacheRows;
  if (!canPack)
    std::tie(config.threads, config.programsPerCTA) =
        std::pair(std::max(config.threads, warpSize), 1);
  unsigned programsPerWarp = llvm::divideCeil(warpSize, config.threads);
  config.programsPerCTA = std::min<unsigned>(llvm::alignTo(config.programsPerCTA, programsPerWarp),
                                             Target::maxThreads / config.threads);
  if (maxStages < setting::maxDepth.fallback && config.programsPerCTA > 1)
    std::tie(config.threads, config.programsPerCTA) = std::pair(warpSize, 1);
  if (config.programsPerCTA > 1 || config.cacheRows ||
      !llvm::is_contained(workload.splitFactors, config.splitK))
    config.splitK = 1;

  config.numStages = std::min(config.numStages, maxStages);
  if ((!maxStageBytes && !hasChain) || config.programsPerCTA > 1 || config.cacheRows ||
      (isMappingFixed && !hasLoopWithDot))
    config.numStages = 1;
  if (!target.hasWarpSpecialization || !hasLoopWithMma || isMappingFixed || config.numStages == 1 ||
      (config.threads != warpgroupSize && config.threads != 2 * warpgroupSize))
    config.warpSpecialize = 0;
  config.tmaLoad &= target.hasWarpSpecialization && !config.warpSpecialize && config.numStages > 1;
  config.persistent &= config.warpSpecialize && config.splitK == 1;
  config.tmaStore &= config.warpSpecialize && maxStages == setting::maxDepth.fallback;
  config.overlapMma &= config.warpSpecialize > 0;
  config.pingPong &= config.overlapMma && config.threads == 2 * warpgroupSize;

  // ptxas checks each WGMMA against the registers that the CTA starts with, and cannot spill it.
  unsigned minRegisters = (config.threads >= warpgroupSize ? maxWgmmaColumns / 2 : 0) + 32 * hasDot;
  minRegisters = std::max(minRegisters, 24u);
  unsigned maxThreadsPerSM =
      std::min(target.maxThreadsPerSM,
               Target::registersPerSM / std::min(minRegisters, getRegisterLimit(kernel)));
  if (config.threads > maxThreadsPerSM && !areThreadsFixed)
    config.threads = std::bit_floor(maxThreadsPerSM);
  while (config.warpSpecialize > 1 && getThreadsPerCTA(config) > maxThreadsPerSM)
    --config.warpSpecialize;
  config.ctasPerSM =
      std::clamp(std::min(maxThreadsPerSM / getThreadsPerCTA(config), target.maxCTAsPerSM), 1u,
                 config.ctasPerSM);
  if (config.warpSpecialize)
    config.ctasPerSM = std::min(config.ctasPerSM, 2u);
  config.multicast &= config.persistent && config.ctasPerSM == 1;
}

void Enumerator::add(KernelConfig config) {
  // Without a producer, TMA saves a matmul's two barriers per iteration. Loops with several dots
  // have barriers anyway.
  config.tmaLoad = maxDotsPerLoop == 1 && maxWgmmaColumns > 0 && config.threads >= warpgroupSize;
  config.prefetchLoads = config.numStages > 1;
  for (const KernelConfig::Field &field : KernelConfig::getFields())
    config.*field.member = getConfigField(kernel, field.member).value_or(config.*field.member);
  legalize(config);
  if (!llvm::is_contained(configs, config))
    configs.push_back(config);
}

SmallVector<unsigned> Enumerator::listThreadCounts() const {
  unsigned min = hasDot ? warpSize : threshold::minThreadsPerProgram;
  unsigned max = hasDot ? 2 * warpgroupSize : Target::maxThreads;
  min = std::clamp(workload.maxTileSize / threshold::maxElementsPerThread, min, max);
  max = std::clamp(workload.maxTileSize, std::max(min, warpSize), max);
  SmallVector<unsigned> counts;
  for (unsigned threads = min; threads <= max; threads *= 2)
    counts.push_back(threads);
  return counts;
}

SmallVector<unsigned> Enumerator::listStageCounts() const {
  if (!maxStageBytes)
    return {hasChain ? 3u : 1u};
  if (!hasLoopWithDot)
    return {1, 2, 4, 8};
  // Without pipelining, a dot's operands pass through registers, which the model does not charge.
  bool fitsTwoStages = estimateSharedBytes(workload, {.numStages = 2}) <= target.sharedBytes;
  return fitsTwoStages ? SmallVector<unsigned>{2, 3, 4, 8} : SmallVector<unsigned>{1};
}

/// Whether the special function units take about as long as the tensor cores in some loop. If the
/// tensor cores are the limit, two warpgroups are faster when they run freely.
static bool isBoundBySpecialFunctions(const Workload &workload) {
  return llvm::any_of(workload.regions, [](const Workload::Region &region) {
    double specialFunctions = 0, work = 0;
    for (const Workload::Arithmetic &ops : region.arithmetic)
      specialFunctions += ops.size * ops.specialFunctions;
    for (const Workload::Dot &dot : region.dots)
      work += double(dot.rows) * dot.columns * dot.kSize * dot.elementBytes;
    return region.isLoop && work > 0 && work <= threshold::maxPingPongWork * specialFunctions;
  });
}

void Enumerator::addWarpSpecialized(KernelConfig config) {
  config.numStages = maxStages;
  config.warpSpecialize = config.persistent = config.multicast = 1;
  config.tmaStore = config.overlapMma = 1;
  config.pingPong = isBoundBySpecialFunctions(workload);
  add(config);
  config.ctasPerSM = 2;
  if (config.threads == warpgroupSize)
    add(config);
}

void Enumerator::addMappings(unsigned threads) {
  if (threads <= warpSize)
    add({.threads = threads,
         .programsPerCTA = threshold::packedThreadsPerCTA / threads,
         .numStages = 1});
  if (threads < warpSize)
    return;
  SmallVector<unsigned> splitFactors = {1};
  if (workload.gridSizeX * workload.gridSizeYZ <=
      threshold::maxSplitProgramsPerSM * workload.smCount)
    llvm::append_range(splitFactors, workload.splitFactors);
  for (unsigned splitK : splitFactors) {
    for (unsigned numStages : listStageCounts())
      add({.threads = threads, .splitK = splitK, .numStages = numStages});
    if (target.hasWarpSpecialization && hasLoopWithMma && threads >= warpgroupSize)
      addWarpSpecialized({.threads = threads, .splitK = splitK});
  }
}

std::vector<KernelConfig> Enumerator::enumerate() {
  // As in Triton, `num_stages` applies to loops with dots, and is 3 by default.
  int64_t stages = std::min<int64_t>(setting::stagesHint.get(kernel), maxStages);
  add({.threads = hintedThreads,
       .numStages = !hasLoopWithDot && !hasChain ? 1
                    : stages > 0                 ? static_cast<unsigned>(stages)
                                                 : 3});
  for (unsigned threads : listThreadCounts())
    addMappings(threads);
  // A forced field gives way only if no candidate can keep it.
  auto countOverrides = [&](const KernelConfig &config) {
    return llvm::count_if(KernelConfig::getFields(), [&](const KernelConfig::Field &field) {
      unsigned value = config.*field.member;
      return getConfigField(kernel, field.member).value_or(value) != value;
    });
  };
  auto minCount = std::ranges::min(llvm::map_to_vector(configs, countOverrides));
  llvm::erase_if(configs,
                 [&](const KernelConfig &config) { return countOverrides(config) > minCount; });
  return std::move(configs);
}

std::vector<KernelConfig> tgpu::enumerateConfigs(func::FuncOp kernel, const Workload &workload) {
  return Enumerator(kernel, workload).enumerate();
}

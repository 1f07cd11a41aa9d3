#include "tegula/CostModel/Time.h"

#include "tegula/Layout/Layout.h"

#include <climits>
#include <cmath>

using namespace tegula;

constexpr double sectorBytes = 32;

TimeModel::TimeModel(const Workload &workload, const Target &target, const Rates &rates,
                     const KernelConfig &config, unsigned registers)
    : workload(&workload), rates(rates), config(config), registers(registers) {
  unsigned sharedBytes = estimateSharedBytes(workload, config);
  sharedBytesPerCTA = target.getSharedBytesPerCTA(config.ctasPerSM);
  occupancy = getOccupancy(target, config, registers, sharedBytes);
  l1CapacityBytes = target.sharedBytes - std::min(occupancy * sharedBytes, target.sharedBytes);
  spilledRegisters = registers - std::min(registers, getRegisterBudget(config));
  for (const Workload::Region &region : workload.regions)
    addRegion(region);

  startLatency += rates.ctaStartLatency + config.warpSpecialize * rates.producerStartLatency;
  if (config.splitK > 1)
    latency +=
        rates.clusterReduceLatency + workload.splitSumBytes / rates.clusterReduceBytesPerCycle;
}

void TimeModel::addAccess(const Workload::Access &access, bool isPipelined,
                          Iteration &iteration) const {
  double bytes = access.count * access.size * access.elementBytes * access.activeFraction;
  iteration.bytes += bytes * std::max(sectorBytes / access.contiguousBytes, 1.0);
  bool isCopied = isPipelined && access.canPipeline;
  if (isCopied && config.warpSpecialize && access.feedsDot)
    return;
  double elements = workload->getElementsPerThread(access.size, config.threads);
  double vectorSize = std::min<double>(access.vectorSize, elements);
  double vectorCount = access.count * elements / vectorSize;
  iteration.instructions +=
      vectorCount *
      ((access.hasTileOfAddresses ? rates.instructionsPerGather : rates.instructionsPerAccess) +
       (isCopied || access.feedsDot) * rates.instructionsPerAsyncCopy);
  // The lanes of one program access adjacent vectors, as far as the addresses are contiguous.
  double vectorBytes = vectorSize * access.elementBytes;
  double lineBytes = std::min<double>({double(access.contiguousBytes), double(cacheLineBytes),
                                       vectorBytes * std::min(config.threads, warpSize)});
  iteration.l1Cycles += rates.cyclesPerCacheLine *
                        std::max(bytes / lineBytes, vectorCount * config.threads / warpSize);
}

void TimeModel::addReduction(const Workload::Reduction &reduction, Iteration &iteration) const {
  double elements = workload->getElementsPerThread(reduction.size, config.threads);
  double lineCount = double(reduction.size) / reduction.axisSize;
  // Threads cover the contiguous axis first, with about four elements each. In the result of a
  // dot, four lanes hold each row.
  constexpr double vectorSize = 4, lanesPerDotRow = 4;
  double width = std::min(elements, vectorSize);
  double threadsAlongLanes = std::clamp<double>(
      (reduction.isAlongLanes ? reduction.axisSize : lineCount) / width, 1, config.threads);
  double threadsPerLine = std::min<double>(
      reduction.isAlongLanes ? threadsAlongLanes : config.threads / threadsAlongLanes,
      reduction.axisSize);
  if (workload->getMaxDotSize() && reduction.isAlongLanes && lineCount > 1)
    threadsPerLine = std::min(threadsPerLine, lanesPerDotRow);
  double lanesPerLine = std::clamp<double>(
      reduction.isAlongLanes ? warpSize : warpSize / threadsAlongLanes, 1, threadsPerLine);
  double linesPerThread = std::max(lineCount * threadsPerLine / config.threads, 1.0);
  double steps = std::log2(threadsPerLine), shuffles = steps * linesPerThread;
  // The fixed order takes about one more shuffle for each vector.
  if (reduction.isOrdered && lanesPerLine > lanesPerDotRow)
    shuffles += elements / width - linesPerThread;
  double instructions = shuffles * rates.instructionsPerShuffle,
         cycles = steps * rates.shuffleLatency;
  if (threadsPerLine > lanesPerLine) {
    instructions += linesPerThread * rates.instructionsPerExchange;
    cycles += rates.barrierLatency + rates.barrierLatencyPerWarp * config.threads / warpSize;
  }
  iteration.instructions += reduction.count * instructions;
  iteration.exchangeLatency += reduction.count * cycles;
}

void TimeModel::addDot(const Workload::Dot &dot, Iteration &iteration) const {
  double results = double(dot.rows) * dot.columns, multiplyAdds = results * dot.kSize;
  double warps = double(config.threads) / warpSize;
  if (dot.kind == Workload::Dot::Fma) {
    // A thread reads a row and a column of operands for each block of its results.
    double perThread = std::max(results / config.threads, 1.0);
    iteration.instructions += dot.count * dot.kSize * (perThread + std::sqrt(perThread));
    iteration.l1Cycles += dot.count * dot.kSize * std::sqrt(perThread) * warps;
    iteration.exchangeLatency += dot.count * rates.barrierLatency;
    return;
  }
  double work = multiplyAdds * dot.elementBytes, lineBytes = double(dot.kSize) * dot.elementBytes;
  double cycles = 0, ownCycles = 0;
  if (dot.kind == Workload::Dot::Wgmma && config.threads >= warpgroupSize) {
    // Each instruction has 64 rows, and reads both of its operands from shared memory.
    constexpr double instructionRows = 64;
    double instructionCount = std::max(dot.rows / instructionRows, warps / 4);
    double readBytes = (instructionCount * instructionRows + results / instructionRows) * lineBytes;
    ownCycles = cycles =
        std::max(work / rates.wgmmaWorkPerCycle, readBytes / rates.sharedBytesPerCycle);
  } else {
    // Each warp computes a square, with 16x8 results and 32 bytes along K to an instruction.
    constexpr double instructionResults = 128, instructionWork = instructionResults * 32,
                     ldmatrixBytes = 512;
    double perWarp = std::max(results / warps, instructionResults);
    double readBytes = 2 * std::sqrt(perWarp) * lineBytes;
    iteration.instructions +=
        dot.count * (perWarp * lineBytes / instructionWork + readBytes / ldmatrixBytes);
    iteration.l1Cycles += dot.count * readBytes * warps / rates.sharedBytesPerCycle;
    cycles = perWarp * warps * lineBytes / rates.mmaSyncWorkPerCycle;
    ownCycles = cycles * std::max(4 / warps, 1.0);
  }
  iteration.tensorCycles += dot.count * cycles;
  iteration.mmaLatency += dot.count * ownCycles;
  iteration.exchangeLatency += dot.count * (rates.barrierLatencyPerWarp * warps +
                                            (config.warpSpecialize ? 0 : rates.mmaLatency));
}

void TimeModel::addRegion(const Workload::Region &region) {
  bool isPipelined = config.numStages > 1 && getStageBytes(region);
  Iteration iteration;
  for (const Workload::Arithmetic &ops : region.arithmetic) {
    double elements = workload->getElementsPerThread(ops.size, config.threads);
    iteration.instructions += elements * ops.instructions;
    iteration.specialFunctions += elements * ops.specialFunctions;
  }
  for (const Workload::Access &access : region.accesses)
    addAccess(access, isPipelined, iteration);
  for (const Workload::Reduction &reduction : region.reductions)
    addReduction(reduction, iteration);
  for (const Workload::Dot &dot : region.dots)
    addDot(dot, iteration);
  iteration.instructions += spilledRegisters * rates.instructionsPerSpill +
                            (region.isLoop ? 0 : rates.prologueInstructions);

  double warps = double(config.threads) / warpSize;
  double issueCycles = iteration.instructions * warps * rates.issueCyclesPerWarp;
  double specialCycles = iteration.specialFunctions * warps * rates.specialFunctionCyclesPerWarp;
  double arithmeticCycles = std::max({iteration.instructions * rates.instructionLatency,
                                      issueCycles, specialCycles, iteration.l1Cycles}) +
                            iteration.exchangeLatency;
  double exposed = config.overlapMma && region.isLoop ? rates.exposedOverlapFraction : 1;
  double cycles = std::max(arithmeticCycles, iteration.mmaLatency) +
                  exposed * std::min(arithmeticCycles, iteration.mmaLatency);

  double entryLatency = 0;
  if (isPipelined) {
    // A buffer is refilled only after its iteration has read it.
    cycles += region.pipelinedLoadDepth * rates.loadLatency +
              (config.warpSpecialize ? 0 : rates.barrierLatency);
    unsigned freeBytes =
        sharedBytesPerCTA - std::min(estimateSharedBytes(*workload, config), sharedBytesPerCTA);
    unsigned stageCount = std::min(
        config.numStages, config.warpSpecialize ? 2 + freeBytes / getStageBytes(region) : UINT_MAX);
    cycles = std::hypot(cycles, rates.loadLatency / (stageCount - 1));
    cycles = std::max(cycles, config.warpSpecialize * rates.producerCyclesPerIteration);
    entryLatency = rates.loadLatency;
  } else if (region.isLoop) {
    cycles += region.loadDepth * rates.loadLatency;
  } else {
    entryLatency = region.loadDepth * rates.loadLatency;
  }
  // A producer runs ahead into the next loop, and into a persistent CTA's next program.
  if (config.warpSpecialize)
    startLatency = std::max(startLatency, entryLatency);
  else
    latency += region.entryCount * entryLatency;

  double count = region.iterationCount / (region.isInSplitLoop ? config.splitK : 1);
  iterationCount += count;
  latency += count * cycles;
  demands[Issue] += count * issueCycles;
  demands[SpecialFunction] += count * specialCycles;
  demands[TensorCore] += count * iteration.tensorCycles;
  demands[L1] += count * iteration.l1Cycles;
  demands[L2] += count * iteration.bytes / rates.l2BytesPerCycle;
}

double TimeModel::getWaveCycles(double ctaCount, double programsPerCTA) const {
  double ownCycles = latency + (config.persistent ? 0 : startLatency);
  double sum = 1, programCount = std::ceil(ctaCount) * programsPerCTA;
  auto getPower = [&](double cycles) {
    return std::pow(cycles / ownCycles, rates.overlapExponent);
  };
  // The latency already includes one program's own demands, but not its transfers.
  for (Unit unit : {Issue, SpecialFunction, TensorCore, L1})
    if (demands[unit] > 0)
      sum += getPower(programCount * demands[unit]) - getPower(demands[unit]);
  double dispatchCycles = rates.dispatchCyclesPerCTA +
                          rates.dispatchCyclesPerWarp * getThreadsPerCTA(config) / warpSize;
  sum += config.persistent ? 0 : getPower(std::ceil(ctaCount) * dispatchCycles);

  // A row that is read again comes from DRAM once the rows in flight outgrow the caches.
  double residentPrograms = ctaCount * programsPerCTA * workload->smCount / config.splitK;
  double workingSetBytes = residentPrograms * workload->rereadBytes;
  double capacityBytes = rates.l2CapacityBytes + double(l1CapacityBytes) * workload->smCount;
  double missedBytes = config.cacheRows ? 0 : std::max(workingSetBytes - capacityBytes, 0.0);
  double dramCycles =
      (residentPrograms * workload->dramBytes + missedBytes) / rates.dramBytesPerCycle;
  sum += getPower(std::max(dramCycles, programCount * demands[L2]));
  return ownCycles * std::pow(sum, 1 / rates.overlapExponent);
}

/// A cluster stays within one group of SMs, so large clusters leave some SMs unused. These are the
/// fractions in use that cuOccupancyMaxActiveClusters reports on an H200.
static double getUsableSMFraction(unsigned clusterSize) {
  constexpr std::array<double, 9> usableSMs = {132, 132, 132, 117, 120, 110, 102, 105, 120};
  return usableSMs[clusterSize] / usableSMs[1];
}

double TimeModel::getMicroseconds(double gridScale) const {
  if (!occupancy)
    return INFINITY;
  double gridSizeX = std::max(workload->gridSizeX * gridScale, 1.0);
  double programCount = workload->gridSizeX * gridScale * workload->gridSizeYZ;
  // Programs are packed along axis 0 only.
  double programsPerCTA = gridSizeX / std::ceil(gridSizeX / config.programsPerCTA);
  double ctasPerSM = std::max(programCount / programsPerCTA, 1.0) * config.splitK /
                     (workload->smCount * getUsableSMFraction(config.splitK));
  double waveCount = ctasPerSM / occupancy;
  double cycles = getWaveCycles(std::min<double>(ctasPerSM, occupancy), programsPerCTA);
  if (waveCount > 1) {
    double remainder = std::fmod(ctasPerSM, occupancy);
    double lastCycles = remainder > 0 ? getWaveCycles(remainder, programsPerCTA) : 0;
    cycles = std::lerp(waveCount * cycles, std::floor(waveCount) * cycles + lastCycles,
                       rates.waveQuantization);
  }
  cycles *= 1 + spilledRegisters * rates.slowdownPerSpill + registers * rates.slowdownPerRegister;
  cycles += rates.launchCycles + rates.rampFraction * latency / std::max(iterationCount, 1.0) +
            (config.persistent ? startLatency : 0);
  return cycles / rates.cyclesPerMicrosecond;
}

// The parameters of the cost model. `python/benchmarks/plans/run.py fit` calibrates them.
#ifndef TEGULA_COSTMODEL_RATES_H
#define TEGULA_COSTMODEL_RATES_H

#include "tegula/Target/Target.h"

namespace tegula {

// RATE(name, value on sm_90). Times are in cycles of an SM, and throughputs are per SM unless
// noted.
#define TEGULA_RATES(RATE)                                                                         \
  /* Fixed costs */                                                                                \
  RATE(cyclesPerMicrosecond, 1750)                                                                 \
  RATE(launchCycles, 7500)                                                                         \
  RATE(dispatchCyclesPerCTA, 145)                                                                  \
  RATE(dispatchCyclesPerWarp, 6)                                                                   \
  RATE(ctaStartLatency, 300)                                                                       \
  RATE(prologueInstructions, 20)                                                                   \
  /* Global memory */                                                                              \
  RATE(dramBytesPerCycle, 1750) /* For the whole GPU. */                                           \
  RATE(l2BytesPerCycle, 45)                                                                        \
  RATE(l2CapacityBytes, 25e6)                                                                      \
  RATE(loadLatency, 1100)                                                                          \
  RATE(cyclesPerCacheLine, 1)                                                                      \
  RATE(instructionsPerAccess, 3)                                                                   \
  RATE(instructionsPerGather, 5)                                                                   \
  RATE(instructionsPerAsyncCopy, 6)                                                                \
  /* Arithmetic */                                                                                 \
  RATE(issueCyclesPerWarp, 0.3)                                                                    \
  RATE(instructionLatency, 2.5)                                                                    \
  RATE(specialFunctionCyclesPerWarp, 2)                                                            \
  RATE(instructionsPerSpill, 6)                                                                    \
  RATE(slowdownPerSpill, 0.003)                                                                    \
  RATE(slowdownPerRegister, 1.5e-4)                                                                \
  /* Communication between threads */                                                              \
  RATE(instructionsPerShuffle, 3)                                                                  \
  RATE(shuffleLatency, 30)                                                                         \
  RATE(instructionsPerExchange, 12)                                                                \
  RATE(barrierLatency, 80)                                                                         \
  RATE(barrierLatencyPerWarp, 4)                                                                   \
  RATE(clusterReduceLatency, 3000)                                                                 \
  RATE(clusterReduceBytesPerCycle, 12)                                                             \
  /* Dots. A tensor core's work is multiply-adds times the bytes of an operand's element. */       \
  RATE(wgmmaWorkPerCycle, 3600)                                                                    \
  RATE(mmaSyncWorkPerCycle, 2400)                                                                  \
  RATE(sharedBytesPerCycle, 105)                                                                   \
  RATE(mmaLatency, 120)                                                                            \
  RATE(producerStartLatency, 1500)                                                                 \
  RATE(producerCyclesPerIteration, 280)                                                            \
  RATE(exposedOverlapFraction, 0.6)                                                                \
  /* The exponent of the norm that combines bounds: 1 adds them, and infinity takes the maximum.   \
   */                                                                                              \
  RATE(overlapExponent, 4)                                                                         \
  /* The part of one iteration's latency that nothing overlaps, at the start and at the end. */    \
  RATE(rampFraction, 0.3)                                                                          \
  /* The weight of whole waves, against perfectly balanced SMs. */                                 \
  RATE(waveQuantization, 0.7)

struct Rates {
#define TEGULA_DECLARE_RATE(name, value) double name = value;
  TEGULA_RATES(TEGULA_DECLARE_RATE)
#undef TEGULA_DECLARE_RATE

  static Rates get(const Target &target);
};

} // namespace tegula

#endif // TEGULA_COSTMODEL_RATES_H

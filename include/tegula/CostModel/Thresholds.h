// The tuning constants of the transformations: values that were chosen for speed. Hardware limits
// are in Target.h, and limits on the compiler's own time are beside their algorithms.
//
// Each entry names the benchmark to run after changing it. Those are cases of
// python/benchmarks/yardstick/run.py, unless a script is named.
#ifndef TEGULA_COSTMODEL_THRESHOLDS_H
#define TEGULA_COSTMODEL_THRESHOLDS_H

#include <cstdint>

namespace tegula::threshold {

//===----------------------------------------------------------------------===//
// Constants that determine rounding
//===----------------------------------------------------------------------===//
// These fix the order of floating-point sums. Changing one changes the bits of results. None may
// ever depend on the launch, a hint or the plan; see docs/numerics.md.

/// A longer 1-D reduction first combines slices of this length elementwise: one 16-bit vector for
/// each of 1,024 threads. rows/softmax-50257, rows/softmax-131072.
constexpr int64_t reductionSliceLength = 8192;

/// The maximum number of split-K chunks. An H100 runs 17 clusters of six CTAs at once, but only 15
/// of seven or eight. gemm/bf16-long-k.
constexpr int64_t maxChunkCount = 6;
/// A loop with larger accumulators is not chunked, because it has no registers for their totals.
/// gemm/bf16-8192.
constexpr int64_t maxChunkedAccumulatorBytes = 64 << 10;
/// The minimum ratio of a chunk's operand bytes to its accumulator bytes. A single CTA drains its
/// MMAs after each chunk, which at this ratio takes about 1% of its time. gemm/bf16-long-k.
constexpr int64_t minOperandBytesPerSumByte = 28;
/// A reduction over a cluster takes about as long as loading `clusterReduceFixedBytes`, plus
/// `clusterReduceBytesPerSumByte` for each byte that it reduces. gemm/bf16-decode.
constexpr int64_t clusterReduceFixedBytes = 128 << 10, clusterReduceBytesPerSumByte = 4;

//===----------------------------------------------------------------------===//
// Accesses and tiling
//===----------------------------------------------------------------------===//

/// The shortest 1-D tile whose last quarter is dropped if a mask excludes it, which costs a guard.
/// rows/rms-norm-5120.
constexpr int64_t minTrimmedLength = 8192;
/// The shortest 1-D tile that is realigned. Shorter ones have too few full vectors.
/// rows/softmax-50257.
constexpr int64_t minRealignedLength = 256;
/// An access that already has vectors of this size does not start a realignment.
/// rows/softmax-50257.
constexpr unsigned sufficientVectorBytes = 8;
/// The longest 1-D tile that stays in registers. rows/softmax-50257.
constexpr int64_t maxRegisterTileLength = 32768;
/// The elements in one iteration over a strip-mined tile. rows/softmax-131072.
constexpr int64_t stripLength = 2 * reductionSliceLength;
/// The smallest `where` for which a branch is cheaper than the selection. attention/d128-causal.
constexpr int64_t minVersionedElements = 2048;

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//
// Rates.h has the parameters of the time model. For all of these, run plans/run.py.

/// The predicted gain for which the planner leaves the literal mapping: about the model's error.
constexpr double minPredictedGain = 0.03;
/// The predicted loss up to which a variant is kept for another grid or register count.
constexpr double maxToleratedLoss = 0.08;
/// The time of a kernel whose WGMMAs ptxas has serialized, relative to the prediction.
constexpr double serializedWgmmaSlowdown = 1.3;
/// A variant is preferred only for loops whose trip counts lie between the same two of these.
constexpr int64_t tripCountClasses[] = {2, 5, 32};

/// An allocation of this size is a pool or a placeholder, and says nothing about what a launch
/// reads. Up to `assumedOperandSharers` programs are then taken to read the same operand of a dot.
constexpr double maxTrustedArrayBytes = 1 << 30, assumedOperandSharers = 8;

/// The bounds of the search. Candidates beyond them were never the fastest.
constexpr unsigned minThreadsPerProgram = 4, maxElementsPerThread = 128, maxSplitProgramsPerSM = 4;
/// The size of a CTA that holds several programs. rows/rms-norm-128.
constexpr unsigned packedThreadsPerCTA = 128;
/// Ping-pong pays off up to this many multiply-adds, times the bytes of an element, for each
/// special function. attention/d64, attention/fp8-d128.
constexpr double maxPingPongWork = 384;

/// Programs of unequal length run in pairs on persistent CTAs if the pairs fill this percentage of
/// the last wave and those before it. attention/d128-causal.
constexpr int64_t minPairedUtilizationPercent = 90;
/// The smallest tile, and the fewest rows, that are worth a multicast. gemm/bf16-8192.
constexpr unsigned minMulticastBytes = 8192, minMulticastRows = 16;

/// A row is cached in shared memory if it has at least `minCachedRowBytes`, in chunks of at least
/// `minCachedChunkBytes`, and at most `maxCachedRowRatio` times what fits. rows/cross-entropy.
constexpr int64_t minCachedRowBytes = 48 << 10, minCachedChunkBytes = 8192, maxCachedRowRatio = 3;
/// The longest chunk with which two CTAs that cache rows share an SM. rows/softmax-50257.
constexpr int64_t maxChunkLengthForTwoCTAs = 16384;

//===----------------------------------------------------------------------===//
// Software pipelining
//===----------------------------------------------------------------------===//

/// Loads get this many stages before stores get buffers for their whole tiles. gemm/bf16-short-k.
constexpr int64_t preferredStageCount = 4;
/// The stages of a producer's own loads. attention/fp8-d128.
constexpr int64_t producerStageCount = 3;
/// An epilogue's operands are loaded early if that leaves this many stages. gemm/bf16-alpha-beta.
constexpr int64_t minStagesBesideEpilogue = 3;
/// Consumers load tiles up to this size themselves, unless TMA can. gemm/fp8-block-scaled.
constexpr unsigned maxConsumerLoadBytes = 1024;
/// The bytes per thread of an operand that a producer may transpose. attention/fp8-d128.
constexpr unsigned maxProducerStagedBytes = 128;

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

/// A loop-invariant left operand of WGMMA stays in registers if, with the loop's accumulators, it
/// takes at most this many per thread. attention/d128.
constexpr unsigned maxRegistersWithInvariantOperand = 160;

/// The trip count that layout assignment assumes for every loop, and the planner for one whose
/// bounds are in memory. attention/backward-kv.
constexpr double assumedTripCount = 16;
/// The costs by which layouts are compared, in approximate cycles per warp.
/// rows/transpose-ragged, rows/rms-norm-128, rows/rms-norm-backward.
constexpr unsigned selectCost = 1, shuffleCost = 3, sharedAccessCost = 2, globalIssueCost = 2,
                   warpBarrierCost = 10, barrierCost = 40;

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

/// A layout conversion that needs more scratch memory per warp, or per CTA, takes several rounds.
/// gemm/bf16-short-k, rows/transpose-ragged.
constexpr unsigned maxWarpConversionBytes = 2048, maxConversionBytes = 16384;
/// Layout assignment avoids layouts in which a fixed-order reduction exchanges more than this.
/// rows/rms-norm-backward.
constexpr unsigned maxExchangeBytes = 32 << 10;
/// A larger tile is rotated in two rounds. rows/softmax-50257.
constexpr int64_t maxRotationBytes = 16 << 10;
/// The smallest and the largest box that a warp stores through TMA. gemm/bf16-short-k.
constexpr unsigned minTmaStoreBoxBytes = 512, maxTmaStoreBoxBytes = 4096;
/// Allocations up to the first size, and up to the second in total, are never reused, because reuse
/// needs a barrier. rows/softmax-4096.
constexpr unsigned maxPinnedAllocationBytes = 512, maxTotalPinnedBytes = 1024;

} // namespace tegula::threshold

#endif // TEGULA_COSTMODEL_THRESHOLDS_H

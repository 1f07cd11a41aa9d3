// The tuning constants of software pipelining. As in Thresholds.h, each names its benchmark.
#ifndef TEGULA_COSTMODEL_SCHEDULING_H
#define TEGULA_COSTMODEL_SCHEDULING_H

#include <cstdint>

namespace tegula::threshold {

/// The registers per thread of a producer that only issues TMA loads, and of one that has tiles.
/// Beside two consumer warpgroups that need only one accumulator, it gets more.
/// gemm/bf16-8192, attention/fp8-d128, gemm/bf16-experts.
constexpr unsigned tmaProducerRegisters = 40, tileProducerRegisters = 72,
                   gemmProducerRegisters = 88;

/// The registers per thread for the results and the carried operands of a loop whose last WGMMA is
/// delayed. attention/d128.
constexpr unsigned maxDelayedMmaRegisters = 176;
/// A loop is unrolled to overlap its WGMMAs if it has this many iterations and buffers.
/// gemm/fp8-block-scaled.
constexpr int64_t minUnrolledTripCount = 5, minUnrolledStageCount = 4;

/// The elements per thread that a loop may load into registers one iteration early.
/// attention/decode-paged, rows/rms-norm-backward.
constexpr int64_t maxPrefetchRegisters = 8;
/// An outer loop is pipelined if that lowers the CTAs per SM no further than this.
/// attention/linear.
constexpr int64_t sufficientCTAsPerSM = 4;
/// The shortest unrolled chain of dots that is pipelined. python/benchmarks/libraries.py.
constexpr unsigned minChainLength = 3;

} // namespace tegula::threshold

#endif // TEGULA_COSTMODEL_SCHEDULING_H

// The features and limits of each GPU architecture. The table is in lib/Target/Target.cpp.
#ifndef TEGULA_TARGET_TARGET_H
#define TEGULA_TARGET_TARGET_H

#include <optional>
#include <span>
#include <string_view>

namespace tegula {

struct Target {
  int capability;
  std::string_view name; ///< As in PTX's `.target` directive.

  unsigned sharedBytes; ///< The maximum for one CTA.
  unsigned maxThreadsPerSM;
  unsigned maxCTAsPerSM;
  unsigned typicalSMCount; ///< Used when compiling without a GPU.

  bool hasFP8 = false;                ///< FP8 conversions and MMAs.
  bool hasWgmma = false;              ///< Asynchronous warpgroup MMAs.
  bool hasWarpSpecialization = false; ///< TMA, mbarrier transaction counts and `setmaxnreg`.
  bool hasClusters = false;           ///< Also distributed shared memory and multicast.
  bool hasStoreMatrix = false;        ///< `stmatrix`.
  bool hasVectorAtomics = false;      ///< `red` and `atom` on vectors of floats.
  bool hasBFloat16Ops = false;        ///< Atomic addition, and conversion from any type.
  bool hasDependentLaunch = false;    ///< `griddepcontrol`.

  static constexpr unsigned registersPerSM = 65536;
  static constexpr unsigned maxRegistersPerThread = 255;
  /// A thread's register count is rounded up to a multiple of this.
  static constexpr unsigned registerGranularity = 8;
  static constexpr unsigned maxThreads = 1024; ///< Per CTA.
  static constexpr unsigned maxGridSizeYZ = 65535;
  /// The driver reserves this much shared memory for each resident CTA.
  static constexpr unsigned reservedSharedBytes = 1024;

  /// The maximum for each of `ctaCount` CTAs that are resident on one SM.
  unsigned getSharedBytesPerCTA(unsigned ctaCount) const {
    return (sharedBytes + reservedSharedBytes) / ctaCount - reservedSharedBytes;
  }

  static std::span<const Target> getAll();
  static std::optional<Target> lookup(int capability);
};

} // namespace tegula

#endif // TEGULA_TARGET_TARGET_H

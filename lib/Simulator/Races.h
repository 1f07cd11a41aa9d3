// Finds data races by happens-before, so that one run covers all interleavings with the same
// synchronization.
//
// Whatever accesses memory is an *agent* with a time of its own: a warp, a warp's queue of
// `cp.async`, the bulk loads that signal one mbarrier. Every access is stamped with its agent's
// time, and every warp carries a clock that says up to which time it has synchronized with each
// agent. Say warp 0 stores at time 3, and warp 1 then loads the same bytes:
//
//   with a barrier between them     warp 1's clock has {warp 0: 3}     3 <= 3, ordered
//   without                         warp 1's clock has {warp 0: 2}     a race
//
// A warp's entry in its own clock advances only when its lanes synchronize, which finds races
// between lanes. A clock's second half says which of those accesses a `fence.proxy.async` has
// followed, and travels through barriers with the first, so either side may execute the fence.
//
// Atomics carry clocks too: from a warp's last fence, through an address, to the next fence of a
// warp that reads it.
#ifndef TEGULA_LIB_SIMULATOR_RACES_H
#define TEGULA_LIB_SIMULATOR_RACES_H

#include "Clock.h"

#include "llvm/ADT/DenseMap.h"

namespace tegula::sim {

struct Access {
  enum Kind : uint8_t {
    Read,
    ReadOnly, ///< `ld.global.nc`, which may miss any write of this launch.
    StrongRead,
    AsyncRead,
    Write,
    StrongWrite,  ///< An atomic, or a volatile, relaxed or releasing store.
    BarrierWrite, ///< `mbarrier.init` and `mbarrier.inval`
    CopyWrite,    ///< `cp.async` and `st.async`
    AsyncWrite
  };
  static constexpr uint8_t severalLanes = warpSize;

  Kind kind = Read;
  uint8_t lane = 0;
  Agent agent = 0;
  Time time = 0;
  uint32_t pc = 0;
  uint16_t warp = 0;  ///< The agent of the warp that issued it.
  uint16_t bytes = 0; ///< One bit for each byte of a granule.
  ClusterIndex cluster = 0;

  bool writes() const { return kind >= Write; }
  bool isStrong() const { return kind == StrongRead || kind == StrongWrite; }
  bool isAsyncProxy() const { return kind == AsyncRead || kind == AsyncWrite; }
};

struct Conflict {
  enum Reason : uint8_t { Unordered, Unfenced, NotReadOnly };
  Reason reason;
  Access earlier;
};

/// The accesses to each 16-byte granule that a later access could still conflict with.
class AccessHistory {
public:
  /// Records an access, by a warp whose clock is `clock`, to bytes at a generic address.
  /// `unchanged` marks a store of what is there already, which does not conflict with other stores.
  std::optional<Conflict> record(Access access, const Clock &clock, uint64_t address,
                                 uint64_t bytes, bool unchanged);

  /// All clusters before this one have finished. Only a sample of their accesses is kept.
  ClusterIndex firstResident = 0;

private:
  static constexpr unsigned granuleBytes = 16, pageGranules = 64;
  using Granule = SmallVector<Access, 2>;
  using Page = std::array<Granule, pageGranules>;

  Granule &getGranule(uint64_t index);

  llvm::DenseMap<uint64_t, std::unique_ptr<Page>> pages;
  std::pair<uint64_t, Page *> lastPage = {UINT64_MAX, nullptr};
};

/// The agents that are checked against each other in global memory: a cluster's, or a launch's.
struct RaceDomain {
  AccessHistory history;
  /// What the strong writes to each address have released.
  llvm::DenseMap<uint64_t, LaunchClock> released;
};

} // namespace tegula::sim

#endif // TEGULA_LIB_SIMULATOR_RACES_H

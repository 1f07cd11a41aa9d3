// The rules by which two accesses conflict.
#include "Races.h"

using namespace tegula::sim;

/// What the owner of `clock`, which makes the access `later`, knows of the agent of `earlier`.
static AgentTime getKnownTime(const Access &earlier, const Access &later, const Clock &clock) {
  return earlier.cluster == later.cluster ? clock.getLocalTime(earlier.agent)
                                          : clock.getRemoteTime(earlier.cluster, earlier.agent);
}

static bool isOrdered(const Access &earlier, const Access &later, const Clock &clock) {
  return getKnownTime(earlier, later, clock).seen >= earlier.time ||
         (earlier.cluster == later.cluster && earlier.agent == later.warp &&
          earlier.lane == later.lane);
}

static bool mayOverlap(const Access &earlier, const Access &later, bool unchanged) {
  if (!earlier.writes() && !later.writes())
    return true;
  if (earlier.isStrong() && later.isStrong())
    return true;
  // Threads that replicate an element may all store it.
  return earlier.kind == later.kind && (unchanged || later.kind == Access::CopyWrite);
}

static std::optional<Conflict::Reason> check(const Access &earlier, const Access &later,
                                             const Clock &clock, Space space, bool isOrderedBefore,
                                             bool unchanged) {
  if (!isOrderedBefore)
    return mayOverlap(earlier, later, unchanged) ? std::nullopt
                                                 : std::optional(Conflict::Unordered);
  if (earlier.writes() && later.kind == Access::ReadOnly)
    return Conflict::NotReadOnly;
  bool isGenericStore = earlier.kind == Access::Write || earlier.kind == Access::StrongWrite ||
                        earlier.kind == Access::CopyWrite;
  if (isGenericStore && later.isAsyncProxy() &&
      getKnownTime(earlier, later, clock).fenced[space == Space::Shared] < earlier.time)
    return Conflict::Unfenced;
  return std::nullopt;
}

/// Checks `access` against one granule's history, and drops what it makes redundant.
///
/// Every block may read the same bytes, so the history keeps only a few such accesses of finished
/// clusters. That can hide a race, but only from a writer that is ordered after all of those.
static std::optional<Conflict> update(llvm::SmallVectorImpl<Access> &history, Access access,
                                      const Clock &clock, Space space, bool unchanged,
                                      ClusterIndex firstResident) {
  constexpr unsigned maxFinishedAccesses = 4;
  unsigned finishedAccesses = 0;
  Access *kept = history.begin();
  for (Access earlier : history) {
    if (earlier.bytes & access.bytes) {
      bool isOrderedBefore = isOrdered(earlier, access, clock);
      if (auto reason = check(earlier, access, clock, space, isOrderedBefore, unchanged))
        return Conflict{*reason, earlier};
      bool hasSameKind = earlier.kind == access.kind;
      if ((isOrderedBefore && (hasSameKind || (access.writes() && !access.isStrong()))) ||
          (hasSameKind && earlier.cluster < firstResident &&
           ++finishedAccesses > maxFinishedAccesses)) {
        earlier.bytes &= ~access.bytes;
      } else if (hasSameKind && earlier.cluster == access.cluster &&
                 earlier.agent == access.agent && earlier.bytes == access.bytes) {
        access.lane = Access::severalLanes;
        earlier.bytes = 0;
      }
    }
    if (earlier.bytes)
      *kept++ = earlier;
  }
  history.truncate(kept - history.begin());
  history.push_back(access);
  return std::nullopt;
}

AccessHistory::Granule &AccessHistory::getGranule(uint64_t index) {
  if (lastPage.first != index / pageGranules) {
    std::unique_ptr<Page> &page = pages[index / pageGranules];
    if (!page)
      page = std::make_unique<Page>();
    lastPage = {index / pageGranules, page.get()};
  }
  return (*lastPage.second)[index % pageGranules];
}

std::optional<Conflict> AccessHistory::record(Access access, const Clock &clock, uint64_t address,
                                              uint64_t bytes, bool unchanged) {
  Space space = address - getWindow(Space::Shared) < windowBytes ? Space::Shared : Space::Global;
  for (uint64_t end = address + bytes; address < end;) {
    uint64_t first = address % granuleBytes, count = std::min(granuleBytes - first, end - address);
    access.bytes = ((1U << count) - 1) << first;
    if (auto conflict = update(getGranule(address / granuleBytes), access, clock, space, unchanged,
                               firstResident))
      return conflict;
    address += count;
  }
  return std::nullopt;
}

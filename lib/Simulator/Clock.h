// Vector clocks. `Races.h` explains how they order accesses.
//
// Agents are numbered within their cluster, so a clock has a dense part for its own cluster and a
// sparse part for all others. The sparse part is empty until atomics synchronize two clusters.
#ifndef TEGULA_LIB_SIMULATOR_CLOCK_H
#define TEGULA_LIB_SIMULATOR_CLOCK_H

#include "Program.h"

#include <memory>

namespace tegula::sim {

using Agent = uint16_t;
using Time = uint32_t;
using ClusterIndex = uint32_t;

/// Up to which time the accesses of one agent are ordered before the clock's owner.
struct AgentTime {
  Time seen = 0;
  std::array<Time, 2> fenced = {}; ///< Followed by a proxy fence, in global and in shared memory.

  bool operator==(const AgentTime &) const = default;
};
/// Indexed by agent.
using ClusterTimes = std::vector<AgentTime>;

/// The times of any set of clusters, in an immutable trie. Copies share their nodes, so a join
/// takes time only for the clusters on which the two clocks differ, however large the grid is.
class LaunchClock {
public:
  LaunchClock() = default;
  LaunchClock(ClusterIndex cluster, ClusterTimes times);

  bool isEmpty() const { return !root; }
  /// Null if the clock has seen nothing of `cluster`.
  const ClusterTimes *find(ClusterIndex cluster) const;
  AgentTime getTime(ClusterIndex cluster, Agent agent) const;
  void join(const LaunchClock &other);
  /// Compares by identity.
  bool operator==(const LaunchClock &) const = default;

private:
  struct Node;
  using NodePointer = std::shared_ptr<const Node>;
  static NodePointer createPath(ClusterIndex index, ClusterTimes times);
  static NodePointer joinNodes(const NodePointer &lhs, const NodePointer &rhs);

  NodePointer root;
};

class Clock {
public:
  AgentTime getLocalTime(Agent agent) const {
    return agent < local.size() ? local[agent] : AgentTime();
  }
  /// For an agent of another cluster.
  AgentTime getRemoteTime(ClusterIndex cluster, Agent agent) const;
  void see(Agent agent, Time time);
  /// `other` belongs to the same cluster.
  void join(const Clock &other);
  /// A proxy fence by `agent` at `time`, for one space or, if that is generic, for both.
  void fence(Agent agent, Time time, Space space);

  /// To and from the form in which clocks pass between clusters. This one belongs to `cluster`.
  LaunchClock exportTimes(ClusterIndex cluster) const;
  void importTimes(const LaunchClock &other, ClusterIndex cluster);

private:
  ClusterTimes local;
  LaunchClock remote;
  LaunchClock remoteFenced; ///< What `remote` was at the last proxy fence for global memory.
};

} // namespace tegula::sim

#endif // TEGULA_LIB_SIMULATOR_CLOCK_H

#include "Clock.h"

using namespace tegula::sim;

static void joinTimes(ClusterTimes &target, const ClusterTimes &source) {
  if (target.size() < source.size())
    target.resize(source.size());
  for (auto [mine, theirs] : llvm::zip(target, source))
    mine = {
        std::max(mine.seen, theirs.seen),
        {std::max(mine.fenced[0], theirs.fenced[0]), std::max(mine.fenced[1], theirs.fenced[1])}};
}

/// `lhs` or `rhs` if that equals `joined`, and otherwise a new object. Of two equal operands it
/// returns the lower address, so that equal clocks converge to the same nodes.
template <typename T>
static std::shared_ptr<const T> reuseOrCreate(T joined, const std::shared_ptr<const T> &lhs,
                                              const std::shared_ptr<const T> &rhs) {
  for (const auto *operand : {&std::min(lhs, rhs), &std::max(lhs, rhs)})
    if (**operand == joined)
      return *operand;
  return std::make_shared<const T>(std::move(joined));
}

/// A node holds index 0 of its subtree. Index `i > 0` is index `(i - 1) / fanOut` of child
/// `(i - 1) % fanOut`.
struct LaunchClock::Node {
  static constexpr unsigned fanOut = 4;
  bool operator==(const Node &) const = default;

  std::shared_ptr<const ClusterTimes> times;
  std::array<NodePointer, fanOut> children;
};

LaunchClock::NodePointer LaunchClock::createPath(ClusterIndex index, ClusterTimes times) {
  Node node;
  if (index == 0)
    node.times = std::make_shared<const ClusterTimes>(std::move(times));
  else
    node.children[(index - 1) % Node::fanOut] =
        createPath((index - 1) / Node::fanOut, std::move(times));
  return std::make_shared<const Node>(std::move(node));
}

LaunchClock::LaunchClock(ClusterIndex cluster, ClusterTimes times)
    : root(createPath(cluster, std::move(times))) {}

const ClusterTimes *LaunchClock::find(ClusterIndex cluster) const {
  const Node *node = root.get();
  for (ClusterIndex index = cluster; node && index; index = (index - 1) / Node::fanOut)
    node = node->children[(index - 1) % Node::fanOut].get();
  return node ? node->times.get() : nullptr;
}

AgentTime LaunchClock::getTime(ClusterIndex cluster, Agent agent) const {
  const ClusterTimes *times = find(cluster);
  return times && agent < times->size() ? (*times)[agent] : AgentTime();
}

LaunchClock::NodePointer LaunchClock::joinNodes(const NodePointer &lhs, const NodePointer &rhs) {
  if (!lhs || !rhs || lhs == rhs)
    return lhs ? lhs : rhs;
  Node joined{lhs->times ? lhs->times : rhs->times, {}};
  if (rhs->times && joined.times != rhs->times) {
    ClusterTimes times = *lhs->times;
    joinTimes(times, *rhs->times);
    joined.times = reuseOrCreate(std::move(times), lhs->times, rhs->times);
  }
  std::ranges::transform(lhs->children, rhs->children, joined.children.begin(), joinNodes);
  return reuseOrCreate(std::move(joined), lhs, rhs);
}

void LaunchClock::join(const LaunchClock &other) {
  if (other.root && other.root != root)
    root = joinNodes(root, other.root);
}

AgentTime Clock::getRemoteTime(ClusterIndex cluster, Agent agent) const {
  AgentTime time = remote.getTime(cluster, agent);
  time.fenced[0] = std::max(time.fenced[0], remoteFenced.getTime(cluster, agent).seen);
  return time;
}

void Clock::see(Agent agent, Time time) {
  if (local.size() <= agent)
    local.resize(agent + 1);
  local[agent].seen = std::max(local[agent].seen, time);
}

void Clock::join(const Clock &other) {
  joinTimes(local, other.local);
  remote.join(other.remote);
  remoteFenced.join(other.remoteFenced);
}

void Clock::fence(Agent agent, Time time, Space space) {
  see(agent, 0);
  for (bool isShared : {false, true}) {
    if (space == (isShared ? Space::Global : Space::Shared))
      continue;
    for (AgentTime &entry : local)
      entry.fenced[isShared] = std::max(entry.fenced[isShared], entry.seen);
    local[agent].fenced[isShared] = time;
    if (!isShared)
      remoteFenced = remote;
  }
}

LaunchClock Clock::exportTimes(ClusterIndex cluster) const {
  LaunchClock result(cluster, local);
  result.join(remote);
  return result;
}

void Clock::importTimes(const LaunchClock &other, ClusterIndex cluster) {
  remote.join(other);
  if (const ClusterTimes *times = other.find(cluster))
    joinTimes(local, *times);
}

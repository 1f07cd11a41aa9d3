// Schedules the warps and the asynchronous copies of one cluster, in a random, adversarial order.
#include "Machine.h"

using namespace tegula;
using namespace tegula::sim;

void AsyncQueue::commit(Mask lanes) { groups.emplace_back(lanes, issued); }

Time AsyncQueue::getWaitTarget(Mask lanes, uint64_t newest) const {
  std::array<uint64_t, warpSize> skipped = {};
  for (auto [members, time] : llvm::reverse(groups))
    for (unsigned lane : getLanes(members & lanes))
      if (skipped[lane]++ == newest)
        return time;
  return 0;
}

bool AsyncQueue::completeNext() {
  if (pending.empty())
    return false;
  if (pending.front())
    pending.front()();
  pending.pop_front();
  return true;
}

void AsyncQueue::completeUpTo(Time time) {
  while (issued - pending.size() < time)
    completeNext();
}

Block::Block(Cluster &cluster, unsigned rank, std::array<uint32_t, 3> id)
    : cluster(cluster), rank(rank), id(id) {
  const Machine &machine = cluster.machine;
  shared.assign(machine.program.dynamicShared + machine.plan.sharedBytes, poison);
  for (unsigned index = 0; index * warpSize < machine.plan.threads; ++index) {
    if (index % 4 == 0)
      warpgroupAgents.push_back(cluster.createAgent());
    cluster.warps.push_back(&warps.emplace_back(*this, index));
  }
}

unsigned Block::countLiveWarps() const {
  return llvm::count_if(warps, [](const Warp &warp) { return warp.live != 0; });
}

Cluster::Cluster(Machine &machine, ClusterIndex index)
    : machine(machine), index(index),
      domain(machine.options.races == SimulationOptions::Launch ? machine.domain
                                                                : std::make_shared<RaceDomain>()),
      completionPolicy(CompletionPolicy(machine.random() % 3)) {
  for (unsigned rank = 0; rank < machine.plan.clusterSize; ++rank)
    blocks.emplace_back(*this, rank, machine.getBlockId(index, rank));
}

Agent Cluster::createAgent() {
  if (agentCount == UINT16_MAX)
    failInvalid("too many warps and mbarriers to check for races together");
  return agentCount++;
}

bool Cluster::isDone() const {
  return llvm::none_of(warps, [](const Warp *warp) { return warp->live; });
}

bool Cluster::completeRandomCopy() {
  size_t start = machine.random() % (warps.size() + 1);
  for (size_t i = 0; i <= warps.size(); ++i) {
    size_t choice = (start + i) % (warps.size() + 1);
    if (choice < warps.size()) {
      if (warps[choice]->copies.completeNext() || warps[choice]->bulkStores.completeNext())
        return true;
    } else if (!bulkLoads.empty()) {
      std::swap(bulkLoads[machine.random() % bulkLoads.size()], bulkLoads.back());
      bulkLoads.back()();
      bulkLoads.pop_back();
      return true;
    }
  }
  return false;
}

/// With `starve`, a random half of the warps skip the round. A time slice lasts from one
/// instruction to tens of thousands, so some warps run as far ahead as their barriers let them.
bool Cluster::runWarps(bool starve) {
  bool hasProgressed = false;
  std::shuffle(warps.begin(), warps.end(), machine.random);
  for (Warp *warp : ArrayRef(warps).drop_back(starve ? warps.size() / 2 : 0)) {
    hasProgressed |= warp->run(uint64_t(1) << machine.random() % 16);
    while ((completionPolicy == CompletionPolicy::Early ||
            (completionPolicy == CompletionPolicy::Random && machine.random() % 3)) &&
           completeRandomCopy())
      hasProgressed = true;
  }
  return hasProgressed;
}

void Cluster::step() {
  uint64_t polls = machine.idlePolls;
  bool hasProgressed = runWarps(/*starve=*/true) || runWarps(/*starve=*/false);
  // A warp that polls may be waiting for a copy.
  if (!hasProgressed || machine.idlePolls != polls)
    hasProgressed |= completeRandomCopy();
  if (isDone()) {
    while (completeRandomCopy())
      ;
  } else if (!hasProgressed) {
    reportDeadlock("no warp can make progress");
  }
}

void Cluster::reportDeadlock(const Twine &cause) const {
  std::string text = ("deadlock: " + cause).str();
  for (const Block &block : blocks)
    for (const Warp &warp : block.warps)
      if (warp.live)
        text += "\n  " + warp.describeStall();
  fail(SimulationError::Deadlock, text);
}

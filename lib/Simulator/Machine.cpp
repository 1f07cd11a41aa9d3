// Sets up a launch from its plan, and decides which clusters are resident.
#include "Machine.h"
#include "TensorMap.h"

#include "llvm/ADT/StringExtras.h"

using namespace tegula;
using namespace tegula::sim;

static const Function &findEntry(const Program &program, StringRef name) {
  auto found = program.functions.find(name);
  if (found == program.functions.end() || !found->second.isEntry || !found->second.start)
    failInvalid("the PTX has no such entry");
  return found->second;
}

static int64_t getValue(ArrayRef<int64_t> values, NodeId node) {
  if (node >= values.size())
    failInvalid("the plan refers to a node that it lacks");
  return values[node];
}

static std::vector<int64_t> evaluatePlan(const LaunchPlan &plan, const Launch &launch) {
  for (const HostNode &node : plan.nodes)
    if (node.kind >= HostNode::Argument && node.kind <= HostNode::StorageEnd &&
        uint64_t(node.lhs) >= launch.arguments.size())
      failInvalid("the launch has too few arguments");
  std::vector<int64_t> values(plan.nodes.size());
  evaluate(plan.nodes, launch, values.data());
  for (NodeId guard : plan.guards)
    if (!getValue(values, guard))
      failInvalid("the launch does not pass the plan's guards");
  return values;
}

Machine::Machine(const Program &program, const LaunchPlan &plan, const Launch &launch,
                 const SimulationOptions &options)
    : program(program), plan(plan), launch(launch), options(options),
      entry(findEntry(program, plan.entry)), variables(program.variables), random(options.seed) {
  std::vector<int64_t> values = evaluatePlan(plan, launch);
  for (unsigned axis = 0; axis < 3; ++axis) {
    int64_t blocks = getValue(values, plan.blocks[axis]);
    if (blocks < 0 || blocks > (axis ? UINT16_MAX : INT32_MAX))
      failInvalid("a grid cannot have " + Twine(blocks) + " blocks along axis " + Twine(axis));
    grid[axis] = blocks;
  }
  checkShape();
  packParameters(values);
  for (const Argument &argument : launch.arguments)
    if (argument.storageBegin > 0 && argument.storageBegin < argument.storageEnd &&
        argument.storageEnd != INT64_MAX)
      storages.push_back(&argument);
}

void Machine::checkShape() const {
  if (!plan.threads || plan.threads > std::min<uint64_t>(entry.maxThreads, 1024) ||
      (entry.requiredThreads && plan.threads != entry.requiredThreads))
    failInvalid("the entry cannot run with " + Twine(plan.threads) + " threads");
  unsigned kilobytes = program.capability >= 90 ? 227 : program.capability == 80 ? 163 : 99;
  uint64_t sharedBytes = uint64_t(program.dynamicShared) - sharedBase + plan.sharedBytes;
  if (sharedBytes > kilobytes * 1024)
    failInvalid(Twine(sharedBytes) + " bytes of shared memory are more than a block can have");
  unsigned maxClusterSize = program.capability >= 90 ? 16 : 1;
  if (!plan.clusterSize || plan.clusterSize > maxClusterSize || grid[0] % plan.clusterSize)
    failInvalid("the grid cannot be split into clusters of " + Twine(plan.clusterSize));
}

void Machine::packParameters(ArrayRef<int64_t> values) {
  if (plan.parameters.size() != entry.parameters.size())
    failInvalid("the plan has " + Twine(plan.parameters.size()) + " parameters, and the entry " +
                Twine(entry.parameters.size()));
  for (const auto &[index, parameter, extent] :
       llvm::enumerate(plan.parameters, entry.parameters)) {
    bool isMap = parameter.bytes == Parameter::tensorMapBytes;
    if (parameter.bytes != extent.bytes ||
        (isMap ? parameter.source >= plan.tensorMaps.size() : parameter.bytes > 8))
      failInvalid("the plan and the entry disagree on parameter " + Twine(index));
    parameters.resize(extent.offset + extent.bytes);
    if (isMap) {
      auto map = EncodedTensorMap::encode(plan.tensorMaps[parameter.source], values);
      std::memcpy(&parameters[extent.offset], &map, sizeof(map));
    } else {
      int64_t value = getValue(values, parameter.source);
      std::copy_n(reinterpret_cast<uint8_t *>(&value), extent.bytes,
                  parameters.begin() + extent.offset);
    }
  }
}

/// Two clusters are resident at a time, which keeps the host's caches warm and still interleaves
/// their atomics. More become resident while those only poll, as they do at a grid barrier.
void Machine::run() {
  constexpr uint64_t pollsPerCluster = 16, maxIdlePolls = 200000, maxPollingSteps = 1024;
  uint64_t blocks = uint64_t(grid[0]) * grid[1] * grid[2], next = 0;
  uint64_t residentLimit = Launch().processors * std::min(32U, 2048 / plan.threads);
  std::list<Cluster> resident;
  // A polling loop that also stores is never idle, but may still wait for a block yet to start.
  uint64_t pollingSteps = 0;
  while (next < blocks || !resident.empty()) {
    bool isStuck =
        (idlePolls > pollsPerCluster * resident.size() || pollingSteps > maxPollingSteps) &&
        (resident.size() + 1) * plan.clusterSize <= residentLimit;
    if (next < blocks && (resident.size() < 2 || isStuck)) {
      resident.emplace_back(*this, next / plan.clusterSize);
      domain->history.firstResident = resident.front().index;
      next += plan.clusterSize;
      idlePolls = pollingSteps = 0;
    }
    if (idlePolls > maxIdlePolls)
      resident.front().reportDeadlock("every block polls memory that nothing changes");
    uint64_t pollsBefore = idlePolls;
    for (Cluster &cluster : resident)
      cluster.step();
    pollingSteps += idlePolls > pollsBefore;
    if (resident.remove_if([](const Cluster &cluster) { return cluster.isDone(); }))
      idlePolls = pollingSteps = 0;
  }
}

std::array<uint32_t, 3> Machine::getBlockId(ClusterIndex cluster, unsigned rank) const {
  uint64_t block = uint64_t(cluster) * plan.clusterSize + rank;
  return {uint32_t(block % grid[0]), uint32_t(block / grid[0] % grid[1]),
          uint32_t(block / grid[0] / grid[1])};
}

uint8_t *Machine::locateGlobal(uint64_t address, uint64_t bytes) {
  for (const Argument *storage : storages) {
    uint64_t begin = storage->storageBegin, end = storage->storageEnd;
    if (address >= begin && address <= end && bytes <= end - address)
      return reinterpret_cast<uint8_t *>(address);
  }
  uint64_t offset = address - variableWindow;
  if (offset < variables.size() && bytes <= variables.size() - offset)
    return &variables[offset];
  if (options.followsPointers && mappings.isAccessible(address, bytes, /*writes=*/false))
    return reinterpret_cast<uint8_t *>(address);
  reportOutOfBounds(address, bytes);
}

void Machine::checkWritable(uint64_t address, uint64_t bytes) {
  if (!mappings.isAccessible(address, bytes, /*writes=*/true))
    fail(SimulationError::OutOfBounds,
         "write to read-only memory at 0x" + llvm::utohexstr(address, true));
}

void Machine::reportOutOfBounds(uint64_t address, uint64_t bytes) const {
  std::string text = "out-of-bounds access to " + std::to_string(bytes) +
                     " bytes of global memory at 0x" + llvm::utohexstr(address, true);
  auto distance = [&](const Argument *storage) {
    uint64_t begin = storage->storageBegin, end = storage->storageEnd;
    return address < begin ? begin - address : address - std::min(address, end);
  };
  const auto *nearest = llvm::min_element(
      storages, [&](auto *lhs, auto *rhs) { return distance(lhs) < distance(rhs); });
  if (nearest != storages.end()) {
    const Argument &argument = **nearest;
    text += ", which is byte " + std::to_string(int64_t(address - argument.storageBegin)) +
            " of the " + std::to_string(argument.storageEnd - argument.storageBegin) +
            " that belong to argument " + std::to_string(&argument - launch.arguments.data());
  }
  fail(SimulationError::OutOfBounds, text);
}

/// Shared memory serves 128 bytes a pass: the whole warp at up to 4 bytes a lane, half of it at 8
/// and a quarter at 16. Each further word that those lanes access in one bank costs a pass.
static uint64_t countConflicts(ArrayRef<Location> locations, Mask lanes, unsigned bytes) {
  unsigned unit = std::max(bytes, 4U), group = 128 / unit;
  uint64_t conflicts = 0;
  for (unsigned first = 0; first < warpSize; first += group) {
    std::array<std::array<uint32_t, warpSize>, warpSize> words;
    std::array<uint8_t, warpSize> wordCounts = {};
    for (unsigned lane : getLanes(lanes & (allLanes >> (warpSize - group) << first))) {
      uint32_t word = locations[lane].address / unit, bank = word % group;
      if (!llvm::is_contained(ArrayRef(words[bank].data(), wordCounts[bank]), word))
        words[bank][wordCounts[bank]++] = word;
    }
    conflicts += std::max<unsigned>(*llvm::max_element(wordCounts), 1) - 1;
  }
  return conflicts;
}

void Machine::countRequest(ArrayRef<Location> locations, Mask lanes, unsigned bytes) {
  if (!lanes)
    return;
  Space space = locations[getFirstLane(lanes)].space;
  if (space == Space::Shared) {
    ++counters.sharedRequests;
    counters.bankConflicts += countConflicts(locations, lanes, bytes);
  } else if (space == Space::Global) {
    SmallVector<uint64_t, warpSize> addresses;
    for (unsigned lane : getLanes(lanes))
      addresses.push_back(locations[lane].address);
    llvm::sort(addresses);
    ++counters.globalRequests;
    for (auto [index, address] : llvm::enumerate(addresses)) {
      counters.globalBytes += index == 0 || address != addresses[index - 1] ? bytes : 0;
      counters.globalSectors += index == 0 || address / 32 != addresses[index - 1] / 32;
    }
  }
}

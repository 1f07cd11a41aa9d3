// Runs one warp. Lanes that diverge become separate paths; the path that is furthest behind
// runs first, and paths merge when they meet, at the latest where an instruction needs them all.
#include "Machine.h"

#include "llvm/ADT/StringExtras.h"

using namespace tegula;
using namespace tegula::sim;

/// The registers per thread with which a kernel that uses `setmaxnreg` starts.
static uint64_t getInitialRegisters(const Machine &machine) {
  if (machine.entry.maxRegisters)
    return llvm::alignTo(machine.entry.maxRegisters, 8);
  uint64_t perBlock = 65536 / std::max<uint64_t>(machine.entry.minBlocks, 1);
  return std::min<uint64_t>(llvm::alignDown(perBlock / machine.plan.threads, 8), 256);
}

Warp::Warp(Block &block, unsigned index)
    : block(block), machine(block.cluster.machine), index(index),
      live(allLanes >> (warpSize - std::min(warpSize, machine.plan.threads - index * warpSize))),
      agent(block.cluster.createAgent()), copies(block.cluster.createAgent()),
      bulkStores(block.cluster.createAgent()), wgmmas(block.warpgroupAgents.back()),
      bulkWriter(block.cluster.createAgent()), registerLimit(getInitialRegisters(machine)) {
  const Program &program = machine.program;
  Lanes uninitialized;
  std::memset(&uninitialized, poison, sizeof(uninitialized));
  registers.assign(program.rows, uninitialized);
  local.assign(size_t(program.localBytes) * warpSize, poison);
  for (auto [row, bits] : program.constants)
    registers[row].fill(bits);
  for (auto [row, address] : program.sharedAddresses)
    registers[row].fill(getAddressInBlock(address, block.rank));
  for (auto [row, special] : program.specials)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      registers[row][lane] = special(*this, lane);
  paths.push_back({machine.entry.start.value_or(0), live});
}

Mask Warp::test(Predicate predicate) const {
  Mask lanes = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    lanes |= Mask(registers[predicate.row][lane] & 1) << lane;
  return predicate.negated ? ~lanes : lanes;
}

uint64_t Warp::getUniform(Row row, Mask lanes, uint64_t mask) const {
  uint64_t value = registers[row][getFirstLane(lanes)] & mask;
  for (unsigned lane : getLanes(lanes))
    if ((registers[row][lane] & mask) != value)
      failInvalid("the lanes disagree on an operand that must be uniform");
  return value;
}

std::string Warp::getName() const { return getNameInCluster(block.cluster.index); }

std::string Warp::getNameInCluster(ClusterIndex cluster) const {
  auto [x, y, z] = machine.getBlockId(cluster, block.rank);
  return ("warp " + Twine(index) + " of block (" + Twine(x) + ", " + Twine(y) + ", " + Twine(z) +
          ")")
      .str();
}

//===----------------------------------------------------------------------===//
// Control
//===----------------------------------------------------------------------===//

bool Warp::run(uint64_t quantum) {
  bool hasProgressed = false;
  machine.shouldYield = false;
  try {
    for (size_t path = 0; path < paths.size() && quantum && !machine.shouldYield;) {
      pc = paths[path].pc;
      stallReason = nullptr;
      AtBarrier before = atBarrier;
      execute(machine.program.code[pc], paths[path].lanes);
      hasProgressed |= !stallReason || atBarrier != before;
      if (stallReason) {
        paths[path++].stallReason = stallReason;
        continue;
      }
      if (++machine.counters.instructions > machine.options.instructionLimit)
        fail(SimulationError::Deadlock, "the launch has passed its instruction limit");
      advance(std::exchange(path, 0));
      --quantum;
    }
  } catch (SimulationFailure &failure) {
    failure.text += "\n  in " + machine.program.describe(pc) + ", " + getName();
    throw;
  }
  return hasProgressed;
}

void Warp::execute(const Instruction &instruction, Mask lanes) {
  Mask active = instruction.guard ? lanes & test(*instruction.guard) : lanes;
  if (!active)
    return;
  Mask needed = instruction.aligned ? live : 0;
  if (instruction.members) {
    for (unsigned lane : getLanes(active)) {
      auto members = Mask(registers[*instruction.members][lane]);
      if (!(members >> lane & 1))
        failInvalid("lane " + Twine(lane) + " is not in its own member mask");
      needed |= members & live;
    }
  }
  if (needed & lanes & ~active)
    failInvalid("the predicate disables lanes that must take part");
  if (needed & ~lanes)
    return stall("the other lanes");
  if (wgmmas.awaited < wgmmas.issued)
    checkScoreboard(instruction);
  instruction.action(*this, active);
}

void Warp::checkScoreboard(const Instruction &instruction) {
  auto isPending = [&](Time wgmma) { return wgmma > wgmmas.awaited; };
  if (instruction.isCopy && isPending(scoreboard[instruction.reads[0]].accumulator)) {
    for (Row row : instruction.writes)
      scoreboard[row].accumulator = scoreboard[instruction.reads[0]].accumulator;
    return;
  }
  for (Row row : instruction.reads)
    if (isPending(scoreboard[row].accumulator))
      fail(SimulationError::Race, "a register is read while a WGMMA accumulates in it");
  for (Row row : instruction.writes)
    if (isPending(std::max(scoreboard[row].accumulator, scoreboard[row].operand)))
      fail(SimulationError::Race, "a register is written while a pending WGMMA uses it");
}

void Warp::jump(Mask lanes, uint32_t target) { jumps.push_back({target, lanes}); }

void Warp::exit(Mask lanes) {
  live &= ~lanes;
  if (live)
    return;
  if (bulkStores.awaited < bulkStores.issued)
    fail(SimulationError::Race, "the warp exits while its bulk store may still read shared memory");
  for (NamedBarrier &barrier : block.barriers)
    block.releaseIfComplete(barrier);
  block.cluster.releaseIfComplete();
}

void Warp::advance(size_t path) {
  paths[path] = {pc + 1, paths[path].lanes & live};
  if (paths.size() == 1 && jumps.empty() && live)
    return;
  for (const Path &jump : jumps)
    paths[path].lanes &= ~jump.lanes;
  paths.append(jumps);
  jumps.clear();
  llvm::sort(paths, [](const Path &lhs, const Path &rhs) { return lhs.pc < rhs.pc; });
  for (size_t i = 1; i < paths.size(); ++i)
    if (paths[i].pc == paths[i - 1].pc)
      paths[i].lanes |= std::exchange(paths[i - 1].lanes, 0);
  llvm::erase_if(paths, [](const Path &each) { return !each.lanes; });
}

std::string Warp::describeStall() const {
  std::string text = getName();
  llvm::ListSeparator separator(", and");
  for (const Path &path : paths) {
    text += StringRef(separator);
    text += path.stallReason ? std::string(" waits for ") + path.stallReason + " in " : " is at ";
    text += machine.program.describe(path.pc);
  }
  return text;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static uint8_t *locateIn(llvm::MutableArrayRef<uint8_t> memory, uint64_t base, uint64_t address,
                         uint64_t bytes, const char *space) {
  if (address < base || address > memory.size() || bytes > memory.size() - address)
    fail(SimulationError::OutOfBounds,
         "out-of-bounds access to " + Twine(bytes) + " bytes of " + space + " memory at byte " +
             Twine(int64_t(address - base)) + " of " + Twine(memory.size() - base));
  return memory.data() + address;
}

Location Warp::locateShared(Space space, uint64_t address, uint64_t bytes) {
  uint64_t rank = address >> rankShift;
  Block *owner = &block;
  if (space == Space::Cluster && rank < block.cluster.blocks.size())
    owner = &block.cluster.blocks[rank];
  if (rank == owner->rank)
    address %= 1 << rankShift;
  if (owner != &block && !owner->countLiveWarps())
    fail(SimulationError::Race, "access to the shared memory of a block that has exited");
  return {locateIn(owner->shared, sharedBase, address, bytes, "shared"), Space::Shared, address,
          owner};
}

Location Warp::locate(Space space, uint64_t address, uint64_t bytes, uint64_t alignment,
                      unsigned lane) {
  if (space == Space::Generic) {
    space = Space::Global;
    for (Space other : {Space::Cluster, Space::Local, Space::Parameter})
      if (address - getWindow(other) < windowBytes)
        space = other;
    address -= getWindow(space);
  }
  if (address & (alignment - 1))
    fail(SimulationError::Misaligned, "the address 0x" + llvm::utohexstr(address, true) +
                                          " is misaligned: it must be a multiple of " +
                                          Twine(alignment));
  switch (space) {
  case Space::Shared:
  case Space::Cluster:
    return locateShared(space, address, bytes);
  case Space::Local: {
    size_t frame = machine.program.localBytes;
    return {locateIn({local.data() + lane * frame, frame}, 0, address, bytes, "local"), space,
            address};
  }
  case Space::Parameter:
    return {locateIn(machine.parameters, 0, address, bytes, "parameter"), space, address};
  default:
    return {machine.locateGlobal(address, bytes), space, address};
  }
}

static std::string describe(const Conflict &conflict, const Location &location, const Warp &warp) {
  std::string description =
      location.space == Space::Shared
          ? "shared memory at byte " + std::to_string(location.address - sharedBase)
          : "global memory at 0x" + llvm::utohexstr(location.address, true);
  std::string text = "race on " + description + ": nothing orders this access after the ";
  if (conflict.reason == Conflict::Unfenced)
    text = "missing proxy fence for " + description + ": no fence.proxy.async follows the ";
  else if (conflict.reason == Conflict::NotReadOnly)
    text = "race on " + description + ": a load through the read-only cache may miss the ";
  const Access &earlier = conflict.earlier;
  const Warp *issuer = *llvm::find_if(
      warp.block.cluster.warps, [&](const Warp *each) { return each->agent == earlier.warp; });
  return text + (earlier.writes() ? "write" : "read") + "\n  by " +
         warp.machine.program.describe(earlier.pc) + ", " +
         issuer->getNameInCluster(earlier.cluster);
}

void Warp::check(Access access, const Location &location, uint64_t bytes, bool unchanged) {
  if (machine.options.followsPointers && access.writes() && location.space == Space::Global)
    machine.checkWritable(reinterpret_cast<uintptr_t>(location.data), bytes);
  if (machine.options.races == SimulationOptions::None || location.space > Space::Shared)
    return;
  // Shared addresses get a window for each block, so that granules keep their alignment.
  uint64_t address = location.address;
  if (location.block)
    address += getWindow(Space::Shared) + (uint64_t(location.block->rank) << rankShift);
  AccessHistory &history =
      location.block ? block.cluster.sharedHistory : block.cluster.domain->history;
  access.cluster = block.cluster.index;
  if (auto conflict = history.record(access, clock, address, bytes, unchanged))
    fail(SimulationError::Race, describe(*conflict, location, *this));
}

void Warp::release(Clock &target) {
  target.join(clock);
  target.see(agent, time++);
}

void Warp::fenceRelease() {
  Clock released;
  release(released);
  releasing = released.exportTimes(block.cluster.index);
  lastPublished = {{}, releasing};
}

void Warp::fenceAcquire() { clock.importTimes(acquiring, block.cluster.index); }

void Warp::publish(const Location &location) {
  if (location.space != Space::Global || releasing.isEmpty())
    return;
  LaunchClock &released = block.cluster.domain->released[location.address];
  if (released != lastPublished.previous && released != lastPublished.joined) {
    lastPublished = {released, released};
    lastPublished.joined.join(releasing);
  }
  released = lastPublished.joined;
}

void Warp::observe(const Location &location) {
  const auto &released = block.cluster.domain->released;
  if (auto found = released.find(location.address);
      found != released.end() && found->second != lastObserved)
    acquiring.join(lastObserved = found->second);
}

void Warp::await(AsyncQueue &queue, Time last) {
  queue.completeUpTo(last);
  queue.awaited = std::max(queue.awaited, last);
  clock.see(queue.agent, last);
}

// The state of a simulated GPU: a machine runs clusters of blocks of warps.
#ifndef TEGULA_LIB_SIMULATOR_MACHINE_H
#define TEGULA_LIB_SIMULATOR_MACHINE_H

#include "Races.h"

#include "tegula/Plan/HostMappings.h"

#include <bit>
#include <deque>
#include <list>
#include <random>

namespace tegula::sim {

struct Block;
struct Cluster;
struct Machine;
struct MemoryBarrier;

/// The lanes of a mask, as a range.
struct LaneRange {
  Mask lanes;

  LaneRange begin() const { return *this; }
  LaneRange end() const { return {0}; }
  unsigned operator*() const { return std::countr_zero(lanes); }
  void operator++() { lanes &= lanes - 1; }
  bool operator==(const LaneRange &) const = default;
};
inline LaneRange getLanes(Mask lanes) { return {lanes}; }
inline unsigned getFirstLane(Mask lanes) { return std::countr_zero(lanes); }

/// Bytes that have passed the checks for bounds and alignment.
struct Location {
  uint8_t *data = nullptr;
  Space space = Space::Global;
  uint64_t address = 0;   ///< Within the space.
  Block *block = nullptr; ///< The owner of shared memory.
};

/// As on the hardware, the address of a shared variable has its block's rank in its top byte.
constexpr unsigned rankShift = 24;
inline uint64_t getAddressInBlock(uint64_t address, uint8_t rank) {
  return (address & ~(uint64_t(0xff) << rankShift)) | uint64_t(rank) << rankShift;
}
/// Uninitialized registers and memory contain this byte, which is a NaN in every float type.
constexpr uint8_t poison = 0xff;

/// Asynchronous operations that a warp commits in groups and that complete in order. An operation's
/// time is its number, from 1.
class AsyncQueue {
public:
  explicit AsyncQueue(Agent agent) : agent(agent) {}

  void issue(std::function<void()> operation) {
    pending.push_back(std::move(operation));
    ++issued;
  }
  void commit(Mask lanes);
  /// The time of the last operation outside the `newest` groups of `lanes`.
  Time getWaitTarget(Mask lanes, uint64_t newest) const;
  void completeUpTo(Time time);
  /// Returns false if there is nothing to complete.
  bool completeNext();

  const Agent agent;
  Time issued = 0;
  Time awaited = 0; ///< The last operation that the warp has waited for.

private:
  std::deque<std::function<void()>> pending;
  std::vector<std::pair<Mask, Time>> groups;
};

struct Warp {
  Warp(Block &block, unsigned index);

  Lanes &operator[](Row row) { return registers[row]; }
  const Lanes &operator[](Row row) const { return registers[row]; }
  Mask test(Predicate predicate) const;
  /// The value of an operand that all of `lanes` must agree on.
  uint64_t getUniform(Row row, Mask lanes, uint64_t mask) const;

  // Control.
  /// Runs up to `quantum` instructions, and returns whether it ran any.
  bool run(uint64_t quantum);
  /// Makes the warp retry the current instruction later.
  void stall(const char *reason) { stallReason = reason; }
  void jump(Mask lanes, uint32_t target);
  void exit(Mask lanes);
  std::string getName() const;
  /// The name of the corresponding warp of cluster `cluster`.
  std::string getNameInCluster(ClusterIndex cluster) const;
  std::string describeStall() const;

  // Memory.
  Location locate(Space space, uint64_t address, uint64_t bytes, uint64_t alignment, unsigned lane);
  /// An access by the current instruction, in the warp's own time.
  Access createAccess(Access::Kind kind, unsigned lane) const {
    return {kind, uint8_t(lane), agent, time, pc, agent};
  }
  /// An access by the operation that the current instruction is about to add to `queue`.
  Access createAccess(Access::Kind kind, unsigned lane, const AsyncQueue &queue) const {
    return {kind, uint8_t(lane), queue.agent, queue.issued + 1, pc, agent};
  }
  /// Fails if `access` races with an earlier one.
  void check(Access access, const Location &location, uint64_t bytes, bool unchanged = false);

  // Synchronization.
  /// Adds all that this warp has done and seen to `target`.
  void release(Clock &target);
  /// The two halves of a fence, which act through the strong accesses after and before them.
  void fenceRelease();
  void fenceAcquire();
  /// A strong write of `location`, and a strong read of it.
  void publish(const Location &location);
  void observe(const Location &location);
  void synchronizeLanes() { clock.see(agent, time++); }
  /// Completes the operations of `queue` up to `last`, and orders them before what follows.
  void await(AsyncQueue &queue, Time last);
  MemoryBarrier &getMemoryBarrier(const Location &location, unsigned lane);

  Block &block;
  Machine &machine;
  const unsigned index;
  std::vector<Lanes> registers;
  std::vector<uint8_t> local;
  Mask live;
  Mask carries = 0;
  uint32_t pc = 0; ///< Of the current instruction.

  const Agent agent;
  Time time = 1;
  Clock clock;
  LaunchClock releasing, acquiring;

  AsyncQueue copies, bulkStores, wgmmas;
  /// The global side of `bulkStores`, which completes after the shared side.
  const Agent bulkWriter;
  /// For each register, the last WGMMA that reads it and the last that accumulates in it.
  struct PendingUse {
    Time operand = 0, accumulator = 0;
  };
  std::vector<PendingUse> scoreboard;
  bool hasWgmmaFence = false;

  enum class AtBarrier : uint8_t { No, Waiting, Released } atBarrier = AtBarrier::No;
  uint32_t barrierTrueVotes = 0, barrierFalseVotes = 0;
  uint64_t clusterArrivals = 0, clusterWaits = 0;
  uint64_t registerLimit;

private:
  /// Lanes that are at one instruction.
  struct Path {
    uint32_t pc;
    Mask lanes;
    const char *stallReason = nullptr;
  };

  void execute(const Instruction &instruction, Mask lanes);
  void checkScoreboard(const Instruction &instruction);
  void advance(size_t path);
  Location locateShared(Space space, uint64_t address, uint64_t bytes);

  /// The lanes of one atomic mostly find the same clock, so the last joins are remembered.
  struct {
    LaunchClock previous, joined;
  } lastPublished;
  LaunchClock lastObserved;

  SmallVector<Path, 2> paths; ///< Sorted by `pc`.
  SmallVector<Path, 2> jumps; ///< Made by the current instruction.
  const char *stallReason = nullptr;
};

/// One of the sixteen barriers of `bar`.
struct NamedBarrier {
  uint32_t expected = 0; ///< Threads; 0 for all that have not exited.
  uint32_t arrived = 0, trueVotes = 0, falseVotes = 0;
  SmallVector<Warp *> waiting;
  Clock clock;
};

struct MemoryBarrier {
  /// The contents of its eight bytes. Its state is in this object instead.
  static constexpr uint64_t signature = 0xfff7fff7fff7fff7;

  Agent agent = 0; ///< Of the bulk copies that signal it. Their time is their phase plus one.
  int64_t expected = 0, pending = 0, transactions = 0;
  Time phase = 0, firstPhase = 0;
  Clock arriving, completed;

  unsigned getParity() const { return (phase - firstPhase) % 2; }
  /// An access by the current instruction of `warp`, which ends with the current phase.
  Access createAccess(Access::Kind kind, const Warp &warp, unsigned lane) const {
    return {kind, uint8_t(lane), agent, phase + 1, warp.pc, warp.agent};
  }
  /// Schedules `copy` for a later time, after which it completes `bytes` of the current phase.
  void signalAfter(std::function<void()> copy, int64_t bytes, Warp &warp);
  void arrive(int64_t count);
  void addTransactions(int64_t bytes);

private:
  void completeIfDone();
};

struct Block {
  Block(Cluster &cluster, unsigned rank, std::array<uint32_t, 3> id);

  unsigned countLiveWarps() const;
  void releaseIfComplete(NamedBarrier &barrier);

  Cluster &cluster;
  const unsigned rank;
  const std::array<uint32_t, 3> id;
  std::vector<uint8_t> shared;
  std::deque<Warp> warps;
  std::array<NamedBarrier, 16> barriers;
  std::map<uint64_t, MemoryBarrier> memoryBarriers;
  SmallVector<Agent> warpgroupAgents; ///< Of each warpgroup's WGMMAs.
  uint64_t freeRegisters = 0;         ///< Per lane; what `setmaxnreg` has released.
};

struct Cluster {
  Cluster(Machine &machine, ClusterIndex index);

  /// Runs some warps and completes some copies. Fails if nothing can make progress.
  void step();
  bool isDone() const;
  void releaseIfComplete();
  [[noreturn]] void reportDeadlock(const Twine &cause) const;
  /// Every cluster gives its warps the same agents.
  Agent createAgent();

  Machine &machine;
  const ClusterIndex index;
  const std::shared_ptr<RaceDomain> domain;
  std::deque<Block> blocks;
  std::vector<Warp *> warps;
  AccessHistory sharedHistory;
  /// Copies that signal an mbarrier, which complete in any order.
  std::vector<std::function<void()>> bulkLoads;

  // `barrier.cluster`
  uint64_t phase = 0;
  Clock arriving, completed;

private:
  bool completeRandomCopy();
  bool runWarps(bool starve);

  Agent agentCount = 0;

  /// When asynchronous operations complete: at once, at random, or when every warp is stalled.
  enum class CompletionPolicy : uint8_t { Early, Random, Late } completionPolicy;
};

struct Machine {
  Machine(const Program &program, const LaunchPlan &plan, const Launch &launch,
          const SimulationOptions &options);
  void run();

  std::array<uint32_t, 3> getBlockId(ClusterIndex cluster, unsigned rank) const;
  uint8_t *locateGlobal(uint64_t address, uint64_t bytes);
  /// Fails for memory that the kernel reached through a loaded pointer, and that is read-only.
  void checkWritable(uint64_t address, uint64_t bytes);
  /// Counts one request, in which each lane accesses `bytes` bytes.
  void countRequest(ArrayRef<Location> locations, Mask lanes, unsigned bytes);
  /// Records a read of memory that the kernel may expect another block to change.
  void poll() {
    ++idlePolls;
    shouldYield = true;
  }

  const Program &program;
  const LaunchPlan &plan;
  const Launch &launch;
  const SimulationOptions &options;
  const Function &entry;
  std::array<uint32_t, 3> grid = {};
  std::vector<uint8_t> parameters, variables;
  std::mt19937_64 random;
  SimulationCounters counters;
  std::shared_ptr<RaceDomain> domain = std::make_shared<RaceDomain>();

  uint64_t idlePolls = 0; ///< Since global memory last changed.
  bool shouldYield = false;

private:
  void checkShape() const;
  void packParameters(ArrayRef<int64_t> values);
  [[noreturn]] void reportOutOfBounds(uint64_t address, uint64_t bytes) const;

  /// The arguments whose storage is known.
  SmallVector<const Argument *> storages;
  HostMappings mappings;
};

} // namespace tegula::sim

#endif // TEGULA_LIB_SIMULATOR_MACHINE_H

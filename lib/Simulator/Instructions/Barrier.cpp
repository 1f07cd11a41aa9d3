// Barriers of warps, blocks and clusters, mbarriers, and fences. Each carries clocks from the warps
// that arrive to the warps that wait.
#include "../Decoder.h"

using namespace tegula;
using namespace tegula::sim;

//===----------------------------------------------------------------------===//
// bar and barrier
//===----------------------------------------------------------------------===//

void Block::releaseIfComplete(NamedBarrier &barrier) {
  if (barrier.arrived < (barrier.expected ? barrier.expected : countLiveWarps() * warpSize))
    return;
  for (Warp *warp : barrier.waiting) {
    warp->clock.join(barrier.clock);
    warp->atBarrier = Warp::AtBarrier::Released;
    warp->barrierTrueVotes = barrier.trueVotes;
    warp->barrierFalseVotes = barrier.falseVotes;
  }
  barrier = {};
}

static NamedBarrier &arrive(Warp &warp, uint64_t id, uint64_t threads) {
  if (id >= warp.block.barriers.size() || threads % warpSize)
    failInvalid("there is no barrier " + Twine(id) + " of " + Twine(threads) + " threads");
  NamedBarrier &barrier = warp.block.barriers[id];
  auto count = [&](uint64_t given) { return given ? given : warp.block.warps.size() * warpSize; };
  if (barrier.arrived && count(barrier.expected) != count(threads))
    fail(SimulationError::Race, "barrier " + Twine(id) + " is in use for " +
                                    Twine(count(barrier.expected)) + " threads, not " +
                                    Twine(count(threads)));
  barrier.expected = threads;
  barrier.arrived += warpSize;
  warp.release(barrier.clock);
  return barrier;
}

static Action decodeNamedBarrier(Decoder &decoder) {
  decoder.accept("cta");
  decoder.accept("aligned");
  decoder.instruction.aligned = true;
  StringRef mode = decoder.acceptOneOf({"sync", "arrive", "red"});
  if (mode.empty())
    failInvalid("expected .sync, .arrive or .red");
  bool waits = mode != "arrive", reduces = mode == "red";
  StringRef reduction = reduces ? decoder.acceptOneOf({"popc", "and", "or"}) : "";
  std::optional<Row> result;
  if (reduces) {
    decoder.takeType();
    result = decoder.takeDestination();
  }
  Row id = decoder.takeSource();
  Row threads =
      decoder.getOperandCount() > size_t(reduces) ? decoder.takeSource() : decoder.getConstant(0);
  Predicate vote = reduces ? decoder.takePredicate() : Predicate{id};
  return [=, isAnd = reduction == "and", isOr = reduction == "or"](Warp &warp, Mask lanes) {
    if (warp.atBarrier == Warp::AtBarrier::No) {
      NamedBarrier &barrier = arrive(warp, warp.getUniform(id, lanes, b32.getMask()),
                                     warp.getUniform(threads, lanes, b32.getMask()));
      barrier.trueVotes += std::popcount(lanes & warp.test(vote));
      barrier.falseVotes += std::popcount(lanes & ~warp.test(vote));
      if (waits) {
        barrier.waiting.push_back(&warp);
        warp.atBarrier = Warp::AtBarrier::Waiting;
      }
      warp.block.releaseIfComplete(barrier);
    }
    if (warp.atBarrier == Warp::AtBarrier::Waiting)
      return warp.stall("a barrier");
    warp.atBarrier = Warp::AtBarrier::No;
    if (result)
      warp[*result].fill(isAnd  ? !warp.barrierFalseVotes
                         : isOr ? !!warp.barrierTrueVotes
                                : warp.barrierTrueVotes);
  };
}

void Cluster::releaseIfComplete() {
  if (llvm::any_of(warps, [&](Warp *warp) { return warp->live && warp->clusterArrivals <= phase; }))
    return;
  ++phase;
  completed.join(arriving);
}

static Action decodeClusterBarrier(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.accept("aligned");
  decoder.instruction.aligned = true;
  bool isRelaxed = decoder.acceptOneOf({"release", "acquire", "relaxed"}) == "relaxed";
  if (decoder.accept("wait"))
    return [](Warp &warp, Mask) {
      Cluster &cluster = warp.block.cluster;
      if (cluster.phase <= warp.clusterWaits)
        return warp.stall("the cluster's barrier");
      ++warp.clusterWaits;
      warp.clock.join(cluster.completed);
    };
  decoder.expect("arrive");
  return [=](Warp &warp, Mask) {
    if (warp.clusterArrivals++ != warp.clusterWaits)
      failInvalid("the warp arrives twice without waiting");
    if (!isRelaxed)
      warp.release(warp.block.cluster.arriving);
    warp.block.cluster.releaseIfComplete();
  };
}

//===----------------------------------------------------------------------===//
// mbarrier
//===----------------------------------------------------------------------===//

constexpr int64_t maxCount = (1 << 20) - 1;

void MemoryBarrier::completeIfDone() {
  if (pending || transactions)
    return;
  pending = expected;
  completed.join(arriving);
  completed.see(agent, ++phase);
}

void MemoryBarrier::arrive(int64_t count) {
  if (count > pending)
    fail(SimulationError::Race, "an mbarrier gets more arrivals than its phase expects");
  pending -= count;
  completeIfDone();
}

void MemoryBarrier::addTransactions(int64_t bytes) {
  transactions += bytes;
  if (std::abs(transactions) > maxCount)
    failInvalid("an mbarrier's transaction count is out of range");
  completeIfDone();
}

void MemoryBarrier::signalAfter(std::function<void()> copy, int64_t bytes, Warp &warp) {
  warp.block.cluster.bulkLoads.emplace_back(
      [this, copy = std::move(copy), bytes, issuedIn = phase, &warp, pc = warp.pc] {
        if (phase != issuedIn)
          fail(SimulationError::Race,
               "an mbarrier's phase ends before a copy that signals it; it expects too few "
               "bytes\n  in " +
                   warp.machine.program.describe(pc) + ", " + warp.getName());
        copy();
        addTransactions(-bytes);
      });
}

MemoryBarrier &Warp::getMemoryBarrier(const Location &location, unsigned lane) {
  if (!location.block)
    failInvalid("an mbarrier must be in shared memory");
  auto found = location.block->memoryBarriers.find(location.address);
  if (found == location.block->memoryBarriers.end() || !found->second.expected)
    fail(SimulationError::Race, "the mbarrier at byte " + Twine(location.address - sharedBase) +
                                    " of shared memory is not initialized");
  // Orders this use after the initialization, and finds data that overlaps the barrier.
  if (location.block == &block)
    check(createAccess(Access::StrongRead, lane), location, 8);
  if (std::memcmp(location.data, &MemoryBarrier::signature, 8) != 0)
    fail(SimulationError::Race, "an mbarrier has been overwritten");
  return found->second;
}

static Action decodeInitialization(Decoder &decoder, Space space, bool invalidates) {
  Address address = decoder.takeAddress(space);
  Row count = invalidates ? decoder.getConstant(0) : decoder.takeSource();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      Location location = address.locate(warp, lane, 8, 8);
      int64_t expected = uint32_t(warp[count][lane]);
      if (!location.block || (!invalidates && (expected < 1 || expected > maxCount)))
        failInvalid("an mbarrier needs shared memory and a count from 1 to 2^20 - 1");
      warp.check(warp.createAccess(Access::BarrierWrite, lane), location, 8, /*unchanged=*/true);
      std::memcpy(location.data, &MemoryBarrier::signature, 8);
      auto [entry, isNew] = location.block->memoryBarriers.try_emplace(location.address);
      MemoryBarrier &barrier = entry->second;
      if (isNew)
        barrier.agent = warp.block.cluster.createAgent();
      barrier.expected = barrier.pending = expected;
      barrier.transactions = 0;
      barrier.firstPhase = barrier.phase;
      barrier.arriving = barrier.completed = {};
    }
  };
}

static Action decodeArrival(Decoder &decoder, Space space, bool arrives) {
  bool expectsBytes = decoder.accept("expect_tx");
  if (!arrives && !expectsBytes)
    failInvalid("unknown operation");
  if (expectsBytes)
    decoder.requireCapability(90);
  decoder.accept("noComplete");
  std::optional<Row> state;
  if (arrives)
    state = decoder.takeDestination();
  Address address = decoder.takeAddress(space);
  Row amount =
      decoder.getOperandCount() || expectsBytes ? decoder.takeSource() : decoder.getConstant(1);
  return [=](Warp &warp, Mask lanes) {
    MemoryBarrier *released = nullptr;
    for (unsigned lane : getLanes(lanes)) {
      MemoryBarrier &barrier = warp.getMemoryBarrier(address.locate(warp, lane, 8, 8), lane);
      int64_t value = uint32_t(warp[amount][lane]);
      if (expectsBytes)
        barrier.addTransactions(value);
      if (!state)
        continue;
      warp[*state][lane] = barrier.getParity();
      if (std::exchange(released, &barrier) != &barrier)
        barrier.arriving.join(warp.clock);
      barrier.arriving.see(warp.agent, warp.time);
      barrier.arrive(expectsBytes ? 1 : value);
    }
    ++warp.time;
  };
}

/// `try_wait` may suspend the thread for a while; here it does until some lane can proceed, so that
/// an endless wait is reported as a deadlock. The state that an arrival returns is its phase's
/// parity.
static Action decodeWait(Decoder &decoder, Space space, bool suspends) {
  if (suspends)
    decoder.requireCapability(90);
  decoder.accept("parity");
  Row result = decoder.takeDestination();
  Address address = decoder.takeAddress(space);
  Row parity = decoder.takeSource();
  if (suspends && decoder.getOperandCount())
    decoder.takeSource();
  return [=](Warp &warp, Mask lanes) {
    Mask done = 0;
    MemoryBarrier *acquired = nullptr;
    for (unsigned lane : getLanes(lanes)) {
      MemoryBarrier *barrier = &warp.getMemoryBarrier(address.locate(warp, lane, 8, 8), lane);
      if (barrier->getParity() != (warp[parity][lane] & 1)) {
        done |= Mask(1) << lane;
        if (std::exchange(acquired, barrier) != barrier)
          warp.clock.join(barrier->completed);
      }
    }
    if (suspends && !done)
      return warp.stall("an mbarrier");
    for (unsigned lane : getLanes(lanes))
      warp[result][lane] = done >> lane & 1;
    if (!done)
      warp.machine.poll();
  };
}

static Action decodeMemoryBarrier(Decoder &decoder) {
  Space space = decoder.takeSpace();
  decoder.takeOrdering();
  decoder.takeType();
  StringRef operation = decoder.acceptOneOf({"init", "inval", "arrive", "try_wait", "test_wait"});
  if (operation.starts_with("in"))
    return decodeInitialization(decoder, space, operation == "inval");
  if (operation.ends_with("wait"))
    return decodeWait(decoder, space, operation == "try_wait");
  return decodeArrival(decoder, space, operation == "arrive");
}

static Action decodeFence(Decoder &decoder) {
  if (decoder.accept("proxy")) {
    decoder.requireCapability(90);
    decoder.expect("async");
    Space space = decoder.takeSpace();
    return [=](Warp &warp, Mask) { warp.clock.fence(warp.agent, warp.time++, space); };
  }
  Ordering ordering = decoder.takeOrdering();
  if (decoder.accept("mbarrier_init"))
    return doNothing;
  return [=](Warp &warp, Mask) {
    if (ordering.acquires)
      warp.fenceAcquire();
    if (ordering.releases)
      warp.fenceRelease();
  };
}

Action tegula::sim::decodeBarrier(Decoder &decoder) {
  if (decoder.getMnemonic() == "mbarrier")
    return decodeMemoryBarrier(decoder);
  if (decoder.isOneOf({"fence", "membar"}))
    return decodeFence(decoder);
  if (!decoder.isOneOf({"bar", "barrier"}))
    return nullptr;
  if (decoder.accept("cluster"))
    return decodeClusterBarrier(decoder);
  if (!decoder.accept("warp"))
    return decodeNamedBarrier(decoder);
  decoder.expect("sync");
  decoder.instruction.members = decoder.takeSource();
  return [](Warp &warp, Mask) { warp.synchronizeLanes(); };
}

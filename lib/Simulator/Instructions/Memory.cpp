// Loads, stores and atomics. Memory is sequentially consistent; the race checker models the weaker
// ordering of the hardware.
#include "../Decoder.h"

#include "llvm/ADT/StringSwitch.h"

using namespace tegula::sim;

namespace {
/// The shape of one lane's access: `count` registers of `type`.
struct Vector {
  explicit Vector(Decoder &decoder) : type(decoder.takeType()) {
    StringRef length = decoder.acceptOneOf({"v2", "v4", "v8"});
    count = length.empty() ? 1 : length[1] - '0';
    if (getBytes() > 16)
      failInvalid("an access has at most 16 bytes");
  }

  unsigned getBytes() const { return count * type.getBytes(); }

  uint64_t read(const uint8_t *data, unsigned index) const {
    uint64_t raw = 0;
    copy(&raw, data + size_t(index) * type.getBytes());
    return type.isSigned() ? type.extend(raw) : raw;
  }
  void write(uint8_t *data, unsigned index, uint64_t raw) const {
    copy(data + size_t(index) * type.getBytes(), &raw);
  }

  std::array<uint8_t, 16> gather(const Warp &warp, ArrayRef<Row> values, unsigned lane) const {
    std::array<uint8_t, 16> data = {};
    for (unsigned i = 0; i < count; ++i)
      write(data.data(), i, warp[values[i]][lane]);
    return data;
  }

  /// Calls `visit` with each lane and the bytes that it addresses, and counts the request.
  template <typename Visit>
  void forEach(Warp &warp, Mask lanes, const Address &address, Visit visit) const {
    std::array<Location, warpSize> locations;
    for (unsigned lane : getLanes(lanes))
      visit(lane, locations[lane] = address.locate(warp, lane, getBytes(), getBytes()));
    warp.machine.countRequest(locations, lanes, getBytes());
  }

  Type type;
  unsigned count;

private:
  void copy(void *to, const void *from) const {
    if (type.getBytes() == 4)
      std::memcpy(to, from, 4);
    else
      std::memcpy(to, from, type.getBytes());
  }
};
} // namespace

/// Puts the fences that `ordering` implies around `action`.
static Action addFences(Ordering ordering, Action action) {
  if (!ordering.acquires && !ordering.releases)
    return action;
  return [=, action = std::move(action)](Warp &warp, Mask lanes) {
    if (ordering.releases)
      warp.fenceRelease();
    action(warp, lanes);
    if (ordering.acquires)
      warp.fenceAcquire();
  };
}

static Action decodeLoad(Decoder &decoder) {
  Ordering ordering = decoder.takeOrdering();
  Access::Kind kind = ordering.isStrong ? Access::StrongRead : Access::Read;
  if (decoder.accept("nc") || decoder.getMnemonic() == "ldu")
    kind = Access::ReadOnly;
  decoder.skipCacheHints();
  Vector vector(decoder);
  Rows results = decoder.takeDestinations(vector.count);
  Address address = decoder.takeAddress(decoder.takeSpace());
  return addFences(ordering, [=](Warp &warp, Mask lanes) {
    vector.forEach(warp, lanes, address, [&](unsigned lane, const Location &location) {
      warp.check(warp.createAccess(kind, lane), location, vector.getBytes());
      if (kind == Access::StrongRead)
        warp.observe(location);
      for (unsigned i = 0; i < vector.count; ++i)
        warp[results[i]][lane] = vector.read(location.data, i);
    });
    if (kind == Access::StrongRead)
      warp.machine.poll();
  });
}

/// Stores `bytes` bytes, and returns whether that changed anything.
static bool store(Warp &warp, const Access &access, const Location &location, const uint8_t *data,
                  unsigned bytes) {
  if (location.space == Space::Parameter)
    failInvalid("a kernel's parameters are read-only");
  bool unchanged = std::memcmp(location.data, data, bytes) == 0;
  warp.check(access, location, bytes, unchanged);
  std::memcpy(location.data, data, bytes);
  if (access.isStrong())
    warp.publish(location);
  if (!unchanged && location.space == Space::Global)
    warp.machine.idlePolls = 0;
  return !unchanged;
}

/// `st.async`: a store to any block of the cluster, which signals an mbarrier there.
static Action decodeAsyncStore(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.expect("mbarrier::complete_tx::bytes");
  decoder.takeOrdering();
  Vector vector(decoder);
  Address address = decoder.takeAddress(decoder.takeSpace());
  Rows values = decoder.takeSources(vector.type, vector.count);
  Address signal = decoder.takeAddress(address.space);
  return [=](Warp &warp, Mask lanes) {
    vector.forEach(warp, lanes, address, [&](unsigned lane, const Location &location) {
      Location signaled = signal.locate(warp, lane, 8, 8);
      MemoryBarrier &barrier = warp.getMemoryBarrier(signaled, lane);
      if (signaled.block != location.block)
        failInvalid("the data and the mbarrier are in different blocks");
      warp.check(barrier.createAccess(Access::CopyWrite, warp, lane), location, vector.getBytes());
      auto copy = [data = vector.gather(warp, values, lane), to = location.data,
                   bytes = vector.getBytes()] { std::memcpy(to, data.data(), bytes); };
      barrier.signalAfter(copy, vector.getBytes(), warp);
      warp.release(barrier.arriving);
    });
  };
}

static Action decodeStore(Decoder &decoder) {
  if (decoder.accept("async"))
    return decodeAsyncStore(decoder);
  Ordering ordering = decoder.takeOrdering();
  Access::Kind kind = ordering.isStrong ? Access::StrongWrite : Access::Write;
  decoder.skipCacheHints();
  Vector vector(decoder);
  Address address = decoder.takeAddress(decoder.takeSpace());
  Rows values = decoder.takeSources(vector.type, vector.count);
  return addFences(ordering, [=](Warp &warp, Mask lanes) {
    vector.forEach(warp, lanes, address, [&](unsigned lane, const Location &location) {
      store(warp, warp.createAccess(kind, lane), location, vector.gather(warp, values, lane).data(),
            vector.getBytes());
    });
  });
}

Combiner tegula::sim::findCombiner(StringRef name, Type type) {
  using U = uint64_t;
  if (type.isFloat())
    return llvm::StringSwitch<Combiner>(name)
        .Case("add", [](Type t, U a, U b) { return t.encode(t.decode(a) + t.decode(b)); })
        .Case("min", [](Type t, U a, U b) { return t.encode(minimum(t.decode(a), t.decode(b))); })
        .Case("max", [](Type t, U a, U b) { return t.encode(maximum(t.decode(a), t.decode(b))); })
        .Default(nullptr);
  return llvm::StringSwitch<Combiner>(name)
      .Case("add", [](Type, U a, U b) { return a + b; })
      .Case("and", [](Type, U a, U b) { return a & b; })
      .Case("or", [](Type, U a, U b) { return a | b; })
      .Case("xor", [](Type, U a, U b) { return a ^ b; })
      .Cases({"exch", "cas"}, [](Type, U, U b) { return b; })
      .Case("min", [](Type t, U a, U b) { return t.isLess(t.extend(a), t.extend(b)) ? a : b; })
      .Case("max", [](Type t, U a, U b) { return t.isLess(t.extend(a), t.extend(b)) ? b : a; })
      .Case("inc", [](Type t, U a, U b) { return t.extend(a) >= t.extend(b) ? 0 : a + 1; })
      .Case("dec", [](Type t, U a, U b) { return t.extend(a) - 1 >= t.extend(b) ? b : a - 1; })
      .Default(nullptr);
}

/// `atom` and `red`.
static Action decodeAtomic(Decoder &decoder) {
  Ordering ordering = decoder.takeOrdering();
  decoder.skipCacheHints();
  decoder.accept("noftz");
  Vector vector(decoder);
  Type type = vector.type;
  if (vector.count > 1 || (type.bits == 16 && type.exponentBits == 8))
    decoder.requireCapability(90);
  StringRef operation =
      decoder.acceptOneOf({"add", "and", "or", "xor", "exch", "cas", "min", "max", "inc", "dec"});
  Combiner combine = findCombiner(operation, type);
  if (!combine)
    failInvalid("expected an operation that the type supports");
  Rows results = decoder.getMnemonic() == "atom" ? decoder.takeDestinations(vector.count) : Rows();
  Address address = decoder.takeAddress(decoder.takeSpace());
  Rows expected = operation == "cas" ? decoder.takeSources(type, vector.count) : Rows();
  Rows values = decoder.takeSources(type, vector.count);

  auto update = [=](uint64_t old, uint64_t value, Space space) {
    if (type == f32 && space == Space::Global)
      return type.flush(combine(type, type.flush(old), type.flush(value)));
    uint64_t low = combine(type, old, value);
    return type.count == 1 ? low : low | combine(type, old >> 16, value >> 16) << 16;
  };
  return addFences(ordering, [=](Warp &warp, Mask lanes) {
    bool changed = false;
    vector.forEach(warp, lanes, address, [&](unsigned lane, const Location &location) {
      std::array<uint8_t, 16> data;
      for (unsigned i = 0; i < vector.count; ++i) {
        uint64_t old = vector.read(location.data, i);
        bool applies = expected.empty() || !((old ^ warp[expected[i]][lane]) & type.getMask());
        vector.write(data.data(), i,
                     applies ? update(old, warp[values[i]][lane], location.space) : old);
      }
      if (!results.empty())
        warp.observe(location);
      for (auto [i, result] : llvm::enumerate(results))
        warp[result][lane] = vector.read(location.data, i);
      changed |= store(warp, warp.createAccess(Access::StrongWrite, lane), location, data.data(),
                       vector.getBytes());
    });
    if (!changed && !results.empty())
      warp.machine.poll();
  });
}

/// Prefetches and cache policies change no value.
static Action decodeHint(Decoder &decoder) {
  if (decoder.getMnemonic() == "prefetch") {
    decoder.acceptOneOf({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
    decoder.takeAddress(decoder.takeSpace());
  } else {
    decoder.expect("fractional");
    decoder.acceptOneOf(
        {"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
    decoder.acceptOneOf({"L2::evict_first", "L2::evict_unchanged"});
    decoder.takeType();
    decoder.takeDestination();
    if (decoder.getOperandCount())
      decoder.takeSource(f32);
  }
  return doNothing;
}

Action tegula::sim::decodeMemory(Decoder &decoder) {
  if (decoder.isOneOf({"ld", "ldu"}))
    return decodeLoad(decoder);
  if (decoder.getMnemonic() == "st")
    return decodeStore(decoder);
  if (decoder.isOneOf({"atom", "red"}))
    return decodeAtomic(decoder);
  if (decoder.isOneOf({"prefetch", "createpolicy"}))
    return decodeHint(decoder);
  return nullptr;
}

// `cp.async` and the bulk copies. A copy is checked when it is issued, as if it lasted until a wait
// observes it. Its bytes move when the scheduler or that wait completes it.
#include "../Decoder.h"
#include "../TensorMap.h"

using namespace tegula;
using namespace tegula::sim;

namespace {
/// Copies `copied` bytes, and fills the rest of `bytes` with zeros.
struct Piece {
  uint8_t *to;
  const uint8_t *from;
  uint32_t copied, bytes;
};

struct Transfer {
  std::vector<Piece> pieces;

  void operator()() const {
    for (const Piece &piece : pieces) {
      std::copy_n(piece.from, piece.copied, piece.to);
      std::fill(piece.to + piece.copied, piece.to + piece.bytes, 0);
    }
  }

  /// Checks both sides of a piece and adds it.
  void add(Warp &warp, const Access &write, const Location &to, const Access &read,
           const Location &from, uint32_t copied, uint32_t bytes) {
    warp.check(read, from, copied);
    warp.check(write, to, bytes);
    pieces.push_back({to.data, from.data, copied, bytes});
  }
};
} // namespace

static Action decodeGroups(Decoder &decoder, StringRef operation, bool isBulk) {
  auto queue = isBulk ? &Warp::bulkStores : &Warp::copies;
  if (operation == "commit_group")
    return [=](Warp &warp, Mask lanes) { (warp.*queue).commit(lanes); };
  bool commits = operation == "wait_all", awaitsWrites = isBulk && !decoder.accept("read");
  uint64_t newest = commits ? 0 : decoder.takeImmediate();
  return [=](Warp &warp, Mask lanes) {
    if (commits)
      (warp.*queue).commit(lanes);
    Time time = (warp.*queue).getWaitTarget(lanes, newest);
    warp.await(warp.*queue, time);
    if (awaitsWrites)
      warp.clock.see(warp.bulkWriter, time);
  };
}

//===----------------------------------------------------------------------===//
// cp.async
//===----------------------------------------------------------------------===//

static Action decodeThreadCopy(Decoder &decoder) {
  bool bypassesL1 = decoder.accept("cg");
  decoder.skipCacheHints();
  Address to = decoder.takeAddress(decoder.takeSpace()),
          from = decoder.takeAddress(decoder.takeSpace());
  uint64_t bytes = decoder.takeImmediate();
  if (to.space != Space::Shared || from.space != Space::Global ||
      (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8))))
    failInvalid("copies 16 bytes, or with .ca 4 or 8, from global to shared memory");
  Predicate ignored =
      decoder.isNextPredicate() ? decoder.takePredicate() : Predicate{decoder.getConstant(0)};
  Row size = decoder.getOperandCount() ? decoder.takeSource() : decoder.getConstant(bytes);
  return [=](Warp &warp, Mask lanes) {
    Transfer transfer;
    std::array<Location, warpSize> targets, sources;
    Mask readers = lanes & ~warp.test(ignored);
    for (unsigned lane : getLanes(lanes)) {
      uint32_t copied = readers >> lane & 1 ? warp[size][lane] : 0;
      if (copied > bytes)
        failInvalid("the source size " + Twine(copied) + " is more than the copy's");
      if (copied)
        sources[lane] = from.locate(warp, lane, copied, bytes);
      else
        readers &= ~(Mask(1) << lane);
      targets[lane] = to.locate(warp, lane, bytes, bytes);
      transfer.add(warp, warp.createAccess(Access::CopyWrite, lane, warp.copies), targets[lane],
                   warp.createAccess(Access::Read, lane, warp.copies), sources[lane], copied,
                   bytes);
    }
    warp.machine.countRequest(sources, readers, bytes);
    warp.machine.countRequest(targets, lanes, bytes);
    warp.copies.issue(std::move(transfer));
  };
}

static Action decodeCopyArrival(Decoder &decoder) {
  decoder.expect("arrive");
  decoder.takeType();
  bool increments = !decoder.accept("noinc");
  Address address = decoder.takeAddress(decoder.takeSpace());
  return [=](Warp &warp, Mask lanes) {
    SmallVector<MemoryBarrier *, warpSize> barriers;
    for (unsigned lane : getLanes(lanes)) {
      barriers.push_back(&warp.getMemoryBarrier(address.locate(warp, lane, 8, 8), lane));
      barriers.back()->pending += increments;
    }
    warp.copies.issue([barriers, agent = warp.copies.agent, time = warp.copies.issued] {
      for (MemoryBarrier *barrier : barriers) {
        barrier->arriving.see(agent, time);
        barrier->arrive(1);
      }
    });
  };
}

//===----------------------------------------------------------------------===//
// cp.async.bulk
//===----------------------------------------------------------------------===//

namespace {
/// The global side of a bulk copy: a box of a tensor, or a range of bytes.
struct BulkShape {
  Address address;
  Rows coordinates;
  Row size = 0;

  struct Chunks {
    std::vector<BoxChunk> chunks;
    unsigned swizzleBytes = 0;
  };
  Chunks resolve(Warp &warp, unsigned lane, bool isStore) const;
  unsigned getSharedAlignment() const { return coordinates.empty() ? 16 : 128; }
};
} // namespace

BulkShape::Chunks BulkShape::resolve(Warp &warp, unsigned lane, bool isStore) const {
  if (coordinates.empty()) {
    uint32_t bytes = warp[size][lane];
    if (bytes % 16)
      failInvalid("the size " + Twine(bytes) + " is not a multiple of 16");
    uint64_t start = address.locate(warp, lane, bytes, 16).address;
    Chunks result;
    for (uint32_t offset = 0; offset < bytes; offset += 16)
      result.chunks.push_back({start + offset, 16});
    return result;
  }
  Location location = address.locate(warp, lane, Parameter::tensorMapBytes, 64);
  auto isThis = [&](Extent parameter) {
    return parameter.offset == location.address && parameter.bytes == Parameter::tensorMapBytes;
  };
  if (location.space != Space::Parameter || llvm::none_of(warp.machine.entry.parameters, isThis))
    failInvalid("the tensor map is not one of the kernel's parameters");
  EncodedTensorMap map;
  std::memcpy(&map, location.data, sizeof(map));
  if (map.rank != coordinates.size())
    failInvalid("the tensor map has " + Twine(unsigned(map.rank)) + " axes");
  SmallVector<int64_t> corner;
  for (Row coordinate : coordinates) {
    corner.push_back(int32_t(warp[coordinate][lane]));
    if (isStore && corner.back() < 0)
      failInvalid("a tensor store cannot start at a negative coordinate");
  }
  return {map.listChunks(corner), map.swizzleBytes};
}

/// Pairs each chunk with its address in shared memory, which starts at `start`.
static Transfer planBulkCopy(Warp &warp, const BulkShape::Chunks &box, uint64_t start,
                             const Access &read, const Access &write, bool isStore) {
  Transfer transfer;
  for (auto [index, chunk] : llvm::enumerate(box.chunks)) {
    Location shared =
        warp.locate(Space::Cluster, swizzle(start + index * 16, box.swizzleBytes), 16, 16, 0);
    // The ISA does not say so, but an H100 stores all of the chunk in which a row of the tensor
    // ends.
    uint32_t bytes = isStore && chunk.bytes ? 16 : chunk.bytes;
    Location global = bytes ? warp.locate(Space::Global, chunk.global, bytes, 16, 0) : Location();
    if (isStore)
      transfer.add(warp, write, global, read, shared, bytes, bytes);
    else
      transfer.add(warp, write, shared, read, global, bytes, 16);
  }
  return transfer;
}

static void issueBulkLoad(Warp &warp, unsigned lane, const BulkShape::Chunks &box, uint64_t start,
                          uint64_t barrierAddress) {
  MemoryBarrier &barrier =
      warp.getMemoryBarrier(warp.locate(Space::Cluster, barrierAddress, 8, 8, lane), lane);
  Transfer transfer =
      planBulkCopy(warp, box, start, barrier.createAccess(Access::AsyncRead, warp, lane),
                   barrier.createAccess(Access::AsyncWrite, warp, lane), /*isStore=*/false);
  barrier.signalAfter(std::move(transfer), 16 * int64_t(box.chunks.size()), warp);
}

static void decodeGlobalSide(Decoder &decoder, BulkShape &shape, unsigned rank) {
  shape.address = decoder.takeAddress(rank ? Space::Generic : Space::Global, &shape.coordinates);
  if (shape.coordinates.size() != rank)
    failInvalid("expected " + Twine(rank) + " coordinates");
}

static Action decodeBulkLoad(Decoder &decoder, Space space, unsigned rank) {
  decoder.expect("mbarrier::complete_tx::bytes");
  Address to = decoder.takeAddress(space);
  BulkShape shape;
  decodeGlobalSide(decoder, shape, rank);
  if (!rank)
    shape.size = decoder.takeSource();
  Address barrier = decoder.takeAddress(space);
  std::optional<Row> receivers;
  if (decoder.accept("multicast::cluster"))
    receivers = decoder.takeSource();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      BulkShape::Chunks box = shape.resolve(warp, lane, /*isStore=*/false);
      Location start = to.locate(warp, lane, 0, shape.getSharedAlignment());
      if (!start.block || barrier.locate(warp, lane, 8, 8).block != start.block)
        failInvalid("the data and the mbarrier must be in the shared memory of one block");
      for (unsigned receiver :
           getLanes(receivers ? uint16_t(warp[*receivers][lane]) : 1 << start.block->rank))
        issueBulkLoad(warp, lane, box, getAddressInBlock(to.evaluate(warp, lane), receiver),
                      getAddressInBlock(barrier.evaluate(warp, lane), receiver));
    }
  };
}

static Action decodeBulkStore(Decoder &decoder, unsigned rank) {
  decoder.expect("bulk_group");
  BulkShape shape;
  decodeGlobalSide(decoder, shape, rank);
  Address from = decoder.takeAddress(Space::Shared);
  if (!rank)
    shape.size = decoder.takeSource();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      uint64_t start = getAddressInBlock(
          from.locate(warp, lane, 0, shape.getSharedAlignment()).address, warp.block.rank);
      Access read = warp.createAccess(Access::AsyncRead, lane, warp.bulkStores);
      Access write = warp.createAccess(Access::AsyncWrite, lane, warp.bulkStores);
      write.agent = warp.bulkWriter;
      warp.bulkStores.issue(planBulkCopy(warp, shape.resolve(warp, lane, /*isStore=*/true), start,
                                         read, write, /*isStore=*/true));
    }
  };
}

static Action decodeBulkCopy(Decoder &decoder) {
  decoder.skipCacheHints();
  unsigned rank = 0;
  if (decoder.accept("tensor")) {
    StringRef axes = decoder.acceptOneOf({"1d", "2d", "3d", "4d", "5d"});
    if (axes.empty())
      failInvalid("expected .1d to .5d");
    rank = axes[0] - '0';
    decoder.accept("tile");
  }
  if (decoder.accept("prefetch")) {
    decoder.expect("L2");
    decoder.expect("global");
    BulkShape shape;
    decodeGlobalSide(decoder, shape, rank);
    if (!rank)
      decoder.takeSource();
    return doNothing;
  }
  Space to = decoder.takeSpace(), from = decoder.takeSpace();
  if ((to == Space::Shared || to == Space::Cluster) && from == Space::Global)
    return decodeBulkLoad(decoder, to, rank);
  if (to == Space::Global && from == Space::Shared)
    return decodeBulkStore(decoder, rank);
  failInvalid("expected a copy between global and shared memory");
}

Action tegula::sim::decodeAsyncCopy(Decoder &decoder) {
  if (decoder.getMnemonic() != "cp")
    return nullptr;
  decoder.expect("async");
  bool isBulk = decoder.accept("bulk");
  decoder.requireCapability(isBulk ? 90 : 80);
  StringRef operation = decoder.acceptOneOf({"commit_group", "wait_group", "wait_all"});
  if (!operation.empty())
    return decodeGroups(decoder, operation, isBulk);
  if (isBulk)
    return decodeBulkCopy(decoder);
  return decoder.accept("mbarrier") ? decodeCopyArrival(decoder) : decodeThreadCopy(decoder);
}

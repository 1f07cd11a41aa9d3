// Ops that move elements without changing them.
#include "Emitter.h"
#include "tegula/Analysis/Scratch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

void Emitter::emit(tile::IotaOp op) {
  Layout layout = getLayout(op.getType());
  Reg first = getThreadIndex(layout, 0);
  bind(op, llvm::map_to_vector<4>(layout.getRegisterCoordinates(), [&](uint32_t coordinate) {
         return createAdd(first, getInt32(coordinate));
       }));
}

// Layout assignment has put each operand's elements in the threads that need them.
void Emitter::emitView(Operation *op) {
  Tile result = createPoisonTile(op->getResult(0).getType());
  auto view = [&](OpOperand &operand, uint32_t start) {
    Tile source = getTile(operand.get());
    LinearMap map = getViewMap(operand);
    if (source.layout != result.layout.mapTo(source.layout.shape, map))
      fail(op, "needs an operand whose layout matches its result's");
    return llvm::map_to_vector<4>(result.layout.getRegisterCoordinates(), [&](uint32_t coordinate) {
      return source[map(coordinate) | start];
    });
  };
  auto slice = dyn_cast<tile::SliceOp>(op);
  result.registers = view(
      op->getOpOperand(0),
      slice ? getPaddedShape(slice.getSource()).getCoordinate(slice.getAxis(), slice.getStart())
            : 0);
  if (auto concat = dyn_cast<tile::ConcatOp>(op)) {
    uint32_t half = std::bit_floor(result.layout.shape.getMask(concat.getAxis()));
    Reg isInSecond =
        hasAnyBit(thread, result.layout.threads.invert(result.layout.shape.getBitCount())(half));
    for (auto [coordinate, first, second] :
         llvm::zip(result.layout.getRegisterCoordinates(), result.registers,
                   view(op->getOpOperand(1), 0)))
      first = coordinate & half ? second : createSelect(isInSecond, second, first);
  }
  bind(op->getResult(0), result.registers);
}

static void convertInWarp(Emitter &e, const Tile &from, Tile &to, const Conversion &plan) {
  // Lanes along which the source is replicated read from themselves.
  LinearMap lanes =
      to.layout.threads.then(from.layout.threads.invert(from.layout.shape.getBitCount()));
  LinearMap fromRegisters = from.layout.threads.invert(from.layout.shape.getBitCount());
  uint32_t localLaneBits = (warpSize - 1) & ~fromRegisters.getSupport();
  Reg lane = e.applyMap(lanes, e.thread);
  lane = e.CreateOr(lane, e.CreateAnd(e.thread, localLaneBits));
  // The source's register bits that, in the result, the thread decides.
  uint32_t chosen = from.layout.getRegisterMask() & to.layout.threads.getSupport();
  Reg choice = e.CreateAnd(e.applyMap(to.layout.threads, e.thread), chosen);

  LinearMap packedElements{splitBits(plan.packedBits)};
  for (uint32_t coordinate : listSubsets(to.layout.getRegisterMask() & ~plan.packedBits)) {
    Regs result;
    for (uint32_t candidate : listSubsets(chosen)) {
      Regs words = e.pack(from.gather(coordinate | candidate, packedElements));
      Reg isChosen = e.CreateICmpEQ(choice, e.getInt32(candidate));
      for (auto [index, word] : llvm::enumerate(words)) {
        if (plan.kind == Conversion::Shuffle)
          word = e.shuffle(word, e.CreateOr(lane, fromRegisters(coordinate)), /*isButterfly=*/false,
                           e.memberMask);
        if (candidate)
          word = e.createSelect(isChosen, word, result[index]);
      }
      result = words;
    }
    to.scatter(coordinate, packedElements,
               e.unpack(result, from.registers[0]->getType(), 1u << packedElements.bases.size()));
  }
}

void Emitter::emit(ConvertLayoutOp op) {
  Tile from = getTile(op.getSource()), to = createPoisonTile(op.getType());
  Conversion plan = planConversion(op);
  if (plan.kind != Conversion::Shared) {
    convertInWarp(*this, from, to, plan);
    return bind(op, to.registers);
  }
  SharedTile sharedTile{getSharedAddress(op), plan.offsets};
  uint32_t broadcastBits = from.layout.threads.getBroadcastBits();
  if (plan.warpBytes) {
    Reg warp = CreateLShr(CreateAnd(thread, numThreads - 1), laneBits);
    sharedTile.base = CreateAdd(sharedTile.base, CreateMul(warp, getInt32(plan.warpBytes)));
    broadcastBits &= warpSize - 1;
  }
  auto wait = [&] { plan.warpBytes ? syncWarp(memberMask) : synchronize(); };
  for (uint32_t round : listSubsets(plan.roundBits)) {
    if (!from.layout.shape.contains(round))
      continue;
    if (round || plan.warpBytes)
      wait();
    writeShared(from, sharedTile, hasNoBit(thread, broadcastBits), plan.roundBits, round);
    wait();
    readShared(to, sharedTile, plan.roundBits, round);
  }
  bind(op, to.registers);
}

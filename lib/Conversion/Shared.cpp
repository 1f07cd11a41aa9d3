// Traffic between registers and shared memory.
#include "Emitter.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

// An offset is the XOR of a part for the thread and a part for the register. Where the two cannot
// share bits that is a sum, and the register's part is an immediate.
llvm::unique_function<Address(uint32_t)>
Emitter::createAddressGenerator(const SharedTile &sharedTile, const LinearMap &threads) {
  LinearMap map = threads.then(sharedTile.offsets);
  Reg varying = sharedTile.xorOffset ? CreateXor(applyMap(map, thread), sharedTile.xorOffset)
                                     : applyMap(map, thread);
  return [this, sharedTile, varying, commonBits = map.getSupport() | sharedTile.xorOffsetBits,
          bases = DenseMap<uint32_t, Reg>()](uint32_t first) mutable {
    uint32_t offset = sharedTile.offsets(first);
    Reg &base = bases[offset & commonBits];
    if (!base)
      base = createAdd(sharedTile.base,
                       offset & commonBits ? CreateXor(varying, offset & commonBits) : varying);
    return Address{base, offset & ~commonBits};
  };
}

static unsigned getRegisterBytes(const Tile &tile) {
  return llvm::divideCeil(tile.registers[0]->getType()->getPrimitiveSizeInBits(), 8);
}

void Emitter::writeShared(const Tile &tile, const SharedTile &sharedTile, Reg predicate,
                          uint32_t roundBits, uint32_t round) {
  SharedAccess access = planSharedAccess(tile.layout, sharedTile.offsets, getRegisterBytes(tile),
                                         target.hasStoreMatrix, roundBits);
  auto address = createAddressGenerator(sharedTile, access.addresses);
  for (uint32_t first :
       listSubsets(tile.layout.getRegisterMask() & ~access.elements.getSupport() & ~roundBits)) {
    Regs words = pack(tile.gather(first | round, access.elements));
    if (access.kind == SharedAccess::Vector)
      store(".shared", address(first), words, predicate);
    else
      storeMatrices(address(first), words, access.kind == SharedAccess::TransposedMatrix,
                    predicate);
  }
}

Regs Emitter::loadShared(Address address, llvm::Type *element, unsigned count) {
  return unpack(
      load(".shared", address, pack(Regs(count, llvm::Constant::getNullValue(element))), nullptr),
      element, count);
}

void Emitter::readShared(Tile &tile, const SharedTile &sharedTile, uint32_t roundBits,
                         uint32_t round) {
  SharedAccess access =
      planSharedAccess(tile.layout, sharedTile.offsets, getRegisterBytes(tile), true, roundBits);
  auto address = createAddressGenerator(sharedTile, access.addresses);
  llvm::Type *element = tile.registers[0]->getType();
  unsigned count = 1u << access.elements.bases.size();
  for (uint32_t first :
       listSubsets(tile.layout.getRegisterMask() & ~access.elements.getSupport() & ~roundBits)) {
    Regs elements(count, llvm::Constant::getNullValue(element));
    if (tile.layout.shape.contains(first | round) && access.kind == SharedAccess::Vector)
      elements = loadShared(address(first), element, count);
    else if (tile.layout.shape.contains(first | round))
      elements = unpack(loadMatrices(address(first), count * getRegisterBytes(tile) / 4,
                                     access.kind == SharedAccess::TransposedMatrix),
                        element, count);
    tile.scatter(first | round, access.elements, elements);
  }
}

bool emit::feedsWgmma(Value buffer) {
  return llvm::any_of(buffer.getUsers(), [](Operation *user) {
    return isWgmma(user) || (isa<MemDescTransOp>(user) && feedsWgmma(user->getResult(0)));
  });
}

void Emitter::writeBuffer(Value source, MemDescType type, Reg buffer) {
  Tile tile = getTile(source);
  if (tile.layout.shape.isPadded())
    for (auto [coordinate, value] : llvm::zip(tile.layout.getRegisterCoordinates(), tile.registers))
      value = createSelect(isInBounds(tile.layout, coordinate), value,
                           llvm::Constant::getNullValue(value->getType()));
  writeShared(tile, {buffer, type.getOffsets()}, isOwner(tile.layout));
}

void Emitter::emit(LocalAllocOp op) {
  Reg buffer = getSharedAddress(op);
  writeBuffer(op.getSource(), op.getType(), buffer);
  if (feedsWgmma(op))
    fenceAsyncProxy();
  bind(op, {buffer});
}

void Emitter::emit(LocalLoadOp op) {
  Tile tile = createPoisonTile(op.getType());
  MemDescType type = op.getSource().getType();
  PaddedShape bufferShape = type.getPaddedShape();
  SharedTile sharedTile{getScalar(op.getSource()),
                        tile.layout.shape.mapTo(bufferShape).then(type.getOffsets())};
  if (op.getStart()) {
    LinearMap starts =
        LinearMap{splitBits(bufferShape.getMask(op.getAxis()))}.then(type.getOffsets());
    sharedTile.xorOffset = applyMap(starts, getScalar(op.getStart()));
    sharedTile.xorOffsetBits = starts.getSupport();
    if (auto *constant = dyn_cast<llvm::ConstantInt>(sharedTile.xorOffset)) {
      // The part of a constant that shares no bits with the other offsets is a plain addend.
      uint32_t xorOffset = constant->getZExtValue();
      sharedTile.xorOffsetBits = xorOffset & sharedTile.offsets.getSupport();
      sharedTile.xorOffset = getInt32(sharedTile.xorOffsetBits);
      sharedTile.base = createAdd(sharedTile.base, getInt32(xorOffset & ~sharedTile.xorOffsetBits));
    }
  }
  readShared(tile, sharedTile);
  bind(op, tile.registers);
}

void Emitter::emit(LocalGatherOp op) {
  LinearMap offsets = op.getSource().getType().getOffsets();
  bind(op, llvm::map_to_vector<4>(values.lookup(op.getCoordinates()), [&](Reg coordinate) {
         return loadShared({CreateAdd(getScalar(op.getSource()), applyMap(offsets, coordinate))},
                           convertType(op.getType()))[0];
       }));
}

void Emitter::emit(tile::HistogramOp op) {
  Tile source = getTile(op.getSource()), counts = createPoisonTile(op.getType());
  SharedTile sharedTile{getSharedAddress(op), getSwizzledLayout(counts.layout.shape, 4, 0, 0)};
  llvm::fill(counts.registers, getInt32(0));
  writeShared(counts, sharedTile, isOwner(counts.layout));
  synchronize();
  Tile mask = op.getMask() ? getTile(op.getMask()) : Tile();
  for (uint32_t coordinate : source.layout.getRegisterCoordinates()) {
    Reg counted = isOwner(source.layout);
    counted = createAnd(counted, isInBounds(source.layout, coordinate));
    counted = createAnd(counted, CreateICmpULT(source[coordinate], getInt32(getShape(op)[0])));
    Address bin{CreateAdd(sharedTile.base, CreateShl(source[coordinate], 2))};
    reduce(".shared.add.u32", bin, getInt32(1),
           createAnd(counted, op.getMask() ? mask[coordinate] : nullptr));
  }
  synchronize();
  readShared(counts, sharedTile);
  bind(op, counts.registers);
}

// Types, tiles, and a thread's indices in a layout.
#include "Emitter.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

Regs Tile::gather(uint32_t first, const LinearMap &steps) const {
  Regs result;
  for (uint32_t index : llvm::seq(1u << steps.bases.size()))
    result.push_back((*this)[first | steps(index)]);
  return result;
}

void Tile::scatter(uint32_t first, const LinearMap &steps, ArrayRef<Reg> values) {
  for (auto [index, value] : llvm::enumerate(values))
    (*this)[first | steps(index)] = value;
}

/// FP8 values are bytes, and pointers are integers.
llvm::Type *Emitter::convertType(Type type) {
  if (isa<MemDescType>(type))
    return getInt32Ty();
  Type element = getElementTypeOrSelf(type);
  return element.isF16()    ? getHalfTy()
         : element.isBF16() ? getBFloatTy()
         : element.isF32()  ? getFloatTy()
         : element.isF64()  ? getDoubleTy()
                            : getIntNTy(tile::getBitWidth(element));
}

Layout Emitter::getLayoutOf(Type type) const {
  return isa<RankedTensorType>(type)
             ? getLayout(type)
             : Layout{PaddedShape(), {Bits(std::countr_zero(numThreads), 0)}};
}

Tile Emitter::createPoisonTile(Type type) {
  Layout layout = getLayoutOf(type);
  return {layout, Regs(layout.getNumRegisters(), llvm::PoisonValue::get(convertType(type)))};
}

Reg Emitter::applyMap(const LinearMap &map, Reg input) {
  // One mask and one shift serve all the bits that move by the same distance.
  std::map<int, uint32_t> masks;
  for (auto [from, basis] : llvm::enumerate(map.bases))
    for (uint32_t to : splitBits(basis))
      masks[std::countr_zero(to) - static_cast<int>(from)] |= 1u << from;
  Reg result = nullptr;
  for (auto [distance, mask] : masks) {
    Reg part = CreateAnd(input, mask);
    if (distance)
      part = distance > 0 ? CreateShl(part, distance) : CreateLShr(part, -distance);
    result = result ? CreateXor(result, part) : part;
  }
  return result ? result : getInt32(0);
}

Reg Emitter::getThreadIndex(const Layout &layout, unsigned axis) {
  LinearMap indices = layout.threads;
  for (uint32_t &basis : indices.bases)
    basis = layout.shape.getIndex(basis, axis);
  return applyMap(indices, thread);
}

Reg Emitter::isInBounds(const Layout &layout, uint32_t coordinate, std::optional<unsigned> axis) {
  const PaddedShape &shape = layout.shape;
  Reg inBounds = getTrue();
  for (unsigned each : llvm::seq(shape.getRank())) {
    int64_t remainingSize = shape.getTrueShape()[each] - shape.getIndex(coordinate, each);
    if (axis.value_or(each) != each ||
        shape.getIndex(layout.threads.getSupport(), each) < remainingSize)
      continue;
    inBounds = createAnd(inBounds, remainingSize <= 0 ? getFalse()
                                                      : CreateICmpULT(getThreadIndex(layout, each),
                                                                      getInt32(remainingSize)));
  }
  return inBounds;
}

void Emitter::synchronize() {
  if (numThreads <= warpSize)
    syncWarp(memberMask);
  else
    createBarrier(getInt32(barrierId), numThreads);
}

Reg Emitter::getSharedAddress(Operation *owner) {
  IntegerAttr offset = attribute::sharedOffset.get(owner);
  if (!offset)
    fail(owner, "has no offset in shared memory");
  return createAdd(sharedBase, getInt32(offset ? offset.getInt() : 0));
}

Reg Emitter::callExternal(StringRef name, llvm::Type *result, ArrayRef<Reg> arguments) {
  auto types = llvm::map_to_vector(arguments, [](Reg argument) { return argument->getType(); });
  return CreateCall(module.getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)),
                    arguments);
}

void Emitter::fail(Operation *op, const Twine &message) {
  if (!std::exchange(hasFailed, true))
    op->emitOpError(message);
}

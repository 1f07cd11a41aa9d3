// Accesses to global memory with ld, st, atom and cp.async.
#include "Emitter.h"
#include "tegula/Analysis/AliasAnalysis.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

/// A constant that `bound` does not exceed.
static std::optional<int64_t> getUpperLimit(Value bound) {
  auto minimum = bound.getDefiningOp<arith::MinSIOp>();
  return getConstantIntValue(minimum ? minimum.getRhs() : bound);
}

namespace {
/// A structured access as one thread's vectors: their addresses, and when each is accessed.
class VectorAccess {
public:
  VectorAccess(Emitter &e, Operation *op, Layout tileLayout)
      : access(op), layout(std::move(tileLayout)), e(e), pointers(e.getTile(access.pointer)) {
    if (access.mask)
      masks = e.getTile(access.mask);
    if (layout.shape.getRank())
      vectorSize = layout.getContiguity(access.axis, access.vectorSize);
    for (unsigned step = 1; step < vectorSize; step *= 2)
      elements.bases.push_back(layout.shape.getCoordinate(access.axis, step));
    threadOffset = e.getInt64(0);
    for (auto [axis, stride] : llvm::enumerate(access.strides)) {
      threadIndices.push_back(e.getThreadIndex(layout, axis));
      strides.push_back(e.CreateMul(e.getScalar(stride), e.getInt64(access.getElementBytes())));
      if (!isZeroInteger(stride))
        threadOffset =
            e.createAdd(threadOffset, e.CreateMul(e.CreateZExt(threadIndices[axis], e.getInt64Ty()),
                                                  strides[axis]));
    }
  }

  /// The first coordinate of each vector.
  SmallVector<uint32_t> listVectors() const {
    return listSubsets(layout.getRegisterMask() & ~elements.getSupport());
  }
  bool isPartial() const { return access.hasPartialTail && vectorSize > 1; }

  Address getAddress(uint32_t coordinate) {
    Reg pointer = pointers[layout.shape.mapTo(pointers.layout.shape)(coordinate)];
    int64_t offset = 0;
    for (auto [axis, stride] : llvm::enumerate(strides))
      if (auto *constant = dyn_cast<llvm::ConstantInt>(stride)) {
        offset += constant->getSExtValue() * layout.shape.getIndex(coordinate, axis);
        coordinate &= ~layout.shape.getMask(axis);
      }
    Reg &base = bases[{pointer, coordinate}];
    if (!base) {
      base = e.createAdd(pointer, threadOffset);
      for (auto [axis, stride] : llvm::enumerate(strides))
        if (uint32_t steps = layout.shape.getIndex(coordinate, axis))
          base = e.CreateAdd(base, e.CreateMul(stride, e.getInt64(steps)));
    }
    return {base, offset};
  }

  /// How many indices along the access's axis, from the vector's first, are below the upper
  /// bound.
  Reg countInBounds(uint32_t coordinate) {
    return e.CreateSub(getRelativeBound(access.upper, access.axis),
                       e.getInt32(layout.shape.getIndex(coordinate, access.axis)));
  }

  /// Whether the vector is accessed, at least in its first `length` elements. With a length of 0,
  /// the bounds along the access's axis do not count.
  Reg isAccessed(uint32_t coordinate, unsigned length) {
    Reg accessed =
        access.mask ? masks[layout.shape.mapTo(masks.layout.shape)(coordinate)] : e.getTrue();
    for (unsigned axis : llvm::seq(layout.shape.getRank())) {
      if (axis == access.axis && length == 0)
        continue;
      int64_t first = layout.shape.getIndex(coordinate, axis),
              last = first + (axis == access.axis ? length - 1 : 0);
      int64_t maxIndex = last + layout.shape.getIndex(layout.threads.getSupport(), axis);
      std::optional<int64_t> upper = getConstantIntValue(access.upper[axis]);
      if (last >= std::min(getUpperLimit(access.upper[axis]).value_or(INT64_MAX),
                           layout.shape.getTrueShape()[axis]))
        return e.getFalse();
      if (maxIndex >= upper.value_or(0))
        accessed = e.createAnd(
            accessed, e.CreateICmpSLT(e.getInt32(last), getRelativeBound(access.upper, axis)));
      if (access.hasLower(axis))
        accessed = e.createAnd(
            accessed, e.CreateICmpSGE(e.getInt32(first), getRelativeBound(access.lower, axis)));
    }
    return accessed;
  }
  Reg isFullyAccessed(uint32_t coordinate) {
    return isAccessed(coordinate, isPartial() ? vectorSize : 1);
  }

  /// The bounds that may fall inside a vector, which makes it partial.
  Regs getSplittingBounds() {
    Regs bounds;
    if (access.hasPartialHead && vectorSize > 1)
      bounds.push_back(e.getScalar(access.lower[access.axis]));
    if (isPartial())
      bounds.push_back(e.getScalar(access.upper[access.axis]));
    return bounds;
  }
  /// Whether `bound` falls inside any vector of this thread, and inside the one at `coordinate`.
  Reg splitsAnyVector(Reg bound) {
    uint32_t ownBits = layout.shape.getIndex(layout.threads.getSupport(), access.axis);
    Reg isOwn = e.hasNoBit(e.CreateXor(bound, threadIndices[access.axis]),
                           ownBits | -layout.shape.getDimSize(access.axis));
    return e.createAnd(e.hasAnyBit(bound, vectorSize - 1), isOwn);
  }
  Reg splitsVector(Reg bound, uint32_t coordinate) {
    Reg whole = e.CreateAnd(e.CreateSub(bound, threadIndices[access.axis]), -vectorSize);
    return e.CreateICmpEQ(whole, e.getInt32(layout.shape.getIndex(coordinate, access.axis)));
  }
  /// A thread has at most one partial vector per bound on each of these lines along the axis.
  SmallVector<uint32_t> listLines() const {
    return listSubsets(layout.getRegisterMask() & ~layout.shape.getMask(access.axis));
  }
  SmallVector<uint32_t> listVectorsOn(uint32_t line) const {
    return llvm::map_to_vector(listSubsets(layout.getRegisterMask() &
                                           layout.shape.getMask(access.axis) &
                                           ~elements.getSupport()),
                               [&](uint32_t coordinate) { return coordinate | line; });
  }
  /// Calls `visit` for each element of a line's partial vector, with its address and its predicate.
  void forEachPartialElement(Reg bound, uint32_t line,
                             function_ref<void(unsigned, Address, Reg)> visit) {
    Reg base = nullptr, accessed = e.getFalse();
    for (uint32_t coordinate : listVectorsOn(line)) {
      Address own = VectorAccess(*this).getAddress(coordinate);
      Reg start = e.createAdd(own.base, e.getInt64(own.offset));
      base = base ? e.createSelect(splitsVector(bound, coordinate), start, base) : start;
      accessed = e.createOr(
          accessed, e.createAnd(splitsVector(bound, coordinate), isAccessed(coordinate, 0)));
    }
    bool isLower = bound == e.getScalar(access.lower[access.axis]);
    for (unsigned index : llvm::seq<unsigned>(isLower, vectorSize - !isLower)) {
      Reg elementIndex = e.CreateOr(e.CreateAnd(bound, -vectorSize), index);
      Reg isInBounds = e.CreateICmpSLT(elementIndex, e.getScalar(access.upper[access.axis]));
      if (access.hasLower(access.axis))
        isInBounds = e.createAnd(
            isInBounds, e.CreateICmpSGE(elementIndex, e.getScalar(access.lower[access.axis])));
      visit(index, {base, int64_t(index) * access.getElementBytes()},
            e.createAnd(accessed, isInBounds));
    }
  }

  Access access;
  Layout layout;
  unsigned vectorSize = 1;
  LinearMap elements;

private:
  /// A bound, relative to the thread's first index.
  Reg getRelativeBound(ArrayRef<Value> bounds, unsigned axis) {
    return e.CreateSub(e.getScalar(bounds[axis]), threadIndices[axis]);
  }

  Emitter &e;
  Tile pointers, masks;
  Regs threadIndices, strides;
  Reg threadOffset;
  DenseMap<std::pair<Reg, uint32_t>, Reg> bases;
};
} // namespace

static std::string getQualifiers(const Access &access) {
  if (access.isVolatile())
    return ".volatile.global";
  if (tile::Cache cache = access.options.cache; cache != tile::Cache::None)
    return (".global." + tile::stringifyCache(cache)).str();
  tile::Eviction eviction = access.options.eviction;
  return eviction == tile::Eviction::Normal
             ? ".global"
             : (".global.L1::evict_" + tile::stringifyEviction(eviction)).str();
}

void Emitter::emit(LoadOp op) {
  Tile tile = createPoisonTile(op.getType());
  llvm::Type *element = convertType(op.getType());
  VectorAccess vectors(*this, op, tile.layout);
  std::string qualifiers = getQualifiers(vectors.access);
  Tile fill = {tile.layout,
               op.getFill() ? values.lookup(op.getFill())
                            : Regs(tile.registers.size(), llvm::Constant::getNullValue(element))};

  // A partial vector is loaded element by element, before the others. It is then the `fill` of its
  // own vector load, which is masked out.
  DenseMap<uint32_t, Regs> fills;
  for (uint32_t first : vectors.listVectors())
    fills[first] = pack(fill.gather(first, vectors.elements));
  for (Reg bound : vectors.getSplittingBounds()) {
    auto getPartialFill = [&](uint32_t line) {
      Regs elements = fill.gather(line, vectors.elements);
      for (uint32_t coordinate : vectors.listVectorsOn(line))
        for (auto [chosen, own] : llvm::zip(elements, fill.gather(coordinate, vectors.elements)))
          chosen = chosen == own
                       ? own
                       : createSelect(vectors.splitsVector(bound, coordinate), own, chosen);
      return elements;
    };
    Regs unsplit;
    for (uint32_t line : vectors.listLines())
      unsplit.append(pack(getPartialFill(line)));
    Regs partial = emitIf(
        vectors.splitsAnyVector(bound),
        [&] {
          Regs words;
          for (uint32_t line : vectors.listLines()) {
            Regs elements = getPartialFill(line);
            vectors.forEachPartialElement(
                bound, line, [&](unsigned index, Address address, Reg predicate) {
                  elements[index] = unpack(
                      load(qualifiers, address, pack(elements[index]), predicate), element, 1)[0];
                });
            words.append(pack(elements));
          }
          return words;
        },
        unsplit);
    for (auto [index, line] : llvm::enumerate(vectors.listLines()))
      for (uint32_t coordinate : vectors.listVectorsOn(line))
        for (auto [wordIndex, word] : llvm::enumerate(fills[coordinate]))
          word = createSelect(vectors.splitsVector(bound, coordinate),
                              partial[index * fills[coordinate].size() + wordIndex], word);
  }
  Reg isLoader = op.getBroadcast() ? isOwner(tile.layout) : getTrue();
  for (uint32_t first : vectors.listVectors()) {
    Reg predicate = createAnd(isLoader, vectors.isFullyAccessed(first));
    Regs words = predicate == getFalse()
                     ? fills[first]
                     : load(qualifiers, vectors.getAddress(first), fills[first], predicate);
    tile.scatter(first, vectors.elements, unpack(words, element, vectors.vectorSize));
  }
  // A volatile scalar is a flag that the program polls, so it acquires what its writer released.
  if (vectors.access.isVolatile() && !isTile(op) && !op->use_empty())
    emitIf(isLoader, [&] { return fence("gpu"), Regs(); });
  broadcastFromOwners(op, tile);
  bind(op, tile.registers);
}

void Emitter::broadcastFromOwners(Operation *op, Tile &tile) {
  if (!attribute::sharedOffset.get(op))
    return;
  LinearMap offsets{splitBits(tile.layout.shape.getMask() * getElementBytes(op->getResult(0)))};
  SharedTile scratch{getSharedAddress(op), offsets};
  writeShared(tile, scratch, isOwner(tile.layout));
  synchronize();
  readShared(tile, scratch);
}

void Emitter::emit(StoreOp op) {
  std::optional<WarpStore> store = getWarpStore(op);
  store ? storeByTma(op, *store) : storeByThreads(op);
}

void Emitter::storeByThreads(StoreOp op) {
  Tile tile = getTile(op.getValue());
  VectorAccess vectors(*this, op, tile.layout);
  std::string qualifiers = getQualifiers(vectors.access);
  Reg owner = isOwner(tile.layout);
  DenseMap<uint32_t, Regs> words;
  for (uint32_t first : vectors.listVectors()) {
    words[first] = pack(tile.gather(first, vectors.elements));
    if (Reg predicate = createAnd(owner, vectors.isFullyAccessed(first)); predicate != getFalse())
      store(qualifiers, vectors.getAddress(first), words[first], predicate);
  }
  for (Reg bound : vectors.getSplittingBounds())
    emitIf(vectors.splitsAnyVector(bound), [&] {
      for (uint32_t line : vectors.listLines()) {
        Regs partial = words[line];
        for (uint32_t coordinate : vectors.listVectorsOn(line))
          for (auto [chosen, own] : llvm::zip(partial, words[coordinate]))
            chosen = createSelect(vectors.splitsVector(bound, coordinate), own, chosen);
        Regs elements = unpack(partial, tile.registers[0]->getType(), vectors.vectorSize);
        vectors.forEachPartialElement(
            bound, line, [&](unsigned index, Address address, Reg predicate) {
              Regs word = pack(elements[index]);
              store(qualifiers, address, word, createAnd(owner, predicate));
            });
      }
      return Regs();
    });
}

void Emitter::copyByThreads(AsyncCopyOp op, Reg buffer) {
  MemDescType type = op.getChannel().getType().getBuffer();
  LayoutAttr threads = op.getCoalescedAttr();
  if (!threads)
    return fail(op, "has not been coalesced");
  VectorAccess vectors(*this, op, {type.getPaddedShape(), {Bits(threads.getThreads())}});
  auto shared = createAddressGenerator({buffer, type.getOffsets()}, vectors.layout.threads);
  unsigned elementBytes = vectors.access.getElementBytes(),
           bytes = vectors.vectorSize * elementBytes;
  for (uint32_t first : vectors.listVectors()) {
    Reg size = vectors.isAccessed(first, 1);
    if (vectors.isPartial()) {
      Reg count = CreateBinaryIntrinsic(llvm::Intrinsic::smin, vectors.countInBounds(first),
                                        getInt32(vectors.vectorSize));
      size = createSelect(size, CreateMul(count, getInt32(elementBytes)), getInt32(0));
    } else if (size == getFalse()) {
      size = getInt32(0);
    }
    copyAsync(shared(first), vectors.getAddress(first), bytes, size, isOwner(vectors.layout));
  }
}

static std::string getOperation(AtomicOp op, unsigned vectorSize) {
  using tile::AtomicKind;
  Type element = getElementType(op);
  AtomicKind kind = op.getKind();
  std::string bits = llvm::utostr(tile::getBitWidth(element));
  if (kind == AtomicKind::Load || kind == AtomicKind::Store)
    return "";
  if (kind == AtomicKind::Xchg)
    return (op.getExpected() ? ".cas.b" : ".exch.b") + bits;
  if (isa<FloatType>(element)) {
    bool isNarrow = bits == "16";
    unsigned words = isNarrow ? vectorSize / 2 : vectorSize;
    return (isNarrow ? ".add.noftz" : ".add") + (words > 1 ? ".v" + llvm::utostr(words) : "") +
           (element.isBF16() ? ".bf" : ".f") + bits + (isNarrow && vectorSize > 1 ? "x2" : "");
  }
  // In the order of AtomicKind.
  const char *names[] = {".add.u", ".max.s", ".min.s", ".max.u",
                         ".min.u", ".and.b", ".or.b",  ".xor.b"};
  return names[static_cast<int>(kind)] + bits;
}

// One fence on either side of all of a thread's relaxed atomics orders them as a whole.
void Emitter::emit(AtomicOp op) {
  Tile tile = getTile(op.getValue()), old = createPoisonTile(op.getType());
  VectorAccess vectors(*this, op, tile.layout);
  llvm::Type *element = convertType(op.getType());
  StringRef scope = tile::stringifyScope(op.getScope());
  tile::AtomicKind kind = op.getKind();
  bool isSum = kind == tile::AtomicKind::Add;
  bool isWide = isReduction(op) && isSum && target.hasVectorAtomics && !vectors.isPartial() &&
                (element->is16bitFPTy() || element->isFloatTy());
  LinearMap atomicElements = isWide ? vectors.elements : LinearMap();
  std::string operation =
      (".relaxed." + scope + ".global" + getOperation(op, isWide ? vectors.vectorSize : 1)).str();
  Reg owner = createAnd(isOwner(tile.layout), activePredicate);

  if (isRelease(op))
    emitIf(owner, [&] { return fence(scope), Regs(); });
  for (uint32_t coordinate :
       listSubsets(tile.layout.getRegisterMask() & ~atomicElements.getSupport())) {
    Reg predicate = createAnd(owner, vectors.isAccessed(coordinate, 1));
    uint32_t first = coordinate & ~vectors.elements.getSupport();
    Address address = vectors.getAddress(first);
    if (coordinate != first)
      address.offset +=
          int64_t(tile.layout.shape.getIndex(coordinate ^ first, vectors.access.axis)) *
          vectors.access.getElementBytes();
    auto getBits = [&](Reg value) {
      return CreateBitCast(value, getIntNTy(element->getPrimitiveSizeInBits()));
    };
    Regs words =
        isWide ? pack(tile.gather(coordinate, atomicElements)) : Regs{getBits(tile[coordinate])};
    Reg expected = op.getExpected() ? getBits(getTile(op.getExpected())[coordinate]) : nullptr;
    // `red` is no read in the memory model, so a fence after it would not acquire.
    if (kind == tile::AtomicKind::Load) {
      old[coordinate] = load(operation, address, words, predicate)[0];
    } else if (kind == tile::AtomicKind::Store) {
      store(operation, address, words, predicate);
      old[coordinate] = llvm::Constant::getNullValue(element);
    } else if (isSum && element->isBFloatTy() && !target.hasBFloat16Ops) {
      old[coordinate] = atomicAddBFloat16(scope, address, words[0], predicate);
    } else if (isReduction(op) && !isAcquire(op)) {
      reduce(operation, address, words, predicate);
    } else {
      old[coordinate] = atomic(operation, address, expected, words, predicate)[0];
    }
  }
  if (isAcquire(op))
    emitIf(owner, [&] { return fence(scope), Regs(); });
  if (op->use_empty())
    return;
  for (Reg &bits : old.registers)
    bits = CreateBitCast(bits, element);
  broadcastFromOwners(op, old);
  bind(op, old.registers);
}

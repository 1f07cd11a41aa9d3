// MMAs. Analysis/Mma.cpp draws the layouts that these instructions rely on.
#include "tegula/Analysis/Mma.h"
#include "Emitter.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

static StringRef getTypeName(Value operand) {
  Type type = getElementType(operand);
  return type.isF16()                  ? "f16"
         : type.isBF16()               ? "bf16"
         : type.isF32()                ? "tf32"
         : isa<Float8E4M3FNType>(type) ? "e4m3"
         : isa<Float8E5M2Type>(type)   ? "e5m2"
                                       : "s8";
}

namespace {
/// One operand of an MMA, addressed by a coordinate of the accumulator and an index along K.
struct Operand {
  Operand(Emitter &e, MmaOp op, bool isLeft)
      : e(e), value(isLeft ? op.getLhs() : op.getRhs()), shape(getPaddedShape(value)),
        kDim(shape.getRank() - (isLeft ? 1 : 2)), perWord(std::max(4 / getElementBytes(value), 1u)),
        isAsynchronous(isWgmma(op)) {
    auto axes = llvm::to_vector(llvm::seq<int>(static_cast<int>(shape.getRank())));
    axes[kDim] = -1;
    fromAccumulator = getPaddedShape(op).mapTo(shape, axes);
    if (!isTile(value))
      return;
    tile = e.getTile(value);
    if (tile.layout != getOperandLayout(op, getLayout(op.getType()), isLeft))
      e.fail(op, "has an operand in the wrong layout");
    if (shape.isPadded(kDim))
      for (auto [coordinate, element] :
           llvm::zip(tile.layout.getRegisterCoordinates(), tile.registers))
        element = e.createSelect(e.isInBounds(tile.layout, coordinate, kDim), element,
                                 llvm::Constant::getNullValue(element->getType()));
  }

  uint32_t getCoordinate(uint32_t coordinate, uint32_t k) const {
    return fromAccumulator(coordinate) | shape.getCoordinate(kDim, k);
  }

  /// The registers of one instruction: for each half of its K, a word of each of `rows`.
  Regs getFragment(ArrayRef<uint32_t> rows, uint32_t k) {
    Regs result;
    for (uint32_t half : {0u, 4 * perWord})
      for (uint32_t row : rows) {
        uint32_t first = getCoordinate(row, k + half);
        Reg &word = words[first];
        if (!word)
          word = e.pack(tile.gather(first, {splitBits(shape.getCoordinate(kDim, perWord - 1))}))[0];
        // LLVM would create a constant again for the wait that holds it, and reuse this register.
        if (isAsynchronous && isa<llvm::Constant>(word))
          word = e.materialize(word);
        result.push_back(word);
      }
    return result;
  }

  uint32_t getOffset(uint32_t coordinate, uint32_t k) const {
    return cast<MemDescType>(value.getType()).getOffsets()(getCoordinate(coordinate, k));
  }

  /// `warpgroups` maps a thread to the origin of its warpgroup's part of the accumulator.
  ptx::MatrixDescriptor createDescriptor(const LinearMap &warpgroups, Reg thread) const {
    auto type = cast<MemDescType>(value.getType());
    Reg origin = e.applyMap(warpgroups.then(fromAccumulator).then(type.getOffsets()), thread);
    return {e.createAdd(e.getScalar(value), origin), type.getSwizzle(),
            shape.getDimSize(1 - type.getAxis()) * type.getSwizzle(), type.getAxis() != kDim};
  }

  Emitter &e;
  Value value;
  PaddedShape shape;
  unsigned kDim, perWord;
  bool isAsynchronous;
  LinearMap fromAccumulator;
  Tile tile;
  llvm::MapVector<uint32_t, Reg> words;
};

struct MmaEmitter {
  MmaEmitter(Emitter &e, MmaOp op)
      : e(e), left(e, op, true), right(e, op, false), acc(e.getTile(op.getAcc())),
        shape(acc.layout.shape), n(shape.getRank() - 1), kSize(getShape(op.getLhs())[n]),
        step(8 * left.perWord) {
    uint32_t rows = acc.layout.getRegisterMask() & shape.getMask(n - 1);
    lowerRow = rows & -rows;
  }

  void emitFma() {
    for (uint32_t k : llvm::seq(kSize))
      for (uint32_t coordinate : acc.layout.getRegisterCoordinates())
        if (shape.contains(coordinate))
          acc[coordinate] =
              e.CreateFMA(left.tile[left.getCoordinate(coordinate, k)],
                          right.tile[right.getCoordinate(coordinate, k)], acc[coordinate]);
  }

  void emitMmaSync() {
    LinearMap block{{shape.getCoordinate(n, 1), lowerRow}};
    for (uint32_t k = 0; k < kSize; k += step)
      for (uint32_t coordinate : listSubsets(acc.layout.getRegisterMask() & ~block.getSupport()))
        if (shape.contains(coordinate)) {
          Regs a = left.getFragment({coordinate, coordinate | lowerRow}, k),
               b = right.getFragment(coordinate, k);
          acc.scatter(coordinate, block,
                      e.createMmaSync(getTypeName(left.value), getTypeName(right.value), step, a, b,
                                      acc.gather(coordinate, block)));
        }
  }

  void emitWgmma(Reg warpFirstThread) {
    constexpr unsigned maxColumns = 256, warpgroupBits = 7;
    LinearMap warpgroups = acc.layout.threads;
    llvm::fill(MutableArrayRef(warpgroups.bases).take_front(warpgroupBits), 0);
    uint32_t span =
        std::min(shape.getIndex(shape.getMask(n) & ~warpgroups.getSupport(), n) + 1, maxColumns);
    // An instruction stops at the tile's true width. With 8-bit integers its steps are of 16.
    unsigned columns = std::min<unsigned>(
        span, llvm::alignTo(shape.getTrueShape()[n],
                            getElementType(left.value).isInteger() ? 16 : mmaColumns));

    ptx::Wgmma mma{getTypeName(left.value), getTypeName(right.value), columns, step};
    if (!isTile(left.value))
      mma.left = left.createDescriptor(warpgroups, warpFirstThread);
    mma.right = right.createDescriptor(warpgroups, warpFirstThread);
    bool isZero = llvm::all_of(acc.registers, [](Reg element) {
      return isa<llvm::Constant>(element) && cast<llvm::Constant>(element)->isNullValue();
    });
    auto origins =
        listSubsets(acc.layout.getRegisterMask() & ~lowerRow & ~shape.getCoordinate(n, span - 1));
    llvm::erase_if(origins, [&](uint32_t origin) { return !shape.contains(origin); });
    SmallVector<uint32_t> order;
    for (uint32_t origin : origins)
      for (uint32_t column = 0; column < columns; column += mmaColumns)
        for (uint32_t within :
             {0u, shape.getCoordinate(n, 1), lowerRow, lowerRow | shape.getCoordinate(n, 1)})
          order.push_back(origin | shape.getCoordinate(n, column) | within);
    for (uint32_t coordinate : order)
      mma.accumulators.push_back(isZero ? llvm::PoisonValue::get(acc[coordinate]->getType())
                                        : acc[coordinate]);
    for (uint32_t k = 0; k < kSize; k += step)
      for (auto [index, origin] : llvm::enumerate(origins))
        mma.steps.push_back(
            {static_cast<unsigned>(index) * columns / 2,
             isTile(left.value) ? left.getFragment({origin, origin | lowerRow}, k) : Regs(),
             isTile(left.value) ? 0 : left.getOffset(origin, k), right.getOffset(origin, k),
             k > 0 || !isZero});
    for (auto [coordinate, element] : llvm::zip(order, e.createWgmma(mma)))
      acc[coordinate] = element;
  }

  Emitter &e;
  Operand left, right;
  Tile acc;
  PaddedShape shape;
  unsigned n;
  uint32_t kSize, step;
  uint32_t lowerRow; ///< The register bit that selects rows 8 to 15 of an instruction.
};
} // namespace

void Emitter::emit(MmaOp op) {
  if (getLayout(op.getType()) != getAccumulatorLayout(op))
    return fail(op, "has an accumulator in the wrong layout");
  MmaEmitter emitter(*this, op);
  if (op.getKind() == MmaKind::Fma)
    emitter.emitFma();
  else if (op.getKind() == MmaKind::MmaSync)
    emitter.emitMmaSync();
  else
    emitter.emitWgmma(warpFirstThread);
  liveOperandWords[op.getLhs()] = llvm::to_vector(llvm::make_second_range(emitter.left.words));
  bind(op, emitter.acc.registers);
}

/// Whether other work lies between this wait and an earlier one for the same batch of MMAs.
static bool followsOverlap(MmaWaitOp op) {
  Operation *previous = op->getPrevNode();
  while (previous && !isa<MmaOp, MmaWaitOp>(previous))
    previous = previous->getPrevNode();
  return isa_and_nonnull<MmaWaitOp>(previous) && !op.getHeld().empty();
}

void Emitter::emit(MmaWaitOp op) {
  if (followsOverlap(op))
    emitSchedulingWait(op.getHeld().back());
  SmallVector<Regs> results =
      llvm::map_to_vector(op.getValues(), [&](Value value) { return values.lookup(value); });
  SmallVector<Reg *> live;
  for (Regs &registers : results)
    for (Reg &element : registers)
      if (!isa<llvm::Constant>(element))
        live.push_back(&element);
  Regs held;
  for (Value operand : op.getHeld())
    if (isTile(operand) && operand.getParentBlock() == op->getBlock())
      held.append(liveOperandWords.lookup(operand));
  for (auto [element, completed] :
       llvm::zip(live, createWgmmaWait(op.getPending(),
                                       llvm::to_vector(llvm::make_pointee_range(live)), held)))
    *element = completed;
  for (auto [result, registers] : llvm::zip(op.getResults(), results))
    bind(result, registers);
  // The time that ptxas takes is quadratic in the number of WGMMAs in one basic block.
  constexpr unsigned maxWaitsPerBlock = 8;
  if (++mmaWaitCounts[GetInsertBlock()] % maxWaitsPerBlock == 0)
    emitSchedulingBarrier();
}

// Lowers the Tile IR ops that have no direct GPU form. A dot becomes a `tgpu.mma`, with each
// operand in the memory space that its instruction reads:
//
//   tile.dot %a, %b, %c      =>      %lhs = tgpu.local_alloc %a
//                                    %rhs = tgpu.local_alloc %b
//                                    tgpu.mma wgmma %lhs, %rhs, %c
//
// A view that is not linear in the bits of a coordinate, such as a gather or an unaligned slice,
// becomes a `tgpu.local_alloc` and a `tgpu.local_gather`. Dots come first, because padding their
// operands creates views.
//
// Precondition: accesses are structured, and the thread count is set. See convert-tile-to-gpu.mlir.
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Mma.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_CONVERTTILETOGPU
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static Value transposeMatrix(TileBuilder &builder, Value tile) {
  return builder.transpose(tile, {1, 0});
}

/// Appends zeros until the padded size of `axis` is at least `minSize`.
static Value pad(TileBuilder &builder, Value tile, unsigned axis, unsigned minSize) {
  while (getPaddedShape(tile).getDimSize(axis) < minSize)
    tile = builder.concat(tile, builder.zero(tile.getType()), axis);
  return tile;
}

/// The order along K is free if both operands agree. A permutation reshapes each group of K into
/// three axes of these sizes, and transposes the first two.
using KPermutation = std::array<int64_t, 3>;
static Value permuteK(TileBuilder &builder, Value tile, unsigned axis, KPermutation permutation) {
  SmallVector<int64_t> shape(getShape(tile));
  shape[axis] /= ShapedType::getNumElements(permutation);
  shape.insert(shape.begin() + axis + 1, permutation.begin(), permutation.end());
  auto order = llvm::to_vector(llvm::seq<int32_t>(static_cast<int32_t>(shape.size())));
  std::swap(order[axis + 1], order[axis + 2]);
  return builder.reshape(builder.transpose(builder.reshape(tile, shape), order), getShape(tile));
}

/// How many adjacent elements along K are unpacked from one word, if `tile` is computed by shifts
/// that vary along K. The result determines the rounding, so it ignores how the words are loaded.
static int64_t countPackedElements(Value tile, unsigned axis, unsigned fieldBits = 4,
                                   unsigned maxDepth = 12) {
  Operation *op = maxDepth ? tile.getDefiningOp() : nullptr;
  if (!op || !op->hasTrait<OpTrait::Elementwise>())
    return 1;
  if (APInt mask; isa<arith::AndIOp>(op) && matchPattern(op->getOperand(1), m_ConstantInt(&mask)))
    fieldBits = std::max(mask.popcount(), 1u);
  if (isa<arith::ShRSIOp, arith::ShRUIOp, arith::ShLIOp>(op))
    if (auto amounts = op->getOperand(1).getDefiningOp<tile::BroadcastOp>();
        amounts && getShape(amounts.getSource())[axis] > 1) {
      Value words = op->getOperand(0);
      if (isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(words.getDefiningOp()))
        words = words.getDefiningOp()->getOperand(0);
      return tile::getBitWidth(words.getType()) / fieldBits;
    }
  for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
    if (int64_t count = countPackedElements(operand, axis, fieldBits, maxDepth - 1); count > 1)
      return count;
  return 1;
}

/// An order along K in which an operand reaches its registers with less work, if there is one.
static std::optional<KPermutation> chooseKPermutation(MmaKind kind, Value lhs, Value rhs) {
  unsigned bytes = getElementBytes(lhs);
  int64_t kSize = getShape(lhs).back();
  DotOperand left(lhs, true), right(rhs, false);
  // A thread has pairs of an accumulator's columns, but one 32-bit or four adjacent 8-bit elements
  // of a left operand. In these orders the two coincide.
  if (kind == MmaKind::Wgmma && bytes != 2 && kSize % (mmaKBytes / bytes) == 0 &&
      dependsOnDot(lhs) && !(right.load && right.isLegalForWgmma()))
    return bytes == 1 ? KPermutation{2, 4, 2} : KPermutation{4, 2, 1};
  if (bytes != 2 || getShape(lhs).size() != 2)
    return std::nullopt;
  // Let one thread unpack a whole word, by constant shifts, if the other operand is the smaller.
  // This order regroups the terms of different instructions, which changes their rounding, so it
  // must not depend on the instruction or on a swap.
  unsigned rows = std::max(getPaddedShape(lhs).getDimSize(0), mmaSyncRows),
           columns = std::max(getPaddedShape(rhs).getDimSize(1), mmaSyncRows);
  const DotOperand &larger = rows > columns ? left : right;
  int64_t packed = countPackedElements(larger.source, larger.kDim);
  if (rows != columns && packed > 2 && llvm::isPowerOf2_64(packed) && kSize % (4 * packed) == 0)
    return KPermutation{4, packed / 2, 2};
  return std::nullopt;
}

static bool isFP8(Value value) { return getElementType(value).isFloat(8); }

namespace {
class DotConverter {
public:
  void convert(tile::DotOp dot);

private:
  Value allocateBuffer(TileBuilder &builder, const DotOperand &operand, unsigned axis);
  Value allocateAsLoaded(TileBuilder &builder, const DotOperand &operand);
  Value allocateForWgmma(TileBuilder &builder, const DotOperand &operand);
  Value loadThroughShared(TileBuilder &builder, const DotOperand &operand);
  Value prepareWgmmaLhs(TileBuilder &builder, Value lhs);
  Value createFmaLoop(TileBuilder &builder, Value lhs, Value rhs, Value acc);
  Value createTensorCoreMma(TileBuilder &builder, MmaKind kind, Value lhs, Value rhs, Value acc);
  Value multiply(TileBuilder &builder, DotPlan plan, Value lhs, Value rhs, Value acc);

  DenseMap<std::pair<Value, unsigned>, Value> buffers;
  DenseMap<Value, Value> invariantOperands;
};
} // namespace

/// A buffer with the operand's shape, in which the source's `axis` is contiguous.
Value DotConverter::allocateBuffer(TileBuilder &builder, const DotOperand &operand, unsigned axis) {
  Value &buffer = buffers[{operand.source, axis}];
  if (!buffer)
    buffer = TileBuilder::after(operand.source)
                 .create<LocalAllocOp>(MemDescType::swizzled(operand.source.getType(), axis),
                                       operand.source);
  return operand.isTransposed ? builder.create<MemDescTransOp>(buffer) : buffer;
}

Value DotConverter::allocateAsLoaded(TileBuilder &builder, const DotOperand &operand) {
  unsigned last = getShape(operand.source).size() - 1;
  return allocateBuffer(builder, operand, operand.load ? Access(operand.load).axis : last);
}

Value DotConverter::allocateForWgmma(TileBuilder &builder, const DotOperand &operand) {
  bool isWide16 =
      getElementBytes(operand.source) == 2 && getPaddedShape(operand.source).getDimSize(1) >= 16;
  if (operand.load ? operand.isLegalForWgmma() : isWide16)
    return allocateAsLoaded(builder, operand);
  return allocateBuffer(builder, operand, operand.kDim);
}

Value DotConverter::loadThroughShared(TileBuilder &builder, const DotOperand &operand) {
  Value buffer = allocateAsLoaded(builder, operand);
  return builder.create<LocalLoadOp>(getTileType(buffer.getType()), buffer, Value());
}

/// Whether two warpgroups can keep `operand` in registers throughout a loop, beside the results of
/// two dots.
static bool fitsRegisterBudget(Block &body, Value operand) {
  constexpr uint64_t maxBytesPerThread = 4 * threshold::maxRegistersWithInvariantOperand;
  uint64_t bytes = getElementBytes(operand) << getPaddedShape(operand).getBitCount(), dots = 0;
  for (tile::DotOp dot : body.getOps<tile::DotOp>()) {
    bytes += getElementBytes(dot) << getPaddedShape(dot).getBitCount();
    ++dots;
  }
  unsigned threads = getNumThreads(body.getParentOp());
  return dots <= 2 && threads == 2 * warpgroupSize && bytes <= maxBytesPerThread * threads;
}

Value DotConverter::prepareWgmmaLhs(TileBuilder &builder, Value lhs) {
  DotOperand operand(lhs, true);
  bool isInvariant = operand.source.getParentBlock() != builder.getInsertionBlock() &&
                     isa<scf::ForOp>(builder.getInsertionBlock()->getParentOp());
  if (operand.load && !operand.isTransposed && isInvariant &&
      fitsRegisterBudget(*builder.getInsertionBlock(), lhs)) {
    Value &tile = invariantOperands[lhs];
    if (!tile) {
      TileBuilder outsideLoop = TileBuilder::after(allocateAsLoaded(builder, operand));
      tile = loadThroughShared(outsideLoop, operand);
    }
    return tile;
  }
  if (operand.load)
    return operand.isLegalForWgmma() ? allocateForWgmma(builder, operand)
                                     : loadThroughShared(builder, operand);
  // A tile from outside the loop would occupy its registers throughout, and the transposed result
  // of a dot must pass through shared memory anyway.
  bool crossesWarps = operand.isTransposed && dependsOnDot(operand.source);
  return isInvariant || crossesWarps ? allocateForWgmma(builder, operand) : lhs;
}

Value DotConverter::createFmaLoop(TileBuilder &builder, Value lhs, Value rhs, Value acc) {
  unsigned last = getShape(acc).size() - 1;
  Value left = allocateAsLoaded(builder, {lhs, true}),
        right = allocateAsLoaded(builder, {rhs, false});
  int64_t kSize = getShape(lhs)[last], step = std::min(getPaddedShape(lhs).getDimSize(last), 4u);
  Value zero = builder.i32(0), end = builder.i32(kSize);
  auto loop = builder.create<scf::ForOp>(zero, end, builder.i32(step), acc);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  auto loadSlice = [&](Value buffer, unsigned axis) -> Value {
    return builder.create<LocalLoadOp>(withSize(buffer.getType(), axis, step), buffer,
                                       loop.getInductionVar(), axis);
  };
  Value column = loadSlice(left, last), row = loadSlice(right, last - 1);
  builder.create<scf::YieldOp>(
      builder.create<MmaOp>(MmaKind::Fma, column, row, loop.getRegionIterArg(0))->getResults());
  return loop.getResult(0);
}

Value DotConverter::createTensorCoreMma(TileBuilder &builder, MmaKind kind, Value lhs, Value rhs,
                                        Value acc) {
  SmallVector<int64_t> shape(getShape(acc));
  unsigned n = shape.size() - 1, m = n - 1, kSize = mmaKBytes / getElementBytes(lhs);
  lhs = pad(builder, pad(builder, lhs, m, mmaSyncRows), n, kSize);
  rhs = pad(builder, pad(builder, rhs, m, kSize), n, mmaColumns);
  acc = pad(builder, pad(builder, acc, m, mmaSyncRows), n, mmaColumns);
  std::optional<KPermutation> order = chooseKPermutation(kind, lhs, rhs);
  if (DotOperand left(lhs, true), right(rhs, false); kind == MmaKind::MmaSync) {
    lhs = left.load ? loadThroughShared(builder, left) : lhs;
    rhs = right.load ? loadThroughShared(builder, right) : rhs;
  }
  if (order) {
    lhs = permuteK(builder, lhs, n, *order);
    rhs = permuteK(builder, rhs, m, *order);
  }
  if (kind == MmaKind::Wgmma) {
    lhs = prepareWgmmaLhs(builder, lhs);
    rhs = allocateForWgmma(builder, {rhs, false});
  }
  Value result = builder.create<MmaOp>(kind, lhs, rhs, acc);
  return builder.slice(builder.slice(result, m, 0, shape[m]), n, 0, shape[n]);
}

Value DotConverter::multiply(TileBuilder &builder, DotPlan plan, Value lhs, Value rhs, Value acc) {
  if (plan.kind == MmaKind::Fma)
    return createFmaLoop(builder, lhs, rhs, acc);
  if (!plan.isSwapped)
    return createTensorCoreMma(builder, plan.kind, lhs, rhs, acc);
  Value left = transposeMatrix(builder, rhs), right = transposeMatrix(builder, lhs);
  return transposeMatrix(
      builder, createTensorCoreMma(builder, plan.kind, left, right, transposeMatrix(builder, acc)));
}

/// Why `dot` uses `mma.sync` on a target that has WGMMA.
static StringRef getMmaSyncReason(tile::DotOp dot) {
  PaddedShape shape = getPaddedShape(dot);
  if (shape.getRank() != 2)
    return "it has a batch axis";
  if (std::max(shape.getDimSize(0), shape.getDimSize(1)) < wgmmaRows)
    return "M and N are both less than 64";
  if (getNumThreads(dot) < warpgroupSize)
    return "the program has fewer than four warps";
  return "its accumulator exceeds the register limit";
}

void DotConverter::convert(tile::DotOp dot) {
  TileBuilder builder(dot);
  DotPlan plan = planDot(dot, /*allowWgmma=*/getNumThreads(dot) >= warpgroupSize);
  Value lhs = dot.getLhs(), rhs = dot.getRhs(), acc = dot.getAcc();
  // mma.sync can use the words of a wide load without register moves only for its right operand.
  if (DotOperand right(rhs, false); plan.kind == MmaKind::MmaSync && getShape(rhs).size() == 2)
    plan.isSwapped = countPackedElements(right.source, right.kDim) > 2 &&
                     getShape(rhs)[1] * warpSize >= mmaSyncRows * getNumThreads(dot);
  auto getTypeWith = [](Value value, Type element) {
    return tile::withElementType(value.getType(), element);
  };
  if (isFP8(lhs) && !getTarget(dot).hasFP8)
    for (Value *operand : {&lhs, &rhs})
      *operand =
          builder.create<tile::FloatCastOp>(getTypeWith(*operand, builder.getF16Type()), *operand);
  if (getElementType(acc).isF16())
    acc = builder.createOrFold<arith::ExtFOp>(getTypeWith(acc, builder.getF32Type()), acc);

  // The tensor cores sum FP8 products in fewer bits than f32 has; add the parts outside them.
  constexpr int64_t unlimited = 1 << 30;
  int64_t maxImpreciseTerms = isFP8(lhs) ? dot.getImpreciseTerms().value_or(unlimited) : unlimited;
  unsigned last = getShape(acc).size() - 1;
  int64_t kSize = getShape(lhs)[last];
  if (maxImpreciseTerms >= unlimited)
    acc = multiply(builder, plan, lhs, rhs, acc);
  else
    for (int64_t start = 0,
                 step = std::bit_floor<uint64_t>(std::max<int64_t>(maxImpreciseTerms, mmaKBytes));
         start < kSize; start += step) {
      int64_t size = std::min(step, kSize - start);
      Value left = builder.slice(lhs, last, start, size);
      Value right = builder.slice(rhs, last - 1, start, size);
      acc = builder.create<arith::AddFOp>(
          acc, multiply(builder, plan, left, right, builder.zero(acc.getType())));
    }
  if (acc.getType() != dot.getType())
    acc = builder.create<arith::TruncFOp>(dot.getType(), acc);

  const char *names[] = {"FMA units", "mma.sync", "WGMMA"};
  emitRemark(dot) << "dot runs on " << names[static_cast<int>(plan.kind)]
                  << (plan.isSwapped ? ", with its operands swapped" : "");
  if (plan.kind == MmaKind::MmaSync && getTarget(dot).hasWgmma)
    emitMissedOptimization(dot) << "dot does not use WGMMA: " << getMmaSyncReason(dot);
  assert(acc.getType() == dot.getType() && "padding and swapping must be undone");
  dot.replaceAllUsesWith(acc);
}

/// Gathers the elements of `source` that have the indices `getIndices(axis)` along each axis.
static Value gatherThroughShared(TileBuilder &builder, Value source, ArrayRef<int64_t> shape,
                                 function_ref<Value(unsigned)> getIndices) {
  PaddedShape paddedShape = getPaddedShape(source);
  Value coordinates;
  for (unsigned axis : llvm::seq(paddedShape.getRank()))
    coordinates = builder.add(
        coordinates, builder.binary<arith::ShLIOp>(getIndices(axis), paddedShape.getShift(axis)));
  auto type = MemDescType::get(builder.getContext(), cast<RankedTensorType>(source.getType()),
                               paddedShape.getRank() - 1, 0);
  Value buffer = builder.create<LocalAllocOp>(type, source);
  return builder.create<LocalGatherOp>(withShape(source.getType(), shape), buffer,
                                       builder.broadcast(coordinates, shape));
}

static Value convertRotation(RotateOp op) {
  TileBuilder builder(op);
  auto rotate = [&](Value source, Value shift) {
    ArrayRef<int64_t> shape = getShape(source);
    return gatherThroughShared(builder, source, shape, [&](unsigned) {
      return builder.add(builder.iota(shape, 0), shift);
    });
  };
  if (!op.hasTwoRounds())
    return rotate(op.getSource(), op.getShift());
  int64_t pairCount = tile::getSize(op.getType()) / 2;
  Value pairs = builder.reshape(op.getSource(), {pairCount, 2});
  std::array<Value, 2> sources, results;
  for (unsigned parity : {0, 1})
    sources[parity] = builder.reshape(builder.slice(pairs, 1, parity, 1), pairCount);
  Value isOdd = builder.broadcast(builder.resize(op.getShift(), builder.getI1Type()), pairCount);
  for (unsigned parity : {0, 1}) {
    Value source = builder.create<arith::SelectOp>(isOdd, sources[1 - parity], sources[parity]);
    Value shift =
        builder.binary<arith::ShRUIOp>(builder.binary<arith::AddIOp>(op.getShift(), parity), 1);
    results[parity] = builder.expand(rotate(source, shift), 1);
  }
  return builder.reshape(builder.concat(results[0], results[1], 1), getShape(op));
}

/// Whether a reshape gives each element the same coordinate in both padded shapes. Only the first
/// axis that is longer than one may have padding, apart from axes that stay as they are.
static bool preservesCoordinates(tile::ReshapeOp op) {
  auto isUnit = [](int64_t size) { return size == 1; };
  SmallVector<int64_t> from(getShape(op.getSource())), to(getShape(op));
  llvm::erase_if(from, isUnit);
  llvm::erase_if(to, isUnit);
  while (!from.empty() && !to.empty() && from.back() == to.back()) {
    from.pop_back();
    to.pop_back();
  }
  auto isDense = [](ArrayRef<int64_t> sizes) {
    return sizes.empty() || llvm::all_of(sizes.drop_front(), llvm::isPowerOf2_64);
  };
  return isDense(from) && isDense(to) &&
         PaddedShape(from).getBitCount() == PaddedShape(to).getBitCount();
}

/// The replacement for a rearrangement that no layout can express; null for any other op.
static Value convertView(Operation *op) {
  if (auto rotation = dyn_cast<RotateOp>(op))
    return convertRotation(rotation);
  if (!isa<tile::GatherOp, tile::SliceOp, tile::ConcatOp, tile::ReshapeOp>(op))
    return {};
  TileBuilder builder(op);
  Value source = op->getOperand(0);
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  auto gatherAlong = [&](Value from, unsigned gatherAxis, Value indices) {
    return gatherThroughShared(builder, from, shape, [&](unsigned axis) {
      return axis == gatherAxis ? indices : builder.iota(shape, axis);
    });
  };
  auto gatherShifted = [&](Value from, unsigned axis, int64_t start) {
    return gatherAlong(from, axis, builder.binary<arith::AddIOp>(builder.iota(shape, axis), start));
  };
  if (auto gather = dyn_cast<tile::GatherOp>(op))
    return gatherAlong(source, gather.getAxis(), gather.getIndices());
  if (auto slice = dyn_cast<tile::SliceOp>(op)) {
    bool isAligned = slice.getStart() % getPaddedShape(slice).getDimSize(slice.getAxis()) == 0;
    return isAligned ? Value() : gatherShifted(source, slice.getAxis(), slice.getStart());
  }
  if (auto concat = dyn_cast<tile::ConcatOp>(op)) {
    unsigned axis = concat.getAxis();
    int64_t size = getShape(source)[axis];
    if (2 * size == getPaddedShape(concat).getDimSize(axis))
      return {};
    Value indices = builder.iota(shape, axis);
    Value isLeft = builder.broadcast(builder.createSLT(indices, builder.i32(size)), shape);
    Value left = gatherShifted(source, axis, 0),
          right = gatherShifted(concat.getRhs(), axis, -size);
    return builder.create<arith::SelectOp>(isLeft, left, right);
  }
  if (preservesCoordinates(cast<tile::ReshapeOp>(op)))
    return {};
  Value flat = builder.i32(0);
  for (auto [axis, size] : llvm::enumerate(shape)) {
    flat = builder.binary<arith::MulIOp>(flat, size);
    flat = builder.add(flat, builder.iota(shape, axis));
  }
  return gatherThroughShared(builder, source, shape, [&](unsigned axis) {
    int64_t inner = ShapedType::getNumElements(getShape(source).drop_front(axis + 1));
    return builder.binary<arith::RemUIOp>(builder.binary<arith::DivUIOp>(flat, inner),
                                          getShape(source)[axis]);
  });
}

namespace {
struct ConvertTileToGPU : tgpu::impl::ConvertTileToGPUBase<ConvertTileToGPU> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    DotConverter dots;
    kernel.walk([&](tile::DotOp dot) { dots.convert(dot); });
    kernel.walk([](Operation *op) {
      if (Value replacement = isa<tile::HintOp>(op) ? op->getOperand(0) : convertView(op))
        op->getResult(0).replaceAllUsesWith(replacement);
    });
    eraseDeadCode(kernel.front());
  }
};
} // namespace

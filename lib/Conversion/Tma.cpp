// Structured accesses through TMA.
//
// A tensor map here describes no tensor in particular: only a tile's strides. Two further axes, in
// steps of 16 bytes and of 16 GiB, reach any address from the map's base, since the sum wraps at 64
// bits. So one map serves every pointer and every batch. The base must be mapped all the same: a
// box that is wholly out of bounds faults otherwise.
//
// The bounds go into the coordinates. Along an axis whose
// extent is the box's size B, starting at coordinate B - n leaves just the first n indices
// inside, and the address is moved back to make up for it. An axis with a lower bound too has the
// distance between its bounds as its extent, and starts at minus the lower one.
#include "Emitter.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

constexpr unsigned lowShift = 4, highShift = 34;

/// An access's axes, innermost first.
static SmallVector<unsigned, 2> getAxes(const Access &access) {
  return access.strides.size() == 2 ? SmallVector<unsigned, 2>{access.axis, 1 - access.axis}
                                    : SmallVector<unsigned, 2>{0};
}

/// A store cannot start at a negative coordinate, so it leaves lower bounds to the threads.
static bool usesSpan(Operation *op, const Access &access, unsigned axis) {
  return isa<AsyncCopyOp>(op) && access.hasLower(axis);
}

/// What one instruction moves into a channel. A multicast needs at least two boxes, one for each
/// CTA.
static PaddedShape getCopyBox(ChannelOp channel) {
  MemDescType buffer = channel.getType().getBuffer();
  constexpr unsigned maxBoxSize = 256;
  PaddedShape whole = buffer.getPaddedShape();
  unsigned inner = buffer.getAxis(), atomSize = buffer.getSwizzle() / getElementBytes(buffer);
  bool isWholeRow = atomSize || whole.getDimSize(inner) <= maxBoxSize;
  SmallVector<int64_t> sizes;
  for (unsigned axis : llvm::seq(whole.getRank()))
    sizes.push_back(axis == inner && atomSize     ? atomSize
                    : axis == inner || isWholeRow ? std::min(whole.getDimSize(axis), maxBoxSize)
                                                  : 1);
  if (channel.getMulticast() && PaddedShape(sizes).getBitCount() == whole.getBitCount())
    sizes[whole.getRank() - 1 - inner] /= 2;
  return PaddedShape(sizes);
}

void Emitter::planTensorMaps() {
  kernel.walk([&](Operation *op) {
    auto channel = isa<AsyncCopyOp>(op)
                       ? cast<AsyncCopyOp>(op).getChannel().getDefiningOp<ChannelOp>()
                       : nullptr;
    if (channel && channel.getKind() == CopyKind::Tma)
      planTensorMap(op, getCopyBox(channel), channel.getType().getBuffer().getSwizzle());
    if (std::optional<WarpStore> store = getWarpStore(op))
      planTensorMap(op, store->box, store->swizzleBytes);
  });
}

void Emitter::planTensorMap(Operation *op, const PaddedShape &box, unsigned swizzleBytes) {
  Access access(op);
  int64_t baseIndex = setting::tmaBaseArgument.get(op);
  if (baseIndex < 0 || baseIndex >= kernel.getNumArguments() ||
      kernel.getArgument(baseIndex).use_empty())
    return fail(op, "needs a pointer argument in use as the base of its tensor map");
  auto addConstant = [&](int64_t value) {
    return host.add(HostExpr::constant(op->getContext(), value));
  };
  HostExpr base =
      HostExpr::leaf(op->getContext(), HostNode::Argument, baseIndex).apply(HostNode::And, -16);
  TensorMap map{access.getElementBytes(), swizzleBytes, host.add(base)};
  for (unsigned axis : getAxes(access)) {
    HostExpr stride = HostExpr::of(access.strides[axis]);
    if (!stride || (usesSpan(op, access, axis) && !access.spans))
      return fail(op, "needs strides and spans that are known at launch");
    map.box.push_back(box.getDimSize(axis));
    map.extents.push_back(usesSpan(op, access, axis) ? host.add(HostExpr(access.spans[axis]))
                                                     : addConstant(box.getDimSize(axis)));
    if (axis != access.axis)
      map.byteStrides.push_back(host.add(stride.apply(HostNode::Mul, access.getElementBytes())));
  }
  for (unsigned shift : {lowShift, highShift}) {
    map.box.push_back(1);
    map.extents.push_back(addConstant(1 << (highShift - lowShift)));
    map.byteStrides.push_back(addConstant(int64_t(1) << shift));
  }
  auto found = llvm::find(plan.tensorMaps, map);
  tensorMapIndices[op] = found - plan.tensorMaps.begin();
  if (found == plan.tensorMaps.end())
    plan.tensorMaps.push_back(map);
}

/// The coordinates of the box that starts at the indices `origin` of the tile.
Regs Emitter::getTensorCoordinates(Operation *op, const PaddedShape &box, ArrayRef<Reg> origin) {
  Access access(op);
  Regs coordinates;
  Reg address =
      CreateSub(getScalar(access.pointer),
                CreateAnd(getScalar(kernel.getArgument(setting::tmaBaseArgument.get(op))), -16));
  for (unsigned axis : getAxes(access)) {
    Reg start = getInt32(0), size = getInt32(box.getDimSize(axis));
    if (usesSpan(op, access, axis)) {
      start = CreateSub(origin[axis], getScalar(access.lower[axis]));
    } else if (access.hasUpper(axis)) {
      start = CreateSub(CreateAdd(origin[axis], size), getScalar(access.upper[axis]));
      start = CreateBinaryIntrinsic(llvm::Intrinsic::smax, start, getInt32(0));
    }
    Reg stride = CreateMul(getScalar(access.strides[axis]), getInt64(access.getElementBytes()));
    address = createAdd(
        address, CreateMul(CreateSExt(CreateSub(origin[axis], start), getInt64Ty()), stride));
    coordinates.push_back(start);
  }
  if (access.mask)
    coordinates.back() =
        createSelect(getScalar(access.mask), coordinates.back(), getInt32(1 << 29));
  coordinates.push_back(CreateAnd(CreateTrunc(CreateLShr(address, lowShift), getInt32Ty()),
                                  (1 << (highShift - lowShift)) - 1));
  coordinates.push_back(CreateTrunc(CreateLShr(address, highShift), getInt32Ty()));
  return coordinates;
}

void Emitter::copyByTma(AsyncCopyOp op, Reg buffer, Address barrier) {
  if (hasFailed)
    return;
  MemDescType type = op.getChannel().getType().getBuffer();
  PaddedShape whole = type.getPaddedShape(),
              box = getCopyBox(op.getChannel().getDefiningOp<ChannelOp>());
  expectBytes(barrier, type.getBytes());
  // Loads the boxes that `bits` select, moved by `half` where `isSecond` is 1.
  auto loadBoxes = [&](uint32_t bits, uint32_t half, Reg isSecond, uint16_t ctaMask) {
    auto addStep = [&](uint32_t first, uint32_t step) {
      return createAdd(getInt32(first), CreateMul(isSecond, getInt32(step)));
    };
    for (uint32_t first : listSubsets(bits)) {
      auto origin = llvm::map_to_vector(llvm::seq(whole.getRank()), [&](unsigned axis) {
        return addStep(whole.getIndex(first, axis), whole.getIndex(half, axis));
      });
      loadTensor({createAdd(buffer, addStep(type.getOffsets()(first), type.getOffsets()(half)))},
                 tensorMaps[tensorMapIndices[op]], getTensorCoordinates(op, box, origin), barrier,
                 ctaMask);
    }
    return Regs();
  };
  uint32_t bits = whole.getMask() & ~box.mapTo(whole).getSupport(), half = std::bit_floor(bits);
  Reg isMulticast = op.getMulticastPredicate() ? getScalar(op.getMulticastPredicate()) : getFalse();
  if (op.getMulticastPredicate())
    emitIf(isMulticast,
           [&] { return loadBoxes(bits ^ half, half, CreateAnd(getBlockId(0), 1), 0b11); });
  emitIf(CreateNot(isMulticast), [&] { return loadBoxes(bits, 0, getInt32(0), 0); });
}

void Emitter::storeByTma(StoreOp op, const WarpStore &store) {
  if (hasFailed)
    return;
  hasTensorStores = true;
  Access access(op);
  Tile tile = getTile(op.getValue());
  const PaddedShape &whole = tile.layout.shape;
  auto onOneLane = [&](function_ref<void()> body) {
    emitIf(hasNoBit(thread, warpSize - 1), [&] { return body(), Regs(); });
  };
  // The same op in an earlier iteration may have written these addresses, from any warp.
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  if (loop && !isTileLoop(loop)) {
    createBulkWait(0, /*untilWritten=*/true);
    synchronize();
  }
  Reg isClipped = getFalse();
  for (unsigned axis : {0, 1})
    if (access.hasLower(axis))
      isClipped = createOr(isClipped, CreateICmpSGT(getScalar(access.lower[axis]), getInt32(0)));
  if (isClipped != getFalse())
    emitIf(isClipped, [&] { return storeByThreads(op), Regs(); });

  LinearMap warps = tile.layout.threads;
  llvm::fill(MutableArrayRef(warps.bases).take_front(laneBits), 0);
  Reg warp = CreateLShr(CreateAnd(warpFirstThread, numThreads - 1), laneBits);
  Reg warpBase = getSharedAddress(op);
  warpBase = CreateAdd(warpBase, CreateMul(warp, getInt32(store.bufferCount * store.boxBytes)));
  LinearMap offsets = whole.mapTo(store.box).then(
      getSwizzledLayout(store.box, access.getElementBytes(), access.axis, store.swizzleBytes));

  // Half of the buffers are written while TMA reads the others.
  SmallVector<uint32_t> boxes = listSubsets(store.boxBits);
  bool alternates = store.bufferCount > 1 && store.bufferCount < boxes.size();
  unsigned batch = alternates ? store.bufferCount / 2 : store.bufferCount;
  auto getBuffer = [&](size_t index) {
    return createAdd(warpBase, getInt32(index % store.bufferCount * store.boxBytes));
  };
  for (size_t first = 0; first < boxes.size(); first += batch) {
    createBulkWait(alternates, /*untilWritten=*/false);
    syncWarp(memberMask);
    for (size_t index : llvm::seq(first, first + batch))
      writeShared(tile, {getBuffer(index), offsets}, nullptr, store.boxBits, boxes[index]);
    fenceAsyncProxy();
    syncWarp(memberMask);
    onOneLane([&] {
      emitIf(CreateNot(isClipped), [&] {
        Reg start = applyMap(warps, warpFirstThread);
        for (size_t index : llvm::seq(first, first + batch)) {
          auto getStartIndex = [&](unsigned axis) {
            Reg warpStart = CreateLShr(CreateAnd(start, whole.getMask(axis)), whole.getShift(axis));
            return createAdd(warpStart, getInt32(whole.getIndex(boxes[index], axis)));
          };
          Address source{getBuffer(index)};
          storeTensor(source, tensorMaps[tensorMapIndices[op]],
                      getTensorCoordinates(op, store.box, {getStartIndex(0), getStartIndex(1)}));
        }
        return Regs();
      });
      createBulkCommit();
    });
  }
}

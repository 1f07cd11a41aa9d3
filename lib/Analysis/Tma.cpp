#include "tegula/Analysis/Tma.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// The part of the legality check that needs no guards.
static StringRef checkTmaForm(const Access &access) {
  if (access.strides.size() > 2)
    return "it has more than two axes";
  if (isTile(access.pointer) || (access.mask && isTile(access.mask)))
    return "its addresses or its mask are not affine";
  if (access.vectorSize * access.getElementBytes() < vectorBytes)
    return "its rows are not contiguous and aligned to 16 bytes";
  return {};
}

std::optional<unsigned> tgpu::findTmaBaseArgument(func::FuncOp kernel) {
  Specializer specializer(kernel);
  auto getBelowEnd = [&](unsigned index) {
    HostExpr end = specializer.leaf(HostNode::StorageEnd, index);
    return specializer.leaf(HostNode::Argument, index).apply(HostNode::Less, end);
  };
  auto guardValid = [&](unsigned index) {
    return specializer.guardAtLeast(specializer.leaf(HostNode::Argument, index), 1) &&
           specializer.guard(getBelowEnd(index));
  };
  // An argument that an earlier query chose needs no new guard.
  for (BlockArgument argument : kernel.getArguments())
    if (unsigned index = argument.getArgNumber();
        isa<tile::PointerType>(argument.getType()) && !argument.use_empty() &&
        llvm::is_contained(specializer.guards(), getBelowEnd(index).attribute) && guardValid(index))
      return index;

  AliasAnalysis aliasing(kernel);
  std::optional<unsigned> base;
  kernel.walk([&](AccessOpInterface op) {
    AliasAnalysis::Origins origins = aliasing.getOrigins(op);
    if (origins && checkTmaForm(Access(op)).empty())
      if (const unsigned *found = llvm::find_if(*origins, guardValid); found != origins->end())
        base = *found;
    return base ? WalkResult::interrupt() : WalkResult::advance();
  });
  return base;
}

StringRef tgpu::checkTmaLegality(Operation *op) {
  Access access(op);
  Specializer specializer(getKernel(op));
  AxisInfoAnalysis axisInfo(specializer);
  if (StringRef reason = checkTmaForm(access); !reason.empty())
    return reason;
  auto isWithin = [&](HostExpr value, int64_t max) {
    return specializer.guardAtLeast(value, 1) && specializer.guardAtMost(value, max);
  };
  for (auto [axis, stride] : llvm::enumerate(access.strides)) {
    if (axis != access.axis && !isWithin(HostExpr::of(stride), INT32_MAX))
      return "a stride is not a positive number that is known at launch";
    if (access.hasLower(axis) && !isa<StoreOp>(op)) {
      if (!access.spans || isa<mlir::UnitAttr>(access.spans[axis]) ||
          !isWithin(HostExpr(access.spans[axis]), 1 << 28))
        return "it has two bounds whose distance is not known at launch";
    } else if (axis == access.axis &&
               axisInfo.getDivisibility(access.upper[axis], access.vectorSize) <
                   access.vectorSize) {
      return "its rows may end between multiples of 16 bytes";
    }
  }
  return findTmaBaseArgument(getKernel(op)) ? "" : "no argument is known to be valid memory";
}

std::optional<WarpStore> WarpStore::plan(const Access &access, const Layout &layout,
                                         unsigned maxBytes) {
  // A box has all of a warp's lanes and none of the bits that select warps.
  constexpr unsigned maxSwizzleBytes = 128;
  const PaddedShape &tile = layout.shape;
  if (tile.getRank() != 2 || layout.threads.getBroadcastBits())
    return std::nullopt;
  uint32_t warps = LinearMap{Bits(layout.getWarpBases())}.getSupport();
  auto getSizePerWarp = [&](unsigned axis) {
    uint32_t sizeBits = tile.getIndex(warps, axis) | tile.getDimSize(axis);
    return sizeBits & -sizeBits;
  };
  unsigned inner = access.axis, bytes = access.getElementBytes();
  int64_t boxSizes[2];
  boxSizes[inner] = std::min(getSizePerWarp(inner), maxSwizzleBytes / bytes);
  boxSizes[1 - inner] = std::min<int64_t>(getSizePerWarp(1 - inner),
                                          threshold::maxTmaStoreBoxBytes / bytes / boxSizes[inner]);

  WarpStore store{PaddedShape(boxSizes)};
  uint32_t inBox = store.box.mapTo(tile).getSupport();
  store.swizzleBytes = getMaxSwizzleBytes(store.box, bytes, inner);
  store.boxBytes = bytes << store.box.getBitCount();
  store.boxBits = tile.getMask() & ~inBox & ~warps;
  store.bufferCount =
      std::min(1u << std::popcount(store.boxBits),
               std::bit_floor(maxBytes / (store.boxBytes << layout.getWarpBases().size())));
  if ((store.boxBits & ~layout.getRegisterMask()) ||
      store.boxBytes < threshold::minTmaStoreBoxBytes || !store.swizzleBytes || !store.bufferCount)
    return std::nullopt;
  return store;
}

std::optional<WarpStore> tgpu::getWarpStore(Operation *op) {
  auto store = dyn_cast<StoreOp>(op);
  if (!store || !store.getTmaBytes())
    return std::nullopt;
  Access access(op);
  return WarpStore::plan(access, getLayout(access.type), *store.getTmaBytes());
}

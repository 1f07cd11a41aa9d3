#include "Channels.h"
#include "Schedule.h"
#include "TileScheduler.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// The smallest size that `cp.async` copies.
constexpr unsigned minCopyBytes = 4;

MemDescType tgpu::getBufferType(LoadOp load) {
  return MemDescType::swizzled(load.getType(), Access(load).axis);
}

ChannelOp tgpu::createChannel(OpBuilder &builder, Location loc, MemDescType buffer, CopyKind kind,
                              unsigned stageCount) {
  return ChannelOp::create(builder, loc, ChannelType::get(builder.getContext(), buffer), kind,
                           stageCount);
}

unsigned tgpu::getUnpipelinedBytes(func::FuncOp kernel, ArrayRef<LoadOp> loads) {
  unsigned bytes = 0;
  kernel.walk([&](ClusterReduceOp reduce) {
    bytes = std::clamp(getElementBytes(reduce) << getPaddedShape(reduce).getBitCount(), bytes,
                       ClusterReduceOp::maxBytes);
  });
  kernel.walk([&](LocalAllocOp alloc) {
    auto load = alloc.getSource().getDefiningOp<LoadOp>();
    if (!load || !llvm::is_contained(loads, load) || load.getFill() ||
        getBufferType(load) != alloc.getType())
      bytes += alloc.getType().getBytes();
  });
  return bytes;
}

StringRef tgpu::checkSliceLegality(const BackwardSlice &slice, Operation *scope,
                                   AliasAnalysis &aliasing) {
  bool isForProducer = isa<func::FuncOp>(scope);
  for (Operation *op : slice.getOps()) {
    // A producer runs exactly the consumer's iterations. A schedule speculates, and a `while` loop
    // might then not end.
    bool mayHaveRegions = isForProducer && isa<scf::WhileOp>(op);
    if (isa<scf::ForOp, scf::IfOp>(op) ||
        ((op->getNumRegions() == 0 || mayHaveRegions) && isMemoryEffectFree(op)))
      continue;
    if (!isa<LoadOp>(op))
      return "its address or mask depends on the program's results";
    if (aliasing.findClobber(op, scope, /*earlierOnly=*/false))
      return "its address or mask depends on memory that the program may change";
    // The producer and the consumer each load it, and must agree on the control flow.
    if (isForProducer && !isTile(op->getResult(0)) && aliasing.mayRaceWithWrite(op))
      return "its address or mask depends on memory that another program may change";
  }
  return {};
}

/// Why `load` cannot start early within `scope`. If it can, adds what it needs to `addresses`.
static StringRef checkLoadLegality(LoadOp load, Operation *scope, AliasAnalysis &aliasing,
                                   BackwardSlice &addresses) {
  Access access(load);
  if (access.isVolatile())
    return "it is volatile";
  if (access.vectorSize * access.getElementBytes() < minCopyBytes || access.hasPartialHead)
    return "it has no aligned vectors of four bytes";
  if (aliasing.findClobber(load, scope, /*earlierOnly=*/true))
    return "an earlier store or atomic may change what it reads";

  BackwardSlice slice(scope);
  slice.add(load->getParentOp());
  for (Value operand : load->getOperands())
    if (operand != load.getFill())
      slice.add(operand);
  if (StringRef reason = checkSliceLegality(slice, scope, aliasing); !reason.empty())
    return reason;
  for (Operation *op : slice.getOps())
    addresses.add(op);
  return {};
}

SmallVector<LoadOp> tgpu::selectAsyncLoads(ArrayRef<LoadOp> candidates, Operation *scope,
                                           AliasAnalysis &aliasing) {
  SmallVector<LoadOp> loads;
  BackwardSlice addresses(scope);
  for (LoadOp load : candidates) {
    if (StringRef reason = checkLoadLegality(load, scope, aliasing, addresses); reason.empty())
      loads.push_back(load);
    else
      emitMissedOptimization(load.getLoc()) << "load is not pipelined: " << reason;
  }
  // Index loads go into the registers of whoever computes the addresses.
  llvm::erase_if(loads, [&](LoadOp load) { return addresses.contains(load.getOperation()); });
  // Copying part of a vector costs several more instructions than copying all of it or nothing.
  Specializer specializer(getKernel(scope));
  for (LoadOp load : loads)
    if (Access access(load);
        access.hasPartialTail &&
        AxisInfoAnalysis(specializer)
                .getDivisibility(access.upper[access.axis], access.vectorSize) == access.vectorSize)
      load.setPartialTail(false);
  return loads;
}

static Value createMask(TileBuilder &builder, const Access &access) {
  ArrayRef<int64_t> shape = tile::getShape(access.type);
  Value mask = access.mask;
  for (unsigned axis : llvm::seq<unsigned>(shape.size())) {
    Value index = builder.iota(shape, axis);
    mask = builder.createAnd(mask, builder.createSLT(index, access.upper[axis]));
    if (access.hasLower(axis))
      mask = builder.createAnd(
          mask, builder.createSLT(builder.binary<arith::SubIOp>(access.lower[axis], 1), index));
  }
  return builder.broadcast(mask, shape);
}

static void replaceWithBuffer(LoadOp load, Value buffer) {
  TileBuilder builder(load);
  for (Operation *user : llvm::make_early_inc_range(load->getUsers()))
    if (isa<LocalAllocOp>(user) && user->getResult(0).getType() == buffer.getType() &&
        !load.getFill()) {
      user->getResult(0).replaceAllUsesWith(buffer);
      user->erase();
    }
  if (load->use_empty())
    return;
  Value tile = builder.create<LocalLoadOp>(load.getType(), buffer, Value());
  if (load.getFill())
    tile = builder.create<arith::SelectOp>(createMask(builder, Access(load)), tile, load.getFill());
  load.replaceAllUsesWith(tile);
}

static void releaseAfterLastUse(ConsumerWaitOp wait) {
  Operation *last = wait;
  bool hasOutstandingReads = false;
  SmallVector<Operation *> users(wait->getUsers());
  while (!users.empty()) {
    Operation *user = users.pop_back_val();
    // A read has finished once a WGMMA has taken its registers.
    bool feedsWgmma = isa<LocalLoadOp>(user) && llvm::all_of(user->getUsers(), isWgmma);
    if (isa<MemDescTransOp>(user) || feedsWgmma)
      llvm::append_range(users, user->getUsers());
    hasOutstandingReads |= isa<LocalLoadOp>(user) && !feedsWgmma;
    user = wait->getBlock()->findAncestorOpInBlock(*user);
    if (last->isBeforeInBlock(user))
      last = user;
  }
  // Reads cannot sink past a release, so an early one would hold the whole tile in registers.
  auto isArithmetic = [](Operation *op) {
    return isView(op) || op->hasTrait<OpTrait::Elementwise>() || isa<tile::SplatOp>(op);
  };
  if (isa<LocalLoadOp>(last))
    while (last->getNextNode() && isArithmetic(last->getNextNode()))
      last = last->getNextNode();
  TileBuilder builder(last);
  builder.setInsertionPointAfter(last);
  builder.create<ConsumerReleaseOp>(wait.getChannel(), Value(), hasOutstandingReads);
}

Operation *tgpu::replaceWithChannel(Operation *op, ChannelOp channel) {
  TileBuilder builder(op);
  auto load = dyn_cast<LoadOp>(op);
  Operation *fill =
      load ? Access(op).create<AsyncCopyOp>(builder, op->getLoc(), {}, Value(), channel.getResult())
           : builder.create<ProducerStoreOp>(op->getOperand(0), channel).getOperation();
  auto wait = builder.create<ConsumerWaitOp>(channel, Value());
  if (load)
    replaceWithBuffer(load, wait);
  else
    op->replaceAllUsesWith(wait);
  op->erase();
  if (channel.hasMbarriers())
    releaseAfterLastUse(wait);
  return fill;
}

void tgpu::mapGridAroundChannels(func::FuncOp kernel, bool isPersistent) {
  auto channels = llvm::filter_to_vector(kernel.getOps<ChannelOp>(),
                                         [](ChannelOp channel) { return channel.hasMbarriers(); });
  scheduleTiles(kernel, isPersistent);
  for (ChannelOp channel : llvm::reverse(channels))
    channel->moveBefore(&kernel.front(), kernel.front().begin());
}

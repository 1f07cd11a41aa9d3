// Adjacent programs often load the same tile: the B of a matmul, or the keys of attention. So
// persistent CTAs form clusters of two. For each program, the producer also computes the inputs of
// its peer's addresses. If they equal its own, each CTA loads half of the tile and multicasts it:
//
//   for tile:                          for tile:
//     for k:                   =>        is_same = base(tile) == base(tile ^ 1)
//       copy(base(tile), k)              for k: copy(base(tile), k) multicast_if is_same
//
// Nothing is assumed about the order of programs: where they differ, each CTA loads for itself.
//
// Precondition: the kernel is warp-specialized and persistent. See multicast.mlir.
#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Specializer.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_MULTICAST
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Whether the peer runs the same copies in the same order, and they are worth sharing.
static bool canMulticast(AsyncCopyOp copy, scf::ForOp programs) {
  auto channel = copy.getChannel().getDefiningOp<ChannelOp>();
  MemDescType buffer = channel.getType().getBuffer();
  return channel.getKind() == CopyKind::Tma && isa<scf::ForOp>(copy->getParentOp()) &&
         !isTileLoop(copy->getParentOp()) && copy->getParentOp()->getParentOp() == programs &&
         buffer.getSwizzle() && buffer.getBytes() >= threshold::minMulticastBytes &&
         buffer.getPaddedShape().getDimSize(1 - buffer.getAxis()) >= threshold::minMulticastRows &&
         llvm::count_if(channel->getUsers(), llvm::IsaPred<AsyncCopyOp>) == 1;
}

/// Whether all that `copy` takes from outside its loop is the same for the peer. Null if that
/// cannot be computed before the loop, or if the peer's trip count may differ.
static Value createIsSameTile(AsyncCopyOp copy, scf::ForOp programs) {
  auto loop = cast<scf::ForOp>(copy->getParentOp());
  BackwardSlice inner(loop), outer(programs), bounds(programs);
  bounds.add(loop.getOperation());
  if (bounds.contains(programs.getInductionVar()))
    return {};
  inner.add(copy.getOperation());
  SetVector<Value> inputs;
  auto addIncoming = [&](ValueRange values) {
    for (Value value : values)
      if (inner.contains(value))
        inputs.insert_range(getIncomingValues(value));
  };
  addIncoming(loop.getRegionIterArgs());
  for (Operation *op : inner.getOps()) {
    inputs.insert_range(op->getOperands());
    addIncoming(op->getResults());
    if (auto nested = dyn_cast<scf::ForOp>(op))
      addIncoming(nested.getRegionIterArgs());
  }
  inputs.remove_if([&](Value value) { return value.getParentBlock() != programs.getBody(); });
  for (Value input : inputs)
    outer.add(input);
  if (llvm::any_of(outer.getOps(), [](Operation *op) { return op->getNumRegions() > 0; }) ||
      llvm::any_of(inputs, [](Value value) {
        return !isa<IntegerType, tile::PointerType>(value.getType());
      }))
    return {};

  TileBuilder builder(loop);
  IRMapping peer;
  peer.map(programs.getInductionVar(),
           builder.binary<arith::XOrIOp>(programs.getInductionVar(), 1));
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(programs.getOps())))
    if (outer.contains(op))
      builder.clone(*op, peer);
  auto toInteger = [&](Value value) -> Value {
    return isa<IntegerType>(value.getType())
               ? value
               : builder.create<tile::PointerCastOp>(builder.getI64Type(), value);
  };
  Value isSame = builder.constant(builder.getI1Type(), 1);
  for (Value input : inputs) {
    Value own = toInteger(input), other = toInteger(peer.lookup(input));
    isSame = builder.createAnd(isSame,
                               builder.create<arith::CmpIOp>(arith::CmpIPredicate::eq, own, other));
  }
  return isSame;
}

/// Both CTAs of a cluster must run equally many programs, and more than one each.
static bool guardEvenPairs(func::FuncOp kernel) {
  Specializer specializer(kernel);
  HostExpr smCount = specializer.leaf(HostNode::Processors), programs = specializer.numPrograms();
  HostExpr isEven =
      smCount.apply(HostNode::Or, programs).apply(HostNode::And, 1).apply(HostNode::Equal, 0);
  return specializer.guardAtLeast(specializer.leaf(HostNode::MaxClusterSize), 2) &&
         specializer.guard(isEven.apply(HostNode::And, smCount.apply(HostNode::Less, programs)));
}

namespace {
struct Multicast : tgpu::impl::MulticastBase<Multicast> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!getConfig(kernel).multicast)
      return;
    kernel.walk([&](AsyncCopyOp copy) {
      auto programs = copy->getParentOp()->getParentOfType<scf::ForOp>();
      auto slot = programs ? programs.getLowerBound().getDefiningOp<ProgramSlotOp>() : nullptr;
      if (!slot || slot.getAxis() != 0 || !isTileLoop(programs) || !canMulticast(copy, programs) ||
          !guardEvenPairs(kernel))
        return;
      if (Value isSame = createIsSameTile(copy, programs)) {
        copy.getMulticastPredicateMutable().assign(isSame);
        copy.getChannel().getDefiningOp<ChannelOp>().setMulticast(true);
        emitRemark(copy) << "load is multicast whenever the adjacent program loads the same tile";
      }
    });
  }
};
} // namespace

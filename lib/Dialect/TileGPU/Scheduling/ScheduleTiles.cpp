// The tile scheduler: chooses the CUDA grid, and replaces each program id with what a CTA, or a
// part of one, computes from its own index. For a persistent kernel:
//
//   body(program_id)      =>      for tile in range(program_slot, num_programs, num_program_slots):
//                                   body(tile)
//
// Otherwise each slot runs one program, or several if axis 1 or 2 exceeds CUDA's limit.
//
// Precondition: the kernel is planned. See schedule-tiles.mlir.
#include "TileScheduler.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Specializer.h"
#include "tegula/CostModel/Thresholds.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_SCHEDULETILES
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
/// Builds loops and branches at the kernel's start, and then moves the body into the innermost.
class TileScheduler {
public:
  explicit TileScheduler(func::FuncOp kernel)
      : kernel(kernel), specializer(kernel), first(&kernel.front().front()), builder(first) {
    builder.setLoc(kernel.getLoc());
  }

  bool mapPersistently();
  void mapDirectly();
  void finish();

private:
  Value createGridSize(unsigned axis) { return builder.create<tile::NumProgramsOp>(axis); }
  HostExpr getHostGridSize(unsigned axis) { return specializer.leaf(HostNode::Grid, axis); }
  Value createSlotLoop(unsigned axis, Value count);
  Value createTileLoop(Value lower, Value upper, Value step);
  bool guardPairing(HostExpr slotCount);
  bool boundDependsOnProgram(bool upper, std::optional<unsigned> axis = std::nullopt);

  func::FuncOp kernel;
  Specializer specializer;
  Operation *first;
  TileBuilder builder;
  std::array<Value, 3> ids;
  std::array<HostExpr, 3> blocks;
};
} // namespace

Value TileScheduler::createSlotLoop(unsigned axis, Value count) {
  Value id = builder.create<ProgramSlotOp>(axis), step = builder.create<NumProgramSlotsOp>(axis);
  return createTileLoop(id, count, step);
}

Value TileScheduler::createTileLoop(Value lower, Value upper, Value step) {
  auto loop = builder.create<scf::ForOp>(lower, upper, step);
  attribute::tileLoop.set(loop, builder.getUnitAttr());
  builder.setInsertionPoint(loop.getBody()->getTerminator());
  return loop.getInductionVar();
}

bool TileScheduler::boundDependsOnProgram(bool upper, std::optional<unsigned> axis) {
  BackwardSlice slice(kernel);
  kernel.walk(
      [&](scf::ForOp loop) { slice.add(upper ? loop.getUpperBound() : loop.getLowerBound()); });
  return llvm::any_of(slice.getOps(), [&](Operation *op) {
    auto id = dyn_cast<tile::ProgramIdOp>(op);
    return id && (!axis || id.getAxis() == *axis);
  });
}

/// If trip counts depend only on the index along axis 0, as under a causal mask, the first and the
/// last program together take about as long as any other such pair. Pairing is profitable if the
/// pairs nearly fill the last wave.
bool TileScheduler::guardPairing(HostExpr slotCount) {
  BackwardSlice bounds(kernel);
  kernel.walk([&](scf::ForOp loop) {
    bounds.add(loop.getLowerBound());
    bounds.add(loop.getUpperBound());
  });
  if (llvm::any_of(bounds.getOps(), [](Operation *op) {
        auto id = dyn_cast<tile::ProgramIdOp>(op);
        return id ? id.getAxis() != 0 : isa<LoadOp>(op) || op->getNumRegions() > 0;
      }))
    return false;
  HostExpr pairs = getHostGridSize(0)
                       .apply(HostNode::Add, 1)
                       .apply(HostNode::Div, 2)
                       .apply(HostNode::Mul, getHostGridSize(1))
                       .apply(HostNode::Mul, getHostGridSize(2));
  HostExpr capacity = pairs.apply(HostNode::Sub, 1)
                          .apply(HostNode::Div, slotCount)
                          .apply(HostNode::Add, 1)
                          .apply(HostNode::Mul, slotCount);
  HostExpr isFull = capacity.apply(HostNode::Mul, threshold::minPairedUtilizationPercent)
                        .apply(HostNode::Less, pairs.apply(HostNode::Mul, 100));
  return specializer.guard(isFull.apply(
      HostNode::And, getHostGridSize(0).apply(HostNode::Less, specializer.numPrograms())));
}

bool TileScheduler::mapPersistently() {
  if (getConfig(kernel).splitK > 1 || !specializer.guardAtMost(specializer.numPrograms(), 1 << 30))
    return false;
  HostExpr one = HostExpr::constant(kernel.getContext(), 1);
  HostExpr residentCount =
      specializer.leaf(HostNode::Processors).apply(HostNode::Mul, getConfig(kernel).ctasPerSM);
  // The hardware's scheduler usually balances programs of unequal length better.
  bool isUneven = boundDependsOnProgram(true) || boundDependsOnProgram(false);
  if (isUneven && !guardPairing(residentCount)) {
    emitMissedOptimization(kernel) << "CTAs are not persistent: the trip counts of programs differ";
    return false;
  }
  blocks = {specializer.numPrograms().apply(HostNode::Min, residentCount), one, one};

  std::array<Value, 3> sizes;
  for (unsigned axis : llvm::seq(3)) {
    bool isUnit = axis && !specializer.isGridUnspecialized() &&
                  specializer.guardAtMost(getHostGridSize(axis), 1);
    sizes[axis] = isUnit ? builder.i32(1) : createGridSize(axis);
  }
  if (isUneven)
    sizes[0] = builder.binary<arith::ShRUIOp>(builder.binary<arith::AddIOp>(sizes[0], 1), 1);
  Value tileIndex = createSlotLoop(0, builder.mul(builder.mul(sizes[0], sizes[1]), sizes[2]));
  for (unsigned axis : llvm::seq(3)) {
    bool isLast = llvm::all_of(ArrayRef(sizes).drop_front(axis + 1), isOneInteger);
    ids[axis] = isLast ? tileIndex : builder.binary<arith::RemUIOp>(tileIndex, sizes[axis]);
    tileIndex = isLast ? builder.i32(0) : builder.binary<arith::DivUIOp>(tileIndex, sizes[axis]);
  }
  if (isUneven) {
    Value mirrored = builder.sub(builder.binary<arith::SubIOp>(createGridSize(0), 1), ids[0]);
    Value count = builder.binary<arith::MinSIOp>(
        builder.binary<arith::AddIOp>(builder.sub(mirrored, ids[0]), 1), 2);
    Value zero = builder.i32(0), second = createTileLoop(zero, count, builder.i32(1));
    ids[0] = builder.create<arith::SelectOp>(builder.createSLT(builder.i32(0), second), ids[0],
                                             mirrored);
    emitRemark(kernel)
        << "programs run in pairs from both ends of axis 0, to even out their lengths";
  }
  emitRemark(kernel) << "CTAs are persistent, " << getConfig(kernel).ctasPerSM << " per SM";
  return true;
}

void TileScheduler::mapDirectly() {
  bool fits = specializer.guardAtMost(getHostGridSize(1).apply(HostNode::Max, getHostGridSize(2)),
                                      Target::maxGridSizeYZ);
  for (unsigned axis : {2, 1}) {
    ids[axis] =
        fits ? builder.create<ProgramSlotOp>(axis) : createSlotLoop(axis, createGridSize(axis));
    blocks[axis] = fits ? getHostGridSize(axis)
                        : getHostGridSize(axis).apply(HostNode::Min, Target::maxGridSizeYZ);
  }
  ids[0] = builder.create<ProgramSlotOp>(0);
  blocks[0] = getHostGridSize(0);
  if (int64_t programsPerCTA = getConfig(kernel).programsPerCTA; programsPerCTA > 1) {
    blocks[0] =
        blocks[0].apply(HostNode::Add, programsPerCTA - 1).apply(HostNode::Div, programsPerCTA);
    auto branch = builder.create<scf::IfOp>(builder.createSLT(ids[0], createGridSize(0)),
                                            /*withElseRegion=*/false);
    builder.setInsertionPoint(branch.thenYield());
  } else if (int64_t split = getConfig(kernel).splitK; split > 1) {
    blocks[0] = blocks[0].apply(HostNode::Mul, split);
    ids[0] = builder.binary<arith::DivUIOp>(ids[0], split);
  } else if (boundDependsOnProgram(true, 0) && !boundDependsOnProgram(false, 0) &&
             !dependsOnMapping(kernel)) {
    // Loops probably grow with the program id, as under a causal mask: start the longest first.
    ids[0] = builder.sub(builder.binary<arith::SubIOp>(createGridSize(0), 1), ids[0]);
  }
}

void TileScheduler::finish() {
  Block &entry = kernel.front(), *body = builder.getInsertionBlock();
  if (body != &entry)
    body->getOperations().splice(builder.getInsertionPoint(), entry.getOperations(),
                                 first->getIterator(), entry.getTerminator()->getIterator());
  kernel.walk([&](tile::ProgramIdOp op) {
    op.replaceAllUsesWith(ids[op.getAxis()]);
    op.erase();
  });
  kernel.walk([&](tile::PrintOp op) {
    SmallVector<bool> isSigned(ids.size(), false);
    llvm::append_range(isSigned, op.getIsSigned());
    op.setIsSigned(isSigned);
    op->insertOperands(0, ids);
  });
  attribute::blocks.set(kernel, builder.getArrayAttr({blocks[0].attribute, blocks[1].attribute,
                                                      blocks[2].attribute}));
}

void tgpu::scheduleTiles(func::FuncOp kernel, bool persistent) {
  TileScheduler scheduler(kernel);
  if (!persistent || !scheduler.mapPersistently())
    scheduler.mapDirectly();
  scheduler.finish();
}

namespace {
struct ScheduleTiles : tgpu::impl::ScheduleTilesBase<ScheduleTiles> {
  void runOnOperation() override {
    if (!attribute::blocks.get(getOperation()))
      scheduleTiles(getOperation(), /*persistent=*/false);
  }
};
} // namespace

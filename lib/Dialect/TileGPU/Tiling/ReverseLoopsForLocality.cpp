// Norms and losses loop over a row to reduce it, then loop over it again to write a result. If the
// rows of all resident programs exceed the caches, the start of each row has been evicted by then,
// but its end has not. So the second loop runs backwards, with a streaming cache hint:
//
//   for i in 0..n: sum += load(row + i)              for i in 0..n: sum += load(row + i)
//   for i in 0..n:                           =>      for i in n..0:
//     store(out + i, load(row + i) / sum)              store.cs(out + i, load.cs(row + i) / sum)
//
// Precondition: accesses are structured. See reverse-loops-for-locality.mlir.
#include "tegula/Analysis/Dependence.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_REVERSELOOPSFORLOCALITY
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Whether `load` iterates over a row, specific to its program, that an earlier loop has read.
static bool readsAgain(Operation *load, scf::ForOp loop) {
  std::optional<AddressTerms> row =
      isa<LoadOp>(load) ? getChunkedRowStart(load, loop) : std::nullopt;
  if (!row || row->terms.empty())
    return false;
  return llvm::any_of(loop->getBlock()->getOps<scf::ForOp>(), [&](scf::ForOp earlier) {
    return earlier->isBeforeInBlock(loop) &&
           llvm::any_of(earlier.getOps<LoadOp>(), [&](LoadOp other) {
             std::optional<AddressTerms> otherRow = getChunkedRowStart(other, earlier);
             return otherRow && otherRow->base == row->base && otherRow->hasSameTerms(*row);
           });
  });
}

/// Marks the data of `access` as streaming, unless it has a cache hint from its author.
static void setStreamingHint(AccessOpInterface access) {
  if (access.getCache() == tile::Cache::None && access.getEviction() == tile::Eviction::Normal)
    access.setCache(tile::Cache::Cs);
}

static void reverseLoop(scf::ForOp loop) {
  assert(loop.getNumResults() == 0 && "a loop-carried value depends on the order of iterations");
  TileBuilder builder(loop);
  Value first = loop.getLowerBound(), step = loop.getStep(), index = loop.getInductionVar();
  Value span = builder.binary<arith::SubIOp>(builder.sub(loop.getUpperBound(), first), 1);
  Value last = builder.add(first, builder.sub(span, builder.binary<arith::RemUIOp>(span, step)));
  Value indexSum = builder.add(first, last);
  auto reversed = TileBuilder::after(index).create<arith::SubIOp>(indexSum, index);
  index.replaceAllUsesExcept(reversed, reversed);
}

namespace {
struct ReverseLoopsForLocality : tgpu::impl::ReverseLoopsForLocalityBase<ReverseLoopsForLocality> {
  void runOnOperation() override {
    AliasAnalysis aliasing(getOperation());
    SmallVector<scf::ForOp> loops;
    getOperation().walk([&](scf::ForOp loop) {
      auto isRepeatedRead = [&](Operation &op) { return readsAgain(&op, loop); };
      if (llvm::none_of(loop.getOps(), isRepeatedRead))
        return;
      if (!hasIndependentIterations(loop, aliasing)) {
        emitMissedOptimization(loop) << "loop reads a row again but is not reversed: its "
                                        "iterations may depend on each other";
        return;
      }
      for (Operation &op : loop.getOps())
        if (isa<StoreOp>(op) || isRepeatedRead(op))
          setStreamingHint(cast<AccessOpInterface>(op));
      emitRemark(loop) << "loop reads a row again, so it runs backwards, from what is still cached";
      loops.push_back(loop);
    });
    llvm::for_each(loops, reverseLoop);
  }
};
} // namespace

// Split-K. A few programs with long loops leave most of the GPU idle. Where such a loop only
// accumulates sums, each CTA of a cluster takes one chunk of its iterations:
//
//   for chunk in 0..count:               chunk = the CTA's rank in its cluster
//     sum += (loop over chunk)     =>    sum = cluster_reduce(loop over chunk)
//   store(sum)                           if this is the first CTA: store(sum)
//
// Every CTA runs what precedes the loop, so that must have no effect. A cluster adds in the order
// of its ranks, as the loop over chunks does, so no bit changes. Float sums get their chunks from
// `tgpu-chunk-reductions`; where the order is free, the planner may choose any factor.
#include "tegula/Analysis/ReductionLoop.h"
#include "tegula/Analysis/WorkloadAnalysis.h"
#include "tegula/Dialect/TileGPU/ChunkLoop.h"
#include "tegula/Dialect/TileGPU/Passes.h"

#include "mlir/IR/Matchers.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_SPLITREDUCTION
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Moves all that follows `loop` into a branch on `condition`.
static scf::IfOp predicateRemainder(scf::ForOp loop, Value condition) {
  auto branch =
      TileBuilder(loop->getNextNode()).create<scf::IfOp>(condition, /*withElseRegion=*/false);
  Block *block = loop->getBlock(), *rest = branch.thenBlock();
  rest->getOperations().splice(rest->begin(), block->getOperations(),
                               std::next(branch->getIterator()), std::prev(block->end()));
  return branch;
}

/// Replaces a loop of `split` chunks by the one chunk of this CTA.
static void distributeChunks(scf::ForOp chunks, unsigned split) {
  emitRemark(chunks) << "loop is split over a cluster of " << split << " blocks";
  TileBuilder builder(chunks);
  Value rank = builder.binary<arith::RemUIOp>(builder.create<ProgramSlotOp>(0), split);
  Value isFirst = builder.createSLT(rank, builder.i32(1));
  SmallVector<Value> arguments = {builder.resize(rank, chunks.getStep().getType())};
  for (Value initial : chunks.getInitArgs()) {
    Value identity = createSumIdentity(builder, initial.getType());
    bool isIdentity = matchPattern(initial, m_NegZeroFloat()) || matchPattern(initial, m_Zero());
    arguments.push_back(
        isIdentity ? identity
                   : builder.create<arith::SelectOp>(builder.broadcast(isFirst, getShape(initial)),
                                                     initial, identity));
  }
  TileBuilder after(predicateRemainder(chunks, isFirst));
  Operation *yield = chunks.getBody()->getTerminator();
  IRRewriter rewriter(chunks);
  rewriter.inlineBlockBefore(chunks.getBody(), chunks, arguments);
  rewriter.replaceOp(chunks, llvm::map_to_vector(yield->getOperands(), [&](Value part) -> Value {
                       return after.create<ClusterReduceOp>(part);
                     }));
  yield->erase();
}

static void splitLoop(scf::ForOp loop, unsigned factor) {
  if (!attribute::chunkCount.get(loop)) {
    TileBuilder builder(loop);
    Value count = builder.constant(loop.getStep().getType(), factor);
    loop = chunkLoop(loop, count, builder.constant(builder.getI1Type(), 0));
  }
  distributeChunks(loop, factor);
}

static bool guardSplit(scf::ForOp loop, unsigned factor) {
  Specializer specializer(getKernel(loop));
  Attribute chunkCount = attribute::chunkCount.get(loop);
  return specializer.guardAtLeast(specializer.leaf(HostNode::MaxClusterSize), factor) &&
         (!chunkCount || specializer.guard(HostExpr(chunkCount).apply(HostNode::Equal, factor)));
}

/// Explains why programs that leave half of the SMs idle are not split.
static void emitObstacles(func::FuncOp kernel) {
  Specializer specializer(kernel);
  HostExpr smsPerProgram =
      specializer.leaf(HostNode::Processors).apply(HostNode::Div, specializer.numPrograms());
  if (!canUseClusters(kernel) || specializer.getHint(smsPerProgram) < 2)
    return;
  kernel.walk<WalkOrder::PreOrder>(
      [&](scf::ForOp loop) {
        StringRef reason =
            attribute::chunkCount.get(loop) ? checkSplitContext(loop) : checkSplitLegality(loop);
        emitMissedOptimization(loop)
            << "loop is not split over a cluster: "
            << (reason.empty()
                    ? "it is too short, or its sums too large, to be chunked at every grid size"
                    : reason);
        return WalkResult::skip();
      });
}

namespace {
struct SplitReduction : tgpu::impl::SplitReductionBase<SplitReduction> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    unsigned factor = getConfig(kernel).splitK;
    scf::ForOp loop = findSplitLoop(kernel);
    if (!loop)
      emitObstacles(kernel);
    if (loop && factor > 1 && guardSplit(loop, factor))
      splitLoop(loop, factor);
    else if (factor > 1)
      setConfigField(kernel, &KernelConfig::splitK, 1);
  }
};
} // namespace

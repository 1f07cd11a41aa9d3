#include "tegula/Dialect/TileGPU/ChunkLoop.h"

#include "tegula/Analysis/ReductionLoop.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

Value tgpu::createTripCount(TileBuilder &builder, scf::ForOp loop) {
  Value lower = loop.getLowerBound(), upper = loop.getUpperBound();
  Value lastOffset = builder.binary<arith::SubIOp>(builder.sub(upper, lower), 1);
  Value count =
      builder.binary<arith::AddIOp>(builder.binary<arith::DivUIOp>(lastOffset, loop.getStep()), 1);
  Value zero = builder.zero(count.getType());
  return builder.createOrFold<arith::SelectOp>(builder.createSLT(lower, upper), count, zero);
}

Value tgpu::createSumIdentity(TileBuilder &builder, Type type) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  if (!element)
    return builder.zero(type);
  return builder.broadcast(builder.create<arith::ConstantOp>(builder.getFloatAttr(element, -0.0)),
                           tile::getShape(type));
}

/// Restricts `loop` to chunk `index`, and advances what it carries to that chunk's start.
static void restrictToChunk(scf::ForOp loop, Value index, Value chunkCount, Value tripCount) {
  TileBuilder builder(loop);
  Value quotient = builder.binary<arith::DivUIOp>(tripCount, chunkCount);
  Value remainder = builder.sub(tripCount, builder.mul(quotient, chunkCount));
  auto countIterationsBefore = [&](Value chunk) {
    Value extra = builder.binary<arith::MinUIOp>(chunk, remainder);
    return builder.add(builder.mul(chunk, quotient), extra);
  };
  auto getInductionValue = [&](Value iteration) {
    return builder.add(loop.getLowerBound(), builder.mul(iteration, loop.getStep()));
  };
  Value skipped = countIterationsBefore(index), next = builder.binary<arith::AddIOp>(index, 1);
  // A whole step past the last iteration may overflow, so the last chunk keeps the bound.
  Value end = getInductionValue(countIterationsBefore(next));
  Value hasNext = builder.createSLT(next, chunkCount);
  loop.setUpperBound(builder.create<arith::SelectOp>(hasNext, end, loop.getUpperBound()));
  loop.setLowerBound(getInductionValue(skipped));

  for (BlockArgument carried : loop.getRegionIterArgs())
    if (Operation *update = getInductionUpdate(loop, carried)) {
      OpOperand &initial = *loop.getTiedLoopInit(carried);
      Value amount = update->getOperand(1);
      amount = builder.mul(builder.resize(skipped, getElementType(amount)), amount);
      Operation *start = builder.clone(*update);
      start->setOperands({initial.get(), amount});
      initial.set(start->getResult(0));
    }
}

scf::ForOp tgpu::chunkLoop(scf::ForOp loop, Value chunkCount, Value isSingleChunk) {
  TileBuilder builder(loop);
  SmallVector<Value> sums, initialTotals;
  for (OpResult sum : loop.getResults()) {
    if (sum.use_empty())
      continue;
    OpOperand &use = *loop.getTiedLoopInit(sum);
    Value initial = use.get(), total = createSumIdentity(builder, sum.getType());
    if (!matchPattern(initial, m_AnyZeroFloat()) && !matchPattern(initial, m_Zero())) {
      Value condition = builder.broadcast(isSingleChunk, getShape(sum));
      use.set(
          builder.createOrFold<arith::SelectOp>(condition, initial, builder.zero(sum.getType())));
      total = builder.createOrFold<arith::SelectOp>(condition, total, initial);
    }
    sums.push_back(sum);
    initialTotals.push_back(total);
  }
  Value tripCount = createTripCount(builder, loop);
  Value zero = builder.zero(chunkCount.getType()), one = builder.constant(chunkCount.getType(), 1);
  auto chunks = builder.create<scf::ForOp>(zero, chunkCount, one, initialTotals,
                                           [](OpBuilder &, Location, Value, ValueRange) {});
  builder.setInsertionPointToStart(chunks.getBody());
  SmallVector<Value> totals;
  for (auto [sum, total, result] :
       llvm::zip(sums, chunks.getRegionIterArgs(), chunks.getResults())) {
    sum.replaceAllUsesWith(result);
    totals.push_back(isa<FloatType>(getElementType(sum))
                         ? Value(builder.create<arith::AddFOp>(sum, total))
                         : Value(builder.create<arith::AddIOp>(sum, total)));
  }
  builder.create<scf::YieldOp>(totals);
  loop->moveBefore(&chunks.getBody()->front());
  restrictToChunk(loop, chunks.getInductionVar(), chunkCount, tripCount);
  return chunks;
}

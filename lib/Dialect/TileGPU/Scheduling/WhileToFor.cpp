// Software pipelining has to know whether a later iteration exists. If the condition of a `while`
// loop depends only on scalar arithmetic, a copy of that arithmetic can count the iterations first:
//
//   while i < n:                      count = 0;  j = i
//     acc += dot(a[i], b[i])   =>     while j < n:  j = next(j);  count += 1
//     i = next(i)                     for _ in range(count):  acc += dot(a[i], b[i]);  i = next(i)
//
// All later passes then see a `for` loop. The counting is negligible only beside a dot, so other
// loops stay as they are. See while-to-for.mlir.
#include "Schedule.h"

#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_WHILETOFOR
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// Clones both regions of `loop` into a `for` loop of `count` iterations. The iteration arguments
/// are those of the first region. `mapping` receives the clones.
static scf::ForOp cloneAsFor(TileBuilder &builder, scf::WhileOp loop, Value count,
                             IRMapping &mapping) {
  Value zero = builder.zero(count.getType()), one = builder.constant(count.getType(), 1);
  auto result = builder.create<scf::ForOp>(zero, count, one, loop.getInits());
  OpBuilder::InsertionGuard guard(builder);
  result.getBody()->clear();
  builder.setInsertionPointToStart(result.getBody());
  mapping.map(loop.getBeforeArguments(), result.getRegionIterArgs());
  for (Operation &op : loop.getBeforeBody()->without_terminator())
    builder.clone(op, mapping);
  for (auto [argument, value] :
       llvm::zip(loop.getAfterArguments(), loop.getConditionOp().getArgs()))
    mapping.map(argument, mapping.lookupOrDefault(value));
  for (Operation &op : *loop.getAfterBody())
    builder.clone(op, mapping);
  return result;
}

/// Builds a `while` loop that returns the trip count of `loop`, or returns null if the condition
/// needs more than scalar arithmetic.
static Value createTripCount(TileBuilder &builder, scf::WhileOp loop) {
  // A slice of a `for` loop leaves out the iteration arguments that it does not need.
  IRMapping mapping;
  Value zero = builder.zero(builder.getI64Type());
  scf::ForOp flat = cloneAsFor(builder, loop, zero, mapping);
  Value condition = mapping.lookupOrDefault(loop.getConditionOp().getCondition());
  BackwardSlice slice(flat);
  slice.add(condition);
  auto isScalarArithmetic = [](Operation *op) {
    return isPure(op) && op->getNumRegions() == 0 && !isa<tile::InlinePtxOp>(op) &&
           llvm::none_of(op->getResults(), isTile);
  };
  if (!llvm::all_of(slice.getOps(), isScalarArithmetic)) {
    flat.erase();
    return {};
  }
  SmallVector<Value> arguments, inits, yields;
  for (auto [argument, init, yielded] :
       llvm::zip(flat.getRegionIterArgs(), flat.getInitArgs(), flat.getYieldedValues()))
    if (slice.contains(Value(argument))) {
      arguments.push_back(argument);
      inits.push_back(init);
      yields.push_back(yielded);
    }
  inits.push_back(zero);
  // Each region gets the whole slice, of which dead code elimination keeps what the region needs.
  auto cloneSlice = [&](OpBuilder &inner, ValueRange state, ValueRange results) {
    IRMapping clones;
    clones.map(arguments, state);
    for (Operation &op : flat.getOps())
      if (slice.contains(&op))
        inner.clone(op, clones);
    return llvm::map_to_vector(results, [&](Value value) { return clones.lookupOrDefault(value); });
  };
  Value one = builder.constant(zero.getType(), 1);
  auto counter = builder.create<scf::WhileOp>(
      ValueRange(inits).getTypes(), inits,
      [&](OpBuilder &inner, Location loc, ValueRange state) {
        scf::ConditionOp::create(inner, loc, cloneSlice(inner, state, condition)[0], state);
      },
      [&](OpBuilder &inner, Location loc, ValueRange state) {
        SmallVector<Value> next = cloneSlice(inner, state, yields);
        next.push_back(arith::AddIOp::create(inner, loc, state.back(), one));
        scf::YieldOp::create(inner, loc, next);
      });
  flat.erase();
  return counter.getResults().back();
}

static void convertToFor(scf::WhileOp loop) {
  if (!loop.walk([](tile::DotOp) { return WalkResult::interrupt(); }).wasInterrupted())
    return;
  TileBuilder builder(loop);
  Value count = createTripCount(builder, loop);
  if (!count) {
    emitMissedOptimization(loop.getLoc())
        << "while loop is not pipelined: its condition depends on tiles or on memory";
    return;
  }
  IRMapping mapping;
  scf::ForOp result = cloneAsFor(builder, loop, count, mapping);
  // The first region runs once more, for the test that ends the loop.
  IRMapping last;
  last.map(loop.getBeforeArguments(), result.getResults());
  for (Operation &op : loop.getBeforeBody()->without_terminator())
    builder.clone(op, last);
  for (auto [old, value] : llvm::zip(loop.getResults(), loop.getConditionOp().getArgs()))
    old.replaceAllUsesWith(last.lookupOrDefault(value));
  loop.erase();
}

namespace {
struct WhileToFor : tgpu::impl::WhileToForBase<WhileToFor> {
  void runOnOperation() override { getOperation().walk(convertToFor); }
};
} // namespace

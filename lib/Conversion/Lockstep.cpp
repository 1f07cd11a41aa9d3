// Divergent control flow around collective ops: barriers, shuffles, exchanges through shared memory
// and MMAs. Those need all threads, so the threads must not actually diverge. Instead
//
//   if condition:              becomes     if any thread has condition:
//     total = sum(load(p))                   total = sum(load(p))
//     store(q, total)                        if condition: store(q, total)
//
// All threads enter the region if one of them does, and iterate until the last has finished.
// `activePredicate` says whether a thread would be there by its own conditions. It guards side
// effects and the ops that may fault for other threads. Divergent control flow with no collective
// op in it stays an ordinary branch.
#include "Emitter.h"
#include "Join.h"
#include "tegula/Analysis/Scratch.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

static bool isCollective(Operation *op) {
  if (isa<LoadOp, StoreOp, AtomicOp>(op))
    return getScratch(op).bytes != 0;
  return isa<tile::BarrierOp, tile::ReduceOp, tile::ScanOp, tile::HistogramOp>(op) ||
         (isa<TileGPUDialect>(op->getDialect()) && !isa<ProgramSlotOp, NumProgramSlotsOp>(op));
}

static bool containsCollective(Operation *op) {
  return op->walk([](Operation *nested) { return WalkResult(failure(isCollective(nested))); })
      .wasInterrupted();
}

static Regs selectWords(Emitter &e, Reg condition, ArrayRef<Reg> ifTrue, ArrayRef<Reg> ifFalse) {
  Regs words;
  for (auto [first, second] : llvm::zip_equal(ifTrue, ifFalse))
    words.push_back(e.createSelect(condition, first, second));
  return words;
}

bool Emitter::emitDivergent(Operation *op) {
  if (!activePredicate && !uniformity.isDivergent(op))
    return false;
  if (isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op) && containsCollective(op)) {
    llvm::SaveAndRestore restore(activePredicate, activePredicate ? activePredicate : getTrue());
    if (auto branch = dyn_cast<scf::IfOp>(op))
      emitInLockstep(branch, activePredicate);
    else if (auto loop = dyn_cast<scf::ForOp>(op))
      emitInLockstep(loop, activePredicate);
    else
      emitInLockstep(cast<scf::WhileOp>(op), activePredicate);
    return true;
  }
  // An atomic applies the predicate itself, because all threads receive its result.
  bool needsPredicate =
      isa<StoreOp, tile::PrintOp, tile::AssertOp>(op) || uniformity.isDivergent(op) ||
      (isa<LoadOp, tile::InlinePtxOp>(op) && !uniformity.isUniform(op->getResult(0)));
  if (!activePredicate || !needsPredicate)
    return false;
  Regs zeros = createZeroWords(op->getResults());
  Reg predicate = std::exchange(activePredicate, nullptr);
  auto emitBody = [&] {
    emitOp(op);
    return flatten(op->getResults());
  };
  unflatten(op->getResults(), emitIf(predicate, emitBody, zeros));
  activePredicate = predicate;
  return true;
}

Regs Emitter::createZeroWords(ValueRange results) {
  for (Value result : results)
    bind(result, Regs(getLayoutOf(result.getType()).getNumRegisters(),
                      llvm::Constant::getNullValue(convertType(result.getType()))));
  return flatten(results);
}

Reg Emitter::voteInProgram(Reg predicate) {
  if (numThreads > warpSize)
    return voteAtBarrier(predicate, barrierId, numThreads);
  synchronize();
  return voteInWarp(predicate, memberMask);
}

void Emitter::emitInLockstep(scf::IfOp op, Reg isActive) {
  Regs zeros = createZeroWords(op.getResults()), results = zeros;
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    Reg condition = getScalar(op.getCondition());
    Reg isTaken = &region == &op.getThenRegion() ? condition : CreateNot(condition);
    activePredicate = createAnd(isActive, isTaken);
    auto emitBody = [&] {
      emitBlock(region.front());
      return flatten(region.front().getTerminator()->getOperands());
    };
    Regs yielded = emitIf(voteInProgram(activePredicate), emitBody, zeros);
    results = selectWords(*this, isTaken, yielded, results);
  }
  unflatten(op.getResults(), results);
}

// A thread that has finished keeps its results separate from the loop-carried values. It continues
// computing those, so that the ones that are uniform stay valid operands of collective ops.
void Emitter::emitInLockstep(scf::ForOp op, Reg isActive) {
  Join header = createBlock("lockstep"), body = createBlock("loop"), end = createBlock("end");
  auto jumpToHeader = [&](Reg index, Reg isRunning, ArrayRef<Reg> carried, ArrayRef<Reg> results) {
    Regs state = {index, isRunning};
    llvm::append_range(state, llvm::concat<const Reg>(carried, results));
    header.jump(*this, state);
  };
  Regs initial = flatten(op.getInitArgs());
  jumpToHeader(getScalar(op.getLowerBound()), hasIterations(op), initial, initial);

  header.enter(*this);
  Reg index = header.phis[0], isRunning = header.phis[1];
  ArrayRef<Reg> results = ArrayRef(header.phis).take_back(initial.size());
  activePredicate = createAnd(isActive, isRunning);
  CreateCondBr(voteInProgram(activePredicate), body.block, end.block);

  body.enter(*this);
  bind(op.getInductionVar(), {index});
  unflatten(op.getRegionIterArgs(), ArrayRef(header.phis).drop_front(2));
  emitBlock(*op.getBody());
  Regs yielded = flatten(op.getYieldedValues());
  Regs nextResults = selectWords(*this, isRunning, yielded, results);
  Reg nextIndex = CreateAdd(index, getScalar(op.getStep()));
  Reg continues = createAnd(isRunning, hasNextIteration(op, index, nextIndex));
  jumpToHeader(nextIndex, continues, yielded, nextResults);

  end.enter(*this);
  unflatten(op.getResults(), results);
}

void Emitter::emitInLockstep(scf::WhileOp op, Reg isActive) {
  Join header = createBlock("lockstep"), body = createBlock("do"), end = createBlock("end");
  auto jumpToHeader = [&](Reg isRunning, ValueRange carried, ArrayRef<Reg> results) {
    Regs state = {isRunning};
    state.append(flatten(carried));
    llvm::append_range(state, results);
    header.jump(*this, state);
  };
  Regs zeros = createZeroWords(op.getResults());
  jumpToHeader(getTrue(), op.getInits(), zeros);

  header.enter(*this);
  Reg isRunning = header.phis[0];
  activePredicate = createAnd(isActive, isRunning);
  unflatten(op.getBeforeArguments(), ArrayRef(header.phis).drop_front());
  emitBlock(*op.getBeforeBody());
  Regs forwarded = flatten(op.getConditionOp().getArgs());
  Regs results =
      selectWords(*this, isRunning, forwarded, ArrayRef(header.phis).take_back(zeros.size()));
  Reg continues = createAnd(isRunning, getScalar(op.getConditionOp().getCondition()));
  activePredicate = createAnd(isActive, continues);
  CreateCondBr(voteInProgram(activePredicate), body.block, end.block);

  body.enter(*this);
  unflatten(op.getAfterArguments(), forwarded);
  emitBlock(*op.getAfterBody());
  jumpToHeader(continues, op.getYieldOp().getOperands(), results);

  end.enter(*this);
  unflatten(op.getResults(), results);
}

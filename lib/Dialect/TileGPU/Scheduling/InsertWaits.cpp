// WGMMAs are asynchronous and complete in order. This pass walks each block with the list of those
// in flight, and waits only when an op needs a result, for just as many as that takes. A release
// moves behind the wait for the buffer's last reader.
//
// A WGMMA that only accumulates stays in flight across its loop's back edge. A branch that
// sometimes reads or resets the accumulator gets a wait of its own:
//
//   for i:                            for i:
//     acc = mma(wait(c), acc)           acc = mma(wait(c), acc)
//     release(c)                 =>     if last: store(mma_wait 0 (acc)); acc = 0
//     if last: store(acc)               mma_wait 1;  release(c) if i > 0
//     acc = select(last, 0, acc)      mma_wait 0 (acc);  release(c) if n > 0
//
// A WGMMA keeps its operands live until its wait. In a long chain, such as an unrolled loop makes,
// older ones are therefore awaited early, so that their buffers and registers can be reused. See
// insert-waits.mlir.
#include "DependenceGraph.h"

#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/ControlFlowSinkUtils.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_INSERTWAITS
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
/// A branch that holds all uses of `value`, and of which one side only yields it.
struct ConditionalUse {
  Value value, result;
  Block *waitingSide;
};

struct PendingMma {
  MmaOp op;
  /// Null once a later WGMMA accumulates onto it.
  Value result;
  SmallVector<ConsumerReleaseOp> releases;
};

class WaitInserter {
public:
  explicit WaitInserter(Block &block)
      : block(block), loop(dyn_cast<scf::ForOp>(block.getParentOp())) {}
  void run();

private:
  /// The number of pending WGMMAs up to the newest one that satisfies `predicate`.
  size_t countThrough(function_ref<bool(const PendingMma &)> predicate) const {
    return pending.rend() - llvm::find_if(llvm::reverse(pending), predicate);
  }
  void visit(Operation *op);
  bool waitWithinBranch(scf::IfOp branch);
  bool requiresWait(const PendingMma &mma, Operation *op) const;
  size_t countToAwaitForChannel(Operation *op) const;
  size_t countToAwaitForReuse(Operation *op) const;
  void insertWait(size_t count, Operation *before);
  bool canCrossBackEdge(const PendingMma &mma) const;
  void pipelineAcrossIterations();

  Block &block;
  mutable scf::ForOp loop;
  SmallVector<PendingMma> pending;
};
} // namespace

static std::optional<ConditionalUse> matchConditionalUse(Value value) {
  for (OpOperand &use : value.getUses()) {
    Operation *yield = use.getOwner();
    auto branch = dyn_cast<scf::IfOp>(yield->getParentOp());
    if (!branch || branch->getBlock() != value.getParentBlock() ||
        yield != &yield->getBlock()->front() || !isa<scf::YieldOp>(yield))
      continue;
    Block *other = yield == branch.thenYield() ? branch.elseBlock() : branch.thenBlock();
    auto isInOther = [&](OpOperand &each) {
      return &each == &use || other->findAncestorOpInBlock(*each.getOwner());
    };
    if (llvm::all_of(value.getUses(), isInOther))
      return {{value, branch.getResult(use.getOperandNumber()), other}};
  }
  return std::nullopt;
}

/// The use that `value` ends in, if it has only one and passes through nothing but transpositions.
/// With `branches`, it may also pass through conditional uses, which are appended there.
static OpOperand *getSoleUse(Value value, SmallVectorImpl<ConditionalUse> *branches = nullptr) {
  if (std::optional<ConditionalUse> use = branches ? matchConditionalUse(value) : std::nullopt) {
    branches->push_back(*use);
    return getSoleUse(use->result, branches);
  }
  if (!value.hasOneUse())
    return nullptr;
  OpOperand *use = &*value.use_begin();
  Operation *user = use->getOwner();
  if (user->getBlock() != value.getParentBlock())
    return nullptr;
  return isa<tile::TransposeOp>(user) ? getSoleUse(user->getResult(0), branches) : use;
}

static bool feedsAccumulator(Value value, SmallVectorImpl<ConditionalUse> *branches = nullptr) {
  OpOperand *use = getSoleUse(value, branches);
  return use && isWgmma(use->getOwner()) && use->getOperandNumber() == 2;
}

static ChannelOp getChannel(Value operand) {
  auto wait = isTile(operand) ? ConsumerWaitOp()
                              : dyn_cast_or_null<ConsumerWaitOp>(getBufferSource(operand));
  return wait ? wait.getChannel().getDefiningOp<ChannelOp>() : ChannelOp();
}

/// The copy that `op` is, or that it predicates.
static AsyncCopyOp matchCopy(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  if (branch && !branch.elseBlock() && llvm::hasNItems(*branch.thenBlock(), 2))
    op = &branch.thenBlock()->front();
  return dyn_cast<AsyncCopyOp>(op);
}

static void createWait(TileBuilder &builder, unsigned pendingCount, ValueRange values,
                       ValueRange held) {
  auto wait = builder.create<MmaWaitOp>(values.getTypes(), pendingCount, values, held);
  for (auto [value, result] : llvm::zip(SmallVector<Value>(values), wait.getResults()))
    value.replaceUsesWithIf(result, [&](OpOperand &use) {
      return use.getOwner() != wait && wait->getBlock()->findAncestorOpInBlock(*use.getOwner());
    });
}

static void createWait(const ConditionalUse &use) {
  TileBuilder builder(&use.waitingSide->front());
  createWait(builder, 0, use.value, {});
}

/// Waits for the oldest `count` WGMMAs.
void WaitInserter::insertWait(size_t count, Operation *before) {
  if (count == 0)
    return;
  SmallVector<Value> values, held;
  for (PendingMma &mma : MutableArrayRef(pending).take_front(count)) {
    if (mma.result)
      values.push_back(mma.result);
    held.append({mma.op.getLhs(), mma.op.getRhs()});
  }
  TileBuilder builder(before);
  createWait(builder, pending.size() - count, values, held);
  for (PendingMma &mma : MutableArrayRef(pending).take_front(count))
    for (ConsumerReleaseOp release : mma.releases)
      release->moveBefore(before);
  pending.erase(pending.begin(), pending.begin() + count);
}

/// Waits on one side of `branch`, if the other side only passes on accumulators of the loop.
bool WaitInserter::waitWithinBranch(scf::IfOp branch) {
  // A release that stays pending could keep a wait in the branch from ever succeeding.
  auto usesChannel = [](Operation *op) {
    return WalkResult(failure(isa<ConsumerWaitOp, AsyncCopyOp, AsyncWaitOp, MmaOp>(op)));
  };
  SmallVector<std::pair<PendingMma *, ConditionalUse>> uses;
  for (PendingMma &mma : pending) {
    if (!isUsedIn(mma.result, branch))
      continue;
    std::optional<ConditionalUse> use = matchConditionalUse(mma.result);
    SmallVector<ConditionalUse> later;
    OpOperand *end = use ? getSoleUse(use->result, &later) : nullptr;
    if (!end || !loop || !isa<scf::YieldOp>(end->getOwner()))
      return false;
    uses.push_back({&mma, *use});
  }
  if (uses.empty() || branch.walk(usesChannel).wasInterrupted())
    return false;
  for (auto [mma, use] : uses) {
    createWait(use);
    mma->result = use.result;
  }
  return true;
}

bool WaitInserter::requiresWait(const PendingMma &mma, Operation *op) const {
  if (isa<scf::IfOp>(op) && (isPure(op) || matchCopy(op)))
    return isUsedIn(mma.result, op);
  if (isa<scf::ForOp, scf::WhileOp, scf::IfOp, AsyncWaitOp>(op))
    return true;
  if (mma.result && llvm::is_contained(op->getOperands(), mma.result))
    return !isa<tile::TransposeOp>(op) ? !feedsAccumulator(mma.result) : !mma.result.hasOneUse();
  // The next iteration's left operand takes over the registers of this one's.
  auto carried = dyn_cast<BlockArgument>(mma.op->getOperand(0));
  return loop && carried && carried.getOwner() == &block &&
         loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp() == op;
}

/// How many WGMMAs to await before `op` takes a buffer of a channel. Schedules leave one buffer for
/// a release that is still pending.
size_t WaitInserter::countToAwaitForChannel(Operation *op) const {
  AsyncCopyOp copy = matchCopy(op);
  Value used = copy ? copy.getChannel() : isa<ConsumerWaitOp>(op) ? op->getOperand(0) : Value();
  auto channel = used ? used.getDefiningOp<ChannelOp>() : nullptr;
  if (!channel)
    return 0;
  int64_t spareCount = channel.getNumStages() > 1;
  return countThrough([&](const PendingMma &mma) {
    spareCount -= llvm::count_if(mma.releases,
                                 [&](ConsumerReleaseOp each) { return each.getChannel() == used; });
    return spareCount < 0;
  });
}

/// How many WGMMAs to await before `op`, to bound the memory that their operands occupy.
size_t WaitInserter::countToAwaitForReuse(Operation *op) const {
  // `wgmma.wait_group` can leave at most 7 groups pending.
  constexpr size_t maxPendingCount = 8;
  if (isWgmma(op))
    return pending.size() >= maxPendingCount ? pending.size() - 1 : 0;
  if (!isa<LocalAllocOp>(op) || pending.empty())
    return 0;
  auto isLocalBuffer = [&](Value operand) {
    Operation *source = isTile(operand) ? nullptr : getBufferSource(operand);
    return isa_and_nonnull<LocalAllocOp>(source) && source->getBlock() == &block;
  };
  // The newest WGMMA overlaps the allocation, unless the kernel does not fit with double buffering.
  size_t count = pending.size() - (setting::maxDepth.get(op) > 1 ? 1 : 0);
  while (count > 0 && llvm::none_of(pending[count - 1].op->getOperands(), isLocalBuffer))
    --count;
  return count;
}

void WaitInserter::visit(Operation *op) {
  if (auto release = dyn_cast<ConsumerReleaseOp>(op)) {
    size_t reader = countThrough([&](const PendingMma &mma) {
      return llvm::any_of(mma.op->getOperands(), [&](Value operand) {
        return getChannel(operand) == release.getChannel().getDefiningOp();
      });
    });
    if (reader)
      pending[reader - 1].releases.push_back(release);
    return;
  }
  if (auto branch = dyn_cast<scf::IfOp>(op); branch && waitWithinBranch(branch))
    return;
  size_t requiredCount = countThrough([&](const PendingMma &mma) { return requiresWait(mma, op); });
  insertWait(std::max({requiredCount, countToAwaitForChannel(op), countToAwaitForReuse(op)}), op);
  for (PendingMma &mma : pending)
    if (mma.result && llvm::is_contained(op->getOperands(), mma.result))
      mma.result = isWgmma(op) ? Value() : op->getResult(0);
  if (isWgmma(op))
    pending.push_back({cast<MmaOp>(op), op->getResult(0)});
}

bool WaitInserter::canCrossBackEdge(const PendingMma &mma) const {
  // Its buffer is released after the last WGMMA of the next iteration, and nothing may need it
  // sooner.
  auto outlivesIteration = [&](Value operand) {
    ChannelOp channel = getChannel(operand);
    if (loop.isDefinedOutsideOfLoop(operand) || !channel)
      return loop.isDefinedOutsideOfLoop(operand);
    auto takesBufferEarly = [&](Operation *user) {
      Operation *ancestor = block.findAncestorOpInBlock(*user);
      return ancestor && (isa<AsyncCopyOp>(user)
                              ? ancestor->isBeforeInBlock(pending.back().op)
                              : isa<ConsumerWaitOp>(user) && user != getBufferSource(operand));
    };
    return channel.getNumStages() > 1 && llvm::none_of(channel->getUsers(), takesBufferEarly);
  };
  if (!llvm::all_of(mma.op->getOperands().take_front(2), outlivesIteration))
    return false;
  if (!mma.result)
    return true;
  OpOperand *use = getSoleUse(mma.result);
  SmallVector<ConditionalUse> branches;
  return use && isa<scf::YieldOp>(use->getOwner()) &&
         feedsAccumulator(loop.getRegionIterArg(use->getOperandNumber()), &branches);
}

void WaitInserter::pipelineAcrossIterations() {
  // A copy that these threads issue needs the previous iteration's buffer, and a producer can
  // refill it during a branch that waits.
  auto hasWait = [](Operation *op) {
    return op->walk([](MmaWaitOp) { return WalkResult::interrupt(); }).wasInterrupted();
  };
  Operation *end = pending.back().op;
  while (end != block.getTerminator() && !matchCopy(end) && !(isa<scf::IfOp>(end) && hasWait(end)))
    end = end->getNextNode();
  TileBuilder inside(end), outside(loop);
  outside.setInsertionPointAfter(loop);
  SmallVector<Value> results, held;
  SmallVector<ConditionalUse> branches;
  for (const PendingMma &mma : pending) {
    if (mma.result) {
      unsigned index = getSoleUse(mma.result)->getOperandNumber();
      results.push_back(loop.getResult(index));
      getSoleUse(loop.getRegionIterArg(index), &branches);
    }
    for (Value operand : mma.op->getOperands().take_front(2))
      if (loop.isDefinedOutsideOfLoop(operand))
        held.push_back(operand);
  }
  for (const ConditionalUse &use : branches)
    createWait(use);
  createWait(inside, pending.size(), {}, {});
  // A channel without mbarriers has no release, so a barrier shows that its buffer is free.
  auto needsBarrier = [&](Value operand) {
    ChannelOp channel = getChannel(operand);
    return channel && !channel.hasMbarriers() && !loop.isDefinedOutsideOfLoop(operand);
  };
  if (llvm::any_of(pending, [&](const PendingMma &mma) {
        return llvm::any_of(mma.op->getOperands(), needsBarrier);
      }))
    inside.create<tile::BarrierOp>();
  createWait(outside, 0, results, held);
  Value isLater = inside.createSLT(loop.getLowerBound(), loop.getInductionVar());
  Value hasRun = outside.createSLT(loop.getLowerBound(), loop.getUpperBound());
  for (const PendingMma &mma : pending)
    for (ConsumerReleaseOp release : mma.releases) {
      inside.create<ConsumerReleaseOp>(release.getChannel(), isLater, release.getFenced());
      outside.create<ConsumerReleaseOp>(release.getChannel(), hasRun, release.getFenced());
      release.erase();
    }
}

void WaitInserter::run() {
  if (block.getOps<MmaOp>().empty())
    return;
  // A partition's block has no terminator to wait in front of.
  Operation *end = block.mightHaveTerminator() ? block.getTerminator() : nullptr;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    if (op != end)
      visit(op);
  if (pending.empty())
    return;
  if (loop && llvm::all_of(pending, [&](const PendingMma &mma) { return canCrossBackEdge(mma); }))
    pipelineAcrossIterations();
  else
    insertWait(pending.size(), end ? end : &block.back());
}

static Value skipTranspositions(Value value) {
  while (auto transpose = value.getDefiningOp<tile::TransposeOp>())
    value = transpose.getSource();
  return value;
}

/// Whether `select` takes `value` from an MMA, or from the previous iteration to a WGMMA.
static bool isAccumulator(Value value, arith::SelectOp select) {
  value = skipTranspositions(value);
  return value.getParentBlock() == select->getBlock() &&
         (isa<BlockArgument>(value) ? feedsAccumulator(select) : isa<MmaOp>(value.getDefiningOp()));
}

/// A `select` reads an accumulator in every iteration, and a branch only when it is taken. The
/// canonicalizer makes the former out of the latter, so this merges it back.
static void convertToBranch(arith::SelectOp select) {
  if (!isTile(select) || !isa<scf::ForOp>(select->getParentOp()))
    return;
  Value condition = select.getCondition();
  if (auto splat = condition.getDefiningOp<tile::SplatOp>())
    condition = splat.getSource();
  bool keepsIfTrue = isAccumulator(select.getTrueValue(), select);
  if (isTile(condition) || keepsIfTrue == isAccumulator(select.getFalseValue(), select))
    return;
  Value accumulator = select.getOperand(keepsIfTrue ? 1 : 2);
  SetVector<Operation *> users;
  for (Operation *user : accumulator.getUsers())
    if (user != select)
      users.insert(select->getBlock()->findAncestorOpInBlock(*user));
  auto branch = users.size() == 1 ? dyn_cast<scf::IfOp>(users[0]) : nullptr;
  DominanceInfo dominance;
  if (!users.empty() &&
      (!branch || branch.getCondition() != condition ||
       !dominance.properlyDominates(select.getOperand(keepsIfTrue ? 2 : 1), branch) ||
       !llvm::all_of(select->getUsers(), [&](Operation *user) {
         return dominance.properlyDominates(branch, user, /*enclosingOpOk=*/false);
       })))
    return;

  TileBuilder builder(branch ? branch : select.getOperation());
  SmallVector<Type> types(branch ? TypeRange(branch.getResults()) : TypeRange());
  types.push_back(select.getType());
  auto merged = builder.create<scf::IfOp>(types, condition, /*addThenBlock=*/false,
                                          /*addElseBlock=*/false);
  for (auto [index, region] : llvm::enumerate(merged->getRegions())) {
    if (branch)
      region.takeBody(branch->getRegion(index));
    scf::IfOp::ensureTerminator(region, builder, builder.getLoc());
    Operation *yield = region.front().getTerminator();
    yield->insertOperands(yield->getNumOperands(), select.getOperand(1 + index));
  }
  select.replaceAllUsesWith(merged.getResults().back());
  select.erase();
  if (branch) {
    branch.replaceAllUsesWith(merged.getResults().drop_back());
    branch.erase();
  }
}

/// Layout assignment converts a value where it is defined, also if only a branch uses the result.
static void sinkConversions(scf::IfOp branch, DominanceInfo &dominance) {
  controlFlowSink(
      branch->getRegions(), dominance,
      [&](Operation *op, Region *) {
        return isa<ConvertLayoutOp>(op) && op->getBlock() == branch->getBlock() &&
               isa_and_nonnull<MmaOp>(skipTranspositions(op->getOperand(0)).getDefiningOp());
      },
      [](Operation *op, Region *region) { op->moveBefore(&region->front().front()); });
}

namespace {
struct InsertWaits : tgpu::impl::InsertWaitsBase<InsertWaits> {
  void runOnOperation() override {
    DominanceInfo dominance;
    getOperation().walk([&](scf::IfOp branch) { sinkConversions(branch, dominance); });
    SmallVector<arith::SelectOp> selects;
    getOperation().walk([&](arith::SelectOp select) { selects.push_back(select); });
    llvm::for_each(selects, convertToBranch);
    getOperation().walk([](Block *block) { WaitInserter(*block).run(); });
  }
};
} // namespace

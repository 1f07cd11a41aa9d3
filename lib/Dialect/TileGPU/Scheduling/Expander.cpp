// Expands a verified schedule. With the main stage last, the speculative stages need no epilogue:
//
//   for i:                             for i in 0, 1:  copy(i) if i < n
//     copy(i)     stage 0      =>      for i:          copy(i + 2) if i + 2 < n;  use(i)
//     use(i)      stage 2
//
// A stage after the main one needs a first step and an epilogue, which run only if the loop does:
//
//   for i:                             if n > 0:
//     p = f(i)    stage 0      =>        p = f(0)
//     g(p)        stage 1                for i from 1:  next = f(i);  g(p);  p = next
//                                        g(p)
//
// A value that is used `k` stages after its definition has `k` older versions, which become
// iteration arguments. See expand-schedule.mlir.
#include "Schedule.h"

#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace tegula::tgpu {
#define GEN_PASS_DEF_EXPANDSCHEDULE
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
/// The copies of one value of the source loop. `byAge[k]` is from `k` steps before the current one.
struct Versions {
  unsigned stage = 0;
  SmallVector<Value, 2> byAge = {Value()};
};

/// The induction variable of a speculative stage, and whether the source loop reaches it.
struct Counter {
  Value index, isInRange;
};

class Expander {
public:
  Expander(scf::ForOp loop, const LoopSchedule &schedule)
      : loop(loop), schedule(schedule), builder(loop), mainStage(schedule.getMainStage()),
        lastStage(schedule.getLastStage()) {}
  void run();

private:
  void computeLifetimes();
  Value lookup(Value value, unsigned stage, bool hasNextStage);
  void emitOp(Operation *op, bool hasNextStage);
  void emitStep(unsigned firstStage, unsigned endStage, Value index);
  SmallVector<Value *> getLiveValues(unsigned endStage);
  scf::ForOp emitLoop(Value lower, Value upper, Value step, unsigned endStage);
  void emitSpeculativePrologue();
  void collectResults(bool isAfterEpilogue, SmallVectorImpl<Value> &results);
  Value createHasIterations();

  scf::ForOp loop;
  const LoopSchedule &schedule;
  TileBuilder builder;
  unsigned mainStage, lastStage;
  llvm::MapVector<Value, Versions> versions;
  std::map<unsigned, Counter> counters; ///< By stage.
};
} // namespace

static bool isIterArg(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getArgNumber() > 0;
}

// An iteration argument belongs to the stage that computes its next value, and `byAge[0]` is its
// value at the start of the step.
void Expander::computeLifetimes() {
  Block *body = loop.getBody();
  // An argument that no op computes only has to be ready for its first user.
  unsigned firstUserStage = mainStage;
  for (Operation *op : schedule.order)
    for (Value value : getUsedValues(op, body))
      if (isIterArg(value) && !findDefinition(value, loop))
        firstUserStage = std::min(firstUserStage, schedule.getStage(op));
  for (BlockArgument argument : loop.getRegionIterArgs()) {
    Operation *definition = findDefinition(argument, loop);
    versions[argument].stage = definition ? schedule.getStage(definition) : firstUserStage;
  }
  versions[loop.getInductionVar()].stage = mainStage;
  for (Operation *op : schedule.order)
    for (Value result : op->getResults())
      versions[result].stage = schedule.getStage(op);

  auto keepUntil = [&](Value value, unsigned stage) {
    Versions &entry = versions[value];
    if (stage >= entry.stage + entry.byAge.size())
      entry.byAge.resize(stage - entry.stage + 1);
  };
  for (Operation *op : schedule.order)
    for (Value value : getUsedValues(op, body))
      keepUntil(value, schedule.getStage(op));
  for (auto [argument, init, result] :
       llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs(), loop.getResults())) {
    if (!result.use_empty())
      keepUntil(argument, mainStage);
    llvm::fill(versions[argument].byAge, init);
  }
}

/// The version of `value` for an op in `stage`. `hasNextStage` says whether this step runs the
/// next.
Value Expander::lookup(Value value, unsigned stage, bool hasNextStage) {
  if (value.getParentBlock() != loop.getBody())
    return value;
  if (value == loop.getInductionVar() && stage < mainStage)
    return counters.at(stage).index;
  const Versions &entry = versions[value];
  if (stage >= entry.stage)
    return entry.byAge[stage - entry.stage];
  // The next stage has computed the argument earlier in this step, unless this is iteration 0.
  assert(isIterArg(value) && stage + 1 == entry.stage && "a use precedes its definition");
  Value yielded = loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))->get();
  return hasNextStage ? lookup(yielded, entry.stage, false) : entry.byAge[0];
}

/// Disables the global accesses in `op` unless `isInRange`.
static void predicate(Operation *op, Value isInRange) {
  op->walk([&](Operation *nested) {
    auto addToMask = [&](auto access) {
      access.getMaskMutable().assign(TileBuilder(access).createAnd(access.getMask(), isInRange));
    };
    if (auto load = dyn_cast<LoadOp>(nested))
      return addToMask(load);
    auto copy = dyn_cast<AsyncCopyOp>(nested);
    if (!copy)
      return;
    auto channel = copy.getChannel().getDefiningOp<ChannelOp>();
    if (channel && channel.getKind() == CopyKind::CpAsyncGroup)
      return addToMask(copy);
    // A masked copy would still take a buffer, which nothing would release.
    auto branch = TileBuilder(copy).create<scf::IfOp>(isInRange, /*withElseRegion=*/false);
    copy->moveBefore(branch.thenYield());
  });
}

void Expander::emitOp(Operation *op, bool hasNextStage) {
  unsigned stage = schedule.getStage(op);
  IRMapping mapping;
  for (Value value : getUsedValues(op, loop.getBody())) {
    Value version = lookup(value, stage, hasNextStage);
    assert(version && "the schedule violates a data dependence");
    mapping.map(value, version);
  }
  Operation *clone = builder.clone(*op, mapping);
  for (auto [result, version] : llvm::zip(op->getResults(), clone->getResults()))
    versions[result].byAge[0] = version;
  if (stage < mainStage)
    predicate(clone, counters.at(stage).isInRange);
}

/// Emits the stages from `firstStage` up to `endStage`. `index` is the main stage's, if that runs.
void Expander::emitStep(unsigned firstStage, unsigned endStage, Value index) {
  auto isActive = [&](unsigned stage) { return firstStage <= stage && stage < endStage; };
  versions[loop.getInductionVar()].byAge[0] = index;
  for (Operation *op : schedule.order)
    if (unsigned stage = schedule.getStage(op); isActive(stage))
      emitOp(op, isActive(stage + 1));

  SmallVector<Value> nextArguments;
  for (auto [argument, yielded] : llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    const Versions &entry = versions[argument];
    nextArguments.push_back(isActive(entry.stage) ? lookup(yielded, entry.stage, false)
                                                  : entry.byAge[0]);
  }
  for (Versions &entry : llvm::make_second_range(versions)) {
    std::shift_right(entry.byAge.begin(), entry.byAge.end(), 1);
    entry.byAge[0] = {};
  }
  for (auto [argument, next] : llvm::zip(loop.getRegionIterArgs(), nextArguments))
    versions[argument].byAge[0] = next;

  for (auto &[stage, counter] : counters) {
    if (!isActive(stage))
      continue;
    // The remaining distance cannot overflow, as the index can.
    Value remaining = builder.sub(loop.getUpperBound(), counter.index);
    Value hasNext =
        builder.create<arith::CmpIOp>(arith::CmpIPredicate::ugt, remaining, loop.getStep());
    counter.index = builder.add(counter.index, loop.getStep());
    counter.isInRange = builder.createAnd(counter.isInRange, hasNext);
  }
}

/// The state that the stages before `endStage` pass from one step to the next.
SmallVector<Value *> Expander::getLiveValues(unsigned endStage) {
  SmallVector<Value *> live;
  for (auto &[value, entry] : versions)
    if (entry.stage < endStage)
      for (Value &version : MutableArrayRef(entry.byAge).drop_front(!isIterArg(value)))
        live.push_back(&version);
  for (auto &[stage, counter] : counters)
    if (stage < endStage)
      live.append({&counter.index, &counter.isInRange});
  return live;
}

/// Emits a loop in which each iteration is a step of the stages before `endStage`.
scf::ForOp Expander::emitLoop(Value lower, Value upper, Value step, unsigned endStage) {
  SmallVector<Value *> live = getLiveValues(endStage);
  auto read = [&] { return llvm::to_vector(llvm::make_pointee_range(live)); };
  auto write = [&](ValueRange values) {
    for (auto [version, value] : llvm::zip_equal(live, values))
      *version = value;
  };
  auto steps = builder.create<scf::ForOp>(lower, upper, step, read());
  steps.getBody()->clear();
  builder.setInsertionPointToStart(steps.getBody());
  write(steps.getRegionIterArgs());
  emitStep(0, endStage, endStage > mainStage ? steps.getInductionVar() : Value());
  builder.create<scf::YieldOp>(read());
  builder.setInsertionPointAfter(steps);
  write(steps.getResults());
  return steps;
}

// Consecutive steps that run the same stages become a loop, which bounds the code size.
void Expander::emitSpeculativePrologue() {
  for (unsigned step = 0; step < mainStage;) {
    auto nextStage = counters.upper_bound(step);
    unsigned stepCount = (nextStage == counters.end() ? mainStage : nextStage->first) - step;
    if (stepCount == 1 || !llvm::all_of(getLiveValues(step + 1), [](Value *v) { return *v; })) {
      emitStep(0, ++step, Value());
      continue;
    }
    Value zero = builder.i32(0), count = builder.i32(stepCount), one = builder.i32(1);
    emitLoop(zero, count, one, step + 1);
    step += stepCount;
  }
}

// A speculative stage has advanced its arguments past the last iteration.
void Expander::collectResults(bool isAfterEpilogue, SmallVectorImpl<Value> &results) {
  for (auto [argument, result, value] :
       llvm::zip(loop.getRegionIterArgs(), loop.getResults(), results))
    if (const Versions &entry = versions[argument]; (entry.stage > mainStage) == isAfterEpilogue)
      value = entry.byAge[isAfterEpilogue || result.use_empty() ? 0 : mainStage - entry.stage];
}

Value Expander::createHasIterations() {
  return builder.createOrFold<arith::CmpIOp>(loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                                                   : arith::CmpIPredicate::slt,
                                             loop.getLowerBound(), loop.getUpperBound());
}

void Expander::run() {
  computeLifetimes();
  Value lower = loop.getLowerBound(), upper = loop.getUpperBound(), step = loop.getStep();
  Value hasIterations = lastStage > 0 ? createHasIterations() : Value();
  for (Operation *op : schedule.order)
    if (unsigned stage = schedule.getStage(op); stage < mainStage)
      counters[stage] = {lower, hasIterations};
  emitSpeculativePrologue();

  scf::IfOp guard;
  if (lastStage > mainStage) {
    guard = builder.create<scf::IfOp>(loop.getResultTypes(), hasIterations, /*addThenBlock=*/true,
                                      /*addElseBlock=*/true);
    builder.setInsertionPointToStart(guard.elseBlock());
    builder.create<scf::YieldOp>(loop.getInitArgs());
    builder.setInsertionPointToStart(guard.thenBlock());
    emitStep(0, lastStage, lower);
    lower = builder.add(lower, builder.binary<arith::MinUIOp>(step, builder.sub(upper, lower)));
  }
  emitLoop(lower, upper, step, lastStage + 1)->setAttrs(loop->getAttrDictionary());
  SmallVector<Value> results(loop.getNumResults());
  collectResults(/*isAfterEpilogue=*/false, results);
  if (guard) {
    emitStep(lastStage, lastStage + 1, Value());
    collectResults(/*isAfterEpilogue=*/true, results);
    builder.create<scf::YieldOp>(results);
    results.assign(guard->result_begin(), guard->result_end());
  }
  loop.replaceAllUsesWith(results);
  loop.erase();
}

void tgpu::expandSchedule(const DependenceGraph &graph, const LoopSchedule &schedule) {
  // A wait leaves pending the groups that are committed between its own group and itself.
  DenseMap<Operation *, unsigned> positions = schedule.getPositions();
  for (auto [commit, wait, distance, kind] : graph.getDependences())
    if (kind == Dependence::CommitGroup)
      cast<AsyncWaitOp>(wait).setPending(distance + schedule.getStage(wait) -
                                         schedule.getStage(commit) -
                                         (positions[wait] < positions[commit]));
  Expander(graph.getLoop(), schedule).run();
}

namespace {
struct ExpandSchedule : tgpu::impl::ExpandScheduleBase<ExpandSchedule> {
  void runOnOperation() override {
    auto expand = [](scf::ForOp loop) {
      if (llvm::none_of(loop.getOps(), [](Operation &op) { return op.hasAttr(scheduleName); }))
        return WalkResult::advance();
      DependenceGraph graph(loop);
      LoopSchedule schedule = LoopSchedule::takeFromOps(graph);
      std::optional<ScheduleViolation> violation = verifySchedule(graph, schedule);
      if (!violation) {
        expandSchedule(graph, schedule);
        return WalkResult::advance();
      }
      InFlightDiagnostic error = violation->op->emitError("illegal schedule: ");
      error << violation->reason;
      if (violation->predecessor)
        error.attachNote(violation->predecessor->getLoc()) << "it depends on this op";
      return WalkResult::interrupt();
    };
    if (getOperation().walk(expand).wasInterrupted())
      signalPassFailure();
  }
};
} // namespace

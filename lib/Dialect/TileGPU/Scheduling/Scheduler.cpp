#include "Scheduler.h"

#include "tegula/Analysis/AliasAnalysis.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/DeadCode.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// By how many stages the source of `dependence` may follow its target. A recurrence through
/// registers stays within one stage, where it needs one version of each value.
static int getSlack(const Dependence &dependence) {
  return dependence.kind == Dependence::Data ? 0 : static_cast<int>(dependence.distance);
}

/// Calls `relax` on each dependence until it returns false for all (Bellman-Ford). On a cycle whose
/// latency exceeds its distance that never happens, and the verifier rejects the result.
template <typename Range>
static void relaxAll(Range &&dependences, size_t opCount,
                     function_ref<bool(const Dependence &)> relax) {
  bool hasChanged = true;
  for (size_t round = 0; hasChanged && round <= opCount; ++round) {
    hasChanged = false;
    for (const Dependence &dependence : dependences)
      hasChanged |= relax(dependence);
  }
}

static bool raiseTo(int &value, int bound) { return value < bound && (value = bound, true); }

LoopSchedule tgpu::scheduleAsLateAsPossible(const DependenceGraph &graph,
                                            const Latencies &latencies) {
  // The number of stages by which each op precedes the last stage.
  DenseMap<Operation *, int> leads;
  relaxAll(llvm::reverse(graph.getDependences()), graph.getOps().size(),
           [&](const Dependence &dependence) {
             int slack = getSlack(dependence), lead = leads.lookup(dependence.target) - slack;
             if (slack == 0)
               lead += static_cast<int>(latencies.lookup(dependence.source));
             return raiseTo(leads[dependence.source], lead);
           });
  int lastStage = std::ranges::fold_left(llvm::make_second_range(leads), 0, std::ranges::max);
  LoopSchedule schedule(graph);
  for (Operation *op : graph.getOps())
    schedule.stages[op] = lastStage - leads.lookup(op);
  return schedule;
}

LoopSchedule tgpu::scheduleWithDelay(const DependenceGraph &graph, ArrayRef<Operation *> delayed) {
  DenseMap<Operation *, int> stages;
  for (Operation *op : delayed)
    stages[op] = 1;
  auto delayDependents = [&] {
    relaxAll(graph.getDependences(), graph.getOps().size(), [&](const Dependence &dependence) {
      int stage = stages.lookup(dependence.source) - getSlack(dependence);
      return raiseTo(stages[dependence.target], stage);
    });
  };
  delayDependents();

  // Targets are visited before their sources, apart from those of later iterations.
  DenseSet<Operation *> feedsFirstStage;
  Block *body = graph.getLoop().getBody();
  for (Value yielded : getUsedValues(body->getTerminator(), body))
    feedsFirstStage.insert(yielded.getDefiningOp());
  for (Operation *op : llvm::reverse(graph.getOps())) {
    bool shrinksState =
        isView(op) || isa<ConsumerWaitOp, MemDescTransOp, LocalAllocOp, LocalLoadOp>(op);
    if (shrinksState && !op->use_empty() && !feedsFirstStage.contains(op))
      stages[op] = 1;
    if (stages.lookup(op) == 0)
      for (const Dependence &dependence : graph.getIncoming(op))
        if (dependence.kind == Dependence::Data)
          feedsFirstStage.insert(dependence.source);
  }
  // A buffer's release follows its wait.
  delayDependents();
  LoopSchedule schedule(graph);
  for (Operation *op : graph.getOps())
    schedule.stages[op] = stages.lookup(op);
  return schedule;
}

void tgpu::moveBefore(LoopSchedule &schedule, ArrayRef<Operation *> ops, Operation *anchor) {
  DenseSet<Operation *> moved(ops.begin(), ops.end());
  auto *position = std::find_if(llvm::find(schedule.order, anchor), schedule.order.end(),
                                [&](Operation *op) { return !moved.contains(op); });
  anchor = position == schedule.order.end() ? nullptr : *position;
  llvm::erase_if(schedule.order, [&](Operation *op) { return moved.contains(op); });
  schedule.order.insert(llvm::find(schedule.order, anchor), ops.begin(), ops.end());
}

/// Whether both ends of `dependence` execute in the same step.
static bool isWithinStep(const Dependence &dependence, const LoopSchedule &schedule) {
  return schedule.getStage(dependence.source) ==
         schedule.getStage(dependence.target) + dependence.distance;
}

void tgpu::legalizeOrder(const DependenceGraph &graph, LoopSchedule &schedule) {
  DenseSet<Operation *> visited;
  SmallVector<Operation *> order;
  for (Operation *root : schedule.order) {
    SetVector<Operation *> slice;
    if (visited.insert(root).second)
      slice.insert(root);
    for (unsigned next = 0; next < slice.size(); ++next)
      for (const Dependence &dependence : graph.getIncoming(slice[next]))
        if (isWithinStep(dependence, schedule) && visited.insert(dependence.source).second)
          slice.insert(dependence.source);
    // Earlier iterations first, and each in source order, which satisfies every dependence.
    SmallVector<Operation *> sorted = slice.takeVector();
    llvm::sort(sorted, [&](Operation *lhs, Operation *rhs) {
      unsigned left = schedule.getStage(lhs), right = schedule.getStage(rhs);
      return left != right ? left > right : lhs->isBeforeInBlock(rhs);
    });
    order.append(sorted);
  }
  schedule.order = order;
}

bool tgpu::needsMmaWait(const Dependence &dependence) {
  auto [source, target, distance, kind] = dependence;
  return kind == Dependence::Data && isWgmma(source) &&
         !(isWgmma(target) && (distance > 0 || target->getOperand(2).getDefiningOp() == source));
}

void tgpu::issueAsyncOpsEarly(const DependenceGraph &graph, LoopSchedule &schedule) {
  legalizeOrder(graph, schedule);
  SetVector<Operation *> waiting;
  SmallVector<Operation *> issuable;
  for (Operation *op : schedule.order) {
    auto mustWait = [&](const Dependence &dependence) {
      return isWithinStep(dependence, schedule) &&
             (needsMmaWait(dependence) || waiting.contains(dependence.source));
    };
    if (llvm::any_of(graph.getIncoming(op), mustWait))
      waiting.insert(op);
    else if (!waiting.empty() && (isWgmma(op) || isa<LoadOp>(op)))
      issuable.push_back(op);
  }
  // A load is not worth its registers unless it stays ahead of a WGMMA.
  while (!issuable.empty() && !isWgmma(issuable.back()))
    issuable.pop_back();
  if (issuable.empty())
    return;
  moveBefore(schedule, issuable, waiting.front());
  legalizeOrder(graph, schedule);
}

void tgpu::hoistWithOperands(scf::ForOp &loop, MutableArrayRef<Operation *> ops) {
  if (ops.empty())
    return;
  // Pruning a clone of the whole loop also removes what is not needed from nested regions.
  IRRewriter rewriter(loop);
  IRMapping mapping;
  auto clone = cast<scf::ForOp>(rewriter.clone(*loop, mapping));
  BackwardSlice slice(clone);
  for (Operation *op : ops)
    slice.add(mapping.lookup(op));
  eraseOutsideSlice(*clone.getBody(), slice);

  SmallVector<BlockArgument> arguments;
  SmallVector<Value> inits, yields;
  for (auto [argument, init, yielded] :
       llvm::zip(clone.getRegionIterArgs(), clone.getInitArgs(), clone.getYieldedValues()))
    if (slice.contains(Value(argument))) {
      arguments.push_back(argument);
      inits.push_back(init);
      yields.push_back(yielded);
    }
  loop = cast<scf::ForOp>(**loop.replaceWithAdditionalYields(
      rewriter, inits, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return yields; }));
  for (auto [argument, added] :
       llvm::zip(arguments, loop.getRegionIterArgs().take_back(arguments.size())))
    argument.replaceAllUsesWith(added);
  clone.getInductionVar().replaceAllUsesWith(loop.getInductionVar());
  clone.getBody()->getTerminator()->erase();
  loop.getBody()->getOperations().splice(loop.getBody()->begin(), clone.getBody()->getOperations());
  clone.erase();
  for (Operation *&op : ops) {
    Operation *hoisted = mapping.lookup(op);
    rewriter.replaceOp(op, hoisted);
    op = hoisted;
  }
}

bool tgpu::canPrefetchToRegisters(LoadOp load, scf::ForOp loop) {
  BackwardSlice operands(loop);
  for (Value operand : load->getOperands())
    operands.add(operand);
  return !Access(load).isVolatile() && llvm::all_of(operands.getOps(), isPure) &&
         !AliasAnalysis(getKernel(loop)).findClobber(load, loop, /*earlierOnly=*/false);
}

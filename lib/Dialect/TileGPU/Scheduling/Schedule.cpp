// The schedule's queries and printed form, and its verifier.
#include "Schedule.h"

#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

LoopSchedule::LoopSchedule(const DependenceGraph &graph) : order(graph.getOps()) {}

SmallVector<Operation *> LoopSchedule::getOpsInStage(unsigned stage) const {
  return llvm::filter_to_vector(order, [&](Operation *op) { return getStage(op) == stage; });
}

unsigned LoopSchedule::getLastStage() const {
  return std::ranges::fold_left(llvm::make_second_range(stages), 0u, std::ranges::max);
}

unsigned LoopSchedule::getMainStage() const {
  unsigned stage = getLastStage();
  for (Operation *op : order)
    if (getStage(op) < stage && !isSpeculatableInLoop(op))
      stage = getStage(op);
  return stage;
}

DenseMap<Operation *, unsigned> LoopSchedule::getPositions() const {
  DenseMap<Operation *, unsigned> positions;
  for (auto [position, op] : llvm::enumerate(order))
    positions[op] = position;
  return positions;
}

void LoopSchedule::attachToOps() const {
  for (auto [position, op] : llvm::enumerate(order))
    op->setAttr(scheduleName, ScheduleAttr::get(op->getContext(), getStage(op), position, 0));
}

LoopSchedule LoopSchedule::takeFromOps(const DependenceGraph &graph) {
  LoopSchedule schedule(graph);
  DenseMap<Operation *, unsigned> positions;
  // An op without the attribute goes with the op before it.
  auto current = ScheduleAttr::get(graph.getLoop().getContext(), 0, 0, 0);
  for (Operation *op : graph.getOps()) {
    if (auto own = dyn_cast_or_null<ScheduleAttr>(op->removeAttr(scheduleName)))
      current = own;
    schedule.stages[op] = current.getStage();
    positions[op] = current.getOrder();
  }
  std::ranges::stable_sort(schedule.order, {}, [&](Operation *op) { return positions[op]; });
  return schedule;
}

bool tgpu::isSpeculatableInLoop(Operation *op) {
  auto check = [](Operation *nested) {
    if (auto wait = dyn_cast<ConsumerWaitOp>(nested)) {
      // It only advances a cursor, which is not used after the loop.
      auto channel = wait.getChannel().getDefiningOp<ChannelOp>();
      return WalkResult(success(channel && !channel.hasMbarriers()));
    }
    if (isa<LoadOp>(nested))
      return WalkResult(failure(Access(nested).isVolatile()));
    // Past the last iteration, the condition of a `while` is computed from undefined values.
    return WalkResult(success(
        isa<AsyncCopyOp, AsyncCommitGroupOp, AsyncWaitOp, LocalLoadOp, scf::ForOp, scf::IfOp>(
            nested) ||
        (!isa<scf::WhileOp>(nested) && isMemoryEffectFree(nested))));
  };
  return !op->walk(check).wasInterrupted();
}

std::optional<ScheduleViolation> tgpu::verifySchedule(const DependenceGraph &graph,
                                                      const LoopSchedule &schedule) {
  assert(std::ranges::is_permutation(schedule.order, graph.getOps()) && "an op is not scheduled");
  scf::ForOp loop = graph.getLoop();
  auto isBuffer = [](Value value) { return isa<MemDescType>(value.getType()); };
  if (llvm::any_of(loop.getRegionIterArgs(), isBuffer))
    return {{loop, "the loop carries a buffer between iterations"}};
  unsigned mainStage = schedule.getMainStage();
  for (Operation *op : graph.getOps())
    if (schedule.getStage(op) > mainStage + 1)
      return {{op, "more than one stage follows an op that cannot be speculated"}};

  DenseMap<Operation *, unsigned> positions = schedule.getPositions();
  for (auto [source, target, distance, kind] : graph.getDependences()) {
    unsigned sourceStage = schedule.getStage(source), targetStage = schedule.getStage(target);
    if (std::pair(sourceStage, positions[source]) >=
        std::pair(targetStage + distance, positions[target]))
      return {{target, "an op would execute before one that it depends on", source}};
    if (sourceStage == targetStage)
      continue;
    // The epilogue would commit no group, so the number of pending groups would not be constant.
    if (kind == Dependence::CommitGroup && targetStage > mainStage)
      return {{target, "the epilogue would wait for an earlier stage's copies", source}};
    // The analyses that place waits and allocate memory do not follow buffers through loops.
    if (kind == Dependence::Data && llvm::any_of(source->getResults(), isBuffer) &&
        (!isa_and_nonnull<ConsumerWaitOp>(getBufferSource(source->getResult(0))) ||
         sourceStage >= mainStage))
      return {{target, "an op would use a buffer of an earlier stage", source}};
    // tgpu-insert-waits may delay a release by one iteration, which takes one buffer.
    if (auto wait = dyn_cast<ConsumerWaitOp>(target); wait && isa<AsyncCopyOp>(source))
      if (targetStage - sourceStage >= wait.getChannel().getDefiningOp<ChannelOp>().getNumStages())
        return {{source, "a copy would leave its channel no free buffer"}};
  }
  return std::nullopt;
}

StringRef tgpu::applySchedule(const DependenceGraph &graph, const LoopSchedule &schedule,
                              bool expand) {
  if (std::optional<ScheduleViolation> violation = verifySchedule(graph, schedule))
    return violation->reason;
  if (expand)
    expandSchedule(graph, schedule);
  else
    schedule.attachToOps();
  return {};
}

#include "tegula/Analysis/AliasAnalysis.h"

#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Analysis/Footprint.h"
#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool isImpurePtx(Operation *op) {
  return isa<tile::InlinePtxOp>(op) && !isMemoryEffectFree(op);
}

bool tegula::writesGlobal(Operation *op) { return isa<StoreOp, AtomicOp>(op) || isImpurePtx(op); }

static bool hasOrdering(Operation *op, tile::Ordering ordering) {
  auto atomic = dyn_cast<AtomicOp>(op);
  return atomic && llvm::is_contained({ordering, tile::Ordering::AcqRel}, atomic.getOrdering());
}

bool tegula::isAcquire(Operation *op) { return hasOrdering(op, tile::Ordering::Acquire); }

bool tegula::isRelease(Operation *op) { return hasOrdering(op, tile::Ordering::Release); }

bool tegula::isReduction(Operation *op) {
  auto atomic = dyn_cast<AtomicOp>(op);
  using enum tile::AtomicKind;
  return atomic && op->use_empty() && !llvm::is_contained({Xchg, Load, Store}, atomic.getKind());
}

bool tegula::mayAcquire(Operation *op) {
  bool observes = isa<AtomicOp>(op) || (isa<LoadOp>(op) && Access(op).isVolatile());
  return isImpurePtx(op) || isAcquire(op) || (observes && !op->use_empty());
}

AliasAnalysis::AliasAnalysis(func::FuncOp kernel) : kernel(kernel), specializer(kernel) {}

AliasAnalysis::Origins AliasAnalysis::getOrigins(Operation *op) {
  if (!isAccess(op))
    return std::nullopt;
  auto isPointer = [](Value value) { return isa<tile::PointerType>(getElementType(value)); };
  Value pointer = cast<AccessOpInterface>(op).getPointer();
  SetVector<unsigned, SmallVector<unsigned, 2>> arguments;
  SetVector<Value> visited;
  visited.insert(pointer);
  for (unsigned next = 0; next < visited.size(); ++next) {
    Value value = visited[next];
    if (auto cached = origins.find(value); cached != origins.end()) {
      if (!cached->second)
        return origins[pointer] = std::nullopt;
      arguments.insert_range(*cached->second);
      continue;
    }
    if (auto argument = dyn_cast<BlockArgument>(value);
        argument && isa<func::FuncOp>(argument.getOwner()->getParentOp())) {
      arguments.insert(argument.getArgNumber());
      continue;
    }
    SmallVector<Value, 2> sources = getIncomingValues(value);
    if (Operation *source = value.getDefiningOp();
        sources.empty() && source && isMemoryEffectFree(source))
      llvm::append_range(sources, llvm::make_filter_range(source->getOperands(), isPointer));
    if (sources.empty())
      return origins[pointer] = std::nullopt;
    visited.insert_range(sources);
  }
  return origins[pointer] = arguments.takeVector();
}

bool AliasAnalysis::guardWithinBudget(function_ref<bool()> guard) {
  constexpr int64_t baseBudget = 32, budgetPerArgument = 4;
  int64_t guardCount = setting::aliasGuards.get(kernel);
  if (guardCount >= baseBudget + budgetPerArgument * kernel.getNumArguments())
    return false;
  size_t countBefore = specializer.getConditionCount();
  bool isSatisfied = guard();
  if (auto addedCount = static_cast<int64_t>(specializer.getConditionCount() - countBefore))
    setting::aliasGuards.set(kernel, guardCount + addedCount);
  return isSatisfied;
}

bool AliasAnalysis::mayShareStorage(ArrayRef<unsigned> first, ArrayRef<unsigned> second) {
  for (unsigned left : first)
    for (unsigned right : second) {
      auto [isDisjoint, isNew] = disjointPairs.try_emplace(std::minmax(left, right));
      if (isNew)
        isDisjoint->second =
            guardWithinBudget([&] { return specializer.guardDisjoint(left, right); });
      if (!isDisjoint->second)
        return true;
    }
  return false;
}

bool AliasAnalysis::mayAlias(Operation *first, Operation *second) {
  Origins lhs = getOrigins(first), rhs = getOrigins(second);
  return !lhs || !rhs || (mayShareStorage(*lhs, *rhs) && !guardWithinBudget([&] {
                            return guardDisjointAccesses(first, second, specializer);
                          }));
}

AliasAnalysis::WrittenArguments
AliasAnalysis::collectWrittenArguments(function_ref<bool(Operation *)> filter) {
  WrittenArguments written;
  kernel.walk([&](Operation *op) {
    if (!filter(op))
      return;
    if (Origins arguments = getOrigins(op))
      written.indices.insert_range(*arguments);
    else
      written.hasUnknown = true;
  });
  return written;
}

// Footprints separate only the accesses of one program, so this compares whole allocations.
bool AliasAnalysis::mayRead(Operation *load, const WrittenArguments &written) {
  if (written.hasUnknown || written.indices.empty())
    return written.hasUnknown;
  Origins arguments = getOrigins(load);
  return !arguments || mayShareStorage(*arguments, written.indices.getArrayRef());
}

bool AliasAnalysis::mayRaceWithWrite(Operation *load) {
  if (!writtenByAny)
    writtenByAny = collectWrittenArguments(writesGlobal);
  return mayRead(load, *writtenByAny);
}

bool AliasAnalysis::mayRaceWithAtomic(Operation *load) {
  if (!writtenByAtomics)
    writtenByAtomics = collectWrittenArguments(llvm::IsaPred<AtomicOp>);
  return mayRead(load, *writtenByAtomics);
}

Operation *AliasAnalysis::findClobber(Operation *load, Operation *scope, bool earlierOnly) {
  // An op that follows the load runs before it only if a loop contains both.
  Operation *last = load;
  for (Operation *op = load; scope->isAncestor(op); op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op))
      last = op;
  Operation *clobber = nullptr;
  scope->walk([&](Operation *op) {
    if (mayAcquire(op) || (writesGlobal(op) && mayAlias(load, op)))
      clobber = op;
    return clobber || (earlierOnly && op == last) ? WalkResult::interrupt() : WalkResult::advance();
  });
  return clobber;
}

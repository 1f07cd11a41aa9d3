// Reductions and scans, for any layout: within threads, across lanes by shuffles, and across warps
// through shared memory, behind one barrier. Which elements each application of the combiner
// covers depends on their indices alone, so every layout gives the same bits.
#include "Emitter.h"
#include "tegula/Analysis/Combiner.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Layout/Reduction.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

namespace {
/// One element of each source, and whether they are valid. Padding is not, and nor is the prefix of
/// a scan's first element. The flag is nearly always a constant, and then costs nothing.
struct PartialResult {
  Regs values;
  Reg isValid = nullptr;
};
/// By the coordinate of their register.
using PartialResults = std::map<uint32_t, PartialResult>;

class Combiner {
public:
  Combiner(Emitter &e, Operation *op)
      : e(e), op(op), axis(getCombinedAxis(op)), layout(getLayout(op->getOperand(0).getType())),
        axisBits(layout.shape.getMask(axis)),
        exchangedBits(getExchangedBits(layout, axis, hasFixedOrder(op))),
        commutativeOp(getCommutativeOp(op)) {}

  void emitReduction();
  void emitScan(bool isReversed);

private:
  PartialResults getElements();
  void setResults(const PartialResults &partials);

  PartialResult select(Reg condition, const PartialResult &ifTrue, const PartialResult &ifFalse);
  PartialResult combine(const PartialResult &first, const PartialResult &second);
  PartialResult combineAll(ArrayRef<PartialResult> partials);
  PartialResult combineWithPeer(const PartialResult &own, const PartialResult &peer,
                                Reg isOwnSecond);
  PartialResult shuffle(const PartialResult &partial, uint32_t laneBit);
  PartialResults applyStep(const ReductionStep &step, const PartialResults &partials);
  PartialResults applySteps(ArrayRef<ReductionStep> steps, PartialResults partials);

  /// Calls `visit` with each part of `partial` and the address of its slot, for the partial result
  /// at `coordinate` XOR the thread's coordinate under `threads`.
  void visitSlots(PartialResult &partial, uint32_t coordinate, const LinearMap &threads,
                  function_ref<void(Reg &, Address)> visit);
  void storePartials(PartialResults partials, const LinearMap &threads);
  PartialResult loadPartial(PartialResult prototype, uint32_t coordinate, const LinearMap &threads);
  LinearMap getThreadsWithout(uint32_t bits) const;

  Emitter &e;
  Operation *op;
  unsigned axis;
  Layout layout;
  uint32_t axisBits, exchangedBits;
  Operation *commutativeOp;
};
} // namespace

PartialResults Combiner::getElements() {
  PartialResults elements;
  for (uint32_t coordinate : layout.getRegisterCoordinates())
    elements[coordinate].isValid = e.isInBounds(layout, coordinate, axis);
  for (Value source : op->getOperands())
    for (auto [partial, value] :
         llvm::zip(llvm::make_second_range(elements), e.getTile(source).registers))
      partial.values.push_back(value);
  return elements;
}

void Combiner::setResults(const PartialResults &partials) {
  for (OpResult result : op->getResults())
    e.bind(result, llvm::map_to_vector<4>(llvm::make_second_range(partials),
                                          [&](const PartialResult &partial) {
                                            return partial.values[result.getResultNumber()];
                                          }));
}

PartialResult Combiner::select(Reg condition, const PartialResult &ifTrue,
                               const PartialResult &ifFalse) {
  PartialResult result{{}, e.createSelect(condition, ifTrue.isValid, ifFalse.isValid)};
  for (auto [lhs, rhs] : llvm::zip(ifTrue.values, ifFalse.values))
    result.values.push_back(e.createSelect(condition, lhs, rhs));
  return result;
}

PartialResult Combiner::combine(const PartialResult &first, const PartialResult &second) {
  if (first.isValid == e.getFalse() || second.isValid == e.getFalse())
    return second.isValid == e.getFalse() ? first : second;
  Block &body = op->getRegion(0).front();
  for (auto [argument, value] :
       llvm::zip(body.getArguments(), llvm::concat<const Reg>(first.values, second.values)))
    e.bind(argument, {value});
  e.emitBlock(body);
  PartialResult combined{llvm::map_to_vector<4>(body.getTerminator()->getOperands(),
                                                [&](Value value) { return e.getScalar(value); }),
                         e.getTrue()};
  PartialResult result = select(second.isValid, select(first.isValid, combined, second), first);
  result.isValid = e.createOr(first.isValid, second.isValid);
  return result;
}

PartialResult Combiner::combineAll(ArrayRef<PartialResult> partials) {
  if (partials.size() == 1)
    return partials[0];
  PartialResult first = combineAll(partials.take_front(partials.size() / 2));
  return combine(first, combineAll(partials.drop_front(partials.size() / 2)));
}

PartialResult Combiner::combineWithPeer(const PartialResult &own, const PartialResult &peer,
                                        Reg isOwnSecond) {
  if (commutativeOp)
    return combine(own, peer);
  PartialResult first = select(isOwnSecond, peer, own);
  return combine(first, select(isOwnSecond, own, peer));
}

PartialResult Combiner::shuffle(const PartialResult &partial, uint32_t laneBit) {
  auto move = [&](Reg value) {
    return e.shuffle(value, e.getInt32(laneBit), /*isButterfly=*/true, e.memberMask);
  };
  Regs values = llvm::map_to_vector<4>(partial.values, move);
  return {values, move(partial.isValid)};
}

PartialResults Combiner::applyStep(const ReductionStep &step, const PartialResults &partials) {
  uint32_t pairBit = step.laneBit ? step.scatteredBit : step.bit;
  Reg isSecondLane = e.hasAnyBit(e.thread, step.laneBit);
  PartialResults results;
  for (const auto &[coordinate, low] : partials) {
    if (coordinate & pairBit)
      continue;
    const PartialResult &high = partials.at(coordinate | pairBit);
    if (!step.laneBit) {
      results[coordinate] = combine(low, high);
      continue;
    }
    PartialResult own = select(isSecondLane, high, low);
    PartialResult peer = shuffle(select(isSecondLane, low, high), step.laneBit);
    results[coordinate] = combineWithPeer(own, peer, isSecondLane);
  }
  return results;
}

/// The name under which one instruction applies `op` across a warp; empty if there is none.
static StringRef getWarpOperation(Operation *op) {
  static const llvm::StringMap<StringRef> names = {
      {"addi", "add.s32"},  {"maxsi", "max.s32"}, {"minsi", "min.s32"}, {"maxui", "max.u32"},
      {"minui", "min.u32"}, {"andi", "and.b32"},  {"ori", "or.b32"},    {"xori", "xor.b32"}};
  return op && op->getResult(0).getType().isInteger(32) ? names.lookup(op->getName().stripDialect())
                                                        : "";
}

PartialResults Combiner::applySteps(ArrayRef<ReductionStep> steps, PartialResults partials) {
  StringRef warpOperation = getWarpOperation(commutativeOp);
  bool isWholeWarp =
      !warpOperation.empty() && !layout.shape.isPadded(axis) &&
      llvm::count_if(steps, [](const ReductionStep &step) { return step.laneBit; }) == laneBits;
  for (const ReductionStep &step : steps.drop_back(isWholeWarp ? laneBits : 0))
    partials = applyStep(step, partials);
  if (isWholeWarp)
    for (PartialResult &partial : llvm::make_second_range(partials))
      partial.values[0] = e.reduceInWarp(warpOperation, partial.values[0]);
  return partials;
}

void Combiner::visitSlots(PartialResult &partial, uint32_t coordinate, const LinearMap &threads,
                          function_ref<void(Reg &, Address)> visit) {
  // Wider slots come first, which keeps each kind aligned.
  SmallVector<Reg *> parts = llvm::to_vector(llvm::make_pointer_range(partial.values));
  if (layout.shape.isPadded(axis))
    parts.push_back(&partial.isValid);
  auto getSlotBytes = [](Reg *part) {
    return getExchangeSlotBytes((*part)->getType()->getPrimitiveSizeInBits() / 8);
  };
  llvm::partition(parts, [&](Reg *part) { return getSlotBytes(part) > getExchangeSlotBytes(1); });

  LinearMap toSlot = LinearMap{splitBits(exchangedBits)}.invert(layout.shape.getBitCount());
  Reg threadSlot = e.applyMap(threads.then(toSlot), e.thread);
  if (uint32_t flippedBits = coordinate & threads.getSupport())
    threadSlot = e.CreateXor(threadSlot, toSlot(flippedBits));
  int64_t start = 0;
  for (Reg *part : parts) {
    int64_t bytes = getSlotBytes(part);
    Reg threadOffset = e.CreateMul(threadSlot, e.getInt32(bytes));
    visit(*part, {e.createAdd(e.getSharedAddress(op), threadOffset),
                  start + toSlot(coordinate & ~threads.getSupport()) * bytes});
    start += bytes << std::popcount(exchangedBits);
  }
}

void Combiner::storePartials(PartialResults partials, const LinearMap &threads) {
  Reg isOwner = e.hasNoBit(e.thread, threads.getBroadcastBits());
  for (auto &[coordinate, partial] : partials)
    visitSlots(partial, coordinate, threads,
               [&](Reg &part, Address slot) { e.store(".shared", slot, e.pack(part), isOwner); });
  e.synchronize();
}

PartialResult Combiner::loadPartial(PartialResult prototype, uint32_t coordinate,
                                    const LinearMap &threads) {
  // Without padding, the flag has no slot.
  prototype.isValid = e.getTrue();
  visitSlots(prototype, coordinate, threads,
             [&](Reg &part, Address slot) { part = e.loadShared(slot, part->getType())[0]; });
  return prototype;
}

LinearMap Combiner::getThreadsWithout(uint32_t bits) const {
  LinearMap threads = layout.threads;
  for (uint32_t &basis : threads.bases)
    basis &= ~bits;
  return threads;
}

void Combiner::emitReduction() {
  ReductionPlan plan = planReduction(layout, axis, hasFixedOrder(op));
  PartialResults totals = applySteps(plan.withinWarps.steps, getElements());
  if (!exchangedBits)
    return setResults(totals);
  storePartials(totals, plan.withinWarps.threadsAfter);
  PartialResults results;
  for (uint32_t line : listSubsets(layout.getRegisterMask() & ~axisBits)) {
    PartialResults partials;
    for (uint32_t offset : listSubsets(plan.acrossWarps.registersBefore))
      partials[line | offset] =
          loadPartial(totals[line], line | offset, plan.acrossWarps.threadsBefore);
    results.merge(applySteps(plan.acrossWarps.steps, partials));
  }
  setResults(results);
}

// Sklansky's scan. For each bit of the index from the lowest up, whatever lies in the later half of
// a block is combined with the total of the earlier half. Past the first two bits, the four
// elements of a group share one prefix, which joins them at the end.
void Combiner::emitScan(bool isReversed) {
  constexpr uint32_t elementsPerGroup = 4;
  uint32_t groupBits = layout.shape.getCoordinate(axis, elementsPerGroup - 1);
  PartialResults elements = getElements(), totals = elements, prefixes;
  for (const auto &[coordinate, element] : elements)
    prefixes.try_emplace(coordinate & ~groupBits, PartialResult{element.values, e.getFalse()});

  for (uint32_t bit : splitBits(axisBits)) {
    uint32_t lowerBits = axisBits & (bit - 1);
    if ((bit & exchangedBits) && !(lowerBits & exchangedBits))
      storePartials(totals, getThreadsWithout(lowerBits));
    // The total of the other half, from the lane that has it or from shared memory.
    uint32_t threadBit = layout.threads.invert(layout.shape.getBitCount())(bit);
    auto getPeerTotal = [&](uint32_t coordinate, const PartialResult &total) {
      if (!(bit & exchangedBits))
        return shuffle(total, threadBit);
      auto parts =
          llvm::map_to_vector(listSubsets(lowerBits & exchangedBits), [&](uint32_t offset) {
            return loadPartial(total, coordinate | bit | offset, getThreadsWithout(lowerBits));
          });
      if (isReversed)
        std::ranges::reverse(parts);
      return combineAll(parts);
    };

    PartialResults earlierTotals, blockTotals;
    for (const auto &[coordinate, total] : totals) {
      if (threadBit) {
        Reg isLater =
            isReversed ? e.hasNoBit(e.thread, threadBit) : e.hasAnyBit(e.thread, threadBit);
        PartialResult peer = getPeerTotal(coordinate, total);
        blockTotals[coordinate] = combineWithPeer(total, peer, isLater);
        earlierTotals[coordinate] = {peer.values, e.createAnd(peer.isValid, isLater)};
      } else if (static_cast<bool>(coordinate & bit) != isReversed) {
        const PartialResult &earlier = earlierTotals[coordinate] = totals.at(coordinate ^ bit);
        blockTotals[coordinate & ~bit] = combine(earlier, total);
      }
    }
    for (auto &[coordinate, partial] : bit &groupBits ? elements : prefixes)
      if (auto earlier = earlierTotals.find(coordinate & ~lowerBits);
          earlier != earlierTotals.end())
        partial = combine(earlier->second, partial);
    totals = std::move(blockTotals);
  }
  for (auto &[coordinate, element] : elements)
    element = combine(prefixes[coordinate & ~groupBits], element);
  setResults(elements);
}

void Emitter::emit(tile::ReduceOp op) { Combiner(*this, op).emitReduction(); }

void Emitter::emit(tile::ScanOp op) { Combiner(*this, op).emitScan(op.getReverse()); }

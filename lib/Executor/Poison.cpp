// Reports integer division by zero, but only where its result matters.
//
// Masked-off elements often divide by zero, so the division itself is no error. Its result is
// *poison*, as in LLVM: each lane has a shadow lane, which holds the location of the division that
// it depends on, or zero. Poison propagates through arithmetic until a mask or a select discards
// it, and is an error once it reaches an access, an assertion or control flow:
//
//   quotient = x // y                  y = [2, 0]       poison in element 1
//   store(p, quotient, y != 0)         mask = [1, 0]    no error
//   store(p, sum(quotient))                             an error
//
// A program maintains the shadow lanes only from its first division by zero on.
#include "Translator.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

static bool mayDivideByZero(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op) &&
         !matchPattern(op->getOperand(1), m_NonZero());
}

bool executor::mayCreatePoison(Operation *root) {
  return root->walk([](Operation *op) { return WalkResult(failure(mayDivideByZero(op))); })
      .wasInterrupted();
}

/// An analysis claims nothing about poison, and checking its claims is no effect of the kernel's.
static bool isAnalysisCheck(Operation *op) { return op->hasAttr("tile.analysis_check"); }

static bool hasEffects(Operation *root) {
  auto visit = [](Operation *op) {
    return WalkResult(
        success(op->getNumRegions() > 0 || isMemoryEffectFree(op) || isAnalysisCheck(op)));
  };
  return root->walk(visit).wasInterrupted();
}

/// Element `index` of a tile, or the only element of a scalar.
static Lane getElement(Lanes lanes, size_t index) { return lanes[lanes.size() == 1 ? 0 : index]; }

static Lane findPoison(Frame &frame, ArrayRef<Slot> slots, size_t index) {
  Lane poison = 0;
  for (Slot slot : slots)
    poison = std::max(poison, getElement(frame.getPoison(slot), index));
  return poison;
}

/// The first poison in `slots` where `mask` holds, or in `mask` itself. `mask` may be empty.
static Lane findUnmaskedPoison(Frame &frame, ArrayRef<Slot> slots, Slot mask) {
  for (size_t i = 0; i < slots.front().size; ++i)
    if (Lane poison =
            mask.size && !frame[mask][i] ? findPoison(frame, mask, i) : findPoison(frame, slots, i))
      return poison;
  return 0;
}

namespace {
/// Adds poison tracking to the step of one op.
class PoisonTracker {
public:
  PoisonTracker(Operation *op, Translator &translator)
      : op(op), translator(translator), operands(translator.slots(op->getOperands())),
        results(translator.slots(op->getResults())) {}

  /// The step that runs before the op's own, if the op has an effect.
  Step createCheck() const;
  /// The step that runs after the op's own `step`, and sets the poison of its results.
  Step createPropagation(const Step &step) const;

private:
  Step checkOperands(ArrayRef<Slot> checked, Value mask, StringRef use) const;
  Step propagateElementwise() const;
  Step propagateUnlessAbsorbed(Lane absorbingValue) const;
  Step propagate(arith::SelectOp select) const;
  Step propagate(tile::LoadOp load) const;
  Step propagate(tile::GatherOp gather) const;
  Step propagate(tile::HistogramOp histogram) const;
  Step propagate(tile::DotOp dot) const;
  Step propagate(scf::IfOp branch) const;

  Operation *op;
  Translator &translator;
  SmallVector<Slot> operands, results;
};
} // namespace

Step PoisonTracker::checkOperands(ArrayRef<Slot> checked, Value mask, StringRef use) const {
  std::vector<SourceLine> calls = getCalls(op->getLoc());
  std::string message = ("divides an integer by zero, and the result reaches " + use).str();
  if (!calls.empty())
    message += " on line " + std::to_string(calls.front().line);
  return [message, checked = llvm::to_vector(checked), mask = translator.slot(mask)](Frame &frame) {
    if (Lane poison = findUnmaskedPoison(frame, checked, mask))
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a shadow lane holds a location.
      frame.fail(ExecutionError::Other,
                 Location::getFromOpaquePointer(reinterpret_cast<void *>(poison)), message);
  };
}

Step PoisonTracker::createCheck() const {
  ArrayRef<Slot> all = operands;
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](tile::LoadOp load) {
        return checkOperands(all.drop_back(load.getFill() ? 1 : 0), load.getMask(), "a load");
      })
      .Case([&](tile::StoreOp store) { return checkOperands(all, store.getMask(), "a store"); })
      .Case(
          [&](tile::AtomicOp atomic) { return checkOperands(all, atomic.getMask(), "an atomic"); })
      .Case([&](tile::CompareSwapOp) { return checkOperands(all, {}, "an atomic"); })
      .Case([&](tile::AssertOp) -> Step {
        if (!isAnalysisCheck(op))
          return checkOperands(all, {}, "an assertion");
        return [condition = all.front()](Frame &frame) {
          for (auto [holds, poison] : llvm::zip(frame[condition], frame.getPoison(condition)))
            holds |= poison != 0;
        };
      })
      .Case([&](scf::ConditionOp) { return checkOperands(all.front(), {}, "a loop condition"); })
      .Case([&](scf::IfOp) {
        return !hasEffects(op) ? Step() : checkOperands(all, {}, "a branch condition");
      })
      .Case([&](scf::ForOp loop) -> Step {
        return [check = checkOperands(all.take_front(3), {}, "the bounds of a loop"),
                index = translator.slot(loop.getInductionVar())](Frame &frame) {
          check(frame);
          frame.getPoison(index)[0] = 0;
        };
      })
      .Default(nullptr);
}

Step PoisonTracker::propagateElementwise() const {
  return [operands = operands, results = results](Frame &frame) {
    for (Slot result : results)
      for (auto [i, poison] : llvm::enumerate(frame.getPoison(result)))
        poison = findPoison(frame, operands, i);
  };
}

/// For an op whose result does not depend on one operand where the other is `absorbingValue`.
Step PoisonTracker::propagateUnlessAbsorbed(Lane absorbingValue) const {
  return [=, operands = operands, result = results[0]](Frame &frame) {
    for (size_t i = 0; i < result.size; ++i) {
      bool isAbsorbed = llvm::any_of(operands, [&](Slot operand) {
        return frame[operand][i] == absorbingValue && !frame.getPoison(operand)[i];
      });
      frame.getPoison(result)[i] = isAbsorbed ? 0 : findPoison(frame, operands, i);
    }
  };
}

Step PoisonTracker::propagate(arith::SelectOp) const {
  return [condition = operands[0], ifTrue = operands[1], ifFalse = operands[2],
          result = results[0]](Frame &frame) {
    for (auto [i, poison] : llvm::enumerate(frame.getPoison(result)))
      poison =
          findPoison(frame, {condition, getElement(frame[condition], i) ? ifTrue : ifFalse}, i);
  };
}

Step PoisonTracker::propagate(tile::LoadOp load) const {
  return [mask = translator.slot(load.getMask()), fill = translator.slot(load.getFill()),
          result = results[0]](Frame &frame) {
    for (auto [i, poison] : llvm::enumerate(frame.getPoison(result)))
      poison = mask.size && fill.size && !frame[mask][i] ? frame.getPoison(fill)[i] : 0;
  };
}

Step PoisonTracker::propagate(tile::GatherOp gather) const {
  return [source = translator.slot(gather.getSource()),
          indices = translator.slot(gather.getIndices()), result = results[0],
          from = AxisView(gather.getSource(), gather.getAxis()),
          to = AxisView(gather, gather.getAxis())](Frame &frame) {
    for (auto [i, poison] : llvm::enumerate(frame.getPoison(result)))
      poison = std::max(frame.getPoison(indices)[i],
                        frame.getPoison(source)[getGatheredIndex(from, to, i, frame[indices][i])]);
  };
}

Step PoisonTracker::propagate(tile::HistogramOp histogram) const {
  return [operands = operands, mask = translator.slot(histogram.getMask()),
          result = results[0]](Frame &frame) {
    llvm::fill(frame.getPoison(result), findUnmaskedPoison(frame, operands, mask));
  };
}

/// As in a multiplication, a zero factor discards poison. That is how a dot is masked along K.
Step PoisonTracker::propagate(tile::DotOp dot) const {
  size_t depth = dot.getLhs().getType().getShape().back();
  return [depth, lhs = operands[0], rhs = operands[1], accumulator = operands[2],
          result = results[0], view = AxisView(dot, dot.getType().getRank() - 2)](Frame &frame) {
    Lanes lhsPoison = frame.getPoison(lhs), rhsPoison = frame.getPoison(rhs);
    llvm::copy(frame.getPoison(accumulator), frame.getPoison(result).begin());
    if (!*llvm::max_element(lhsPoison) && !*llvm::max_element(rhsPoison))
      return;
    for (auto [i, poison] : llvm::enumerate(frame.getPoison(result))) {
      size_t row = i / view.inner, batch = row / view.size;
      for (size_t k = 0; k < depth && !poison; ++k) {
        size_t left = row * depth + k, right = (batch * depth + k) * view.inner + i % view.inner;
        if ((frame[lhs][left] || lhsPoison[left]) && (frame[rhs][right] || rhsPoison[right]))
          poison = std::max(lhsPoison[left], rhsPoison[right]);
      }
    }
  };
}

/// A branch without effects is a select.
Step PoisonTracker::propagate(scf::IfOp) const {
  return [condition = operands[0], results = results](Frame &frame) {
    if (Lane poison = frame.getPoison(condition)[0])
      for (Slot result : results)
        llvm::fill(frame.getPoison(result), poison);
  };
}

Step PoisonTracker::createPropagation(const Step &step) const {
  return TypeSwitch<Operation *, Step>(op)
      .Case<arith::SelectOp, tile::LoadOp, tile::GatherOp, tile::HistogramOp, tile::DotOp,
            scf::IfOp>([&](auto typed) { return propagate(typed); })
      .Case<arith::AndIOp, arith::MulIOp, arith::MulFOp>(
          [&](auto) { return propagateUnlessAbsorbed(0); })
      .Case([&](arith::OrIOp either) {
        return propagateUnlessAbsorbed(IntegerFormat(either.getType()).wrap(~uint64_t{0}));
      })
      .Case<tile::BroadcastOp, tile::TransposeOp, tile::SliceOp, tile::ConcatOp>(
          [&](auto) { return [step](Frame &frame) { frame.runOnPoison(step); }; })
      .Case<tile::AtomicOp, tile::CompareSwapOp>([&](auto) {
        return [result = results[0]](Frame &frame) { llvm::fill(frame.getPoison(result), 0); };
      })
      // These pass poison on with the values that they copy.
      .Case<scf::ForOp, scf::WhileOp, tile::ReduceOp, tile::ScanOp>([](auto) { return Step(); })
      .Default([&](Operation *) { return propagateElementwise(); });
}

static void poisonQuotients(Frame &frame, Slot divisor, Slot result, Location loc) {
  for (auto [i, lane] : llvm::enumerate(frame[divisor])) {
    if (lane)
      continue;
    frame.startTrackingPoison();
    // A divisor that is poison already names the original division.
    if (!frame.getPoison(divisor)[i])
      frame.getPoison(result)[i] = reinterpret_cast<uintptr_t>(loc.getAsOpaquePointer());
  }
}

Step executor::trackPoison(Operation *op, const Step &step, Translator &translator) {
  PoisonTracker tracker(op, translator);
  Step tracked = [step, check = tracker.createCheck(),
                  propagate = tracker.createPropagation(step)](Frame &frame) {
    if (check && frame.tracksPoison())
      check(frame);
    if (!frame.isStopped())
      step(frame);
    if (propagate && frame.tracksPoison() && !frame.isStopped())
      propagate(frame);
  };
  if (!mayDivideByZero(op))
    return tracked;
  return [tracked, divisor = translator.slot(op->getOperand(1)),
          result = translator.slot(op->getResult(0)), loc = op->getLoc()](Frame &frame) {
    tracked(frame);
    poisonQuotients(frame, divisor, result, loc);
  };
}

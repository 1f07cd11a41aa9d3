// The ops of `scf`. Loop-carried values pass through the loop's results on each iteration, so that
// an iteration may swap them.
#include "Translator.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

namespace {
struct Body {
  Body(Region &region, Translator &translator) {
    if (region.empty())
      return;
    arguments = translator.slots(region.getArguments());
    steps = translator.translate(region.front());
    yielded = translator.slots(region.front().getTerminator()->getOperands());
  }

  SmallVector<Slot> arguments, yielded;
  Steps steps;
};
} // namespace

static Step translate(scf::IfOp op, Translator &translator) {
  return
      [condition = translator.slot(op.getCondition()), results = translator.slots(op.getResults()),
       ifTrue = Body(op.getThenRegion(), translator),
       ifFalse = Body(op.getElseRegion(), translator)](Frame &frame) {
        const Body &taken = frame[condition][0] ? ifTrue : ifFalse;
        frame.run(taken.steps);
        frame.copy(taken.yielded, results);
      };
}

static Step translate(scf::ForOp op, Translator &translator) {
  return [in = translator.slots(op.getOperands()), results = translator.slots(op.getResults()),
          body = Body(op.getRegion(), translator), format = IntegerFormat(op.getStep().getType()),
          isUnsigned = op.getUnsignedCmp(), loc = op.getLoc()](Frame &frame) {
    // Wide enough that a last step past the type's range ends the loop.
    auto read = [&](Slot slot) {
      return isUnsigned ? __int128_t{frame[slot][0]} : format.toSigned(frame[slot][0]);
    };
    __int128_t index = read(in[0]), end = read(in[1]), step = read(in[2]);
    if (step <= 0 && index < end)
      return frame.fail(ExecutionError::Other, loc, "enters a loop whose step never ends it");
    frame.copy(ArrayRef(in).drop_front(3), results);
    for (; index < end; index += step) {
      frame[body.arguments[0]][0] = format.wrap(index);
      frame.copy(results, ArrayRef(body.arguments).drop_front());
      if (!frame.run(body.steps))
        return;
      frame.copy(body.yielded, results);
    }
  };
}

static Step translate(scf::WhileOp op, Translator &translator) {
  return [in = translator.slots(op.getInits()), results = translator.slots(op.getResults()),
          before = Body(op.getBefore(), translator), after = Body(op.getAfter(), translator),
          mayWait = seesOtherPrograms(op)](Frame &frame) {
    constexpr size_t iterationsBeforeWaiting = 100;
    frame.copy(in, before.arguments);
    for (size_t iteration = 0; frame.run(before.steps); ++iteration) {
      frame.copy(ArrayRef(before.yielded).drop_front(), results);
      if (!frame[before.yielded[0]][0] ||
          (mayWait && iteration > iterationsBeforeWaiting && !frame.wait()))
        return;
      frame.copy(results, after.arguments);
      frame.run(after.steps);
      frame.copy(after.yielded, before.arguments);
    }
  };
}

Step executor::translateControlFlow(Operation *op, Translator &translator) {
  return TypeSwitch<Operation *, Step>(op)
      .Case<scf::IfOp, scf::ForOp, scf::WhileOp>([&](auto op) { return translate(op, translator); })
      .Default(nullptr);
}

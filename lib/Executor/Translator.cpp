#include "Translator.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

SmallVector<Slot> Translator::slots(ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value value) { return slot(value); });
}

void Translator::assign(ValueRange values) {
  for (Value value : values) {
    size_t size = tile::getSize(value.getType());
    SmallVector<Slot> &free = freeBySize[size];
    assigned[value] =
        free.empty() ? Slot{std::exchange(frameSize, frameSize + size), size} : free.pop_back_val();
  }
}

void Translator::release(ValueRange values) {
  for (Slot dead : slots(values))
    freeBySize[dead.size].push_back(dead);
}

/// The op of the same block after which nothing reads `result`.
static Operation *getLastReader(OpResult result) {
  Operation *last = result.getOwner();
  for (Operation *user : result.getUsers()) {
    Operation *reader = last->getBlock()->findAncestorOpInBlock(*user);
    if (last->isBeforeInBlock(reader))
      last = reader;
  }
  return last;
}

Steps Translator::translate(Block &block) {
  Steps steps;
  DenseMap<Operation *, SmallVector<Value>> dying;
  for (Operation &op : block.without_terminator()) {
    SmallVector<Value> arguments;
    for (Region &region : op.getRegions())
      llvm::append_range(arguments, region.getArguments());
    assign(op.getResults());
    assign(arguments);
    Step step = translate(&op);
    steps.push_back(tracksPoison ? trackPoison(&op, step, *this) : std::move(step));
    release(arguments);
    for (OpResult result : op.getResults())
      dying[getLastReader(result)].push_back(result);
    release(dying.lookup(&op));
  }
  if (tracksPoison && isa<scf::ConditionOp>(block.getTerminator()))
    steps.push_back(trackPoison(block.getTerminator(), [](Frame &) {}, *this));
  release(dying.lookup(block.getTerminator()));
  return steps;
}

Step Translator::translate(Operation *op) {
  for (auto family : {translateArithmetic, translateShapeOp, translateMemoryOp, translateComputeOp,
                      translateControlFlow, translateProgramOp, translateLibdevice})
    if (Step step = family(op, *this))
      return step;
  // Not an error until a program gets here.
  std::string what = op->getName().getStringRef().str();
  if (auto call = dyn_cast<tile::LibdeviceOp>(op))
    what = call.getSymbol();
  else if (isa<tile::InlinePtxOp>(op))
    what = "inline PTX";
  return [what, loc = op->getLoc()](Frame &frame) {
    frame.fail(ExecutionError::Other, loc, "reaches " + what + ", which needs a GPU");
  };
}

bool executor::seesOtherPrograms(Operation *op) {
  auto visit = [](Operation *inner) {
    auto load = dyn_cast<tile::LoadOp>(inner);
    bool sees = isa<tile::AtomicOp, tile::CompareSwapOp>(inner) || (load && load.getIsVolatile());
    return sees ? WalkResult::interrupt() : WalkResult::advance();
  };
  return op->walk(visit).wasInterrupted();
}

AxisView::AxisView(Value tile, unsigned axis) {
  ArrayRef<int64_t> shape = tile::getShape(tile.getType());
  outer = llvm::product_of(shape.take_front(axis));
  size = shape[axis];
  inner = llvm::product_of(shape.drop_front(axis + 1));
}

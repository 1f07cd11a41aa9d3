#include "tegula/Dialect/Tile/IntegerFlow.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tile;

static bool hasIndexWidth(Value value) { return hasWidth(value, 32) || hasWidth(value, 64); }

bool tile::movesElements(Operation *op) {
  return isa<arith::SelectOp, SplatOp, UnsplatOp, BroadcastOp, ExpandDimsOp, ReshapeOp, TransposeOp,
             SliceOp, ConcatOp, HintOp>(op);
}

bool tile::isSignedComparison(Operation *op) {
  using enum arith::CmpIPredicate;
  auto compare = dyn_cast<arith::CmpIOp>(op);
  return compare && hasIndexWidth(compare.getLhs()) &&
         !llvm::is_contained({ult, ule, ugt, uge}, compare.getPredicate());
}

static Origin getYielded(Value value, std::initializer_list<Operation *> terminators,
                         unsigned index) {
  Origin origin{{value}};
  for (Operation *terminator : terminators)
    origin.sources.push_back(&terminator->getOpOperand(index));
  return origin;
}

static Origin getLoopOrigin(scf::ForOp loop, Value value) {
  if (value == loop.getInductionVar())
    return {{value},
            {&loop.getLowerBoundMutable(), &loop.getUpperBoundMutable(), &loop.getStepMutable()}};
  auto result = dyn_cast<OpResult>(value);
  auto carried = result ? loop.getTiedLoopRegionIterArg(result) : cast<BlockArgument>(value);
  unsigned index = carried.getArgNumber() - 1;
  return {{carried, loop.getResult(index)},
          {&loop.getInitArgsMutable()[index], &(*loop.getYieldedValuesMutable())[index]}};
}

static Origin getLoopOrigin(scf::WhileOp loop, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  unsigned index = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
  if (argument && argument.getOwner() == loop.getBeforeBody())
    return getYielded(value, {loop, loop.getYieldOp()}, index);
  return {{loop.getAfterArguments()[index], loop.getResult(index)},
          {&loop.getConditionOp().getArgsMutable()[index]}};
}

static bool isSignedArithmetic(Operation *op) {
  using namespace arith;
  return isa<AddIOp, SubIOp, MulIOp, DivSIOp, RemSIOp, ShLIOp, ShRSIOp, AndIOp, OrIOp, XOrIOp,
             MinSIOp, MaxSIOp, math::AbsIOp>(op) ||
         (isa<ExtSIOp>(op) && hasWidth(op->getOperand(0), 32));
}

Origin tile::getOrigin(Value value) {
  if (!hasIndexWidth(value))
    return {};
  Operation *definition = value.getDefiningOp();
  return TypeSwitch<Operation *, Origin>(definition ? definition
                                                    : value.getParentBlock()->getParentOp())
      .Case<scf::ForOp, scf::WhileOp>([&](auto loop) { return getLoopOrigin(loop, value); })
      .Case([&](scf::IfOp branch) {
        return getYielded(value, {branch.thenYield(), branch.elseYield()},
                          cast<OpResult>(value).getResultNumber());
      })
      .Default([&](Operation *op) {
        if (!definition || !(isSignedArithmetic(op) || movesElements(op)))
          return Origin();
        auto sources = op->getOpOperands().drop_front(isa<arith::SelectOp>(op));
        return Origin{{value}, llvm::to_vector<3>(llvm::make_pointer_range(sources))};
      });
}

static void castUse(OpOperand &use, unsigned width) {
  Value source = use.get();
  if (hasWidth(source, width))
    return;
  OpBuilder builder(use.getOwner());
  Location loc = use.getOwner()->getLoc();
  Type type = withElementType(source.getType(), builder.getIntegerType(width));
  use.set(width == 64 ? builder.createOrFold<arith::ExtSIOp>(loc, type, source)
                      : builder.createOrFold<arith::TruncIOp>(loc, type, source));
}

void tile::changeWidth(ArrayRef<Value> values, const SetVector<OpOperand *> &uses, unsigned width) {
  SmallVector<OpOperand *> otherUses;
  for (Value value : values) {
    if (hasWidth(value, width))
      continue;
    value.setType(withElementType(value.getType(), IntegerType::get(value.getContext(), width)));
    for (OpOperand &use : value.getUses())
      if (!uses.contains(&use))
        otherUses.push_back(&use);
  }
  for (OpOperand *use : otherUses)
    castUse(*use, width == 64 ? 32 : 64);
  for (OpOperand *use : uses)
    castUse(*use, width);
}

#include "tegula/Analysis/HostExpr.h"

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;

/// In the order of HostNode::Kind.
constexpr StringLiteral kindNames[] = {
    "constant", "argument", "begin", "end",  "grid",  "processors", "max_cluster_size",
    "add",      "sub",      "mul",   "div",  "rem",   "min",        "max",
    "and",      "or",       "equal", "less", "extend"};

HostExpr HostExpr::constant(MLIRContext *context, int64_t value) {
  return HostExpr(Builder(context).getI64IntegerAttr(value));
}

HostExpr HostExpr::leaf(MLIRContext *context, HostNode::Kind kind, int64_t index) {
  Builder builder(context);
  return HostExpr(builder.getArrayAttr(
      {builder.getStringAttr(kindNames[kind]), builder.getI64IntegerAttr(index)}));
}

HostExpr HostExpr::apply(HostNode::Kind kind, HostExpr rhs) const {
  if (!*this || !rhs)
    return HostExpr();
  Builder builder(attribute.getContext());
  return HostExpr(
      builder.getArrayAttr({builder.getStringAttr(kindNames[kind]), attribute, rhs.attribute}));
}

HostExpr HostExpr::apply(HostNode::Kind kind, int64_t rhs) const {
  return *this ? apply(kind, constant(attribute.getContext(), rhs)) : *this;
}

static HostExpr translate(Value value, unsigned depth) {
  MLIRContext *context = value.getContext();
  Type type = value.getType();
  if (depth == 0 || type.isInteger(1) || !isa<IntegerType, tile::PointerType>(type))
    return HostExpr();
  if (std::optional<int64_t> number = getConstantIntValue(value))
    return HostExpr::constant(context, *number);
  if (auto argument = dyn_cast<BlockArgument>(value))
    return isa<func::FuncOp>(argument.getOwner()->getParentOp())
               ? HostExpr::leaf(context, HostNode::Argument, argument.getArgNumber())
               : HostExpr();

  Operation *op = value.getDefiningOp();
  auto operand = [&](unsigned index) { return translate(op->getOperand(index), depth - 1); };
  auto wrap = [&](HostExpr exact) {
    unsigned width = tile::getBitWidth(type);
    return width < 64 ? exact.apply(HostNode::SignExtend, width) : exact;
  };
  auto binary = [&](HostNode::Kind kind) {
    HostExpr lhs = operand(0);
    return lhs ? lhs.apply(kind, operand(1)) : lhs;
  };
  return TypeSwitch<Operation *, HostExpr>(op)
      .Case([&](tile::NumProgramsOp programs) {
        return HostExpr::leaf(context, HostNode::Grid, programs.getAxis());
      })
      .Case([&](tile::HintOp) { return operand(0); })
      .Case([&](arith::ExtSIOp extension) { return translate(extension.getIn(), depth); })
      .Case([&](arith::TruncIOp) { return wrap(operand(0)); })
      .Case([&](arith::AddIOp) { return wrap(binary(HostNode::Add)); })
      .Case([&](arith::SubIOp) { return wrap(binary(HostNode::Sub)); })
      .Case([&](arith::MulIOp) { return wrap(binary(HostNode::Mul)); })
      .Case([&](arith::DivSIOp division) {
        bool mayOverflow = getConstantIntValue(division.getRhs()).value_or(-1) == -1;
        return mayOverflow ? wrap(binary(HostNode::Div)) : binary(HostNode::Div);
      })
      .Case([&](arith::RemSIOp) { return binary(HostNode::Rem); })
      .Case([&](arith::MinSIOp) { return binary(HostNode::Min); })
      .Case([&](arith::MaxSIOp) { return binary(HostNode::Max); })
      .Default([](Operation *) { return HostExpr(); });
}

HostExpr HostExpr::getTripCount(scf::ForOp loop) {
  HostExpr step = of(loop.getStep());
  return of(loop.getUpperBound())
      .apply(HostNode::Sub, of(loop.getLowerBound()))
      .apply(HostNode::Add, step.apply(HostNode::Sub, 1))
      .apply(HostNode::Div, step);
}

HostExpr HostExpr::of(Value value) {
  constexpr unsigned maxDepth = 12;
  return translate(value, maxDepth);
}

HostNode HostProgram::makeNode(Attribute attribute) {
  if (auto number = dyn_cast_or_null<IntegerAttr>(attribute))
    return {HostNode::Constant, number.getValue().trySExtValue().value_or(0)};
  auto list = dyn_cast_or_null<ArrayAttr>(attribute);
  if (!list || list.size() < 2 || !isa<StringAttr>(list[0]))
    return {};
  const auto *name = llvm::find(kindNames, cast<StringAttr>(list[0]).getValue());
  if (name == std::end(kindNames))
    return {};
  auto kind = static_cast<HostNode::Kind>(name - kindNames);
  if (kind >= HostNode::Add)
    return {kind, add(HostExpr(list[1])), add(HostExpr(list.getValue().back()))};
  uint64_t index = makeNode(list[1]).lhs;
  size_t limit = kind >= HostNode::Grid ? 3 : numArguments;
  return index < limit ? HostNode{kind, static_cast<int64_t>(index)} : HostNode();
}

NodeId HostProgram::add(HostExpr expression) {
  if (auto found = known.find(expression.attribute); found != known.end())
    return found->second;
  nodes.push_back(makeNode(expression.attribute));
  return known[expression.attribute] = nodes.size() - 1;
}

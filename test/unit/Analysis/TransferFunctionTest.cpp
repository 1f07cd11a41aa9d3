// The transfer functions of the range and axis analyses against every pair of 8-bit operands. A
// claim must hold for every launch that satisfies its conditions, not only for its sample.
#include "tegula/Analysis/AxisInfo.h"

#include "tegula/Compiler/Pipelines.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include <gtest/gtest.h>

#include <list>

using namespace mlir;
using namespace mlir::arith;
using namespace tegula;
using tgpu::TileBuilder;

namespace {
/// An op on operands of `width` bits, and its exact result, which the test wraps.
struct Operator {
  const char *name;
  Value (*create)(TileBuilder &, Value, Value);
  int64_t (*evaluate)(int64_t lhs, int64_t rhs, unsigned width);
};

template <typename Op>
Value createBinary(TileBuilder &builder, Value lhs, Value rhs) {
  return builder.create<Op>(lhs, rhs);
}

template <typename Op, unsigned width>
Value createCast(TileBuilder &builder, Value lhs, Value /*rhs*/) {
  return builder.create<Op>(tile::withElementType(lhs.getType(), builder.getIntegerType(width)),
                            lhs);
}

Value createAbs(TileBuilder &builder, Value lhs, Value /*rhs*/) {
  return builder.create<math::AbsIOp>(lhs);
}

template <CmpIPredicate predicate>
Value createComparison(TileBuilder &builder, Value lhs, Value rhs) {
  return builder.create<CmpIOp>(predicate, lhs, rhs);
}

Value createSelect(TileBuilder &builder, Value lhs, Value rhs) {
  return builder.create<SelectOp>(builder.createSLT(lhs, rhs), rhs, lhs);
}

#define OPERATOR(name, create, expression)                                                         \
  Operator {                                                                                       \
    name, create, [](int64_t a, int64_t b, unsigned width) -> int64_t {                            \
      [[maybe_unused]] int64_t ua = a & llvm::maxUIntN(width), ub = b & llvm::maxUIntN(width);     \
      return expression;                                                                           \
    }                                                                                              \
  }

const Operator operators[] = {
    OPERATOR("addi", createBinary<AddIOp>, a + b),
    OPERATOR("subi", createBinary<SubIOp>, a - b),
    OPERATOR("muli", createBinary<MulIOp>, (a * b)),
    OPERATOR("divsi", createBinary<DivSIOp>, b ? a / b : -1),
    OPERATOR("divui", createBinary<DivUIOp>, b ? ua / ub : -1),
    OPERATOR("remsi", createBinary<RemSIOp>, b ? a % b : -1),
    OPERATOR("remui", createBinary<RemUIOp>, b ? ua % ub : -1),
    OPERATOR("minsi", createBinary<MinSIOp>, std::min(a, b)),
    OPERATOR("maxsi", createBinary<MaxSIOp>, std::max(a, b)),
    OPERATOR("minui", createBinary<MinUIOp>, std::min(ua, ub)),
    OPERATOR("maxui", createBinary<MaxUIOp>, std::max(ua, ub)),
    OPERATOR("andi", createBinary<AndIOp>, (a & b)),
    OPERATOR("ori", createBinary<OrIOp>, a | b),
    OPERATOR("xori", createBinary<XOrIOp>, a ^ b),
    OPERATOR("shli", createBinary<ShLIOp>, ub < width ? a << ub : 0),
    OPERATOR("shrsi", createBinary<ShRSIOp>, a >> std::min<int64_t>(ub, 63)),
    OPERATOR("shrui", createBinary<ShRUIOp>, ub < width ? ua >> ub : 0),
    OPERATOR("absi", createAbs, std::abs(a)),
    OPERATOR("extsi", (createCast<ExtSIOp, 16>), a),
    OPERATOR("extui", (createCast<ExtUIOp, 16>), ua),
    OPERATOR("trunci", (createCast<TruncIOp, 3>), a),
    OPERATOR("select", createSelect, a < b ? b : a),
    OPERATOR("slt", createComparison<CmpIPredicate::slt>, a < b),
    OPERATOR("sle", createComparison<CmpIPredicate::sle>, a <= b),
    OPERATOR("sgt", createComparison<CmpIPredicate::sgt>, a > b),
    OPERATOR("sge", createComparison<CmpIPredicate::sge>, a >= b)};

using Interval = std::pair<int64_t, int64_t>;

/// Two operands' intervals, and the extremes of the results over all their elements.
struct Case {
  Interval lhs, rhs, expected;
};

/// Host expressions, ready to be evaluated for a launch.
class HostValues {
public:
  HostValues(ArrayRef<Attribute> expressions, size_t argumentCount) {
    HostProgram program(nodes, argumentCount);
    for (Attribute expression : expressions)
      roots.push_back(program.add(HostExpr(expression)));
    values.resize(nodes.size());
  }
  /// Whether all expressions from `firstGuard` on are non-zero.
  bool accepts(std::span<const Argument> arguments, size_t firstGuard = 0) {
    evaluate(nodes, {arguments}, values.data());
    return llvm::all_of(ArrayRef(roots).drop_front(firstGuard),
                        [&](NodeId root) { return values[root] != 0; });
  }
  int64_t operator[](size_t index) const { return values[roots[index]]; }

private:
  std::vector<HostNode> nodes;
  std::vector<NodeId> roots;
  std::vector<int64_t> values;
};

class TransferFunction : public testing::TestWithParam<Operator> {
protected:
  TransferFunction() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
  }

  /// Starts a kernel with two arguments of `operandWidth` bits.
  TileBuilder createKernel(unsigned operandWidth) {
    width = operandWidth;
    OpBuilder builder(&context);
    Type type = builder.getIntegerType(width);
    kernel = func::FuncOp::create(builder.getUnknownLoc(), "kernel",
                                  builder.getFunctionType({type, type}, {}));
    builder.setInsertionPointToEnd(kernel->addEntryBlock());
    return TileBuilder(func::ReturnOp::create(builder, kernel->getLoc()));
  }

  int64_t evaluate(int64_t lhs, int64_t rhs) const {
    return llvm::SignExtend64(GetParam().evaluate(lhs, rhs, width), resultWidth);
  }

  void createOp(TileBuilder &builder, Value lhs, Value rhs) {
    result = GetParam().create(builder, lhs, rhs);
    resultWidth = tile::getBitWidth(result.getType());
  }

  /// The cases of every pair of `intervals`, with those of one right operand adjacent.
  std::vector<Case> createCases(ArrayRef<Interval> intervals) const {
    std::vector<Case> cases;
    auto merge = [](Interval &total, Interval part) {
      total = {std::min(total.first, part.first), std::max(total.second, part.second)};
    };
    const Interval empty = {INT64_MAX, INT64_MIN};
    for (Interval rhs : intervals) {
      std::vector<Interval> byLhs(1 << width, empty);
      for (int64_t a = llvm::minIntN(width); a <= llvm::maxIntN(width); ++a)
        for (int64_t b = rhs.first; b <= rhs.second; ++b)
          merge(byLhs[a - llvm::minIntN(width)], {evaluate(a, b), evaluate(a, b)});
      for (Interval lhs : intervals) {
        cases.push_back({lhs, rhs, empty});
        for (int64_t a = lhs.first; a <= lhs.second; ++a)
          merge(cases.back().expected, byLhs[a - llvm::minIntN(width)]);
      }
    }
    return cases;
  }

  enum OperandKind : uint8_t { Constant, Symbolic, SymbolicPoint };

  IntegerRange createRange(Interval interval, OperandKind kind, unsigned firstArgument) {
    auto createBound = [&](int64_t sample, unsigned argument) {
      return kind == Constant ? SymbolicInt(sample)
                              : SymbolicInt(HostExpr::leaf(&context, HostNode::Argument, argument),
                                            sample, llvm::minIntN(width), llvm::maxIntN(width));
    };
    return {createBound(interval.first, firstArgument),
            createBound(interval.second, firstArgument + (kind == Symbolic))};
  }

  /// Takes each case as the sample, and checks its claim on all of `cases` that it applies to.
  void checkRanges(ArrayRef<Case> cases, OperandKind lhsKind, OperandKind rhsKind) {
    DenseSet<Attribute> checkedClaims;
    Operation *op = result.getDefiningOp();
    auto getArguments = [](const Case &each) {
      return std::array<Argument, 4>{
          {{each.lhs.first}, {each.lhs.second}, {each.rhs.first}, {each.rhs.second}}};
    };
    for (const Case &sample : cases) {
      SmallVector<IntegerRange, 2> operands = {createRange(sample.lhs, lhsKind, 0)};
      if (op->getNumOperands() > 1)
        operands.push_back(createRange(sample.rhs, rhsKind, 2));
      IntegerRange range = inferRange(op, operands);
      if (lhsKind == Constant && rhsKind == Constant) {
        ASSERT_TRUE(range.low.min <= sample.expected.first &&
                    sample.expected.second <= range.high.max)
            << testing::PrintToString(std::pair(sample.lhs, sample.rhs));
        continue;
      }
      SmallVector<Attribute> claim = {range.low.getHostExpr(&context).attribute,
                                      range.high.getHostExpr(&context).attribute};
      for (const Condition &condition : range.assumptions.conditions)
        claim.push_back(condition.getHostExpr().attribute);
      if (!checkedClaims.insert(ArrayAttr::get(&context, claim)).second)
        continue;
      HostValues values(claim, 4);
      ASSERT_TRUE(values.accepts(getArguments(sample), 2));
      for (const Case &launch : cases)
        ASSERT_TRUE(!values.accepts(getArguments(launch), 2) ||
                    (range.low.min <= values[0] && values[0] <= launch.expected.first &&
                     launch.expected.second <= values[1] && values[1] <= range.high.max))
            << testing::PrintToString(std::pair(launch.lhs, launch.rhs));
    }
  }

  void checkIntervals(unsigned operandWidth, ArrayRef<int64_t> ends) {
    TileBuilder builder = createKernel(operandWidth);
    createOp(builder, kernel->getArgument(0), kernel->getArgument(1));
    SmallVector<Interval> intervals;
    for (auto [index, low] : llvm::enumerate(ends))
      for (int64_t high : ends.drop_front(index))
        intervals.emplace_back(low, high);
    std::vector<Case> cases = createCases(intervals);
    checkRanges(cases, Constant, Constant);
    checkRanges(cases, Symbolic, Symbolic);
    for (size_t first = 0; first < cases.size(); first += intervals.size())
      checkRanges(ArrayRef(cases).slice(first, intervals.size()), Symbolic, Constant);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<func::FuncOp> kernel;
  Value result;
  unsigned width = 0, resultWidth = 0;
};

TEST_P(TransferFunction, RangeHoldsForAll8BitOperands) {
  TileBuilder builder = createKernel(8);
  createOp(builder, kernel->getArgument(0), kernel->getArgument(1));
  std::vector<Case> cases = createCases(llvm::map_to_vector(
      llvm::seq<int64_t>(-128, 128), [](int64_t point) { return Interval(point, point); }));
  checkRanges(cases, Constant, Constant);
  checkRanges(cases, SymbolicPoint, SymbolicPoint);
}

TEST_P(TransferFunction, RangeHoldsFor8BitIntervalsBetweenBoundaryValues) {
  checkIntervals(8, {-128, -127, -65, -12, -2, -1, 0, 1, 2, 7, 8, 11, 64, 126, 127});
}

TEST_P(TransferFunction, RangeHoldsForAll4BitIntervals) {
  checkIntervals(4, llvm::to_vector(llvm::seq<int64_t>(-8, 8)));
}

/// The operands are `first + iota` and a uniform `second`.
TEST_P(TransferFunction, AxisInfoHoldsForAll8BitOperands) {
  constexpr int64_t size = 8;
  struct Claim {
    int64_t divisibility, constancy, contiguity;
    HostValues guards;
  };
  TileBuilder builder = createKernel(8);
  Value indices = builder.resize(builder.iota(size, 0), builder.getI8Type());
  Value lhs = builder.add(indices, kernel->getArgument(0));
  createOp(builder, lhs, builder.broadcast(kernel->getArgument(1), size));
  bool isDivision = isa<DivSIOp, RemSIOp>(result.getDefiningOp());

  std::list<Claim> claims;
  for (int64_t bits = 0; bits < 1 << 16; ++bits) {
    std::array<Argument, 2> arguments = {{{llvm::SignExtend64<8>(bits)}, {(bits >> 8) - 128}}};
    if (isDivision && arguments[1].bits == 0)
      continue;
    auto claim = llvm::find_if(claims, [&](Claim &each) { return each.guards.accepts(arguments); });
    if (claim == claims.end()) {
      (*kernel)->setDiscardableAttrs(ArrayRef<NamedAttribute>());
      Specializer::attachSample(*kernel, {arguments});
      Specializer specializer(*kernel);
      AxisInfoAnalysis axisInfo(specializer);
      claim = claims.insert(claims.begin(), {axisInfo.getDivisibility(result, size),
                                             axisInfo.getConstancy(result, 0, size),
                                             axisInfo.getContiguity(result, 0, size),
                                             HostValues(specializer.guards(), 2)});
    }
    claims.splice(claims.begin(), claims, claim);
    std::array<int64_t, size> elements;
    for (int64_t i = 0; i < size; ++i) {
      elements[i] = evaluate(llvm::SignExtend64<8>(arguments[0].bits + i), arguments[1].bits);
      int64_t groupStart = elements[i & -claim->contiguity];
      ASSERT_TRUE(elements[i] % claim->divisibility == 0 &&
                  elements[i] == elements[i & -claim->constancy] &&
                  groupStart % claim->contiguity == 0 &&
                  elements[i] == groupStart + i % claim->contiguity)
          << "element " << i << " for " << arguments[0].bits << " and " << arguments[1].bits;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, TransferFunction, testing::ValuesIn(operators),
                         [](const auto &info) { return info.param.name; });
} // namespace

// Every claim of AxisInfoAnalysis about random expressions, against their values. Numbers have
// eight bits or start from eight bits, so they are often negative and often wrap.
#include "tegula/Analysis/AxisInfo.h"

#include "tegula/Compiler/Pipelines.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace tegula;
using namespace mlir::arith;

namespace {
constexpr int64_t length = 32, longestRun = 16, numArguments = 3;

struct Known {
  Value value;
  std::array<int64_t, length> elements;
};

/// A kernel that grows by random ops on tiles of i8 and i32, and the values of all of them.
class Expressions {
public:
  Expressions(MLIRContext *context, unsigned seed) : engine(seed) {
    OpBuilder outside(context);
    SmallVector<Type> types(numArguments, outside.getI32Type());
    kernel = func::FuncOp::create(outside.getUnknownLoc(), "k", outside.getFunctionType(types, {}));
    outside.setInsertionPointToEnd(kernel->addEntryBlock());
    builder.emplace(func::ReturnOp::create(outside, kernel->getLoc()));

    std::array<Argument, numArguments> arguments;
    for (auto [argument, value] : llvm::zip(arguments, kernel->getArguments())) {
      int64_t number = argument.bits = anyNumber();
      add(builder->broadcast(value, length), [&](int64_t) { return number; });
    }
    Specializer::attachSample(*kernel, {arguments});
    add(builder->iota(length, 0), [](int64_t position) { return position; });
  }

  void grow() {
    Known a = recent(), b = engine() % 3 ? recent() : constant(anyNumber());
    unsigned width = engine() % 2 ? 8 : 32;
    a = resize(a, width), b = resize(b, width);
    bool divides = !llvm::is_contained(b.elements, 0) && !llvm::is_contained(b.elements, -1);
    switch (engine() % 12) {
    case 0:
    case 1:
      return binary<AddIOp>(a, b, std::plus());
    case 2:
      return binary<SubIOp>(a, b, std::minus());
    case 3:
      return binary<MulIOp>(a, b, std::multiplies());
    case 4:
      return divides ? binary<DivSIOp>(a, b, std::divides()) : void();
    case 5:
      return divides ? binary<RemSIOp>(a, b, std::modulus()) : void();
    case 6:
      return binary<AndIOp>(a, b, std::bit_and());
    case 7:
      return binary<MinSIOp>(a, b, std::ranges::min);
    case 8:
      return binary<MaxSIOp>(a, b, std::ranges::max);
    case 9:
      b = resize(constant(static_cast<int64_t>(engine() % 8)), width);
      return engine() % 2 ? binary<ShLIOp>(a, b, [](int64_t x, int64_t by) { return x << by; })
                          : binary<ShRSIOp>(a, b, [](int64_t x, int64_t by) { return x >> by; });
    default:
      return select(a, b, resize(recent(), width));
    }
  }

  OwningOpRef<func::FuncOp> kernel;
  std::vector<Known> all;

private:
  int64_t anyNumber() { return static_cast<int8_t>(engine() << engine() % 6) >> engine() % 2; }
  Known recent() { return all[all.size() - 1 - engine() % std::min<size_t>(all.size(), 12)]; }

  Known add(Value value, function_ref<int64_t(int64_t)> element) {
    Known known{value, {}};
    for (int64_t position : llvm::seq(length))
      known.elements[position] =
          llvm::SignExtend64(element(position), tile::getBitWidth(value.getType()));
    return all.emplace_back(known);
  }

  Known constant(int64_t number) {
    Type type = tgpu::withShape(builder->getI32Type(), length);
    return add(builder->constant(type, number), [&](int64_t) { return number; });
  }

  Known resize(const Known &from, unsigned width) {
    Value value = builder->resize(from.value, builder->getIntegerType(width));
    return value == from.value ? from : add(value, [&](int64_t i) { return from.elements[i]; });
  }

  template <typename Op, typename Function>
  void binary(const Known &a, const Known &b, Function function) {
    add(builder->create<Op>(a.value, b.value),
        [&](int64_t i) { return function(a.elements[i], b.elements[i]); });
  }

  void select(const Known &a, const Known &b, const Known &other) {
    auto predicate = static_cast<CmpIPredicate>(engine() % (getMaxEnumValForCmpIPredicate() + 1));
    auto holds = [&](int64_t i) {
      return applyCmpPredicate(predicate, APInt(64, a.elements[i]), APInt(64, b.elements[i]));
    };
    add(builder->create<SelectOp>(builder->create<CmpIOp>(predicate, a.value, b.value), b.value,
                                  other.value),
        [&](int64_t i) { return (holds(i) ? b : other).elements[i]; });
  }

  std::mt19937 engine;
  std::optional<tgpu::TileBuilder> builder;
};

TEST(AxisInfoAnalysis, HoldsForEveryElement) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  unsigned risingClaims = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    Expressions expressions(&context, seed);
    for (int step = 0; step < 8; ++step)
      expressions.grow();
    Specializer specializer(*expressions.kernel);
    AxisInfoAnalysis axisInfo(specializer);
    for (const auto &[value, elements] : expressions.all) {
      int64_t multiple = axisInfo.getDivisibility(value, longestRun);
      int64_t constant = axisInfo.getConstancy(value, 0, longestRun);
      int64_t rising = axisInfo.getContiguity(value, 0, longestRun);
      bool isNonNegative = axisInfo.isNonNegative(value), isOne = axisInfo.isOne(value);
      risingClaims += rising > 1 && !value.getDefiningOp<tile::IotaOp>();
      for (auto [i, element] : llvm::enumerate(elements)) {
        const char *broken =
            element % multiple                   ? "multiple"
            : element != elements[i & -constant] ? "getConstancy"
            : (element ^ i) & (rising - 1) || element != elements[i & -rising] + i % rising
                ? "getContiguity"
            : isNonNegative && element < 0 ? "isNonNegative"
            : isOne && element != 1        ? "isOne"
                                           : nullptr;
        if (broken) {
          expressions.kernel->dump();
          value.dump();
          FAIL() << broken << " is wrong about element " << i << ", which is " << element;
        }
      }
    }
  }
  EXPECT_GT(risingClaims, 1000u);
}
} // namespace

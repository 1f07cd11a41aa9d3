// The elementwise ops of `arith` and `math`, and `tile.float_cast`.
//
// Masked-off elements often divide by zero, so nothing here is an error: where MLIR leaves a
// result undefined, it is the one that the GPU gives. Poison.cpp reports the quotients that matter.
#include "Translator.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

namespace {
/// An integer element, read both ways.
struct Integer {
  uint64_t u;
  int64_t s;
  unsigned width;
};

/// Makes the step of an elementwise op from a function of one element of each operand.
class Elementwise {
public:
  Elementwise(Operation *op, Translator &translator)
      : op(op), in(translator.slots(op->getOperands())), out(translator.slots(op->getResults())) {}

  /// `function` takes one or two `Integer`s. Its result wraps.
  template <typename Function>
  Step onIntegers(Function function, unsigned result = 0) const {
    IntegerFormat from(op->getOperand(0).getType()), to(op->getResult(result).getType());
    return [=, left = in.front(), right = in.back(), out = out[result]](Frame &frame) {
      auto read = [from](Lane lane) { return Integer{lane, from.toSigned(lane), from.getWidth()}; };
      std::transform(frame[left].begin(), frame[left].end(), frame[right].begin(),
                     frame[out].begin(), [&, to](Lane a, [[maybe_unused]] Lane b) {
                       if constexpr (std::is_invocable_v<Function, Integer>)
                         return to.wrap(function(read(a)));
                       else
                         return to.wrap(function(read(a), read(b)));
                     });
    };
  }

  /// `function` takes doubles. A double that it gives is rounded; anything else is the lane.
  template <size_t arity, typename Function>
  Step onFloats(Function function) const {
    Type source = op->getOperand(0).getType(), result = op->getResult(0).getType();
    FloatFormat from(source), to(getElementTypeOrSelf(result).isFloat() ? result : source);
    return [=, in = in, out = out[0]](Frame &frame) {
      double *values = frame.getScratch(arity * out.size);
      for (size_t operand = 0; operand < arity; ++operand)
        from.decode(frame[in[operand]], values + operand * out.size);
      auto at = [&]<size_t... operand>(size_t i, std::index_sequence<operand...>) {
        return function(values[operand * out.size + i]...);
      };
      auto fill = [&](auto *results) {
        for (size_t i = 0, size = out.size; i < size; ++i)
          results[i] = at(i, std::make_index_sequence<arity>());
      };
      if constexpr (std::is_same_v<decltype(at(0, std::make_index_sequence<arity>())), double>) {
        fill(values);
        to.encode(values, frame[out]);
      } else {
        fill(frame[out].data());
      }
    };
  }

  Step onFloats(double (*function)(double)) const { return onFloats<1>(function); }

private:
  Operation *op;
  SmallVector<Slot> in, out;
};
} // namespace

static Step compare(arith::CmpIPredicate predicate, const Elementwise &each) {
  using enum arith::CmpIPredicate;
  auto among = [&](std::initializer_list<arith::CmpIPredicate> set) {
    return llvm::is_contained(set, predicate);
  };
  bool ifLess = among({ne, slt, sle, ult, ule}), ifEqual = among({eq, sle, sge, ule, uge}),
       ifGreater = among({ne, sgt, sge, ugt, uge}), isSigned = among({slt, sle, sgt, sge});
  return each.onIntegers([=](Integer a, Integer b) {
    return a.u == b.u ? ifEqual : (isSigned ? a.s < b.s : a.u < b.u) ? ifLess : ifGreater;
  });
}

static Step compare(arith::CmpFPredicate predicate, const Elementwise &each) {
  auto holds = [&](double a, double b) {
    return arith::applyCmpPredicate(predicate, APFloat(a), APFloat(b));
  };
  return each.onFloats<2>([ifLess = holds(0, 1), ifEqual = holds(0, 0), ifGreater = holds(1, 0),
                           ifUnordered = holds(0, NAN)](double a, double b) {
    return a < b ? ifLess : a > b ? ifGreater : a == b ? ifEqual : ifUnordered;
  });
}

/// Both halves of a product.
template <bool isSigned>
static Step multiplyExtended(const Elementwise &each) {
  Step low = each.onIntegers([](Integer a, Integer b) { return a.u * b.u; });
  auto highHalf = [](Integer a, Integer b) {
    return (isSigned ? static_cast<__uint128_t>(__int128_t{a.s} * b.s) : __uint128_t{a.u} * b.u) >>
           a.width;
  };
  return [low, high = each.onIntegers(highHalf, /*result=*/1)](Frame &frame) {
    low(frame);
    high(frame);
  };
}

/// Adds a case for an op that computes `expression` from `a`, or from `a` and `b`.
#define UNARY(Op, expression)                                                                      \
  Case([&](Op) { return each.onIntegers([](Integer a) { return expression; }); })
#define BINARY(Op, expression)                                                                     \
  Case([&](Op) { return each.onIntegers([](Integer a, Integer b) { return expression; }); })

static Step translateIntegerOp(Operation *op, const Elementwise &each) {
  return TypeSwitch<Operation *, Step>(op)
      .BINARY(arith::AddIOp, a.u + b.u)
      .BINARY(arith::SubIOp, a.u - b.u)
      .BINARY(arith::MulIOp, a.u * b.u)
      .BINARY(arith::DivSIOp, b.s == 0    ? ~0UL
                              : b.s == -1 ? -a.u
                                          : a.s / b.s)
      .BINARY(arith::DivUIOp, b.u == 0 ? ~0UL : a.u / b.u)
      .BINARY(arith::RemSIOp, b.s == 0    ? -1
                              : b.s == -1 ? 0
                                          : a.s % b.s)
      .BINARY(arith::RemUIOp, b.u == 0 ? ~0UL : a.u % b.u)
      .BINARY(arith::AndIOp, a.u & b.u)
      .BINARY(arith::OrIOp, a.u | b.u)
      .BINARY(arith::XOrIOp, a.u ^ b.u)
      .BINARY(arith::ShLIOp, b.u < 64 ? a.u << b.u : 0)
      .BINARY(arith::ShRUIOp, b.u < 64 ? a.u >> b.u : 0)
      .BINARY(arith::ShRSIOp, a.s >> std::min(b.u, 63UL))
      .BINARY(arith::MinSIOp, std::min(a.s, b.s))
      .BINARY(arith::MaxSIOp, std::max(a.s, b.s))
      .BINARY(arith::MinUIOp, std::min(a.u, b.u))
      .BINARY(arith::MaxUIOp, std::max(a.u, b.u))
      .UNARY(math::AbsIOp, a.s < 0 ? -a.u : a.u)
      .UNARY(arith::ExtSIOp, a.s)
      .Case<arith::ExtUIOp, arith::TruncIOp, arith::BitcastOp>(
          [&](auto) { return each.onIntegers([](Integer a) { return a.u; }); })
      .Case([&](arith::MulUIExtendedOp) { return multiplyExtended</*isSigned=*/false>(each); })
      .Case([&](arith::MulSIExtendedOp) { return multiplyExtended</*isSigned=*/true>(each); })
      .Case([&](arith::CmpIOp op) { return compare(op.getPredicate(), each); })
      // These two touch the sign bit alone.
      .UNARY(arith::NegFOp, a.u ^ 1UL << (a.width - 1))
      .UNARY(math::AbsFOp, a.u & llvm::maxIntN(a.width))
      .Default(nullptr);
}

#undef BINARY
#define BINARY(Op, expression)                                                                     \
  Case([&](Op) { return each.onFloats<2>([](double a, double b) { return expression; }); })

/// Puts -0 below +0, and gives the other operand in place of a NaN.
static double minimum(double a, double b) {
  return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
}

/// `a * b + c`, close enough to round to a narrower format as the exact value would.
static double narrowFma(double a, double b, double c) {
  double product = a * b, sum = product + c, added = sum - product;
  return roundToOdd(sum, (product - (sum - added)) + (c - added));
}

static Step translateFloatOp(Operation *op, const Elementwise &each) {
  return TypeSwitch<Operation *, Step>(op)
      .BINARY(arith::AddFOp, a + b)
      .BINARY(arith::SubFOp, a - b)
      .BINARY(arith::MulFOp, a * b)
      .BINARY(arith::DivFOp, a / b)
      .BINARY(arith::RemFOp, std::fmod(a, b))
      .BINARY(arith::MinNumFOp, minimum(a, b))
      .BINARY(arith::MaxNumFOp, -minimum(-a, -b))
      .BINARY(arith::MinimumFOp, std::isunordered(a, b) ? a + b : minimum(a, b))
      .BINARY(arith::MaximumFOp, std::isunordered(a, b) ? a + b : -minimum(-a, -b))
      .Case([&](arith::CmpFOp op) { return compare(op.getPredicate(), each); })
      .Case([&](math::FmaOp op) {
        bool isDouble = tile::getBitWidth(op.getType()) == 64;
        return each.onFloats<3>([=](double a, double b, double c) {
          return isDouble ? std::fma(a, b, c) : narrowFma(a, b, c);
        });
      })
      .Case([&](math::ExpOp) { return each.onFloats(std::exp); })
      .Case([&](math::Exp2Op) { return each.onFloats(std::exp2); })
      .Case([&](math::LogOp) { return each.onFloats(std::log); })
      .Case([&](math::Log2Op) { return each.onFloats(std::log2); })
      .Case([&](math::SinOp) { return each.onFloats(std::sin); })
      .Case([&](math::CosOp) { return each.onFloats(std::cos); })
      .Case([&](math::ErfOp) { return each.onFloats(std::erf); })
      .Case([&](math::FloorOp) { return each.onFloats(std::floor); })
      .Case([&](math::CeilOp) { return each.onFloats(std::ceil); })
      .Case([&](math::TruncOp) { return each.onFloats(std::trunc); })
      .Case([&](math::SqrtOp) { return each.onFloats(std::sqrt); })
      .Case([&](math::RsqrtOp) { return each.onFloats([](double a) { return 1 / std::sqrt(a); }); })
      .Default(nullptr);
}

static Step translateConversion(Operation *op, const Elementwise &each) {
  return TypeSwitch<Operation *, Step>(op)
      .Case<arith::ExtFOp, arith::TruncFOp, tile::FloatCastOp>([&](auto cast) {
        auto special = dyn_cast<tile::FloatCastOp>(op);
        if (!special || !special.getTowardZero())
          return each.onFloats<1>(std::identity());
        return each.onFloats<1>([to = FloatFormat(cast.getType())](double a) {
          return to.encode(a, /*towardZero=*/true);
        });
      })
      .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto cast) {
        return each.onFloats<1>(
            [to = IntegerFormat(cast.getType()), isSigned = isa<arith::FPToSIOp>(op)](double a) {
              return to.convert(a, isSigned);
            });
      })
      .Case<arith::SIToFPOp, arith::UIToFPOp>([&](auto cast) {
        return each.onIntegers(
            [to = FloatFormat(cast.getType()), isSigned = isa<arith::SIToFPOp>(op)](Integer a) {
              return to.convert(isSigned ? __int128_t{a.s} : a.u);
            });
      })
      .Default(nullptr);
}

static Step translateConstant(arith::ConstantOp op, Slot out) {
  auto toLane = [](Attribute element) {
    auto real = dyn_cast<FloatAttr>(element);
    return (real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(element).getValue())
        .getZExtValue();
  };
  auto tile = dyn_cast<DenseElementsAttr>(op.getValue());
  if (tile && !tile.isSplat())
    return [out, lanes = llvm::map_to_vector(tile.getValues<Attribute>(), toLane)](Frame &frame) {
      llvm::copy(lanes, frame[out].begin());
    };
  Lane lane = toLane(tile ? tile.getSplatValue<Attribute>() : op.getValue());
  return [=](Frame &frame) { llvm::fill(frame[out], lane); };
}

static Step translateSelect(Slot condition, Slot ifTrue, Slot ifFalse, Slot out) {
  return [=](Frame &frame) {
    if (condition.size == 1)
      return frame.copy(frame[condition][0] ? ifTrue : ifFalse, out);
    Lanes which = frame[condition], yes = frame[ifTrue], no = frame[ifFalse], result = frame[out];
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = which[i] ? yes[i] : no[i];
  };
}

Step executor::translateArithmetic(Operation *op, Translator &translator) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return translateConstant(constant, translator.slot(constant));
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return translateSelect(translator.slot(select.getCondition()),
                           translator.slot(select.getTrueValue()),
                           translator.slot(select.getFalseValue()), translator.slot(select));
  Elementwise each(op, translator);
  for (auto family : {translateIntegerOp, translateFloatOp, translateConversion})
    if (Step step = family(op, each))
      return step;
  return {};
}

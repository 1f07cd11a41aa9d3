// The executor's number formats, against LLVM's software floats.
#include "Executor/Format.h"

#include "mlir/IR/Builders.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

using namespace mlir;
using namespace tegula::executor;

namespace {
struct Format : testing::Test {
  MLIRContext context{MLIRContext::Threading::DISABLED};
  Builder builder{&context};
  std::array<FloatType, 4> narrowTypes = {builder.getType<Float8E4M3FNType>(),
                                          builder.getType<Float8E5M2Type>(), builder.getF16Type(),
                                          builder.getBF16Type()};
};

Lane round(double value, FloatType type, bool towardZero) {
  APFloat number(value);
  bool inexact = false;
  number.convert(type.getFloatSemantics(),
                 towardZero ? APFloat::rmTowardZero : APFloat::rmNearestTiesToEven, &inexact);
  if (type.getWidth() == 8 && !number.isFinite())
    number = APFloat::getLargest(type.getFloatSemantics(), value < 0);
  return number.bitcastToAPInt().getZExtValue();
}

TEST_F(Format, DecodesEveryNarrowValue) {
  for (FloatType type : narrowTypes) {
    FloatFormat format(type);
    for (Lane bits = 0; bits < 1U << type.getWidth(); ++bits) {
      APFloat expected(type.getFloatSemantics(), APInt(type.getWidth(), bits));
      if (expected.isNaN())
        ASSERT_TRUE(std::isnan(format.decode(format.encode(format.decode(bits))))) << bits;
      else
        ASSERT_TRUE(APFloat(format.decode(bits)).isExactlyValue(expected.convertToDouble()))
            << bits;
    }
  }
}

TEST_F(Format, RoundsAtAndAroundEveryTie) {
  for (FloatType type : narrowTypes) {
    FloatFormat format(type);
    for (Lane bits = 1; bits < 1U << type.getWidth(); ++bits) {
      double low = format.decode(bits - 1), tie = (low + format.decode(bits)) / 2;
      for (double value : {low, low * 3, tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie)})
        for (bool towardZero : {false, true})
          if (!std::isnan(value)) {
            ASSERT_EQ(format.encode(value, towardZero), round(value, type, towardZero)) << value;
          }
    }
  }
}

TEST_F(Format, TruncatesDoublesToSingles) {
  FloatFormat format(builder.getF32Type());
  std::mt19937_64 random;
  for (int trial = 0; trial < 10000; ++trial) {
    double value =
        std::ldexp(static_cast<int64_t>(random()), static_cast<int>(random() % 320) - 230);
    ASSERT_EQ(format.encode(value, true), round(value, builder.getF32Type(), true)) << value;
  }
}

TEST_F(Format, RoundsWideIntegersOnce) {
  FloatFormat format(builder.getF32Type());
  int64_t tie = (1LL << 60) + (1LL << 36);
  EXPECT_EQ(format.decode(format.convert(tie)), 0x1p60);
  EXPECT_EQ(format.decode(format.convert(tie + 1)), 0x1p60 + 0x1p37);
  EXPECT_EQ(format.decode(format.convert(-tie - 1)), -0x1p60 - 0x1p37);
}

TEST_F(Format, ConvertsToIntegersAsTheHardwareDoes) {
  IntegerFormat word(builder.getI32Type()), byte(builder.getI8Type());
  EXPECT_EQ(word.toSigned(word.convert(-2.9, true)), -2);
  EXPECT_EQ(word.toSigned(word.convert(3e9, true)), INT32_MAX);
  EXPECT_EQ(word.toSigned(word.convert(-INFINITY, true)), INT32_MIN);
  EXPECT_EQ(word.convert(3e9, false), 3000000000U);
  EXPECT_EQ(word.convert(-5, false), 0U);
  EXPECT_EQ(word.convert(NAN, true), 0U);
  EXPECT_EQ(byte.toSigned(byte.convert(200, true)), -56);
}
} // namespace

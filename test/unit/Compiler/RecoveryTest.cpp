#include "tegula/Compiler/Recovery.h"

#include <gmock/gmock.h>

#include <array>
#include <csignal>

using namespace tegula;

static std::string getErrorMessage(llvm::function_ref<void()> work) {
  return toString(runSafely(work));
}

TEST(Recovery, ReturnsEachKindOfCrash) {
  EXPECT_EQ(getErrorMessage([] { llvm::report_fatal_error("no way"); }), "no way");
  EXPECT_EQ(getErrorMessage([] { std::abort(); }), "the compiler crashed");
  EXPECT_EQ(getErrorMessage([] { (void)std::raise(SIGSEGV); }), "the compiler crashed");
  EXPECT_EQ(getErrorMessage([] {}), "");
}

/// Each level takes a little more than 1 KiB of the stack.
static size_t recurse(size_t depth) {
  std::array<volatile char, 1024> frame = {1};
  size_t below = depth ? recurse(depth - 1) : 0;
  return below + frame.front();
}

TEST(Recovery, StackGrowsWithTheOperationCount) {
  size_t depth = 0;
  EXPECT_EQ(toString(runOnLargeStack(100000, [&] { depth = recurse(100000); })), "");
  EXPECT_EQ(depth, 100001U);
}

TEST(Recovery, ReturnsAStackOverflow) {
  std::string outcome;
  auto overflow = [&] { outcome = getErrorMessage([] { EXPECT_EQ(recurse(1000000), 0U); }); };
  EXPECT_EQ(toString(runOnLargeStack(0, overflow)), "");
  EXPECT_EQ(outcome, "the compiler crashed");
}

TEST(Recovery, RestoresTheSignalHandlers) {
  auto *before = std::signal(SIGTRAP, SIG_IGN);
  EXPECT_NE(getErrorMessage([] { std::abort(); }), "");
  EXPECT_EQ(std::signal(SIGTRAP, before), SIG_IGN);
}

// Each pass queries one analysis about the ops that have the attribute `test.query`. It also checks
// that the analysis leaves the kernel's body unchanged.
#include "AnalysisTests.h"

#include "tegula/Analysis/AxisInfo.h"
#include "tegula/Analysis/BackwardSlice.h"
#include "tegula/Analysis/Dependence.h"
#include "tegula/Analysis/ReductionLoop.h"
#include "tegula/Analysis/Tma.h"
#include "tegula/Analysis/Uniformity.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool isQuery(Operation *op) { return op->hasAttr("test.query"); }

/// The results of `op`, then the arguments of its regions.
static SmallVector<Value> collectDefinedValues(Operation *op) {
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    llvm::append_range(values, region.getArguments());
  return values;
}

static void printAxisInfo(Operation *op, raw_ostream &os) {
  constexpr int64_t limit = 16;
  Specializer specializer(getKernel(op));
  AxisInfoAnalysis axisInfo(specializer);
  Value value = op->getResult(0);
  SmallVector<int64_t> contiguity, constancy;
  for (auto [axis, size] : llvm::enumerate(getShape(value))) {
    contiguity.push_back(axisInfo.getContiguity(value, axis, std::min(size, limit)));
    constancy.push_back(axisInfo.getConstancy(value, axis, std::min(size, limit)));
  }
  os << "divisibility " << axisInfo.getDivisibility(value, limit) << ", contiguity "
     << llvm::interleaved_array(contiguity) << ", constancy " << llvm::interleaved_array(constancy);
}

static void printIntegerRange(Operation *op, raw_ostream &os) {
  Specializer specializer(getKernel(op));
  IntegerRangeAnalysis ranges(specializer);
  Value value = op->getResult(0);
  IntegerRange range = ranges.getStaticRange(value);
  size_t previousGuardCount = specializer.guards().size();
  bool fits = ranges.guardInt32(value);
  os << "range [" << static_cast<int64_t>(range.low.min) << ", "
     << static_cast<int64_t>(range.high.max) << "], " << (fits ? "fits" : "may not fit")
     << " i32, new guards " << specializer.guards().size() - previousGuardCount;
}

static void printUniformity(Operation *op, raw_ostream &os) {
  UniformityAnalysis uniformity(getKernel(op));
  auto describe = [&](Value value) { return uniformity.isUniform(value) ? "uniform" : "varying"; };
  os << (uniformity.isDivergent(op) ? "divergent " : "convergent ")
     << llvm::interleaved_array(llvm::map_to_vector(collectDefinedValues(op), describe));
}

static void printAliasing(Operation *op, raw_ostream &os) {
  func::FuncOp kernel = getKernel(op);
  AliasAnalysis aliasing(kernel);
  if (AliasAnalysis::Origins origins = aliasing.getOrigins(op))
    os << "arguments " << llvm::interleaved_array(*origins);
  else
    os << "arguments unknown";
  Operation *clobber = aliasing.findClobber(op, kernel, /*earlierOnly=*/true);
  os << ", clobbered by " << (clobber ? clobber->getName().getStringRef() : "nothing");
}

static void printBackwardSlice(Operation *op, raw_ostream &os) {
  BackwardSlice slice(getKernel(op));
  slice.add(op);
  SmallVector<StringRef> names;
  getKernel(op).walk<WalkOrder::PreOrder>([&](Operation *each) {
    if (each != op && slice.contains(each))
      names.push_back(each->getName().getStringRef());
  });
  os << "depends on " << llvm::interleaved_array(names);
}

static void printDependence(Operation *op, raw_ostream &os) {
  AliasAnalysis aliasing(getKernel(op));
  os << "iterations are "
     << (hasIndependentIterations(cast<scf::ForOp>(op), aliasing) ? "independent" : "dependent");
}

static void printLegality(StringRef reason, raw_ostream &os) {
  os << (reason.empty() ? "is legal" : "is illegal: ") << reason;
}

static void printSplitLegality(Operation *op, raw_ostream &os) {
  printLegality(checkSplitLegality(cast<scf::ForOp>(op)), os << "split-K ");
}

static void printTmaLegality(Operation *op, raw_ostream &os) {
  printLegality(checkTmaLegality(op), os << "TMA ");
}

static bool isAnyOp(Operation *) { return true; }

static bool hasIntegerResult(Operation *op) {
  return op->getNumResults() > 0 && getElementType(op->getResult(0)).isInteger();
}

static bool hasIndexResult(Operation *op) {
  return hasIntegerResult(op) || isa<tile::OffsetOp>(op);
}

static bool isForLoop(Operation *op) { return isa<scf::ForOp>(op); }

namespace {
struct AnalysisTest {
  StringLiteral argument;
  bool (*isSupported)(Operation *);
  void (*print)(Operation *, raw_ostream &);
};

struct AnalysisTestPass : PassWrapper<AnalysisTestPass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AnalysisTestPass)

  explicit AnalysisTestPass(AnalysisTest test) : test(test) {}
  StringRef getArgument() const override { return test.argument; }
  StringRef getDescription() const override {
    return "Reports an analysis on the ops that have `test.query`";
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    auto computeFingerprints = [&] {
      return llvm::map_to_vector(kernel.getOps(),
                                 [](Operation &op) { return OperationFingerPrint(&op); });
    };
    auto fingerprints = computeFingerprints();
    kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isQuery(op))
        return;
      if (!test.isSupported(op)) {
        op->emitOpError() << "is not supported by " << test.argument;
        return signalPassFailure();
      }
      std::string text;
      llvm::raw_string_ostream os(text);
      test.print(op, os);
      emitRemark(op) << text;
    });
    if (computeFingerprints() != fingerprints) {
      kernel.emitOpError() << "was changed by " << test.argument;
      signalPassFailure();
    }
  }

  AnalysisTest test;
};
} // namespace

void tegula::registerAnalysisTests() {
  static constexpr AnalysisTest tests[] = {
      {"tgpu-test-alias", isAccess, printAliasing},
      {"tgpu-test-axis-info", hasIndexResult, printAxisInfo},
      {"tgpu-test-backward-slice", isAnyOp, printBackwardSlice},
      {"tgpu-test-dependence", isForLoop, printDependence},
      {"tgpu-test-integer-range", hasIntegerResult, printIntegerRange},
      {"tgpu-test-split-legality", isForLoop, printSplitLegality},
      {"tgpu-test-tma-legality", isAccess, printTmaLegality},
      {"tgpu-test-uniformity", isAnyOp, printUniformity}};
  for (const AnalysisTest &test : tests)
    registerPass([test] { return std::make_unique<AnalysisTestPass>(test); });
}

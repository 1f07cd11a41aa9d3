// The peak of the registers that live tiles occupy. A tile lives from its definition to its last
// use, or to the end of the outermost loop that it enters.
#include "tegula/Analysis/WorkloadAnalysis.h"

#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

bool tgpu::feedsOnlyDots(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return isa<LocalAllocOp>(user) || (isa<tile::DotOp>(user) && use.getOperandNumber() < 2) ||
           (isa<tile::TransposeOp>(user) && feedsOnlyDots(user->getResult(0)));
  });
}

namespace {
class Liveness {
public:
  explicit Liveness(func::FuncOp kernel) { visit(kernel.front()); }

  struct Interval {
    unsigned begin, end, size;
    double registersPerElement;
  };
  SmallVector<Interval> intervals;
  unsigned time = 0;

private:
  void visit(Block &block);
  void define(Value value);

  /// The interval of the registers that hold a tile. Tiles of indices and constants have none,
  /// since they are recomputed, and a view has its source's.
  DenseMap<Value, unsigned> intervalIndices;
  /// The begin time of each enclosing loop, and the intervals that it keeps alive.
  SmallVector<std::pair<unsigned, SmallVector<unsigned>>> loops;
};
} // namespace

void Liveness::define(Value value) {
  if (!isTile(value))
    return;
  // Narrow loads and operands of dots are packed. Other values take a register each.
  bool isPacked = value.getDefiningOp<LoadOp>() || feedsOnlyDots(value);
  double words = getElementBytes(value) / 4.0;
  // ptxas interleaves a chain of elementwise ops, so only a part of each result is live at once.
  constexpr double interleavedFraction = 0.5;
  Operation *op = value.getDefiningOp();
  bool isInterleaved =
      op && op->hasTrait<OpTrait::Elementwise>() && !value.isUsedOutsideOfBlock(op->getBlock()) &&
      llvm::none_of(op->getUsers(), llvm::IsaPred<tile::DotOp, MmaOp, scf::YieldOp>);
  intervalIndices[value] = intervals.size();
  intervals.push_back({time, time, getPaddedShape(value).getMask() + 1,
                       getElementType(value).isInteger(1) ? 0.25
                       : isPacked
                           ? words
                           : std::max(words, 1.0) * (isInterleaved ? interleavedFraction : 1)});
}

void Liveness::visit(Block &block) {
  for (Operation &op : block) {
    ++time;
    bool readsRegisters = false;
    for (Value operand : op.getOperands()) {
      auto found = intervalIndices.find(operand);
      if (found == intervalIndices.end())
        continue;
      readsRegisters = true;
      Interval &interval = intervals[found->second];
      interval.end = time;
      auto *entered = llvm::find_if(loops, [&](auto &loop) { return loop.first > interval.begin; });
      if (entered != loops.end())
        entered->second.push_back(found->second);
    }
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op)) {
      if (!isa<scf::IfOp>(op))
        loops.push_back({time, {}});
      for (Region &region : op.getRegions())
        for (Block &nested : region) {
          llvm::for_each(nested.getArguments(), [&](Value argument) { define(argument); });
          visit(nested);
        }
      if (!isa<scf::IfOp>(op))
        for (unsigned index : loops.pop_back_val().second)
          intervals[index].end = time;
    }
    for (Value result : op.getResults()) {
      if (isView(&op) && !isa<tile::ConcatOp>(op) && readsRegisters)
        intervalIndices.insert({result, intervalIndices.lookup(op.getOperand(0))});
      else if (isa<LoadOp>(op)
                   ? !feedsOnlyDots(result)
                   : readsRegisters || !isPure(&op) || op.getNumRegions() || isa<tile::DotOp>(op))
        define(result);
    }
  }
}

void tgpu::estimateLiveRegisters(func::FuncOp kernel, Workload &workload) {
  Liveness liveness(kernel);
  std::vector<double> changes;
  for (auto [threadBits, peak] : llvm::enumerate(workload.liveRegisters)) {
    changes.assign(liveness.time + 1, 0);
    for (auto [begin, end, size, registersPerElement] : liveness.intervals) {
      double registers =
          registersPerElement * workload.getElementsPerThread(size, 1u << threadBits);
      changes[begin] += registers;
      changes[end] -= registers;
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    peak = static_cast<float>(*llvm::max_element(changes));
  }
}

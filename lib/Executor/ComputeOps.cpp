// Dots, reductions, scans and histograms.
#include "Translator.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

/// `sums += lhs @ rhs`, for row-major matrices.
static void multiply(const double *lhs, const double *rhs, double *__restrict sums, size_t rows,
                     size_t columns, size_t depth) {
  for (size_t row = 0; row < rows; ++row, sums += columns, lhs += depth) {
    // Several terms at a time, for fewer passes over the row of sums.
    auto accumulate = [&]<size_t... term>(size_t k, std::index_sequence<term...>) {
      for (size_t column = 0; column < columns; ++column)
        sums[column] += (... + (lhs[k + term] * rhs[(k + term) * columns + column]));
    };
    size_t k = 0;
    for (; k + 4 <= depth; k += 4)
      accumulate(k, std::make_index_sequence<4>());
    for (; k < depth; ++k)
      accumulate(k, std::make_index_sequence<1>());
  }
}

/// Reads an operand of a dot. Doubles hold integer products and their sums exactly.
static std::function<void(Frame &, double *)> translateOperand(Value operand, Slot slot,
                                                               bool isTF32) {
  Type element = getElementTypeOrSelf(operand);
  if (element.isInteger())
    return [slot, format = IntegerFormat(element)](Frame &frame, double *values) {
      llvm::transform(frame[slot], values, [&](Lane lane) { return format.toSigned(lane); });
    };
  FloatFormat format(element);
  if (!isTF32 || !element.isF32())
    return [=](Frame &frame, double *values) { format.decode(frame[slot], values); };
  return [=](Frame &frame, double *values) {
    constexpr Lane droppedBits = 0x1FFF;
    llvm::transform(frame[slot], values,
                    [&](Lane lane) { return format.decode(lane & ~droppedBits); });
  };
}

static Step translate(tile::DotOp op, Translator &translator) {
  bool isTF32 = op.getPrecision() == tile::Precision::Tf32;
  auto readLhs = translateOperand(op.getLhs(), translator.slot(op.getLhs()), isTF32);
  auto readRhs = translateOperand(op.getRhs(), translator.slot(op.getRhs()), isTF32);
  auto readAcc = translateOperand(op.getAcc(), translator.slot(op.getAcc()), /*isTF32=*/false);
  std::optional<FloatFormat> format;
  if (op.getType().getElementType().isFloat())
    format.emplace(op.getType());
  AxisView result(op, op.getType().getRank() - 2);
  size_t depth = op.getLhs().getType().getShape().back();
  return [=, out = translator.slot(op)](Frame &frame) {
    auto [batches, rows, columns] = result;
    double *sums = frame.getScratch(out.size + batches * (rows + columns) * depth);
    double *lhs = sums + out.size, *rhs = lhs + batches * rows * depth;
    readLhs(frame, lhs);
    readRhs(frame, rhs);
    readAcc(frame, sums);
    for (size_t batch = 0; batch < batches; ++batch)
      multiply(lhs + batch * rows * depth, rhs + batch * depth * columns,
               sums + batch * rows * columns, rows, columns, depth);
    if (format)
      return format->encode(sums, frame[out]);
    std::transform(sums, sums + out.size, frame[out].begin(),
                   [](double sum) { return static_cast<uint32_t>(static_cast<int64_t>(sum)); });
  };
}

namespace {
/// Combines the elements of one line along the axis, in a tree: like the GPU's, its rounding error
/// grows with the logarithm of the length.
class Line {
public:
  struct Combiner {
    SmallVector<Slot> sources, arguments, yielded;
    Steps steps;
  };

  Line(Frame &frame, const Combiner &combiner, size_t size)
      : frame(frame), combiner(combiner), size(size), count(combiner.sources.size()),
        elements(size * count) {}

  Element &at(size_t position, size_t source) { return elements[position * count + source]; }

  /// Leaves the total in position 0.
  void reduce() {
    for (size_t gap = 1; gap < size; gap *= 2)
      for (size_t i = 0; i + gap < size; i += 2 * gap)
        combine(i, i + gap, i);
  }

  /// Brent and Kung's scan: totals of aligned blocks going up, the prefixes between going down.
  void scan() {
    size_t gap = 1;
    for (; gap < size; gap *= 2)
      for (size_t i = 2 * gap - 1; i < size; i += 2 * gap)
        combine(i - gap, i, i);
    for (; gap; gap /= 2)
      for (size_t i = 3 * gap - 1; i < size; i += 2 * gap)
        combine(i - gap, i, i);
  }

private:
  void combine(size_t first, size_t second, size_t result) {
    for (size_t source = 0; source < count; ++source) {
      frame.setElement(combiner.arguments[source], 0, at(first, source));
      frame.setElement(combiner.arguments[count + source], 0, at(second, source));
    }
    frame.run(combiner.steps);
    for (size_t source = 0; source < count; ++source)
      at(result, source) = frame.getElement(combiner.yielded[source], 0);
  }

  Frame &frame;
  const Combiner &combiner;
  size_t size, count;
  std::vector<Element> elements;
};
} // namespace

static Step translateCombining(Operation *op, unsigned axis, bool reverse, Translator &translator) {
  Block &block = op->getRegion(0).front();
  Line::Combiner combiner{translator.slots(op->getOperands()),
                          translator.slots(block.getArguments())};
  combiner.steps = translator.translate(block);
  combiner.yielded = translator.slots(block.getTerminator()->getOperands());
  return [=, view = AxisView(op->getOperand(0), axis), isScan = isa<tile::ScanOp>(op),
          results = translator.slots(op->getResults())](Frame &frame) {
    Line line(frame, combiner, view.size);
    for (size_t which = 0; which < view.outer * view.inner; ++which) {
      auto visit = [&](ArrayRef<Slot> tiles, size_t size, auto action) {
        size_t start = which / view.inner * size * view.inner + which % view.inner;
        for (auto [source, tile] : llvm::enumerate(tiles))
          for (size_t i = 0; i < size; ++i)
            action(line.at(reverse ? size - 1 - i : i, source), tile, start + i * view.inner);
      };
      visit(combiner.sources, view.size, [&](Element &element, Slot tile, size_t index) {
        element = frame.getElement(tile, index);
      });
      isScan ? line.scan() : line.reduce();
      visit(results, isScan ? view.size : 1, [&](Element element, Slot tile, size_t index) {
        frame.setElement(tile, index, element);
      });
    }
  };
}

static Step translate(tile::HistogramOp op, Translator &translator) {
  return [source = translator.slot(op.getSource()), mask = translator.slot(op.getMask()),
          out = translator.slot(op)](Frame &frame) {
    llvm::fill(frame[out], 0);
    for (auto [i, bin] : llvm::enumerate(frame[source]))
      if (bin < out.size && (!mask.size || frame[mask][i]))
        ++frame[out][bin];
  };
}

Step executor::translateComputeOp(Operation *op, Translator &translator) {
  return TypeSwitch<Operation *, Step>(op)
      .Case<tile::DotOp, tile::HistogramOp>([&](auto op) { return translate(op, translator); })
      .Case([&](tile::ReduceOp op) {
        return translateCombining(op, op.getAxis(), /*reverse=*/false, translator);
      })
      .Case([&](tile::ScanOp op) {
        return translateCombining(op, op.getAxis(), op.getReverse(), translator);
      })
      .Default(nullptr);
}

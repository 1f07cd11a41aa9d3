// The ops of ShapeOps.td, which move lanes without reading them.
#include "Translator.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

/// Fills `target` in row-major order, stepping through `source` by `strides`. Returns its end.
static Lane *copyStrided(const Lane *source, Lane *target, ArrayRef<int64_t> shape,
                         ArrayRef<int64_t> strides) {
  int64_t size = shape.front(), stride = strides.front();
  if (shape.size() > 1) {
    for (int64_t i = 0; i < size; ++i)
      target = copyStrided(source + i * stride, target, shape.drop_front(), strides.drop_front());
    return target;
  }
  if (stride == 0)
    return std::fill_n(target, size, *source);
  for (int64_t i = 0; i < size; ++i)
    target[i] = source[i * stride];
  return target + size;
}

static SmallVector<int64_t> getSourceStrides(Operation *op) {
  return computeStrides(tile::getShape(op->getOperand(0).getType()));
}

static Step translateStrided(Operation *op, Translator &translator, SmallVector<int64_t> strides,
                             int64_t start = 0) {
  return [in = translator.slot(op->getOperand(0)), out = translator.slot(op->getResult(0)),
          shape = tile::getShape(op->getResult(0).getType()), strides = std::move(strides), start](
             Frame &frame) { copyStrided(&frame[in][start], frame[out].data(), shape, strides); };
}

static Step translate(tile::BroadcastOp op, Translator &translator) {
  SmallVector<int64_t> strides = getSourceStrides(op);
  for (auto [stride, size] : llvm::zip(strides, op.getSource().getType().getShape()))
    stride = size == 1 ? 0 : stride;
  return translateStrided(op, translator, strides);
}

static Step translate(tile::TransposeOp op, Translator &translator) {
  auto order = llvm::to_vector_of<int64_t>(op.getOrder());
  return translateStrided(op, translator, applyPermutation(getSourceStrides(op), order));
}

static Step translate(tile::SliceOp op, Translator &translator) {
  SmallVector<int64_t> strides = getSourceStrides(op);
  return translateStrided(op, translator, strides, op.getStart() * strides[op.getAxis()]);
}

static Step translate(tile::ConcatOp op, Translator &translator) {
  return [in = translator.slots(op.getOperands()), out = translator.slot(op),
          blocks = AxisView(op, op.getAxis()).outer](Frame &frame) {
    Lane *target = frame[out].data();
    for (size_t block = 0; block < blocks; ++block)
      for (Slot part : in)
        target =
            llvm::copy(frame[part].slice(part.size / blocks * block, part.size / blocks), target);
  };
}

static Step translate(tile::GatherOp op, Translator &translator) {
  return [source = translator.slot(op.getSource()), indices = translator.slot(op.getIndices()),
          out = translator.slot(op), from = AxisView(op.getSource(), op.getAxis()),
          to = AxisView(op, op.getAxis()), loc = op.getLoc()](Frame &frame) {
    for (auto [i, index] : llvm::enumerate(frame[indices])) {
      if (index >= from.size)
        return frame.fail(ExecutionError::OutOfBounds, loc,
                          "gathers position " + Twine(static_cast<int32_t>(index)) +
                              " of an axis of size " + Twine(from.size));
      frame[out][i] = frame[source][getGatheredIndex(from, to, i, index)];
    }
  };
}

Step executor::translateShapeOp(Operation *op, Translator &translator) {
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](tile::IotaOp op) {
        return [out = translator.slot(op)](Frame &frame) {
          std::iota(frame[out].begin(), frame[out].end(), 0);
        };
      })
      .Case([&](tile::SplatOp op) {
        return [in = translator.slot(op.getSource()), out = translator.slot(op)](Frame &frame) {
          llvm::fill(frame[out], Lane{frame[in][0]});
        };
      })
      .Case<tile::UnsplatOp, tile::ExpandDimsOp, tile::ReshapeOp, tile::HintOp>([&](auto op) {
        return [in = translator.slot(op.getSource()), out = translator.slot(op)](Frame &frame) {
          frame.copy(in, out);
        };
      })
      .Case<tile::BroadcastOp, tile::TransposeOp, tile::SliceOp, tile::ConcatOp, tile::GatherOp>(
          [&](auto op) { return translate(op, translator); })
      .Default(nullptr);
}

// Turns ops into steps: closures that know their slots, formats and shapes, so that running a
// kernel never looks at the IR.
#ifndef TEGULA_EXECUTOR_TRANSLATOR_H
#define TEGULA_EXECUTOR_TRANSLATOR_H

#include "Frame.h"

#include "tegula/Dialect/Tile/Tile.h"

namespace tegula::executor {

class Translator {
public:
  explicit Translator(bool tracksPoison) : tracksPoison(tracksPoison) {}

  /// The steps of all ops but the terminator, whose operands' slots hold until another step runs.
  Steps translate(mlir::Block &block);

  /// A null value has an empty slot.
  Slot slot(mlir::Value value) const { return assigned.lookup(value); }
  llvm::SmallVector<Slot> slots(mlir::ValueRange values) const;
  /// Gives each value a slot that no live value has.
  void assign(mlir::ValueRange values);

  size_t getFrameSize() const { return frameSize; }

private:
  Step translate(mlir::Operation *op);
  void release(mlir::ValueRange values);

  llvm::DenseMap<mlir::Value, Slot> assigned;
  llvm::DenseMap<size_t, llvm::SmallVector<Slot>> freeBySize;
  size_t frameSize = 0;
  bool tracksPoison;
};

// One function for each family of ops. It gives an empty step for an op that it does not know.
Step translateArithmetic(mlir::Operation *op, Translator &translator);
Step translateLibdevice(mlir::Operation *op, Translator &translator);
Step translateShapeOp(mlir::Operation *op, Translator &translator);
Step translateComputeOp(mlir::Operation *op, Translator &translator);
Step translateMemoryOp(mlir::Operation *op, Translator &translator);
Step translateProgramOp(mlir::Operation *op, Translator &translator);
Step translateControlFlow(mlir::Operation *op, Translator &translator);

/// Whether an op in `root` may divide an integer by zero.
bool mayCreatePoison(mlir::Operation *root);
/// Extends the step of `op`, so that it propagates or reports the results of such divisions.
Step trackPoison(mlir::Operation *op, const Step &step, Translator &translator);

/// Whether `op`, or an op in it, can see what another running program writes.
bool seesOtherPrograms(mlir::Operation *op);

/// A tile seen as `outer` blocks of `size` rows along an axis, each of `inner` elements.
struct AxisView {
  AxisView(mlir::Value tile, unsigned axis);
  size_t outer, size, inner;
};

/// The element of `source` that a gather reads for `element` of `result`, given its `index`.
inline size_t getGatheredIndex(AxisView source, AxisView result, size_t element, size_t index) {
  size_t block = element / result.inner / result.size;
  return (block * source.size + index) * source.inner + element % result.inner;
}

} // namespace tegula::executor

#endif // TEGULA_EXECUTOR_TRANSLATOR_H

// The ops of ProgramOps.td.
#include "Translator.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatAdapters.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

/// "(1, 2)": the coordinates of a tile's element, each as wide as the last along its axis.
static std::string formatPosition(size_t element, Type tile) {
  ArrayRef<int64_t> shape = tile::getShape(tile);
  SmallVector<std::string> position;
  for (auto [index, size] : llvm::zip(delinearize(element, computeStrides(shape)), shape))
    position.push_back(llvm::formatv(
        "{0}", llvm::fmt_align(index, llvm::AlignStyle::Right, std::to_string(size - 1).size())));
  return llvm::formatv("({0})", llvm::iterator_range(position));
}

static std::string formatElement(Lane lane, Type type, bool isSigned, bool hex) {
  Type element = getElementTypeOrSelf(type);
  if (isa<tile::PointerType>(element))
    return llvm::formatv("{0:x}", getAddress(lane));
  if (hex)
    return "0x" + llvm::utohexstr(lane, /*LowerCase=*/true, tile::getBitWidth(type) / 4);
  if (element.isFloat())
    return std::to_string(FloatFormat(type).decode(lane));
  return isSigned ? std::to_string(IntegerFormat(type).toSigned(lane)) : std::to_string(lane);
}

static Step translate(tile::PrintOp op, Translator &translator) {
  return [prefix = op.getPrefix(), isSigned = op.getIsSigned(), hex = op.getHex(),
          types = llvm::to_vector(op.getValues().getTypes()),
          in = translator.slots(op.getValues())](Frame &frame) {
    std::string program = llvm::formatv("pid ({0})", llvm::iterator_range(frame.id)), lines;
    llvm::raw_string_ostream os(lines);
    if (in.empty())
      os << program << prefix << '\n';
    for (auto [operand, type] : llvm::enumerate(types))
      for (auto [i, lane] : llvm::enumerate(frame[in[operand]])) {
        os << program << " idx " << formatPosition(i, type) << prefix;
        if (in.size() > 1)
          os << "(operand " << operand << ") ";
        os << formatElement(lane, type, isSigned[operand], hex) << '\n';
      }
    frame.shared.host.print(lines);
  };
}

static Step translate(tile::AssertOp op, Translator &translator) {
  return [in = translator.slot(op.getCondition()), type = op.getCondition().getType(),
          message = op.getMessage(), loc = op.getLoc()](Frame &frame) {
    size_t failed = llvm::find(frame[in], 0) - frame[in].begin();
    if (failed == in.size)
      return;
    std::string where = in.size > 1 ? " at element " + formatPosition(failed, type) : "";
    frame.fail(ExecutionError::Assertion, loc,
               "fails an assertion" + where + (message.empty() ? "" : ": ") + message);
  };
}

/// The one piece of inline PTX that has a meaning on the CPU is a read of the nanosecond timer.
static Step translate(tile::InlinePtxOp op, Translator &translator) {
  if (op.getText() != "mov.u64 $0, %globaltimer;" || op.getNumResults() != 1)
    return nullptr;
  return [out = translator.slot(op.getResult(0))](Frame &frame) {
    std::chrono::nanoseconds time = std::chrono::system_clock::now().time_since_epoch();
    llvm::fill(frame[out], time.count());
  };
}

Step executor::translateProgramOp(Operation *op, Translator &translator) {
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](tile::ProgramIdOp op) {
        return [out = translator.slot(op), axis = op.getAxis()](Frame &frame) {
          frame[out][0] = frame.id[axis];
        };
      })
      .Case([&](tile::NumProgramsOp op) {
        return [out = translator.slot(op), axis = op.getAxis()](Frame &frame) {
          frame[out][0] = frame.shared.launch.grid[axis];
        };
      })
      .Case([](tile::BarrierOp) { return [](Frame &) {}; })
      .Case<tile::PrintOp, tile::AssertOp, tile::InlinePtxOp>(
          [&](auto op) { return translate(op, translator); })
      .Default(nullptr);
}

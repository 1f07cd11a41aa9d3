// The ops of MemoryOps.td. One mutex makes every atomic indivisible and fully ordered.
#include "Translator.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

static bool holdsPointers(Type type) { return isa<tile::PointerType>(getElementTypeOrSelf(type)); }

static bool isAtomicLoad(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return atomic && atomic.getKind() == tile::AtomicKind::Load;
}

namespace {
/// The elements of memory that an op reaches.
class Access {
public:
  Access(Value pointer, Value mask, StringRef verb, Operation *op, Translator &translator)
      : pointers(translator.slot(pointer)), mask(translator.slot(mask)),
        bytes(tile::getBitWidth(tile::getPointeeType(pointer.getType())) / 8),
        writes(!isa<tile::LoadOp>(op) && !isAtomicLoad(op)), verb(verb), loc(op->getLoc()) {}

  /// Calls `action(position in the tile, element in memory)` wherever the mask holds.
  template <typename Action>
  void forEach(Frame &frame, Action action) const {
    switch (bytes) {
    case 1:
      return forEach<uint8_t>(frame, action);
    case 2:
      return forEach<uint16_t>(frame, action);
    case 4:
      return forEach<uint32_t>(frame, action);
    default:
      return forEach<uint64_t>(frame, action);
    }
  }

private:
  template <typename Word, typename Action>
  void forEach(Frame &frame, Action action) const {
    Lanes live = frame[mask];
    for (auto [i, pointer] : llvm::enumerate(frame[pointers])) {
      if (!live.empty() && !live[i])
        continue;
      void *element = frame.shared.memory.resolve(pointer, sizeof(Word), writes);
      if (!element)
        return frame.fail(ExecutionError::OutOfBounds, loc,
                          verb + " " + frame.shared.memory.describe(pointer, bytes));
      action(i, *static_cast<Word *>(element));
    }
  }

  Slot pointers, mask;
  unsigned bytes;
  bool writes;
  StringRef verb;
  Location loc;
};
} // namespace

static Step translate(tile::OffsetOp op, Translator &translator) {
  return [pointers = translator.slot(op.getPointer()), offsets = translator.slot(op.getOffset()),
          out = translator.slot(op), format = IntegerFormat(op.getOffset().getType()),
          scale = llvm::Log2_32(tile::getBitWidth(tile::getPointeeType(op.getType())) / 8)](
             Frame &frame) {
    std::transform(
        frame[pointers].begin(), frame[pointers].end(), frame[offsets].begin(), frame[out].begin(),
        [=](Lane pointer, Lane offset) { return pointer + (format.toSigned(offset) << scale); });
  };
}

/// What a lane of this type looks like to the outside: a pointer loses its origin.
static auto getExporter(bool isPointer) {
  return [=](Lane lane) -> Lane { return isPointer ? getAddress(lane) : lane; };
}

static Step translate(tile::PointerCastOp op, Translator &translator) {
  auto convert =
      getExporter(holdsPointers(op.getSource().getType()) && !holdsPointers(op.getType()));
  return [=, in = translator.slot(op.getSource()), out = translator.slot(op)](Frame &frame) {
    llvm::transform(frame[in], frame[out].begin(), convert);
  };
}

static Step translate(tile::LoadOp op, Translator &translator) {
  return [access = Access(op.getPointer(), op.getMask(), "reads", op, translator),
          fill = translator.slot(op.getFill()), out = translator.slot(op)](Frame &frame) {
    Lanes result = frame[out];
    fill.size ? frame.copy(fill, out) : llvm::fill(result, 0);
    access.forEach(frame, [=](size_t i, auto element) { result[i] = element; });
  };
}

static Step translate(tile::StoreOp op, Translator &translator) {
  return [access = Access(op.getPointer(), op.getMask(), "writes", op, translator),
          convert = getExporter(holdsPointers(op.getValue().getType())),
          in = translator.slot(op.getValue())](Frame &frame) {
    access.forEach(frame, [convert, values = frame[in]](size_t i, auto &element) {
      element = convert(values[i]);
    });
  };
}

/// The new contents of memory, from the old and the operand.
static std::function<Lane(Lane, Lane)> getUpdate(tile::AtomicKind kind, Type type) {
  auto isLess = [format = IntegerFormat(type)](Lane a, Lane b) {
    return format.toSigned(a) < format.toSigned(b);
  };
  switch (kind) {
  case tile::AtomicKind::Add:
    if (getElementTypeOrSelf(type).isInteger())
      return std::plus<Lane>();
    return [format = FloatFormat(type)](Lane a, Lane b) {
      return format.encode(format.decode(a) + format.decode(b));
    };
  case tile::AtomicKind::Max:
    return [=](Lane a, Lane b) { return std::max(a, b, isLess); };
  case tile::AtomicKind::Min:
    return [=](Lane a, Lane b) { return std::min(a, b, isLess); };
  case tile::AtomicKind::Umax:
    return [](Lane a, Lane b) { return std::max(a, b); };
  case tile::AtomicKind::Umin:
    return [](Lane a, Lane b) { return std::min(a, b); };
  case tile::AtomicKind::And:
    return std::bit_and<Lane>();
  case tile::AtomicKind::Or:
    return std::bit_or<Lane>();
  case tile::AtomicKind::Xor:
    return std::bit_xor<Lane>();
  case tile::AtomicKind::Load:
    return [](Lane old, Lane) { return old; };
  case tile::AtomicKind::Store:
  case tile::AtomicKind::Xchg:
    return [convert = getExporter(holdsPointers(type))](Lane, Lane b) { return convert(b); };
  }
  llvm_unreachable("every kind has a case");
}

/// `update(frame, position, old)` gives an element's new contents.
template <typename Update>
static Step translateAtomic(const Access &access, Slot out, Update update) {
  return [=](Frame &frame) {
    llvm::fill(frame[out], 0);
    access.forEach(frame, [&](size_t i, auto &element) {
      std::lock_guard lock(frame.shared.mutex);
      frame[out][i] = element;
      element = update(frame, i, element);
    });
  };
}

static Step translate(tile::AtomicOp op, Translator &translator) {
  Access access(op.getPointer(), op.getMask(), isAtomicLoad(op) ? "reads" : "updates", op,
                translator);
  Slot in = translator.slot(op.getValue()), out = translator.slot(op);
  if (isAtomicLoad(op))
    return [=](Frame &frame) {
      frame.copy(in, out);
      std::lock_guard lock(frame.shared.mutex);
      access.forEach(frame, [&](size_t i, const auto &element) { frame[out][i] = element; });
    };
  Step step =
      translateAtomic(access, out,
                      [update = getUpdate(op.getKind(), op.getType()),
                       in](Frame &frame, size_t i, Lane old) { return update(old, frame[in][i]); });
  if (op.getKind() != tile::AtomicKind::Store)
    return step;
  return [=](Frame &frame) {
    step(frame);
    llvm::fill(frame[out], 0);
  };
}

static Step translate(tile::CompareSwapOp op, Translator &translator) {
  return translateAtomic(
      Access(op.getPointer(), /*mask=*/{}, "updates", op, translator), translator.slot(op),
      [expected = translator.slot(op.getExpected()), in = translator.slot(op.getValue()),
       convert = getExporter(holdsPointers(op.getType()))](Frame &frame, size_t i, Lane old) {
        return old == convert(frame[expected][i]) ? convert(frame[in][i]) : old;
      });
}

Step executor::translateMemoryOp(Operation *op, Translator &translator) {
  return TypeSwitch<Operation *, Step>(op)
      .Case<tile::OffsetOp, tile::PointerCastOp, tile::LoadOp, tile::StoreOp, tile::AtomicOp,
            tile::CompareSwapOp>([&](auto op) { return translate(op, translator); })
      .Default(nullptr);
}

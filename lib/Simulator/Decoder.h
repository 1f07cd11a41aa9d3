// Decodes one statement into an instruction.
//
// Each family of instructions takes the modifiers and the operands that it understands, in the
// order of the ISA's syntax, and returns a closure. Any remaining modifier or operand is an error,
// so no modifier is ever ignored by accident.
#ifndef TEGULA_LIB_SIMULATOR_DECODER_H
#define TEGULA_LIB_SIMULATOR_DECODER_H

#include "Machine.h"
#include "Syntax.h"

namespace tegula::sim {

/// `[base + offset]`, in a state space.
struct Address {
  Space space = Space::Generic;
  Row base = 0;
  uint64_t offset = 0, mask = 0;

  uint64_t evaluate(const Warp &warp, unsigned lane) const {
    return (warp[base][lane] + offset) & mask;
  }
  Location locate(Warp &warp, unsigned lane, uint64_t bytes, uint64_t alignment) const {
    return warp.locate(space, evaluate(warp, lane), bytes, alignment, lane);
  }
};

struct Ordering {
  bool isStrong = false;
  /// With respect to other blocks.
  bool acquires = false, releases = false;
};

class Decoder {
public:
  explicit Decoder(Program &program) : program(program), sink(program.rows++) {}
  Instruction decode(const Statement &statement);

  /// The opcode up to its first dot.
  StringRef getMnemonic() const { return mnemonic; }
  bool isOneOf(std::initializer_list<StringRef> names) const {
    return llvm::is_contained(names, mnemonic);
  }
  const Function &getFunction() const { return *statement->function; }
  void requireCapability(unsigned capability) const;

  // Modifiers. Each is taken once, from anywhere in the opcode.
  bool accept(StringRef modifier);
  void expect(StringRef modifier);
  /// Takes `.sync.aligned`.
  void expectAligned();
  /// Takes the first modifier that is among `choices`, or returns "".
  StringRef acceptOneOf(std::initializer_list<StringRef> choices);
  /// Takes a modifier that starts with `prefix` and a digit, and returns all after the prefix.
  StringRef acceptNumbered(StringRef prefix);
  bool hasFloatType() const;
  Type takeType();
  Space takeSpace();
  /// Takes `.rn`, `.rz`, `.rm` or `.rp`, followed by `suffix`.
  std::optional<RoundingMode> takeRounding(StringRef suffix = "");
  /// Takes a memory order and a scope.
  Ordering takeOrdering();
  /// Takes the modifiers that are cache hints, and the cache policy, if it is the last operand.
  void skipCacheHints();

  // Operands, from left to right.
  size_t getOperandCount() const { return operands.size(); }
  bool isNext(Operand::Kind kind) const { return !operands.empty() && operands[0].kind == kind; }
  bool isNextPredicate();
  bool acceptOperand(std::initializer_list<StringRef> names);
  const Operand &takeOperand();
  Row takeSource(Type type = b64);
  /// A vector, or a scalar as a vector of one. A `count` of 0 allows any length.
  Rows takeSources(Type type, size_t count = 0);
  Row takeDestination() { return takeDestinations(1)[0]; }
  Rows takeDestinations(size_t count = 0);
  /// `d|p`, where a missing `p` is discarded.
  std::pair<Row, Row> takeDestinationPair();
  Predicate takePredicate();
  uint64_t takeImmediate();
  Address takeAddress(Space space, Rows *coordinates = nullptr);
  Symbol resolveSymbol(const Term &term, Symbol::Kind kind);
  /// The instruction indices of the next operand, which is a label or a table of labels.
  SmallVector<uint32_t> takeTargets();
  Row getConstant(uint64_t bits);

  Program &program;
  Instruction instruction;

private:
  std::optional<Symbol> lookUp(StringRef name);
  const Term &takeTerm();
  Row read(const Term &term, Type type);
  Row write(const Term &term);

  const Row sink;
  const Statement *statement = nullptr;
  StringRef mnemonic;
  SmallVector<StringRef> modifiers;
  ArrayRef<Operand> operands;
  std::map<uint64_t, Row> constantRows;
  llvm::StringMap<Row> specialRows;
};

// The families. Each returns no action for an instruction that is not its own.
Action decodeAsyncCopy(Decoder &decoder);
Action decodeBarrier(Decoder &decoder);
Action decodeCollective(Decoder &decoder);
Action decodeControl(Decoder &decoder);
Action decodeConversion(Decoder &decoder);
Action decodeFloat(Decoder &decoder);
Action decodeInteger(Decoder &decoder);
Action decodeMatrix(Decoder &decoder);
Action decodeMemory(Decoder &decoder);
Action decodeMove(Decoder &decoder);

SpecialRegister findSpecialRegister(StringRef name);

/// The operation of an atomic or a warp reduction, on one element; null if the type does not
/// support it.
using Combiner = uint64_t (*)(Type, uint64_t, uint64_t);
Combiner findCombiner(StringRef name, Type type);

inline void doNothing(Warp &, Mask) {}

/// The action `result = function(sources...)`, lane by lane.
template <typename Function, typename... Sources>
Action createLanewise(Function function, Row result, Sources... sources) {
  return [=](Warp &warp, Mask lanes) {
    Lanes *rows = warp.registers.data();
    for (unsigned lane : getLanes(lanes))
      rows[result][lane] = function(rows[sources][lane]...);
  };
}

/// The same, for the common operands: one result, then `Arity` sources of one type.
template <size_t Arity, typename Function>
Action createLanewise(Decoder &decoder, Type type, Function function) {
  Row result = decoder.takeDestination();
  std::array<Row, Arity> sources;
  for (Row &source : sources)
    source = decoder.takeSource(type);
  return std::apply([&](auto... rows) { return createLanewise(function, result, rows...); },
                    sources);
}

} // namespace tegula::sim

#endif // TEGULA_LIB_SIMULATOR_DECODER_H

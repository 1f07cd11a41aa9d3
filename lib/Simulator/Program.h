// A PTX module, decoded into closures that each run one instruction for one warp.
//
// Registers, literals and special registers are all rows of one register file, so an operand is a
// row number. PTX from the compiler has no recursion, so every function has rows and local memory
// of its own and there is no stack.
#ifndef TEGULA_LIB_SIMULATOR_PROGRAM_H
#define TEGULA_LIB_SIMULATOR_PROGRAM_H

#include "tegula/Simulator/Simulator.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

#include <functional>
#include <map>
#include <optional>

namespace tegula::sim {

using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::StringRef;
using llvm::Twine;

/// Thrown inside the simulator, and converted to a `SimulationError` at its boundary.
struct SimulationFailure {
  SimulationError::Kind kind;
  std::string text;
};
[[noreturn]] void fail(SimulationError::Kind kind, const Twine &text);
[[noreturn]] void failInvalid(const Twine &text);

constexpr unsigned warpSize = 32;
/// One bit per lane.
using Mask = uint32_t;
constexpr Mask allLanes = ~Mask(0);
/// A row of the register file. Bits above a register's width have no meaning.
using Lanes = std::array<uint64_t, warpSize>;
using Row = uint32_t;
using Rows = SmallVector<Row, 4>;

/// `Shared` is the block's own memory, and `Cluster` that of any block of its cluster.
enum class Space : uint8_t { Generic, Global, Shared, Local, Parameter, Cluster };

/// Global addresses are the host's. The other spaces have windows outside the host's address range.
constexpr uint64_t windowBytes = uint64_t(1) << 32;
constexpr uint64_t getWindow(Space space) {
  space = space == Space::Cluster ? Space::Shared : space;
  return space <= Space::Global ? 0 : (0x7000 + uint64_t(space)) << 48;
}
/// The address of the module's `.global` and `.const` variables.
constexpr uint64_t variableWindow = uint64_t(0x7000) << 48;
/// As on the hardware, the first kilobyte of shared memory is not the kernel's.
constexpr uint32_t sharedBase = 1024;

struct Warp;
using Action = std::function<void(Warp &, Mask)>;
using SpecialRegister = uint64_t (*)(const Warp &, unsigned lane);

struct Predicate {
  Row row = 0;
  bool negated = false;
};

struct SourceLocation {
  unsigned ptxLine = 0;
  unsigned file = 0, line = 0; ///< From `.loc`.
};

struct Instruction {
  Action action;
  std::optional<Predicate> guard;
  /// Whether the whole warp must be here before it runs.
  bool aligned = false;
  /// The lanes that must be here before it runs.
  std::optional<Row> members;
  /// A move from register to register, which the assembler will coalesce.
  bool isCopy = false;
  Rows reads, writes;
  SourceLocation position;
  std::string opcode;
};

/// A range of bytes in a state space.
struct Extent {
  uint32_t offset = 0, bytes = 0;
};

struct Function {
  bool isEntry = false;
  std::optional<uint32_t> start; ///< None for a declaration.
  SmallVector<Extent> parameters, results;
  Row link = 0; ///< Contains the return address.
  uint64_t requiredThreads = 0, maxThreads = 1024, maxRegisters = 0, minBlocks = 1;
};

struct Program {
  std::vector<Instruction> code;
  llvm::StringMap<Function> functions;
  unsigned capability = 0; ///< From `.target`.

  Row rows = 0;
  std::vector<std::pair<Row, uint64_t>> constants, sharedAddresses;
  std::vector<std::pair<Row, SpecialRegister>> specials;

  std::vector<uint8_t> variables; ///< The initial bytes of `variableWindow`.
  uint32_t localBytes = 0;
  uint32_t dynamicShared = sharedBase; ///< Where the static shared variables end.
  std::map<unsigned, std::string> files;

  /// "`st.shared.b32` at kernel.py:12 (PTX line 80)"
  std::string describe(uint32_t pc) const;
};

Program parseProgram(StringRef ptx);

} // namespace tegula::sim

#endif // TEGULA_LIB_SIMULATOR_PROGRAM_H

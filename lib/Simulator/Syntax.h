// A PTX module as written: statements whose operands are still names, and the scopes of those
// names.
#ifndef TEGULA_LIB_SIMULATOR_SYNTAX_H
#define TEGULA_LIB_SIMULATOR_SYNTAX_H

#include "Numbers.h"
#include "Program.h"

#include <deque>

namespace tegula::sim {

/// A name or a literal, with what may surround it: `!p`, `-1`, `table+16`.
struct Term {
  StringRef text;
  bool negated = false;
  uint64_t offset = 0;

  bool isLiteral() const { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }
  /// The bits of a literal that is used as a `type`.
  uint64_t parseLiteral(Type type) const;
};

struct Operand {
  /// `a`, `{a, b}` or `(a, b)`, `a|b`, and `[a]` or `[a, {b, c}]`.
  enum Kind : uint8_t { Single, List, Pair, Address };
  Kind kind = Single;
  SmallVector<Term, 1> terms;
};

struct Symbol {
  enum Kind : uint8_t { Register, Variable, DynamicShared, Label };
  Kind kind = Register;
  uint64_t value = 0; ///< A row, an address or an instruction index.
  uint32_t bytes = 0;
  Space space = Space::Generic;
};

struct Scope {
  Scope *parent = nullptr;
  llvm::StringMap<Symbol> symbols;
  /// `.reg .b32 %r<9>` is the family "%r" of 9 registers, which get rows when they are first used.
  llvm::StringMap<Symbol> families;
  /// The lists of `.branchtargets`.
  llvm::StringMap<Operand> branchTables;
};

struct Statement {
  std::string opcode;
  std::optional<Term> guard;
  SmallVector<Operand, 3> operands;
  Scope *scope = nullptr;
  const Function *function = nullptr;
  SourceLocation position;
};

struct Syntax {
  std::deque<Scope> scopes;
  std::vector<Statement> statements;
};

/// Lays out the module's variables and functions in `program`, and returns its code.
Syntax parseSyntax(StringRef ptx, Program &program);

} // namespace tegula::sim

#endif // TEGULA_LIB_SIMULATOR_SYNTAX_H

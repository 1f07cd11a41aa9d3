// One piece of inline assembly under construction.
#ifndef TEGULA_LIB_PTX_ASSEMBLY_H
#define TEGULA_LIB_PTX_ASSEMBLY_H

#include "tegula/PTX/Builder.h"

#include "llvm/Support/FormatVariadic.h"

namespace tegula::ptx {

/// Each method adds operands and returns their text. Outputs must be added before inputs.
class Assembly {
public:
  explicit Assembly(Builder &builder) : builder(builder) {}

  std::string out(llvm::Type *type);
  /// Outputs that start with the given values, unless those are poison.
  llvm::SmallVector<std::string> inOut(llvm::ArrayRef<Reg> values);
  std::string in(Reg value);
  std::string in(Address address);
  llvm::SmallVector<std::string> in(llvm::ArrayRef<Reg> values);
  /// The prefix of a predicated instruction.
  std::string guard(Reg predicate);

  /// The text stays ordered with other side effects, unless `isPure`.
  Regs emit(const llvm::Twine &text, bool isPure = false);

  static std::string list(llvm::ArrayRef<std::string> operands);
  static std::string vector(llvm::ArrayRef<std::string> operands) {
    return "{" + list(operands) + "}";
  }

private:
  std::string add(char prefix, llvm::Type *type);

  Builder &builder;
  llvm::SmallVector<std::string> constraints;
  llvm::SmallVector<llvm::Type *> outputs;
  Regs inputs;
  llvm::SmallVector<std::pair<unsigned, Reg>> tied;
};

} // namespace tegula::ptx

#endif // TEGULA_LIB_PTX_ASSEMBLY_H

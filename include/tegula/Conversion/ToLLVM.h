// From finished GPU IR to LLVM IR and a launch plan, and from there to PTX.
#ifndef TEGULA_CONVERSION_TOLLVM_H
#define TEGULA_CONVERSION_TOLLVM_H

#include "tegula/Plan/LaunchPlan.h"
#include "tegula/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace tegula {

/// On a kernel that is launched as Triton's are, without its plan: every argument is a parameter,
/// nothing else is, and the CUDA grid is the user's grid.
constexpr llvm::StringLiteral tritonAbiName = "tgpu.triton_abi";

/// The translation is mechanical: every decision has been made. Null after reporting an error.
std::unique_ptr<llvm::Module> translateToLLVM(mlir::func::FuncOp kernel, llvm::LLVMContext &context,
                                              LaunchPlan &plan);

/// Links what `module` needs from libdevice, optimizes it, and runs the NVPTX back end.
llvm::Expected<std::string> translateToPTX(llvm::Module &module, Target target,
                                           llvm::StringRef libdevice,
                                           std::string *optimizedIR = nullptr);

} // namespace tegula

#endif // TEGULA_CONVERSION_TOLLVM_H

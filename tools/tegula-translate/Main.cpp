// tegula-translate: translates finished GPU IR to LLVM IR or PTX.
#include "tegula/Compiler/Pipelines.h"
#include "tegula/Conversion/ToLLVM.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/Verification.h"

#include "mlir/Tools/mlir-translate/MlirTranslateMain.h"
#include "mlir/Tools/mlir-translate/Translation.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace tegula;

static llvm::cl::opt<std::string> libdevice("libdevice",
                                            llvm::cl::desc("The path of libdevice.10.bc"));

static LogicalResult translate(ModuleOp module, raw_ostream &output, bool toPTX) {
  func::FuncOp kernel = tile::getKernel(module);
  if (!kernel)
    return module.emitError("has no kernel");
  if (failed(tgpu::verifyKernel(kernel)))
    return failure();
  llvm::LLVMContext context;
  LaunchPlan plan;
  std::unique_ptr<llvm::Module> translated = translateToLLVM(kernel, context, plan);
  if (!translated)
    return failure();
  std::string ir;
  llvm::Expected<std::string> ptx =
      translateToPTX(*translated, tgpu::getTarget(kernel), libdevice, toPTX ? nullptr : &ir);
  if (!ptx)
    return module.emitError(toString(ptx.takeError()));
  output << (toPTX ? *ptx : ir);
  return success();
}

int main(int argc, char **argv) {
  for (auto [name, description, toPTX] :
       {std::tuple("to-llvm", "Translate GPU IR to LLVM IR", false),
        std::tuple("to-ptx", "Translate GPU IR to PTX", true)})
    TranslateFromMLIRRegistration(
        name, description,
        [toPTX](ModuleOp module, raw_ostream &output) { return translate(module, output, toPTX); },
        registerDialects);
  return failed(mlirTranslateMain(argc, argv, "Tegula translator\n"));
}

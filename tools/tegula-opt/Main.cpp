// tegula-opt: runs any pass or named pipeline on Tile IR or GPU IR.
#include "AnalysisTests.h"

#include "tegula/Compiler/Pipelines.h"
#include "tegula/Dialect/TileGPU/Verification.h"

#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

namespace {
/// Rejects, before each GPU pass, any function that the front end could not have produced.
struct KernelCheck : PassInstrumentation {
  void runBeforePass(Pass *pass, Operation *op) override {
    if (pass->getArgument().contains("gpu") &&
        failed(tegula::tgpu::verifyKernel(cast<func::FuncOp>(op))))
      signalPassFailure(pass);
  }
};
} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM initLLVM(argc, argv);
  DialectRegistry registry;
  tegula::registerDialects(registry);
  tegula::registerPasses();
  tegula::registerAnalysisTests();
  auto [inputName, outputName] =
      registerAndParseCLIOptions(argc, argv, "Tegula pass driver\n", registry);
  MlirOptMainConfig commandLine = MlirOptMainConfig::createFromCLOptions(), config = commandLine;
  config.setPassPipelineSetupFn([&](PassManager &passes) {
    passes.addInstrumentation(std::make_unique<KernelCheck>());
    return commandLine.setupPassPipeline(passes);
  });

  std::string error;
  auto input = openInputFile(inputName, &error);
  auto output = input ? openOutputFile(outputName, &error) : nullptr;
  if (!output) {
    llvm::errs() << error << "\n";
    return EXIT_FAILURE;
  }
  LogicalResult result = MlirOptMain(output->os(), std::move(input), registry, config);
  if (succeeded(result))
    output->keep();
  return asMainReturnCode(result);
}

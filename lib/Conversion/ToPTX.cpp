// The emitter leaves little for LLVM to find, so its pipeline here is short.
#include "tegula/Conversion/ToLLVM.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/AlwaysInliner.h"
#include "llvm/Transforms/Scalar/ADCE.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"

using namespace llvm;

namespace llvm {
/// Resolves libdevice's queries of the target. LLVM installs no header that declares it.
ModulePass *createNVVMReflectPass(unsigned smVersion);
} // namespace llvm

static std::unique_ptr<TargetMachine> createMachine(tegula::Target target) {
  static const Triple triple = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // ptxas reduces strength itself, and knows how many registers that may cost.
    cl::getRegisteredOptions()["disable-lsr"]->addOccurrence(0, "", "true");
    return Triple("nvptx64-nvidia-cuda");
  }();
  std::string error;
  return std::unique_ptr<TargetMachine>(TargetRegistry::lookupTarget(triple, error)
                                            ->createTargetMachine(triple, target.name, "+ptx84", {},
                                                                  std::nullopt, std::nullopt,
                                                                  CodeGenOptLevel::Less));
}

namespace {
/// Skips two passes whose time is quadratic or cubic in the length of a chain of additions. LLVM
/// has no options that disable them.
struct PassFilter : OptPassGate {
  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef name, StringRef /*unit*/) const override {
    return name != "slsr" && name != "nary-reassociate";
  }
};
} // namespace

static Error linkLibdevice(Module &module, StringRef path, unsigned capability) {
  auto isMissing = [](const Function &function) {
    return function.isDeclaration() && function.getName().starts_with("__nv_");
  };
  if (none_of(module, isMissing))
    return Error::success();
  SMDiagnostic problem;
  std::unique_ptr<Module> library = getLazyIRFileModule(path, problem, module.getContext());
  if (!library)
    return createStringError("cannot read libdevice at '" + path + "': " + problem.getMessage());
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded))
    return createStringError("cannot link libdevice");
  for (Function &function : module) {
    if (isMissing(function))
      return createStringError("libdevice has no function " + function.getName());
    if (!function.isDeclaration() && function.getCallingConv() != CallingConv::PTX_Kernel)
      function.setLinkage(GlobalValue::InternalLinkage);
  }
  legacy::PassManager passes;
  passes.add(createNVVMReflectPass(10 * capability));
  passes.run(module);
  return Error::success();
}

/// The loops of libdevice are its rare paths, such as the range reduction of a huge angle. Unrolled
/// for each element, they would triple the registers of a kernel.
static void disableUnrolling(Function &function) {
  LLVMContext &context = function.getContext();
  SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> backEdges;
  FindFunctionBackedges(function, backEdges);
  for (const BasicBlock *latch : make_first_range(backEdges)) {
    MDNode *disable = MDNode::get(context, MDString::get(context, "llvm.loop.unroll.disable"));
    const_cast<Instruction *>(latch->getTerminator())
        ->setMetadata(LLVMContext::MD_loop,
                      makePostTransformationMetadata(context, nullptr, {}, disable));
  }
}

static void optimizeModule(Module &module, TargetMachine &machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.crossRegisterProxies(loops, functions, components, modules);

  auto cleanUp = [] {
    FunctionPassManager passes;
    passes.addPass(SROAPass(SROAOptions::PreserveCFG));
    passes.addPass(EarlyCSEPass());
    passes.addPass(ADCEPass());
    passes.addPass(SimplifyCFGPass());
    return createModuleToFunctionPassAdaptor(std::move(passes));
  };
  cleanUp().run(module, modules);
  bool hasCallee = false;
  for (Function &function : module)
    if (!function.isDeclaration() && function.getCallingConv() != CallingConv::PTX_Kernel) {
      disableUnrolling(function);
      hasCallee = true;
    }
  if (hasCallee)
    AlwaysInlinerPass().run(module, modules);
}

/// Rewrites `~x` as `-1 - x`. Past a branch on `x == 5`, ptxas 12.8 and 13.0 take `~x & y` for
/// `5 & y`. Instruction selection makes complements of its own, so this comes after it.
static std::string withoutComplements(StringRef ptx) {
  const Regex complement("^\tnot\\.b(16|32|64) \t([^,]+),");
  std::string result;
  ListSeparator newline("\n");
  for (StringRef line : split(ptx, '\n')) {
    result += StringRef(newline);
    result +=
        line.starts_with("\tnot.") ? complement.sub("\tsub.s\\1 \t\\2, -1,", line) : line.str();
  }
  return result;
}

Expected<std::string> tegula::translateToPTX(Module &module, Target target, StringRef libdevice,
                                             std::string *optimizedIR) {
  // Without a handler, LLVM ends the process on an error, as in a user's inline PTX. One
  // error there repeats for each element, so the first error is enough.
  std::string errors;
  module.getContext().setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *info, void *text) {
        raw_string_ostream stream(*static_cast<std::string *>(text));
        DiagnosticPrinterRawOStream printer(stream);
        if (info->getSeverity() == DS_Error && stream.str().empty())
          info->print(printer);
      },
      &errors);
  std::unique_ptr<TargetMachine> machine = createMachine(target);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  if (raw_string_ostream stream(errors); verifyModule(module, &stream))
    return createStringError("invalid LLVM IR: " + errors);
  if (Error error = linkLibdevice(module, libdevice, target.capability))
    return error;
  optimizeModule(module, *machine);
  if (optimizedIR)
    raw_string_ostream(*optimizedIR) << module;

  static PassFilter filter;
  module.getContext().setOptPassGate(filter);
  SmallString<0> text;
  raw_svector_ostream stream(text);
  legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::AssemblyFile);
  passes.run(module);
  if (!errors.empty())
    return createStringError(errors);
  return withoutComplements(text);
}

// The driver: runs the GPU pipeline and the translations, and sorts what they report.
#include "tegula/Compiler/Compiler.h"

#include "PassRecorder.h"

#include "tegula/Analysis/Specializer.h"
#include "tegula/Compiler/Pipelines.h"
#include "tegula/Compiler/Recovery.h"
#include "tegula/Conversion/ToLLVM.h"
#include "tegula/Dialect/TileGPU/Kernel.h"
#include "tegula/Dialect/TileGPU/Planner.h"
#include "tegula/Dialect/TileGPU/Verification.h"

#include "mlir/Parser/Parser.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace tegula;

static Remark describe(Location location, std::string text) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  return {place ? place.getFilename().str() : "", place ? place.getLine() : 0, std::move(text)};
}

static std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().enableDebugInfo());
  return text;
}

static void configure(func::FuncOp kernel, const CompileOptions &options, const Launch &sample) {
  using namespace tgpu::setting;
  capability.set(kernel, options.capability);
  warpsHint.set(kernel, options.numWarps);
  stagesHint.set(kernel, options.numStages);
  maxRegisters.set(kernel, options.maxRegisters);
  fuseMultiplyAdd.set(kernel, options.fuseMultiplyAdd);
  fixedOrder.set(kernel, options.fixedOrder);
  if (options.checkUniformity)
    checkUniformity.set(kernel, 1);
  cooperative.set(kernel, options.cooperative);
  dependentLaunch.set(kernel,
                      options.dependentLaunch && tgpu::getTarget(kernel).hasDependentLaunch);
  if (options.tritonAbi)
    kernel->setAttr(tritonAbiName, UnitAttr::get(kernel.getContext()));
  using enum Specializer::Mode;
  bool isFallback = options.fallback || options.tritonAbi;
  Specializer::attachSample(kernel, sample,
                            options.general ? General : (isFallback ? Fallback : Full));
}

static ConfigFields toFields(const KernelConfig &config) {
  ConfigFields fields;
  for (const KernelConfig::Field &field : KernelConfig::getFields())
    fields[field.name.str()] = config.*field.member;
  return fields;
}

KernelConfig tegula::toKernelConfig(const ConfigFields &fields) {
  KernelConfig config;
  for (const KernelConfig::Field &field : KernelConfig::getFields())
    if (auto found = fields.find(field.name.str()); found != fields.end())
      config.*field.member = std::clamp(found->second, field.min, field.max);
  return config;
}

static LogicalResult forceConfig(func::FuncOp kernel, const ConfigFields &forced) {
  ArrayRef<KernelConfig::Field> fields = KernelConfig::getFields();
  for (const auto &[name, value] : forced) {
    const auto *field = llvm::find_if(fields, [&](auto each) { return each.name == name; });
    if (field == fields.end())
      return emitError(kernel.getLoc()) << "kernel_config has no field '" << name << "'";
    if (failed(tgpu::verifyField([&] { return emitError(kernel.getLoc()); }, *field, value)))
      return failure();
    tgpu::setConfigField(kernel, field->member, value);
  }
  return success();
}

namespace {
class Compilation {
public:
  explicit Compilation(const CompileOptions &options) : options(options) {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<tgpu::TileGPUDialect>();
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) { record(diagnostic); });
  }
  llvm::Expected<CompiledKernel> run(StringRef tileIR, const Launch &sample);

private:
  void record(const Diagnostic &diagnostic);
  void append(const Remark &error) {
    errors += llvm::formatv("{0}{1}:{2}: {3}", errors.empty() ? "" : "\n", error.file, error.line,
                            error.text);
  }
  bool translate(ModuleOp source);
  OwningOpRef<ModuleOp> lower(ModuleOp source);

  const CompileOptions &options;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  CompiledKernel result;
  std::string errors;
  tgpu::PlannerExchange exchange;
  bool isOutOfResources = false;
};
} // namespace

void Compilation::record(const Diagnostic &diagnostic) {
  if (diagnostic.getSeverity() != DiagnosticSeverity::Error) {
    if (options.keepStages || options.recordPasses)
      result.remarks.push_back(describe(diagnostic.getLocation(), diagnostic.str()));
    return;
  }
  append(describe(diagnostic.getLocation(), diagnostic.str()));
  for (const Diagnostic &note : diagnostic.getNotes())
    append(describe(note.getLocation(), note.str()));
}

/// Tries ever shallower pipelines until the kernel fits in shared memory.
OwningOpRef<ModuleOp> Compilation::lower(ModuleOp source) {
  PassManager passes(&context);
  passes.enableVerifier(options.verifyEach);
  if (options.recordPasses)
    passes.addInstrumentation(std::make_unique<PassRecorder>(result.passChanges));
  buildGPUPipeline(passes, &exchange);
  for (int64_t depth : {tgpu::setting::maxDepth.fallback, int64_t(3), int64_t(2), int64_t(1)}) {
    errors.clear();
    result.remarks.clear();
    result.passChanges.clear();
    tgpu::setting::maxDepth.set(tile::getKernel(source), depth);
    OwningOpRef<ModuleOp> module = source.clone();
    isOutOfResources = false;
    if (succeeded(passes.run(*module)))
      return module;
    func::FuncOp kernel = tile::getKernel(*module);
    isOutOfResources =
        tgpu::setting::sharedBytes.get(kernel) * tgpu::getConfig(kernel).programsPerCTA >
        tgpu::getTarget(kernel).sharedBytes;
    if (!isOutOfResources)
      break;
  }
  return nullptr;
}

/// Fills in `result`, or else `errors`. Only the settings of `source` change.
bool Compilation::translate(ModuleOp source) {
  OwningOpRef<ModuleOp> lowered = lower(source);
  if (!lowered)
    return false;
  if (options.keepStages)
    result.gpuIR = print(*lowered);
  func::FuncOp kernel = tile::getKernel(*lowered);
  for (const auto &[config, microseconds, registers] : exchange.candidates)
    result.candidates.push_back({toFields(config), microseconds, registers});
  result.toleratedRegisters = exchange.toleratedRegisters;
  result.workload = std::move(exchange.workload);
  llvm::LLVMContext llvmContext;
  llvmContext.setDiscardValueNames(!options.keepStages);
  std::unique_ptr<llvm::Module> module = translateToLLVM(kernel, llvmContext, result.plan);
  if (!module)
    return false;
  llvm::Error error = translateToPTX(*module, tgpu::getTarget(kernel), options.libdevice,
                                     options.keepStages ? &result.llvmIR : nullptr)
                          .moveInto(result.ptx);
  errors = toString(std::move(error));
  return errors.empty();
}

llvm::Expected<CompiledKernel> Compilation::run(StringRef tileIR, const Launch &sample) {
  if (!Target::lookup(options.capability))
    return llvm::make_error<CompileError>(CompileError::User,
                                          "the target must be sm_80, sm_86, sm_89 or sm_90");
  auto source = parseSourceString<ModuleOp>(tileIR, ParserConfig(&context, options.verifyEach));
  func::FuncOp kernel = source ? tile::getKernel(*source) : nullptr;
  if (!kernel || kernel.getNumArguments() != sample.arguments.size())
    return llvm::make_error<CompileError>(
        CompileError::Fault, "no kernel that takes these arguments\n" + errors, tileIR.str());
  configure(kernel, options, sample);
  if (const AssemblerFeedback &feedback = options.feedback; !feedback.config.empty())
    exchange.feedback = {toKernelConfig(feedback.config), feedback.registers,
                         feedback.spilledBytes / 4, feedback.serializesWgmma};
  if (failed(forceConfig(kernel, options.forcedConfig)))
    return llvm::make_error<CompileError>(CompileError::User, errors);

  bool isDone = false;
  if (llvm::Error crash = runSafely([&] { isDone = translate(*source); }))
    errors = toString(std::move(crash));
  if (isDone)
    return std::move(result);
  if (isOutOfResources)
    return llvm::make_error<CompileError>(CompileError::OutOfResources, errors);
  // Only the kernel's author can mend inline PTX.
  SetVector<Location> suspects;
  kernel.walk([&](tile::InlinePtxOp op) { suspects.insert(op.getLoc()); });
  for (Location place : suspects)
    append(describe(place, "the cause may be this inline PTX"));
  return llvm::make_error<CompileError>(suspects.empty() ? CompileError::Fault : CompileError::User,
                                        errors, print(*source));
}

llvm::Expected<CompiledKernel> tegula::compile(StringRef tileIR, const CompileOptions &options,
                                               const Launch &sample) {
  constexpr size_t bytesPerPrintedOperation = 64;
  std::optional<llvm::Expected<CompiledKernel>> kernel;
  if (llvm::Error error = runOnLargeStack(tileIR.size() / bytesPerPrintedOperation, [&] {
        kernel.emplace(Compilation(options).run(tileIR, sample));
      }))
    return error;
  return std::move(kernel).value();
}

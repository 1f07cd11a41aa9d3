// The entry function and its launch plan, which must agree on the parameters.
#include "Emitter.h"
#include "tegula/Analysis/Specializer.h"
#include "tegula/Conversion/ToLLVM.h"
#include "tegula/Dialect/TileGPU/Verification.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::emit;
using namespace tegula::tgpu;

Emitter::Emitter(func::FuncOp kernel, llvm::Module &module, LaunchPlan &plan)
    : Builder(module.getContext(), getTarget(kernel)), numThreads(getNumThreads(kernel)),
      kernel(kernel), module(module), plan(plan), host(plan.nodes, kernel.getNumArguments()),
      debugInfo(module), uniformity(kernel) {}

/// Whether an entry named `name` could clash with another symbol. The emitter's own globals have a
/// `$` in their names, which no entry has.
static bool isReservedName(StringRef name) {
  // The keywords of ptxas that have no leading dot, and the CUDA runtime's functions.
  static constexpr StringLiteral reserved[] = {"A7",      "WARP_SZ", "function_name", "inlined_at",
                                               "vprintf", "malloc",  "free",          "vfprintf"};
  // Names with two leading underscores belong to libdevice, LLVM and ptxas.
  return name.size() < 2 || llvm::isDigit(name[0]) || name.starts_with("__") ||
         llvm::is_contained(reserved, name);
}

/// PTX names are ASCII.
static std::string getEntryName(StringRef name) {
  std::string result;
  for (char character : name)
    result += llvm::isAlnum(character) || character == '_'
                  ? std::string(1, character)
                  : "_" + llvm::utohexstr(uint8_t(character));
  return isReservedName(result) ? "kernel_" + result : result;
}

/// Percent-encodes the bytes of `path` that a `.file` directive cannot hold. LLVM would write them
/// as escape sequences, and ptxas has none.
static std::string encodePath(StringRef path) {
  std::string result;
  for (char byte : path)
    result += llvm::isPrint(byte) && byte != '"' && byte != '\\' ? std::string(1, byte)
                                                                 : "%" + llvm::toHex(uint8_t(byte));
  return result;
}

void Emitter::declareEntry() {
  Specializer specializer(kernel);
  for (Attribute guard : specializer.guards())
    plan.guards.push_back(host.add(HostExpr(guard)));
  bool hasTritonAbi = kernel->hasAttr(tritonAbiName);
  for (Attribute hint : hasTritonAbi ? ArrayRef<Attribute>() : specializer.hints())
    plan.hints.push_back(host.add(HostExpr(hint)));
  ArrayAttr blocks = attribute::blocks.get(kernel);
  for (unsigned axis : llvm::seq(3)) {
    HostExpr programs = specializer.leaf(HostNode::Grid, axis);
    HostExpr ctas = blocks ? HostExpr(blocks[axis]) : programs;
    plan.blocks[axis] = host.add(ctas);
    if (hasTritonAbi)
      plan.guards.push_back(host.add(ctas.apply(HostNode::Equal, programs)));
  }
  plan.entry = getEntryName(kernel.getName());
  plan.threads = numThreads * getConfig(kernel).programsPerCTA;
  for (WarpSpecializeOp op : kernel.getOps<WarpSpecializeOp>())
    plan.threads += op.getProducers().size() * warpgroupSize;
  plan.sharedBytes = setting::sharedBytes.get(kernel) * getConfig(kernel).programsPerCTA;
  plan.clusterSize = setting::clusterSize.get(kernel);
  plan.cooperative = setting::cooperative.get(kernel);
  plan.dependentLaunch = setting::dependentLaunch.get(kernel) && !plan.cooperative;

  // Parameters: the arguments in use, the grid's sizes in use, then the tensor maps.
  SmallVector<llvm::Type *> types;
  auto addValue = [&](HostExpr source, unsigned bytes) {
    plan.parameters.push_back({bytes, host.add(source)});
    types.push_back(getIntNTy(8 * bytes));
  };
  auto used = llvm::make_filter_range(
      kernel.getArguments(), [&](Value value) { return hasTritonAbi || !value.use_empty(); });
  for (BlockArgument argument : used)
    addValue(specializer.leaf(HostNode::Argument, argument.getArgNumber()),
             getElementBytes(argument));
  std::set<unsigned> axes;
  kernel.walk([&](tile::NumProgramsOp op) { axes.insert(op.getAxis()); });
  if (!hasTritonAbi)
    for (unsigned axis : axes)
      addValue(specializer.leaf(HostNode::Grid, axis), 4);
  planTensorMaps();
  for (unsigned index : llvm::seq<unsigned>(plan.tensorMaps.size())) {
    plan.parameters.push_back({Parameter::tensorMapBytes, index});
    types.push_back(getPtrTy());
  }

  function = llvm::Function::Create(llvm::FunctionType::get(getVoidTy(), types, false),
                                    llvm::Function::ExternalLinkage, plan.entry, module);
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->addFnAttr("nvvm.reqntid", llvm::utostr(plan.threads));
  if (setting::maxRegisters.get(kernel) || getConfig(kernel).ctasPerSM > 1) {
    // `.maxnreg` replaces the bound that ptxas derives from the block size.
    unsigned available =
        llvm::alignDown(Target::registersPerSM / plan.threads / getConfig(kernel).ctasPerSM,
                        Target::registerGranularity);
    function->addFnAttr("nvvm.maxnreg",
                        llvm::utostr(std::min(getRegisterLimit(kernel), available)));
  }
  SetInsertPoint(createBlock("entry"));

  llvm::Argument *parameter = function->arg_begin();
  for (BlockArgument argument : used) {
    llvm::Type *type = convertType(argument.getType());
    bind(argument,
         {type->isIntegerTy(1) ? CreateIsNotNull(parameter++) : CreateBitCast(parameter++, type)});
  }
  for (unsigned axis : axes)
    gridSizes[axis] = hasTritonAbi ? getNumBlocks(axis) : parameter++;
  for (; parameter != function->arg_end(); ++parameter) {
    llvm::AttrBuilder attributes(Context);
    attributes.addByValAttr(llvm::ArrayType::get(getInt8Ty(), Parameter::tensorMapBytes));
    parameter->addAttrs(attributes.addAlignmentAttr(64).addAttribute("nvvm.grid_constant"));
    tensorMaps.push_back(CreatePtrToInt(parameter, getInt64Ty()));
  }
}

void Emitter::emitPrologue() {
  // Before any access; partitions initialize their channels first. No load may use `.nc`, which
  // would let ptxas move it above this wait.
  if (plan.dependentLaunch && kernel.getOps<WarpSpecializeOp>().empty())
    createGridDepWait();
  thread = getThreadId();
  memberMask = getInt32(~0u);
  bool hasMbarriers =
      llvm::any_of(kernel.getOps<ChannelOp>(), [](ChannelOp op) { return op.hasMbarriers(); });
  warpFirstThread =
      !hasMbarriers && kernel.getOps<WarpSpecializeOp>().empty() && numThreads <= warpgroupSize
          ? getInt32(0)
          : shuffle(thread, getInt32(0), false, memberMask);
  if (numThreads < warpSize)
    memberMask =
        CreateShl(getInt32((1u << numThreads) - 1), CreateAnd(thread, warpSize - numThreads));

  constexpr unsigned sharedSpace = 3;
  auto *memory = new llvm::GlobalVariable(
      module, llvm::ArrayType::get(getInt8Ty(), 0), false, llvm::GlobalValue::ExternalLinkage,
      nullptr, "shared$memory", nullptr, llvm::GlobalValue::NotThreadLocal, sharedSpace);
  memory->setAlignment(llvm::Align(1024));
  sharedBase = Insert(llvm::CastInst::Create(llvm::Instruction::PtrToInt, memory, getInt32Ty()));
  // ptxas would otherwise derive the address again at each use, from a slow special register.
  if (hasMbarriers)
    sharedBase = shuffle(sharedBase, getInt32(0), false, memberMask);
  if (getConfig(kernel).programsPerCTA > 1)
    sharedBase = CreateAdd(sharedBase, CreateMul(CreateUDiv(thread, getInt32(numThreads)),
                                                 getInt32(setting::sharedBytes.get(kernel))));
}

void Emitter::setLocation(Location loc) {
  auto line = loc->findInstanceOf<FileLineColLoc>();
  if (!line)
    return;
  llvm::DIScope *&scope = fileScopes[line.getFilename()];
  if (!scope)
    scope = debugInfo.createLexicalBlockFile(
        function->getSubprogram(), debugInfo.createFile(encodePath(line.getFilename()), ""));
  SetCurrentDebugLocation(llvm::DILocation::get(Context, line.getLine(), 0, scope));
}

LogicalResult Emitter::emitKernel() {
  declareEntry();
  auto start = kernel.getLoc()->findInstanceOf<FileLineColLoc>();
  llvm::DIFile *file = debugInfo.createFile(start ? encodePath(start.getFilename()) : "kernel", "");
  unsigned line = start ? start.getLine() : 0;
  debugInfo.createCompileUnit(llvm::dwarf::DW_LANG_C, file, "Tegula", true, "", 0, "",
                              llvm::DICompileUnit::DebugDirectivesOnly);
  function->setSubprogram(
      debugInfo.createFunction(file, plan.entry, plan.entry, file, line,
                               debugInfo.createSubroutineType(debugInfo.getOrCreateTypeArray({})),
                               line, llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition));
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  SetCurrentDebugLocation(llvm::DILocation::get(Context, line, 0, function->getSubprogram()));

  emitPrologue();
  startUniformityCheck();
  emitBlock(kernel.front());
  finishUniformityCheck();
  if (hasTensorStores)
    createBulkWait(0, /*untilWritten=*/false);
  CreateRetVoid();
  debugInfo.finalize();
  return failure(hasFailed);
}

std::unique_ptr<llvm::Module>
tegula::translateToLLVM(func::FuncOp kernel, llvm::LLVMContext &context, LaunchPlan &plan) {
  auto module = std::make_unique<llvm::Module>("kernel", context);
  if (failed(verifyLayouts(kernel)) || failed(Emitter(kernel, *module, plan).emitKernel()))
    return nullptr;
  return module;
}

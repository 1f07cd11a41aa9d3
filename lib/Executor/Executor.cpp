#include "tegula/Executor/Executor.h"

#include "Scheduler.h"
#include "Translator.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::executor;

static llvm::Error makeError(std::string text) {
  return llvm::make_error<ExecutionError>(ExecutionError::Other, std::move(text));
}

/// Whether every value of the kernel fits a slot, and every argument a lane.
static bool hasOnlyTileTypes(func::FuncOp kernel) {
  auto isScalar = [](Type type) {
    return isa<tile::PointerType>(type) ||
           (type.isIntOrFloat() && tile::getBitWidth(type) - 1 < 64);
  };
  auto isValue = [&](Type type) {
    return isScalar(tile::hasTileShape(type) ? getElementTypeOrSelf(type) : type);
  };
  auto visit = [&](Operation *op) {
    return WalkResult(success(llvm::all_of(op->getResultTypes(), isValue)));
  };
  return llvm::all_of(kernel.getArgumentTypes(), isScalar) && !kernel.walk(visit).wasInterrupted();
}

static Code translate(func::FuncOp kernel) {
  Translator translator(mayCreatePoison(kernel));
  translator.assign(kernel.getArguments());
  Code code{translator.translate(kernel.front()), translator.slots(kernel.getArguments()),
            translator.getFrameSize(), seesOtherPrograms(kernel)};
  kernel.walk([&](tile::PrintOp) { code.isOrdered = true; });
  return code;
}

namespace {
class TileExecutor : public Executor {
public:
  llvm::Error load(StringRef tileIR);
  llvm::Error run(const Launch &launch, const Host &host) const override;

private:
  MLIRContext context{MLIRContext::Threading::DISABLED};
  SmallVector<Type> types;
  std::vector<std::string> names;
  Code code;
};
} // namespace

llvm::Error TileExecutor::load(StringRef tileIR) {
  context.loadDialect<tile::TileDialect>();
  std::string problem = "it has no kernel on scalars and tiles";
  ScopedDiagnosticHandler handler(&context,
                                  [&](Diagnostic &diagnostic) { problem = diagnostic.str(); });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(tileIR, &context);
  func::FuncOp kernel = module ? tile::getKernel(*module) : nullptr;
  if (!kernel || !hasOnlyTileTypes(kernel))
    return makeError("cannot run this Tile IR: " + problem);

  types.assign(kernel.getArgumentTypes());
  for (unsigned position = 0; position < types.size(); ++position) {
    auto name = kernel.getArgAttrOfType<StringAttr>(position, "tile.name");
    names.push_back(name ? name.str() : "argument " + std::to_string(position));
  }
  code = translate(kernel);
  return llvm::Error::success();
}

llvm::Error TileExecutor::run(const Launch &launch, const Host &host) const {
  if (launch.arguments.size() != types.size())
    return makeError(llvm::formatv("the kernel takes {0} arguments, not {1}", types.size(),
                                   launch.arguments.size()));
  int64_t programs = 1;
  for (int64_t size : launch.grid)
    if (!llvm::isUInt<31>(size) || llvm::MulOverflow(programs, size, programs))
      return makeError(
          llvm::formatv("cannot run a grid of ({0})", llvm::iterator_range(launch.grid)));

  SmallVector<Lane> lanes;
  for (const auto &[position, type, argument] : llvm::enumerate(types, launch.arguments))
    lanes.push_back(isa<tile::PointerType>(type) ? makePointer(argument.bits, position)
                                                 : IntegerFormat(type).wrap(argument.bits));
  SharedState shared{launch, host, Memory(launch.arguments, names)};
  runPrograms(code, lanes, shared);
  if (shared.fault)
    return llvm::make_error<ExecutionError>(std::move(*shared.fault));
  return llvm::Error::success();
}

llvm::Expected<std::unique_ptr<Executor>> Executor::create(StringRef tileIR) {
  auto executor = std::make_unique<TileExecutor>();
  if (llvm::Error error = executor->load(tileIR))
    return error;
  return executor;
}

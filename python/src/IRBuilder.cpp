// `_C.Builder`: how the front end makes Tile IR.
//
// It knows no op by name. Values and blocks are small integers in Python, so neither can dangle.
// Blocks start detached and join an op when it is made, which lets the front end fill a region
// before it knows the op's results, or abandon it. Nothing is checked until `finish` verifies.
#include "Bindings.h"
#include "IRWrites.h"

#include "tegula/Compiler/Pipelines.h"
#include "tegula/Compiler/Recovery.h"
#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace tegula;

namespace {

/// What all builders share, since it takes longer to set up than a kernel takes to build. The GIL
/// is its lock.
struct Session {
  Session() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<tile::TileDialect>();
    buildTilePipeline(pipeline);
    pipeline.enableVerifier(false);
  }

  static Session &get() {
    static auto *session = new Session;
    if (session->hasCrashed)
      python::raise("CompilerFault",
                    "the tile pipeline crashed earlier in this process, which must be restarted");
    return *session;
  }

  Type type(const std::string &text) {
    Type &type = types[text];
    if (!type && !(type = parseType(text, &context)))
      python::raise("CompilerFault", "not a type: " + text);
    return type;
  }

  Attribute attribute(const std::string &text) {
    Attribute &attribute = attributes[text];
    if (!attribute && !(attribute = parseAttribute(text, &context)))
      python::raise("CompilerFault", "not an attribute: " + text);
    return attribute;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  PassManager pipeline{&context};
  llvm::StringMap<Type> types;
  llvm::StringMap<Attribute> attributes;
  bool hasCrashed = false;
};

class KernelBuilder {
public:
  KernelBuilder() { newBlock(); }
  KernelBuilder(const KernelBuilder &) = delete;
  ~KernelBuilder() { discardBlocks(); }

  size_t newBlock() {
    blocks.push_back(new Block);
    return blocks.size() - 1;
  }

  size_t addArgument(size_t block, const std::string &type) {
    return remember(blocks.at(block)->addArgument(session.type(type), location));
  }

  void locate(const std::string &file, unsigned line, unsigned column) {
    location = FileLineColLoc::get(&session.context, file, line, column);
    if (!callers.empty())
      location = CallSiteLoc::get(location, callers.back());
  }

  void enterCall() { callers.push_back(location); }

  void leaveCall() {
    if (!callers.empty())
      location = callers.pop_back_val();
  }

  /// Integers come as their bits, floats as doubles. Constants go first in the kernel.
  size_t constant(const std::string &typeText, std::variant<uint64_t, double> number) {
    Type type = session.type(typeText), element = getElementTypeOrSelf(type);
    TypedAttr value;
    if (auto *bits = std::get_if<uint64_t>(&number); bits && element.isInteger())
      value = IntegerAttr::get(element, APInt(64, *bits).trunc(element.getIntOrFloatBitWidth()));
    else if (!bits && isa<FloatType>(element))
      value = FloatAttr::get(element, std::get<double>(number));
    else
      python::raise("CompilerFault", "a constant of the wrong kind for " + typeText);
    if (auto shaped = dyn_cast<ShapedType>(type))
      value = DenseElementsAttr::get(shaped, value);
    auto [known, isNew] = constants.try_emplace(value);
    if (isNew) {
      OpBuilder builder(&session.context);
      builder.setInsertionPointToStart(blocks.at(0));
      known->second = remember(arith::ConstantOp::create(builder, location, value));
    }
    return known->second;
  }

  /// Appends an op to the current block. Its results are numbered on from the value returned.
  size_t create(const std::string &name, const std::vector<size_t> &operands,
                const std::vector<std::string> &types, const py::dict &attributes,
                const std::vector<size_t> &regions) {
    OperationState state(location, name);
    Block *parent = blocks.at(current);
    for (size_t operand : operands)
      state.addOperands(values.at(operand));
    for (const std::string &type : types)
      state.addTypes(session.type(type));
    state.addAttributes(convert(attributes).getValue());
    for (size_t region : regions)
      if (blocks.at(region)->getParent() || region == current || region == 0)
        python::raise("CompilerFault", "the region of " + name + " is not a free block");
    for (size_t region : regions)
      state.addRegion()->push_back(blocks[region]);
    Operation *op = Operation::create(state);
    parent->push_back(op);
    ++operationCount;
    llvm::append_range(values, op->getResults());
    return values.size() - op->getNumResults();
  }

  /// Makes block 0 the kernel's body and runs the tile pipeline. Returns the fields of a
  /// `TileModule` from `text` on.
  std::tuple<std::string, std::vector<bool>, bool, bool>
  finish(const std::string &name, const std::vector<py::dict> &arguments) {
    Block *body = blocks.at(0);
    SmallVector<DictionaryAttr> attributes;
    for (const py::dict &argument : arguments)
      attributes.push_back(convert(argument));
    if (attributes.size() != body->getNumArguments())
      python::raise("CompilerFault", "each argument needs its attributes");
    auto type = FunctionType::get(&session.context, body->getArgumentTypes(), {});
    auto kernel = func::FuncOp::create(location, name, type, {}, attributes);
    OwningOpRef<ModuleOp> module = ModuleOp::create(location);
    module->push_back(kernel);
    kernel.getBody().push_back(body);
    discardBlocks();

    std::string text, fault;
    python::Writes writes;
    bool followsPointers = false;
    if (llvm::Error error = runOnLargeStack(operationCount, [&] {
          fault = optimize(module);
          llvm::raw_string_ostream stream(text);
          module->print(stream, OpPrintingFlags().enableDebugInfo().assumeVerified(fault.empty()));
          if (fault.empty()) {
            writes = python::findWrites(kernel);
            followsPointers = python::followsPointers(kernel);
          }
          module = nullptr;
        }))
      fault = toString(std::move(error));
    if (!fault.empty())
      python::raiseFault(fault, text);
    return {text, writes.arguments, writes.elsewhere, followsPointers};
  }

  size_t current = 0;

private:
  size_t remember(Value value) {
    values.push_back(value);
    return values.size() - 1;
  }

  /// True is a unit attribute, an int an i32, a str a string and bytes are MLIR's own syntax.
  /// False and None are left out.
  DictionaryAttr convert(const py::dict &attributes) {
    Builder builder(&session.context);
    NamedAttrList list;
    for (auto [key, value] : attributes) {
      if (value.is_none() || value.ptr() == Py_False)
        continue;
      Attribute attribute;
      if (value.ptr() == Py_True)
        attribute = builder.getUnitAttr();
      else if (py::isinstance<py::int_>(value))
        attribute = builder.getI32IntegerAttr(value.cast<int32_t>());
      else if (py::isinstance<py::bytes>(value))
        attribute = session.attribute(value.cast<std::string>());
      else
        attribute = builder.getStringAttr(value.cast<std::string>());
      list.set(key.cast<std::string>(), attribute);
    }
    return list.getDictionary(&session.context);
  }

  /// On failure, returns the message and leaves the unoptimized IR in `module`.
  std::string optimize(OwningOpRef<ModuleOp> &module) {
    std::string messages;
    llvm::raw_string_ostream stream(messages);
    ScopedDiagnosticHandler handler(&session.context, [&](Diagnostic &diagnostic) {
      stream << "\n" << diagnostic.getLocation() << ": " << diagnostic;
    });
    OwningOpRef<ModuleOp> original = module->clone();
    bool isValid = false;
    if (llvm::Error crash = runSafely([&] {
          isValid = succeeded(verify(*module)) && succeeded(session.pipeline.run(*module));
        })) {
      (void)module.release();
      session.hasCrashed = true;
      module = std::move(original);
      return toString(std::move(crash)) + " in the tile pipeline";
    }
    if (isValid)
      return "";
    module = std::move(original);
    return "the front end built invalid Tile IR:" + messages;
  }

  /// Frees the blocks that joined no op. Every handle is stale afterwards.
  void discardBlocks() {
    llvm::erase_if(blocks, [](Block *block) { return block->getParent(); });
    for (Block *block : blocks) {
      block->dropAllReferences();
      block->dropAllDefinedValueUses();
    }
    for (Block *block : blocks)
      delete block;
    blocks.clear();
    values.clear();
    constants.clear();
  }

  Session &session = Session::get();
  Location location = UnknownLoc::get(&session.context);
  SmallVector<Location> callers;
  std::vector<Block *> blocks;
  std::vector<Value> values;
  size_t operationCount = 0;
  DenseMap<Attribute, size_t> constants;
};

} // namespace

static void bindBuilder(py::module_ &module) {
  py::class_<KernelBuilder>(module, "Builder")
      .def(py::init<>())
      .def_readwrite("block", &KernelBuilder::current)
      .def("new_block", &KernelBuilder::newBlock)
      .def("add_argument", &KernelBuilder::addArgument)
      .def("locate", &KernelBuilder::locate)
      .def("enter_call", &KernelBuilder::enterCall)
      .def("leave_call", &KernelBuilder::leaveCall)
      .def("constant", &KernelBuilder::constant)
      .def("create", &KernelBuilder::create)
      .def("finish", &KernelBuilder::finish);
}

static const python::Binding binding(bindBuilder);

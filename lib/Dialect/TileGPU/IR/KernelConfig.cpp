#include "tegula/Dialect/TileGPU/KernelConfig.h"

#include "tegula/Dialect/TileGPU/Kernel.h"

#include "mlir/IR/DialectImplementation.h"

#include "tegula/Dialect/TileGPU/Verification.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// The value that KernelConfigAttr holds for a field that is not set.
constexpr int32_t absent = -1;

ArrayRef<KernelConfig::Field> KernelConfig::getFields() {
  static constexpr Field fields[] = {
      {"threads", &KernelConfig::threads, 1, Target::maxThreads},
      {"programs_per_cta", &KernelConfig::programsPerCTA, 1, Target::maxThreads},
      {"split_k", &KernelConfig::splitK, 1, 8},
      {"ctas_per_sm", &KernelConfig::ctasPerSM, 1, 32},
      {"num_stages", &KernelConfig::numStages, 1, 32},
      {"warp_specialize", &KernelConfig::warpSpecialize, 0, 3},
      {"persistent", &KernelConfig::persistent, 0, 1},
      {"multicast", &KernelConfig::multicast, 0, 1},
      {"tma_load", &KernelConfig::tmaLoad, 0, 1},
      {"prefetch_loads", &KernelConfig::prefetchLoads, 0, 1},
      {"tma_store", &KernelConfig::tmaStore, 0, 1},
      {"overlap_mma", &KernelConfig::overlapMma, 0, 1},
      {"ping_pong", &KernelConfig::pingPong, 0, 1},
      {"cache_rows", &KernelConfig::cacheRows, 0, 1}};
  return fields;
}

LogicalResult tgpu::verifyField(function_ref<InFlightDiagnostic()> emitError,
                                const KernelConfig::Field &field, unsigned value) {
  if (value < field.min || value > field.max)
    return emitError() << field.name << " is " << value << ", but must be from " << field.min
                       << " to " << field.max;
  if (field.member == &KernelConfig::threads && !llvm::isPowerOf2_32(value))
    return emitError() << "threads is " << value << ", but must be a power of two";
  return success();
}

template <typename Key, typename Projection>
static size_t findField(Key key, Projection projection) {
  ArrayRef<KernelConfig::Field> fields = KernelConfig::getFields();
  return std::ranges::find(fields, key, projection) - fields.begin();
}

Attribute KernelConfigAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<int32_t> values(KernelConfig::getFields().size(), absent);
  auto parseField = [&]() -> ParseResult {
    StringRef name;
    uint16_t value = 0;
    if (parser.parseKeyword(&name) || parser.parseEqual() || parser.parseInteger(value))
      return failure();
    size_t index = findField(name, [](const auto &field) -> StringRef { return field.name; });
    if (index == values.size())
      return parser.emitError(start) << "a kernel configuration has no field '" << name << "'";
    values[index] = value;
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseField))
    return {};
  if (failed(verify([&] { return parser.emitError(start); }, values)))
    return {};
  return get(parser.getContext(), values);
}

void KernelConfigAttr::print(AsmPrinter &printer) const {
  llvm::ListSeparator separator;
  printer << '<';
  for (auto [field, value] : llvm::zip(KernelConfig::getFields(), getValues()))
    if (value != absent)
      printer << StringRef(separator) << field.name << " = " << value;
  printer << '>';
}

LogicalResult KernelConfigAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                       ArrayRef<int32_t> values) {
  for (auto [field, value] : llvm::zip_equal(KernelConfig::getFields(), values))
    if (value != absent && failed(verifyField(emitError, field, value)))
      return failure();
  return success();
}

static ArrayRef<int32_t> getValues(Operation *op) {
  auto attribute = getKernel(op)->getAttrOfType<KernelConfigAttr>(configName);
  return attribute ? attribute.getValues() : ArrayRef<int32_t>();
}

KernelConfig tgpu::getConfig(Operation *op) {
  KernelConfig config;
  for (auto [field, value] : llvm::zip(KernelConfig::getFields(), getValues(op)))
    if (value != absent)
      config.*field.member = value;
  return config;
}

void tgpu::setConfig(func::FuncOp kernel, const KernelConfig &config) {
  auto values = llvm::map_to_vector(KernelConfig::getFields(), [&](const auto &field) {
    return static_cast<int32_t>(config.*field.member);
  });
  kernel->setAttr(configName, KernelConfigAttr::get(kernel.getContext(), values));
}

std::optional<unsigned> tgpu::getConfigField(Operation *op, KernelConfig::Member member) {
  ArrayRef<int32_t> values = getValues(op);
  int32_t value = values.empty() ? absent : values[findField(member, &KernelConfig::Field::member)];
  return value == absent ? std::nullopt : std::optional<unsigned>(value);
}

void tgpu::setConfigField(func::FuncOp kernel, KernelConfig::Member member, unsigned value) {
  SmallVector<int32_t> values(getValues(kernel));
  values.resize(KernelConfig::getFields().size(), absent);
  values[findField(member, &KernelConfig::Field::member)] = static_cast<int32_t>(value);
  kernel->setAttr(configName, KernelConfigAttr::get(kernel.getContext(), values));
}

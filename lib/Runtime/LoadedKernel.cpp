// Loads a variant and translates its plan to driver calls.
#include "tegula/Runtime/LoadedKernel.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>

using namespace tegula;
using llvm::Error;
using llvm::Expected;

static size_t getWordCount(const Parameter &parameter) { return (parameter.bytes + 7) / 8; }

LoadedKernel::LoadedKernel(Context &context, LaunchPlan launchPlan, std::shared_ptr<Module> module,
                           CUfunction function)
    : context(&context), maxClusterSize(context.getMaxClusterSize()), plan(std::move(launchPlan)),
      module(std::move(module)), function(function), maps(plan.tensorMaps.size()) {
  for (const Parameter &parameter : plan.parameters)
    parameterWords += getWordCount(parameter);
}

Expected<LoadedKernel> LoadedKernel::load(Context &context, LaunchPlan plan, llvm::StringRef cubin,
                                          CUstream stream) {
  Expected<std::shared_ptr<Module>> module = context.loadModule(cubin, stream);
  if (!module)
    return module.takeError();
  const Driver &driver = context.device.driver;
  ContextScope scope(context);
  RelaxedCaptureScope relaxed(driver);
  CUfunction function = nullptr;
  CUresult result = driver.cuModuleGetFunction(&function, (*module)->handle, plan.entry.c_str());
  if (result == CUDA_SUCCESS && plan.sharedBytes)
    result = driver.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(plan.sharedBytes));
  if (result == CUDA_SUCCESS && plan.clusterSize > portableClusterSize)
    result =
        driver.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  if (result != CUDA_SUCCESS)
    return driver.failure(result, "load " + plan.entry + " on " + context.device.name);
  return LoadedKernel(context, std::move(plan), std::move(*module), function);
}

/// A set of a launch's inputs. Arguments past the 63rd share bits with earlier ones.
static uint64_t getArgumentBit(size_t index) { return uint64_t(2) << index % 63; }
static constexpr uint64_t gridBit = 1;

/// The nodes that depend on any of `inputs`.
static std::vector<NodeId> findDependentNodes(llvm::ArrayRef<HostNode> nodes, uint64_t inputs) {
  std::vector<bool> depends;
  std::vector<NodeId> found;
  for (const HostNode &node : nodes) {
    if (node.kind >= HostNode::Add)
      depends.push_back(depends[node.lhs] || depends[node.rhs]);
    else if (node.kind == HostNode::Constant || node.kind > HostNode::Grid)
      depends.push_back(false);
    else
      depends.push_back(inputs &
                        (node.kind == HostNode::Grid ? gridBit : getArgumentBit(node.lhs)));
    if (depends.back())
      found.push_back(depends.size() - 1);
  }
  return found;
}

uint64_t LoadedKernel::recordInputs(std::span<const Argument> arguments, const Grid &grid) {
  uint64_t changed = std::exchange(lastGrid, grid) == grid ? 0 : gridBit;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (std::memcmp(&arguments[i], &lastArguments[i], sizeof(Argument)) != 0) {
      lastArguments[i] = arguments[i];
      changed |= getArgumentBit(i);
    }
  }
  return changed;
}

Match LoadedKernel::match(std::span<const Argument> arguments, const Grid &grid) {
  Launch launch = {arguments, grid, context->processors, maxClusterSize};
  if (values.empty()) {
    values.resize(plan.nodes.size());
    lastArguments.assign(arguments.begin(), arguments.end());
    lastGrid = grid;
    evaluate(plan.nodes, launch, values.data());
  } else if (uint64_t changed = recordInputs(arguments, grid)) {
    if (changed & ~varyingInputs)
      varyingNodes = findDependentNodes(plan.nodes, varyingInputs |= changed);
    evaluate(plan.nodes, launch, values.data(), varyingNodes);
  } else {
    return lastMatch;
  }
  return lastMatch = matchPlan(plan, values);
}

/// Copies move bits, so only an element's width matters.
static CUtensorMapDataType getTensorMapType(uint32_t bytes) {
  return bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
         : bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
         : bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                      : CU_TENSOR_MAP_DATA_TYPE_UINT64;
}

static CUtensorMapSwizzle getSwizzleMode(uint32_t bytes) {
  return bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
         : bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                       : CU_TENSOR_MAP_SWIZZLE_NONE;
}

static std::string describe(const TensorMap &map, llvm::ArrayRef<cuuint64_t> fields) {
  std::string text;
  llvm::raw_string_ostream os(text);
  size_t rank = map.extents.size();
  llvm::interleaveComma(fields.slice(1, rank), os << "extents [");
  llvm::interleaveComma(fields.drop_front(1 + rank), os << "], byte strides [");
  llvm::interleaveComma(map.box, os << "], box [");
  os << "], " << map.elementBytes << "-byte elements, swizzle " << map.swizzleBytes << ", at 0x";
  os.write_hex(fields.front());
  return text;
}

Error LoadedKernel::encode(const TensorMap &map, EncodedMap &encoded) const {
  llvm::SmallVector<cuuint64_t, 10> fields = {static_cast<cuuint64_t>(values[map.base])};
  for (NodeId node : map.extents)
    fields.push_back(values[node]);
  for (NodeId node : map.byteStrides)
    fields.push_back(values[node]);
  if (fields == encoded.fields)
    return Error::success();

  static constexpr std::array<cuuint32_t, 5> unitStrides = {1, 1, 1, 1, 1};
  size_t rank = map.extents.size();
  const Driver &driver = context->device.driver;
  CUresult result = driver.cuTensorMapEncodeTiled(
      &encoded.map, getTensorMapType(map.elementBytes), rank, reinterpret_cast<void *>(fields[0]),
      fields.data() + 1, fields.data() + 1 + rank, map.box.data(), unitStrides.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, getSwizzleMode(map.swizzleBytes),
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    encoded.fields.clear();
    return driver.failure(result, "encode a tensor map of " + describe(map, fields));
  }
  encoded.fields = fields;
  return Error::success();
}

Error LoadedKernel::configure(Packet &packet, CUstream stream) const {
  std::array<unsigned, 3> blocks = {};
  for (auto [count, node] : llvm::zip(blocks, plan.blocks)) {
    if (!llvm::isUInt<31>(values[node]))
      return llvm::createStringError("cannot launch " + plan.entry + " with " +
                                     llvm::Twine(values[node]) + " blocks on one axis");
    count = values[node];
  }
  unsigned count = 0;
  auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue & {
    return (packet.attributes[count++] = {.id = id}).value;
  };
  if (plan.clusterSize > 1)
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {plan.clusterSize, 1, 1};
  if (plan.cooperative)
    add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  else if (plan.dependentLaunch)
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  packet.config = {blocks[0],
                   blocks[1],
                   blocks[2],
                   plan.threads,
                   1,
                   1,
                   plan.sharedBytes,
                   stream,
                   packet.attributes.data(),
                   count};
  packet.driver = &context->device.driver;
  packet.function = function;
  return Error::success();
}

Error LoadedKernel::pack(Packet &packet, CUstream stream) {
  for (auto [map, encoded] : llvm::zip(plan.tensorMaps, maps))
    if (Error error = encode(map, encoded))
      return error;
  packet.words.resize_for_overwrite(parameterWords);
  packet.parameters.resize_for_overwrite(plan.parameters.size());
  int64_t *word = packet.words.data();
  for (auto [parameter, address] : llvm::zip(plan.parameters, packet.parameters)) {
    if (parameter.bytes == Parameter::tensorMapBytes)
      std::memcpy(word, &maps[parameter.source].map, Parameter::tensorMapBytes);
    else
      *word = values[parameter.source]; // The driver reads the low bytes, which come first.
    address = word;
    word += getWordCount(parameter);
  }
  context->recordLaunch(*module, stream);
  return configure(packet, stream);
}

Error Packet::submit() {
  if (!config.gridDimX || !config.gridDimY || !config.gridDimZ)
    return Error::success();
  return driver->check(driver->cuLaunchKernelEx(&config, function, parameters.data(), nullptr),
                       "launch the kernel");
}

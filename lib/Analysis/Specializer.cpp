#include "tegula/Analysis/Specializer.h"

#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;
using namespace tegula;

/// The grid, the number of SMs, then each argument with the ends of its storage.
constexpr StringLiteral sampleName = "tgpu.sample";
constexpr StringLiteral maxClusterSizeName = "tgpu.max_cluster_size";
constexpr StringLiteral guardsName = "tgpu.guards";
constexpr StringLiteral hintsName = "tgpu.hints";
constexpr StringLiteral generalName = "tgpu.general";
constexpr StringLiteral fallbackName = "tgpu.fallback";
constexpr StringLiteral unspecializedName = "tile.unspecialized";
constexpr StringLiteral unalignedName = "tile.unspecialized_alignment";
constexpr unsigned headerSize = 4;

void Specializer::attachSample(func::FuncOp kernel, const Launch &sample, Mode mode) {
  if (mode != Mode::Full)
    kernel->setAttr(mode == Mode::General ? generalName : fallbackName,
                    UnitAttr::get(kernel.getContext()));
  // A general variant is planned for the default sample, so that no launch affects its code.
  if (mode == Mode::General)
    return;
  if (mode == Mode::Fallback)
    kernel->setAttr(hintsName, Builder(kernel).getI64ArrayAttr({0}));
  SmallVector<int64_t> numbers = {sample.grid[0], sample.grid[1], sample.grid[2],
                                  sample.processors};
  for (const Argument &argument : sample.arguments)
    numbers.append({argument.bits, argument.storageBegin, argument.storageEnd});
  kernel->setAttr(sampleName, Builder(kernel).getDenseI64ArrayAttr(numbers));
  kernel->setAttr(maxClusterSizeName, Builder(kernel).getI64IntegerAttr(sample.maxClusterSize));
}

Specializer::Specializer(func::FuncOp kernel) : kernel(kernel) {
  if (kernel->hasAttr(generalName))
    mode = Mode::General;
  else if (kernel->hasAttr(fallbackName))
    mode = Mode::Fallback;
  auto attribute = kernel->getAttrOfType<DenseI64ArrayAttr>(sampleName);
  if (attribute && attribute.size() == headerSize + 3 * kernel.getNumArguments()) {
    ArrayRef<int64_t> numbers = attribute.asArrayRef();
    sample.grid = {numbers[0], numbers[1], numbers[2]};
    sample.processors = numbers[3];
    for (size_t i = headerSize; i < numbers.size(); i += 3)
      arguments.push_back({numbers[i], numbers[i + 1], numbers[i + 2]});
  } else {
    constexpr int64_t defaultSize = 1024, allocation = 1 << 24;
    sample.grid[0] = defaultSize;
    for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
      int64_t begin = static_cast<int64_t>(index + 1) * allocation;
      arguments.push_back(
          {isa<tile::PointerType>(type) ? begin : defaultSize, begin, begin + allocation});
    }
  }
  if (auto limit = kernel->getAttrOfType<IntegerAttr>(maxClusterSizeName))
    sample.maxClusterSize = limit.getValue().trySExtValue().value_or(1);
  sample.arguments = arguments;
  for (unsigned index : llvm::seq(kernel.getNumArguments())) {
    unspecializedValues.push_back(kernel.getArgAttr(index, unspecializedName) != nullptr);
    unspecializedAlignments.push_back(kernel.getArgAttr(index, unalignedName) != nullptr);
  }
}

static HostExpr isMultiple(HostExpr value, int64_t divisor) {
  return value.apply(HostNode::And, divisor - 1).apply(HostNode::Equal, 0);
}

/// Whether Triton's specialization key decides `condition`.
static bool isInTritonKey(HostExpr condition, ArrayRef<HostNode> nodes) {
  const HostNode *argument =
      llvm::find_if(nodes, [](const HostNode &node) { return node.kind == HostNode::Argument; });
  if (argument == nodes.end())
    return false;
  HostExpr value =
      HostExpr::leaf(condition.attribute.getContext(), HostNode::Argument, argument->lhs);
  return condition.attribute == value.apply(HostNode::Equal, 1).attribute ||
         condition.attribute == isMultiple(value, tritonDivisor).attribute;
}

bool Specializer::isExcluded(HostExpr condition) const {
  if (!condition || mode == Mode::General)
    return true;
  if (mode == Mode::Full && unspecializedValues.none() && unspecializedAlignments.none())
    return false;
  std::vector<HostNode> nodes;
  HostProgram(nodes, arguments.size()).add(condition);
  BitVector hasExcludedLowBits;
  for (const HostNode &node : nodes) {
    bool isArgument = node.kind == HostNode::Argument;
    bool readsLowBits = (node.kind == HostNode::And || node.kind == HostNode::Rem) &&
                        nodes[node.rhs].kind == HostNode::Constant;
    if ((isArgument && unspecializedValues[node.lhs]) ||
        (readsLowBits && hasExcludedLowBits[node.lhs]))
      return true;
    hasExcludedLowBits.push_back(node.kind >= HostNode::Add
                                     ? hasExcludedLowBits[node.lhs] || hasExcludedLowBits[node.rhs]
                                     : isArgument && unspecializedAlignments[node.lhs]);
  }
  return mode == Mode::Fallback && !isInTritonKey(condition, nodes);
}

int64_t Specializer::getHint(HostExpr value) const {
  std::vector<HostNode> nodes;
  NodeId root = HostProgram(nodes, arguments.size()).add(value);
  std::vector<int64_t> values(nodes.size());
  evaluate(nodes, sample, values.data());
  return values[root];
}

static ArrayRef<Attribute> getConditions(func::FuncOp kernel, StringRef name) {
  auto list = kernel->getAttrOfType<ArrayAttr>(name);
  return list ? list.getValue() : ArrayRef<Attribute>();
}

ArrayRef<Attribute> Specializer::guards() const { return getConditions(kernel, guardsName); }

ArrayRef<Attribute> Specializer::hints() const { return getConditions(kernel, hintsName); }

bool Specializer::append(StringRef name, HostExpr condition) {
  // Each launch evaluates the conditions, and the context keeps every earlier list of them.
  constexpr size_t baseLimit = 1024, limitPerArgument = 8;
  ArrayRef<Attribute> existing = getConditions(kernel, name);
  if (llvm::is_contained(existing, condition.attribute))
    return true;
  if (existing.size() >= baseLimit + limitPerArgument * arguments.size())
    return false;
  SmallVector<Attribute> all(existing);
  all.push_back(condition.attribute);
  kernel->setAttr(name, ArrayAttr::get(kernel.getContext(), all));
  return true;
}

void Specializer::addHint(HostExpr condition) {
  if (mode == Mode::Full && !isExcluded(condition))
    append(hintsName, getHint(condition) ? condition : condition.apply(HostNode::Equal, 0));
}

bool Specializer::guard(HostExpr condition) {
  if (isExcluded(condition))
    return false;
  if (getHint(condition))
    return append(guardsName, condition);
  addHint(condition);
  return false;
}

bool Specializer::guardManyPrograms() {
  HostExpr condition = leaf(HostNode::Processors).apply(HostNode::Less, numPrograms());
  addHint(condition);
  return mode == Mode::Full && getHint(condition);
}

int64_t Specializer::guardDivisibility(HostExpr value, int64_t limit) {
  if (mode == Mode::Fallback)
    return guard(isMultiple(value, tritonDivisor)) ? std::min(limit, tritonDivisor) : 1;
  if (isExcluded(isMultiple(value, 2)))
    return 1;
  int64_t bits = getHint(value) | limit, divisor = bits & -bits;
  if (int64_t known = getKnownDivisibility(value, limit);
      divisor > known && !append(guardsName, isMultiple(value, divisor)))
    return known;
  if (divisor < limit)
    addHint(value.apply(HostNode::And, divisor));
  return divisor;
}

int64_t Specializer::getKnownDivisibility(HostExpr value, int64_t limit) const {
  constexpr int64_t maxDivisor = 256;
  for (int64_t divisor = maxDivisor; divisor > 1; divisor /= 2)
    if (llvm::is_contained(guards(), isMultiple(value, divisor).attribute))
      return std::min(divisor, limit);
  return 1;
}

bool Specializer::guardDisjoint(unsigned first, unsigned second) {
  if (first == second)
    return false;
  if (first > second)
    std::swap(first, second);
  auto reaches = [&](unsigned from, unsigned to) {
    return leaf(HostNode::StorageBegin, to).apply(HostNode::Less, leaf(HostNode::StorageEnd, from));
  };
  HostExpr overlaps = reaches(first, second).apply(HostNode::And, reaches(second, first));
  return guard(overlaps.apply(HostNode::Equal, 0));
}

HostExpr Specializer::numPrograms() const {
  return leaf(HostNode::Grid, 0)
      .apply(HostNode::Mul, leaf(HostNode::Grid, 1))
      .apply(HostNode::Mul, leaf(HostNode::Grid, 2));
}

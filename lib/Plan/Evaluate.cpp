// The meaning of a launch plan's nodes.
#include "tegula/Plan/LaunchPlan.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

using namespace tegula;

static int64_t apply(HostNode::Kind kind, int64_t lhs, int64_t rhs) {
  auto left = static_cast<uint64_t>(lhs), right = static_cast<uint64_t>(rhs);
  switch (kind) {
  case HostNode::Add:
    return static_cast<int64_t>(left + right);
  case HostNode::Sub:
    return static_cast<int64_t>(left - right);
  case HostNode::Mul:
    return static_cast<int64_t>(left * right);
  case HostNode::Div:
    return rhs == 0 ? 0 : rhs == -1 ? static_cast<int64_t>(-left) : lhs / rhs;
  case HostNode::Rem:
    return rhs == 0 || rhs == -1 ? 0 : lhs % rhs;
  case HostNode::Min:
    return std::min(lhs, rhs);
  case HostNode::Max:
    return std::max(lhs, rhs);
  case HostNode::And:
    return lhs & rhs;
  case HostNode::Or:
    return lhs | rhs;
  case HostNode::Equal:
    return lhs == rhs;
  case HostNode::Less:
    return lhs < rhs;
  default:
    return llvm::SignExtend64(left, rhs);
  }
}

static int64_t evaluateNode(const HostNode &node, const Launch &launch, const int64_t *values) {
  switch (node.kind) {
  case HostNode::Constant:
    return node.lhs;
  case HostNode::Argument:
    return launch.arguments[node.lhs].bits;
  case HostNode::StorageBegin:
    return launch.arguments[node.lhs].storageBegin;
  case HostNode::StorageEnd:
    return launch.arguments[node.lhs].storageEnd;
  case HostNode::Grid:
    return launch.grid[node.lhs];
  case HostNode::Processors:
    return launch.processors;
  case HostNode::MaxClusterSize:
    return launch.maxClusterSize;
  default:
    return apply(node.kind, values[node.lhs], values[node.rhs]);
  }
}

void tegula::evaluate(std::span<const HostNode> nodes, const Launch &launch, int64_t *values) {
  for (size_t i = 0; i < nodes.size(); ++i)
    values[i] = evaluateNode(nodes[i], launch, values);
}

void tegula::evaluate(std::span<const HostNode> nodes, const Launch &launch, int64_t *values,
                      std::span<const NodeId> stale) {
  for (NodeId node : stale)
    values[node] = evaluateNode(nodes[node], launch, values);
}

Match tegula::matchPlan(const LaunchPlan &plan, std::span<const int64_t> values) {
  auto holds = [&](NodeId condition) { return values[condition] != 0; };
  if (!std::ranges::all_of(plan.guards, holds))
    return Match::Invalid;
  return std::ranges::all_of(plan.hints, holds) ? Match::Preferred : Match::Valid;
}

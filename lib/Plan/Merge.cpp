#include "tegula/Plan/Merge.h"

#include "llvm/ADT/STLExtras.h"

#include <map>
#include <tuple>
#include <utility>

using namespace tegula;

namespace {
/// A list of nodes in which equal expressions have one id.
class NodeTable {
public:
  NodeId addNode(HostNode node) {
    auto [entry, isNew] = ids.try_emplace({node.kind, node.lhs, node.rhs}, nodes.size());
    if (isNew)
      nodes.push_back(node);
    return entry->second;
  }

  /// Adds the nodes of `plan`, and returns it with the ids of this table and no nodes of its own.
  LaunchPlan addPlan(LaunchPlan plan) {
    std::vector<NodeId> newIds;
    for (HostNode node : std::exchange(plan.nodes, {}))
      newIds.push_back(addNode(node.kind < HostNode::Add
                                   ? node
                                   : HostNode{node.kind, newIds[node.lhs], newIds[node.rhs]}));
    auto renumber = [&](std::span<NodeId> references) {
      for (NodeId &id : references)
        id = newIds[id];
    };
    renumber(plan.guards);
    renumber(plan.hints);
    renumber(plan.blocks);
    for (TensorMap &map : plan.tensorMaps) {
      map.base = newIds[map.base];
      renumber(map.extents);
      renumber(map.byteStrides);
    }
    for (Parameter &parameter : plan.parameters)
      if (parameter.bytes != Parameter::tensorMapBytes)
        parameter.source = newIds[parameter.source];
    return plan;
  }

  NodeId addNegation(NodeId condition) {
    return addNode({HostNode::Equal, condition, addNode({})});
  }

  /// A node that is 1 if `plan`, whose ids are those of this table, matches at least as `level`.
  NodeId addMatch(const LaunchPlan &plan, Match level) {
    std::vector<NodeId> conditions = plan.guards;
    if (level == Match::Preferred)
      llvm::append_range(conditions, plan.hints);
    NodeId anyFails = addNode({});
    for (NodeId condition : conditions)
      anyFails = addNode({HostNode::Or, anyFails, addNegation(condition)});
    return addNegation(anyFails);
  }

  std::vector<HostNode> nodes;

private:
  std::map<std::tuple<HostNode::Kind, int64_t, int64_t>, NodeId> ids;
};
} // namespace

static auto getLaunchFields(const LaunchPlan &plan) {
  // Structured bindings name every field, so a new one cannot be left out unnoticed.
  const auto &[entry, nodes, guards, hints, tensorMaps, parameters, blocks, threads, sharedBytes,
               clusterSize, cooperative, dependentLaunch] = plan;
  std::vector<std::pair<uint32_t, uint32_t>> sources;
  sources.reserve(parameters.size());
  for (auto [bytes, source] : parameters)
    sources.emplace_back(bytes, source);
  return std::tuple(entry, tensorMaps, sources, blocks, threads, sharedBytes, clusterSize,
                    cooperative, dependentLaunch);
}

std::optional<LaunchPlan> tegula::mergePlans(const LaunchPlan &first, const LaunchPlan &second) {
  NodeTable table;
  LaunchPlan merged = table.addPlan(first), other = table.addPlan(second);
  if (getLaunchFields(merged) != getLaunchFields(other))
    return std::nullopt;
  auto addEitherMatch = [&](Match level) {
    return table.addNode(
        {HostNode::Or, table.addMatch(merged, level), table.addMatch(other, level)});
  };
  merged.hints = {addEitherMatch(Match::Preferred)};
  if (merged.guards != other.guards)
    merged.guards = {addEitherMatch(Match::Valid)};
  merged.nodes = std::move(table.nodes);
  return merged;
}

LaunchPlan tegula::addPlanAsHint(const LaunchPlan &plan, const LaunchPlan &other, bool isNegated) {
  NodeTable table;
  LaunchPlan result = table.addPlan(plan);
  NodeId isPreferred = table.addMatch(table.addPlan(other), Match::Preferred);
  result.hints.push_back(isNegated ? table.addNegation(isPreferred) : isPreferred);
  result.nodes = std::move(table.nodes);
  return result;
}

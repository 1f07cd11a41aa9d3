// The launch plan: all that a launcher must know about a compiled variant, as plain data.
//
// A plan is a straight-line program over 64-bit integers, whose leaves are facts about one launch,
// and lists that point into it. "Valid when argument 3 is a multiple of 8" reads
//
//   0: Argument 3    1: Constant 8    2: Rem 0, 1    3: Constant 0    4: Equal 2, 3    guards = {4}
//
// A launcher evaluates the nodes, and takes the parameters, the tensor maps and the real grid from
// the values. If a guard is zero, it must use another variant. If only a hint is zero, this variant
// is correct, but another may be faster.
#ifndef TEGULA_PLAN_LAUNCHPLAN_H
#define TEGULA_PLAN_LAUNCHPLAN_H

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tegula {

/// One run-time argument of the kernel's function.
struct Argument {
  /// An address, a sign-extended integer, 0 or 1 for a bool, or a float's bits in the low bytes.
  int64_t bits = 0;
  /// For a pointer, the allocation that it points into; everything where that is unknown.
  int64_t storageBegin = 0, storageEnd = INT64_MAX;
};

/// Triton compiles a kernel again when an argument starts or ceases to be a multiple of this.
constexpr int64_t tritonDivisor = 16;

/// The cluster size that every whole GPU with clusters supports.
constexpr int portableClusterSize = 8;

/// One launch, as the user asked for it.
struct Launch {
  std::span<const Argument> arguments;
  std::array<int64_t, 3> grid = {1, 1, 1};
  int64_t processors = 132; ///< The streaming multiprocessors of the CUDA context.
  int64_t maxClusterSize = portableClusterSize; ///< May be lower in a green context.
};

struct HostNode {
  // clang-format off
  enum Kind : uint8_t {
    // Leaves. `lhs` is the value, the argument's index or the grid's axis.
    Constant, Argument, StorageBegin, StorageEnd, Grid, Processors, MaxClusterSize,
    // `lhs` and `rhs` are earlier nodes. All is signed and wraps; division truncates, and gives 0
    // where the divisor is 0. SignExtend keeps the low `rhs` bits of `lhs`.
    Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Equal, Less, SignExtend
  };
  // clang-format on
  Kind kind = Constant;
  int64_t lhs = 0, rhs = 0;
};
using NodeId = uint32_t;

/// A tiled CUtensorMap with unit element strides, no interleave and zero fill. Axis 0 is innermost.
struct TensorMap {
  uint32_t elementBytes = 0;
  uint32_t swizzleBytes = 0; ///< 0, 32, 64 or 128.
  NodeId base = 0;
  std::vector<NodeId> extents;     ///< In elements.
  std::vector<NodeId> byteStrides; ///< Of axes 1 and up.
  std::vector<uint32_t> box;

  bool operator==(const TensorMap &) const = default;
};

/// One parameter of the PTX entry.
struct Parameter {
  static constexpr uint32_t tensorMapBytes = 128;
  uint32_t bytes = 0;  ///< 1, 2, 4 or 8: the low bytes of a node. Or `tensorMapBytes`.
  uint32_t source = 0; ///< The node, or the index in `tensorMaps`.
};

struct LaunchPlan {
  std::string entry;
  std::vector<HostNode> nodes;
  std::vector<NodeId> guards, hints;
  std::vector<TensorMap> tensorMaps;
  std::vector<Parameter> parameters;
  std::array<NodeId, 3> blocks = {};
  uint32_t threads = 0;
  uint32_t sharedBytes = 0; ///< Dynamic shared memory.
  uint32_t clusterSize = 1; ///< Blocks per cluster, along x.
  bool cooperative = false;
  /// The kernel waits for its predecessor itself, so it may be launched programmatically early.
  bool dependentLaunch = false;
};

/// How well a plan fits a launch, in ascending order.
enum class Match : uint8_t {
  Invalid,  ///< A guard fails.
  Valid,    ///< The guards hold, but a hint fails.
  Preferred ///< The guards and the hints hold.
};

/// `values` has the value of each of the plan's nodes.
Match matchPlan(const LaunchPlan &plan, std::span<const int64_t> values);

/// Writes the value of every node to `values`, which has one element for each.
void evaluate(std::span<const HostNode> nodes, const Launch &launch, int64_t *values);
/// Brings the values of the nodes in `stale`, an ascending list, up to date.
void evaluate(std::span<const HostNode> nodes, const Launch &launch, int64_t *values,
              std::span<const NodeId> stale);

} // namespace tegula

#endif // TEGULA_PLAN_LAUNCHPLAN_H

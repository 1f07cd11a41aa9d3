// Expressions that the launcher can evaluate, in a form that IR can hold.
#ifndef TEGULA_ANALYSIS_HOSTEXPR_H
#define TEGULA_ANALYSIS_HOSTEXPR_H

#include "tegula/Plan/LaunchPlan.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Attributes.h"
#include "mlir/IR/Value.h"

namespace tegula {

/// A tree of HostNodes as nested attributes, such as `["rem", ["argument", 3], 8]`. May be null.
class HostExpr {
public:
  explicit HostExpr(mlir::Attribute attribute = {}) : attribute(attribute) {}
  static HostExpr constant(mlir::MLIRContext *context, int64_t value);
  static HostExpr leaf(mlir::MLIRContext *context, HostNode::Kind kind, int64_t index = 0);
  /// Null unless `value` is a scalar that follows from the kernel's arguments and the grid.
  static HostExpr of(mlir::Value value);
  /// Likewise for the number of iterations; not positive if there are none.
  static HostExpr getTripCount(mlir::scf::ForOp loop);

  HostExpr apply(HostNode::Kind kind, HostExpr rhs) const;
  HostExpr apply(HostNode::Kind kind, int64_t rhs) const;

  explicit operator bool() const { return static_cast<bool>(attribute); }
  mlir::Attribute attribute;
};

/// Appends expressions to a plan's nodes, each distinct one once.
class HostProgram {
public:
  HostProgram(std::vector<HostNode> &nodes, size_t numArguments)
      : nodes(nodes), numArguments(numArguments) {}
  /// A malformed expression counts as 0.
  NodeId add(HostExpr expression);

private:
  HostNode makeNode(mlir::Attribute attribute);

  std::vector<HostNode> &nodes;
  size_t numArguments;
  llvm::DenseMap<mlir::Attribute, NodeId> known;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_HOSTEXPR_H

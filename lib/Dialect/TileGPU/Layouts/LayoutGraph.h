// The problem of layout assignment, apart from its solution (AssignLayouts.cpp).
#ifndef TEGULA_LIB_DIALECT_TILEGPU_LAYOUTS_LAYOUTGRAPH_H
#define TEGULA_LIB_DIALECT_TILEGPU_LAYOUTS_LAYOUTGRAPH_H

#include "tegula/Dialect/TileGPU/TileGPU.h"

#include "llvm/ADT/MapVector.h"

namespace tegula::tgpu {

/// A node is a choice of layout: for an op, over its iteration space, or for a tile that
/// control flow carries. An edge is a use of a tile. If the layout that the user requires differs
/// from the one that the tile has, the edge costs a conversion, so every labeling is valid.
///
/// A tile that is computed only from `iota` and scalars has no node, because it can be
/// rematerialized in each layout that uses it.
struct LayoutGraph {
  struct Node {
    mlir::Operation *op;
    PaddedShape shape;
    double weight; ///< Its estimated execution count.
    std::optional<Layout> layout;
    bool isFixed = false;
    llvm::SmallVector<unsigned, 4> edges;
  };
  struct Edge {
    mlir::OpOperand *use;
    std::optional<unsigned> from; ///< None for a rematerializable tile.
    unsigned to;
    LinearMap map; ///< From the user's coordinates to the tile's.
    std::optional<Layout> fixed;
  };

  explicit LayoutGraph(mlir::func::FuncOp kernel);

  /// The layout that a value with a labeled node has, and the one that an edge's user requires.
  Layout getLayoutOf(mlir::Value value) const;
  Layout getRequiredLayout(const Edge &edge) const;

  double getCost(const Node &node) const;
  double getCost(const Edge &edge) const;

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  llvm::MapVector<mlir::Value, unsigned> nodeOf;

private:
  unsigned addNode(mlir::Operation *op, PaddedShape shape, mlir::ValueRange values);
  void addEdge(mlir::OpOperand &use, unsigned to, LinearMap map, std::optional<Layout> fixed = {});
  void addCarried(mlir::Operation *op, mlir::ValueRange values,
                  llvm::ArrayRef<mlir::OpOperand *> uses);
  void addControlFlow(mlir::Operation *op);
  void addOp(mlir::Operation *op);
  bool isRematerializable(mlir::Operation *op) const;

  bool hasStoreMatrix;
};

} // namespace tegula::tgpu

#endif // TEGULA_LIB_DIALECT_TILEGPU_LAYOUTS_LAYOUTGRAPH_H

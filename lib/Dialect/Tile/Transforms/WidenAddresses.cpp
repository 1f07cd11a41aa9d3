// tile-widen-addresses applies the language's rule for index width (docs/language.md). It reads
// only the source, so the executor and every compiled variant get the same values.
//
// 1. Trace back from offsets up to the ops that discard magnitude, such as `%`. These values are
//    *direct*: the address would be wrong if one of them wrapped.
// 2. Among the other values, find the hashes.
// 3. Trace back from offsets again, now up to the hashes, and then from the comparisons that
//    involve the values found. Each trace visits a value once.
// 4. Retype the `i32` values in place. A use outside the trace gets the low 32 bits.
#include "tegula/Dialect/Tile/IntegerFlow.h"
#include "tegula/Dialect/Tile/Passes.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>

namespace tegula::tile {
#define GEN_PASS_DEF_TILEWIDENADDRESSES
#include "tegula/Dialect/Tile/Passes.h.inc"
} // namespace tegula::tile

using namespace mlir;
using namespace tegula::tile;

namespace {
/// An integer value, with edges to the values that it is computed from.
struct Node {
  Value value;
  Operation *op = nullptr;
  Origin origin;
  SmallVector<Node *, 3> sources;

  /// Depends on more than constants and `iota`; and on more than those and the kernel's arguments.
  bool isRuntime = false, isProgramDependent = false;
  bool isLoaded = false, isDirect = false, isHash = false;
  /// Contains a product of a loaded value and a run-time value, which is a hash under `%` only.
  bool isLoadedProduct = false;
  bool isTraced = false;
  /// Is a run-time index, or is computed from one other than by a product with a run-time value.
  bool followsIndex = false;
};
} // namespace

template <>
struct llvm::GraphTraits<Node *> {
  using NodeRef = Node *;
  using ChildIteratorType = Node **;
  static Node *getEntryNode(Node *node) { return node; }
  // NOLINTBEGIN(readability-identifier-naming): GraphTraits prescribes these names.
  static Node **child_begin(Node *node) { return node->sources.begin(); }
  static Node **child_end(Node *node) { return node->sources.end(); }
  // NOLINTEND(readability-identifier-naming)
};

/// Whether a large operand of `op` can give a small result.
static bool discardsMagnitude(Operation *op) {
  using namespace arith;
  return isa_and_present<DivSIOp, RemSIOp, ShRSIOp, AndIOp, MinSIOp, MaxSIOp>(op);
}

static Value skipBroadcastsAndExtensions(Value value) {
  while (isa_and_present<SplatOp, BroadcastOp, ExpandDimsOp, arith::ExtSIOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `value` is a constant with more than 16 bits from its highest set bit to its lowest.
static bool isMixingConstant(Value value) {
  APInt number;
  return matchPattern(skipBroadcastsAndExtensions(value), m_ConstantInt(&number)) &&
         number.abs().getActiveBits() > number.countr_zero() + 16;
}

static bool startsHash(Operation *op, bool isOnCycle) {
  using namespace arith;
  if (isa_and_present<XOrIOp, OrIOp, math::AbsIOp, ShRUIOp, BitcastOp>(op))
    return true;
  if (isOnCycle && isa_and_present<MulIOp, ShLIOp>(op))
    return true;
  bool mixes = isa_and_present<MulIOp>(op) || (isOnCycle && isa_and_present<AddIOp, SubIOp>(op));
  return mixes && llvm::any_of(op->getOperands(), isMixingConstant);
}

/// Whether `condition` is part of the mask of an access.
static bool isMask(Value condition) {
  constexpr size_t maxValues = 32;
  SetVector<Value> masks;
  masks.insert(condition);
  for (size_t next = 0; next < std::min(masks.size(), maxValues); ++next)
    for (Operation *user : masks[next].getUsers()) {
      if (isa<LoadOp, StoreOp, AtomicOp>(user))
        return true;
      if (isa<arith::AndIOp, SplatOp, BroadcastOp, ExpandDimsOp>(user))
        masks.insert(user->getResult(0));
    }
  return false;
}

static bool isInt64Argument(Value value) {
  value = skipBroadcastsAndExtensions(value);
  return hasWidth(value, 64) && isa<BlockArgument>(value) &&
         isa<func::FuncOp>(value.getParentBlock()->getParentOp());
}

namespace {
class IndexTrace {
public:
  explicit IndexTrace(func::FuncOp function);
  void widen();

private:
  Node *getNode(Value value);
  void buildGraph(func::FuncOp function);
  void markDirect();
  void classify(ArrayRef<Node *> component, bool isCycle);
  void markFollowers(ArrayRef<Node *> nodesInOrder);
  void trace(Node *start);
  void traceFollowers(Node *start);
  void traceBound(Operation *op);
  void include(Node *node);

  std::deque<Node> storage;
  DenseMap<Value, Node *> nodes;
  SmallVector<Value> roots;
  SmallVector<OpOperand *> rootUses;
  SmallVector<arith::CmpIOp> comparisons;
  SmallVector<Operation *> differences;

  SetVector<Value> values;
  SetVector<OpOperand *> uses;
};
} // namespace

Node *IndexTrace::getNode(Value value) {
  Node *&node = nodes[value];
  if (!node)
    node = &storage.emplace_back(Node{value, value.getDefiningOp(), getOrigin(value)});
  return node;
}

void IndexTrace::buildGraph(func::FuncOp function) {
  auto isPointer = [](Type type) { return isa<PointerType>(getElementTypeOrSelf(type)); };
  function.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](OffsetOp offset) { rootUses.push_back(&offset.getOffsetMutable()); })
        .Case([&](PointerCastOp cast) {
          if (!isPointer(cast.getSource().getType()))
            rootUses.push_back(&cast.getSourceMutable());
        })
        .Case([&](scf::ForOp loop) {
          if (llvm::any_of(loop.getResultTypes(), isPointer))
            roots.push_back(loop.getInductionVar());
        })
        .Case([&](arith::CmpIOp comparison) {
          if (isSignedComparison(comparison))
            comparisons.push_back(comparison);
        });
  });
  for (OpOperand *use : rootUses)
    roots.push_back(use->get());
  for (Value root : roots)
    getNode(root);
  for (arith::CmpIOp comparison : comparisons)
    for (Value operand : comparison->getOperands())
      getNode(operand);
  // NOLINTNEXTLINE(modernize-loop-convert): `getNode` appends to `storage`.
  for (size_t next = 0; next < storage.size(); ++next)
    for (OpOperand *source : storage[next].origin.sources)
      storage[next].sources.push_back(getNode(source->get()));
}

void IndexTrace::markDirect() {
  auto pending = llvm::map_to_vector(roots, [&](Value root) { return nodes.at(root); });
  while (!pending.empty()) {
    Node *node = pending.pop_back_val();
    if (!std::exchange(node->isDirect, true) && !discardsMagnitude(node->op))
      pending.append(node->sources);
  }
}

/// The members of a strongly connected component share their properties, apart from `isDirect`.
void IndexTrace::classify(ArrayRef<Node *> component, bool isCycle) {
  auto holdsForSource = [](Node *node, bool Node::*property) {
    return llvm::any_of(node->sources, [&](Node *source) { return source->*property; });
  };
  auto propagate = [&](bool Node::*property, bool skipsDirect, function_ref<bool(Node *)> starts) {
    auto members = llvm::make_filter_range(
        component, [&](Node *node) { return !skipsDirect || !node->isDirect; });
    bool holds = llvm::any_of(
        members, [&](Node *node) { return starts(node) || holdsForSource(node, property); });
    for (Node *node : members)
      node->*property = holds;
  };
  auto isArgument = [](Node *node) {
    return !node->op && isa<func::FuncOp>(node->value.getParentBlock()->getParentOp());
  };
  auto isUnknown = [&](Node *node) {
    if (!node->op)
      return !isArgument(node);
    return node->sources.empty() && !isa<IotaOp, arith::ConstantOp>(node->op);
  };
  propagate(&Node::isRuntime, false,
            [&](Node *node) { return isArgument(node) || isUnknown(node); });
  propagate(&Node::isProgramDependent, false,
            [&](Node *node) { return isUnknown(node) || isa_and_present<IotaOp>(node->op); });
  propagate(&Node::isLoaded, false, [](Node *node) { return isa_and_present<LoadOp>(node->op); });
  propagate(&Node::isHash, true, [&](Node *node) { return startsHash(node->op, isCycle); });
  propagate(&Node::isLoadedProduct, true, [&](Node *node) {
    return isa_and_present<arith::MulIOp>(node->op) && node->isLoaded &&
           node->sources[0]->isRuntime && node->sources[1]->isRuntime;
  });
}

void IndexTrace::include(Node *node) {
  values.insert_range(node->origin.values);
  uses.insert_range(node->origin.sources);
}

void IndexTrace::trace(Node *start) {
  for (SmallVector<Node *> pending = {start}; !pending.empty();) {
    Node *node = pending.pop_back_val();
    if (node->isHash || std::exchange(node->isTraced, true))
      continue;
    include(node);
    for (Node *source : node->sources)
      if (!source->isLoadedProduct || !isa_and_present<arith::RemSIOp>(node->op))
        pending.push_back(source);
  }
}

void IndexTrace::markFollowers(ArrayRef<Node *> nodesInOrder) {
  for (Node *node : nodesInOrder) {
    bool propagates = node->op && node->op->getNumRegions() == 0 && !node->isHash &&
                      (!isa<arith::MulIOp>(node->op) || !node->sources[0]->isRuntime ||
                       !node->sources[1]->isRuntime);
    node->followsIndex =
        ((node->isTraced || values.contains(node->value)) && node->isRuntime) ||
        (propagates && llvm::any_of(node->sources, [](Node *in) { return in->followsIndex; }));
  }
}

/// Marks a sum as free of overflow: an index must fit in `i64`.
static void markNoSignedWrap(Operation *op) {
  TypeSwitch<Operation *>(op).Case<arith::AddIOp, arith::SubIOp>(
      [](auto sum) { sum.setOverflowFlags(arith::IntegerOverflowFlags::nsw); });
}

/// Traces the path from an index to `start`. The operands that join that path keep their width.
void IndexTrace::traceFollowers(Node *start) {
  for (SmallVector<Node *> pending = {start}; !pending.empty();) {
    Node *node = pending.pop_back_val();
    if (!node->followsIndex || node->origin.values.empty() || values.contains(node->value))
      continue;
    include(node);
    markNoSignedWrap(node->op);
    if (isa<arith::SubIOp>(node->op))
      differences.push_back(node->op);
    pending.append(node->sources);
  }
}

/// A scalar that an index is compared with, or is subtracted from on the way to a comparison, is
/// the bound of that index.
void IndexTrace::traceBound(Operation *op) {
  for (unsigned side : {0, 1}) {
    Node *node = nodes.at(op->getOperand(side)), *other = nodes.at(op->getOperand(1 - side));
    bool isComparison = isa<arith::CmpIOp>(op);
    bool isBound = node->followsIndex && node->isProgramDependent && (isComparison || side == 1) &&
                   getShape(skipBroadcastsAndExtensions(other->value).getType()).empty();
    if (isBound || (isComparison && isInt64Argument(node->value) && isMask(op->getResult(0))))
      trace(other);
  }
}

IndexTrace::IndexTrace(func::FuncOp function) {
  buildGraph(function);
  markDirect();
  Node entry;
  entry.sources.assign(llvm::to_vector(llvm::make_pointer_range(storage)));
  SmallVector<Node *> nodesInOrder;
  for (auto component = llvm::scc_begin(&entry); component->front() != &entry; ++component) {
    classify(*component, component.hasCycle());
    llvm::append_range(nodesInOrder, *component);
  }
  for (Value root : roots)
    trace(nodes.at(root));
  markFollowers(nodesInOrder);
  for (arith::CmpIOp comparison : comparisons)
    for (Value operand : comparison->getOperands())
      traceFollowers(nodes.at(operand));
  for (arith::CmpIOp comparison : comparisons)
    traceBound(comparison);
  for (Operation *difference : differences)
    traceBound(difference);
}

void IndexTrace::widen() {
  for (Node &node : storage)
    if (node.isDirect && node.op)
      markNoSignedWrap(node.op);
  for (OpOperand *use : rootUses)
    if (values.contains(use->get()))
      uses.insert(use);
  // A hash that is compared with an index is extended as it is.
  for (arith::CmpIOp comparison : comparisons)
    if (values.contains(comparison.getLhs()) || values.contains(comparison.getRhs()))
      uses.insert_range(llvm::make_pointer_range(comparison->getOpOperands()));
  // The trace bypasses an extension whose source becomes wide; its other uses keep it.
  DenseSet<OpOperand *> extensionSources;
  for (Value value : values)
    if (auto extension = value.getDefiningOp<arith::ExtSIOp>()) {
      extensionSources.insert(&extension.getInMutable());
      if (values.contains(extension.getIn()))
        value.replaceUsesWithIf(extension.getIn(),
                                [&](OpOperand &use) { return uses.contains(&use); });
    }
  uses.remove_if([&](OpOperand *use) { return extensionSources.contains(use); });
  changeWidth(values.getArrayRef(), uses, 64);
}

namespace {
struct WidenAddresses : tegula::tile::impl::TileWidenAddressesBase<WidenAddresses> {
  void runOnOperation() override { IndexTrace(getOperation()).widen(); }
};
} // namespace

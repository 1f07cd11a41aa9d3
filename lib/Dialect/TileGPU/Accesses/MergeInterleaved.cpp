// `X[2 * i]` and `X[2 * i + 1]` each use half of every sector that they touch, and cannot be
// vectorized. Together they are one contiguous access, and deinterleaving is free if each thread
// has whole pairs:
//
//   even = load X[2] to[n]                  pairs = reshape(load X[1] to[2 * n], Nx2)
//   odd = load (X + 1)[2] to[n]      =>     even, odd = pairs[:, 0], pairs[:, 1]
//
// The merged load replaces the first load, and the merged store the last store.
//
// Precondition: accesses are structured, and CSE has run, because the members of a group must have
// identical strides, bounds and masks. See merge-interleaved.mlir.
#include "tegula/Analysis/Dependence.h"
#include "tegula/Analysis/VectorSize.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_MERGEINTERLEAVED
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

/// The interleave factor: how many accesses with this stride form a contiguous one. 0 if the access
/// cannot be merged.
static int64_t getInterleaveFactor(const Access &access) {
  auto varies = [&](Value part) { return part && isTile(part) && getShape(part)[access.axis] > 1; };
  if (access.strides.empty() || access.isVolatile() || varies(access.pointer) ||
      varies(access.mask) || access.getPaddedShape().isPadded(access.axis))
    return 0;
  int64_t stride = getConstantIntValue(access.strides[access.axis]).value_or(0);
  return llvm::is_contained({2, 4, 8}, stride) ? stride : 0;
}

/// Whether different members of a group cannot overlap in different rows of their tiles. Merged
/// stores would lose their order there.
static bool areMembersDisjoint(const Access &access, int64_t factor, AxisInfoAnalysis &axisInfo) {
  int64_t bytes = factor * access.getElementBytes();
  return (!isTile(access.pointer) || axisInfo.getDivisibility(access.pointer, bytes) == bytes) &&
         llvm::all_of(access.strides, [&](Value stride) {
           return axisInfo.getDivisibility(stride, factor) == factor;
         });
}

/// The offset of `other` from `first` in elements, if the two differ in nothing else.
static std::optional<int64_t> getDistance(Operation *first, Operation *other) {
  if (first->getName() != other->getName())
    return std::nullopt;
  Access lhs(first), rhs(other);
  AddressTerms from(lhs.pointer), to(rhs.pointer);
  auto load = dyn_cast<LoadOp>(first);
  if (lhs.type != rhs.type || lhs.strides != rhs.strides || lhs.lower != rhs.lower ||
      lhs.upper != rhs.upper || lhs.mask != rhs.mask || lhs.options != rhs.options ||
      (load && load.getFill() != cast<LoadOp>(other).getFill()) || from.base != to.base ||
      !from.hasSameTerms(to))
    return std::nullopt;
  return to.constant - from.constant;
}

namespace {
/// `shape` is that of each member, `stackedShape` has a further axis that selects the member, and
/// `mergedShape` is that of the contiguous access.
class InterleavedAccessGroup {
public:
  InterleavedAccessGroup(Operation *first, int64_t factor)
      : first(first), last(first), factor(factor), axis(Access(first).axis),
        shape(tile::getShape(Access(first).type)), stackedShape(shape), mergedShape(shape) {
    stackedShape.insert(stackedShape.begin() + axis + 1, factor);
    mergedShape[axis] *= factor;
  }

  /// Returns whether there is an access for every offset.
  bool collectMembers();
  StringRef checkLegality(AliasAnalysis &aliasing, AxisInfoAnalysis &axisInfo) const;
  void merge(AxisInfoAnalysis &axisInfo);
  SmallVector<Operation *> getMembers() const {
    return llvm::to_vector(llvm::make_second_range(members));
  }

private:
  bool canMove(Operation *member, AliasAnalysis &aliasing) const;
  Access getMergedAccess(TileBuilder &builder, AxisInfoAnalysis &axisInfo) const;
  Value interleave(TileBuilder &builder, ArrayRef<Value> parts) const;

  Operation *first, *last;
  int64_t factor;
  unsigned axis;
  SmallVector<int64_t> shape, stackedShape, mergedShape;
  std::map<int64_t, Operation *> members; ///< By their distance from the first.
};
} // namespace

/// Whether `member` can move to the merged access: a load up to `first`, a store down to `last`.
bool InterleavedAccessGroup::canMove(Operation *member, AliasAnalysis &aliasing) const {
  Operation *begin = isa<LoadOp>(member) ? first : member;
  Operation *end = isa<LoadOp>(member) ? member : last;
  return std::all_of(begin->getIterator(), end->getIterator(), [&](Operation &op) {
    return llvm::is_contained(getMembers(), &op) || canReorder(member, &op, aliasing);
  });
}

bool InterleavedAccessGroup::collectMembers() {
  constexpr unsigned maxSearchedOps = 512;
  members[0] = first;
  Operation *op = first;
  for (unsigned count = 0; count < maxSearchedOps && std::ssize(members) < factor; ++count) {
    if (op = op->getNextNode(); !op)
      break;
    std::optional<int64_t> distance = getDistance(first, op);
    if (distance && std::abs(*distance) < factor && members.try_emplace(*distance, op).second)
      last = op;
  }
  return std::ssize(members) == factor && members.rbegin()->first - members.begin()->first < factor;
}

StringRef InterleavedAccessGroup::checkLegality(AliasAnalysis &aliasing,
                                                AxisInfoAnalysis &axisInfo) const {
  if (!llvm::all_of(getMembers(), [&](Operation *member) { return canMove(member, aliasing); }))
    return "an op between them may access the same memory";
  if (isa<StoreOp>(first) && !areMembersDisjoint(Access(first), factor, axisInfo))
    return "their rows may overlap";
  return {};
}

Access InterleavedAccessGroup::getMergedAccess(TileBuilder &builder,
                                               AxisInfoAnalysis &axisInfo) const {
  Access access(first);
  access.type = withShape(access.type, mergedShape);
  access.pointer = builder.offset(access.pointer, builder.i32(members.begin()->first));
  access.strides[axis] = builder.constant(builder.getI64Type(), 1);
  for (Value *bound : {&access.lower[axis], &access.upper[axis]}) {
    Value clamped =
        builder.binary<arith::MaxSIOp>(builder.binary<arith::MinSIOp>(*bound, shape[axis]), 0);
    *bound = builder.binary<arith::MulIOp>(clamped, factor);
  }
  access.spans = {};
  computeVectorSize(access, axisInfo);
  return access;
}

Value InterleavedAccessGroup::interleave(TileBuilder &builder, ArrayRef<Value> parts) const {
  if (parts.size() == 1)
    return builder.expand(parts[0], axis + 1);
  Value lhs = interleave(builder, parts.take_front(parts.size() / 2));
  return builder.concat(lhs, interleave(builder, parts.drop_front(parts.size() / 2)), axis + 1);
}

void InterleavedAccessGroup::merge(AxisInfoAnalysis &axisInfo) {
  assert(std::ssize(members) == factor && "the group must be complete");
  auto load = dyn_cast<LoadOp>(first);
  TileBuilder builder(load ? first : last);
  Access access = getMergedAccess(builder, axisInfo);
  emitRemark(first) << factor << " interleaved accesses are merged into one";
  // A load's fill, or a store's value.
  Value data;
  if (!load || load.getFill()) {
    auto parts = llvm::map_to_vector(
        members, [](auto member) { return member.second->getOperands().back(); });
    data = builder.reshape(interleave(builder, parts), mergedShape);
  }
  if (load) {
    Value stacked = builder.reshape(
        access.create<LoadOp>(builder, load.getLoc(), access.type, data), stackedShape);
    for (auto [index, member] : llvm::enumerate(getMembers()))
      member->getResult(0).replaceAllUsesWith(
          builder.reshape(builder.slice(stacked, axis + 1, index, 1), shape));
  } else {
    access.create<StoreOp>(builder, last->getLoc(), {}, data);
  }
  for (Operation *member : getMembers())
    member->erase();
}

namespace {
struct MergeInterleaved : tgpu::impl::MergeInterleavedBase<MergeInterleaved> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    Specializer specializer(kernel);
    SmallVector<Operation *> candidates;
    kernel.walk([&](Operation *op) {
      if (isa<LoadOp, StoreOp>(op) && getInterleaveFactor(Access(op)))
        candidates.push_back(op);
    });
    DenseSet<Operation *> erased;
    for (Operation *op : candidates) {
      if (erased.contains(op))
        continue;
      // Merging erases ops, which the analyses' caches must not outlive.
      AxisInfoAnalysis axisInfo(specializer);
      AliasAnalysis aliasing(kernel);
      int64_t factor = getInterleaveFactor(Access(op));
      InterleavedAccessGroup group(op, factor);
      if (!group.collectMembers())
        continue;
      if (StringRef reason = group.checkLegality(aliasing, axisInfo); !reason.empty()) {
        emitMissedOptimization(op) << "interleaved accesses are not merged: " << reason;
        continue;
      }
      erased.insert_range(group.getMembers());
      group.merge(axisInfo);
    }
  }
};
} // namespace

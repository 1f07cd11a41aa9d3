// Verifiers, folders and canonicalizers of the ops in ShapeOps.td.
#include "Verification.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace tegula::tile;

/// The shape of `tile` with another size along one axis.
static SmallVector<int64_t> resized(Value tile, uint32_t axis, int64_t size) {
  SmallVector<int64_t> shape(getShape(tile.getType()));
  shape[axis] = size;
  return shape;
}

static LogicalResult verifySameRank(Operation *op, Value lhs, Value rhs) {
  if (getShape(lhs.getType()).size() == getShape(rhs.getType()).size())
    return success();
  return op->emitOpError() << "ranks differ: " << lhs.getType() << " and " << rhs.getType();
}

static Value ifOfType(Value value, Type type) { return value.getType() == type ? value : Value(); }

/// A view of a uniform constant is a constant, and one that rearranges nothing is its source.
template <typename View>
static OpFoldResult foldView(View view, Attribute source, bool typeDecides = true) {
  if (auto uniform = dyn_cast_if_present<SplatElementsAttr>(source))
    return uniform.resizeSplat(view.getType());
  return typeDecides ? ifOfType(view.getSource(), view.getType()) : Value();
}

template <typename View>
static LogicalResult replaceViewOfSplat(View view, PatternRewriter &rewriter) {
  auto splat = view.getSource().template getDefiningOp<SplatOp>();
  if (!splat)
    return failure();
  rewriter.replaceOpWithNewOp<SplatOp>(view, view.getType(), splat.getSource());
  return success();
}

/// Lets `view` read past an op that it subsumes. A layout may hold for each step and not for the
/// two at once, so tiles with layouts are only ever replaced by an equal type.
template <typename... Subsumed, typename View>
static LogicalResult skipInnerView(View view, PatternRewriter &rewriter) {
  Operation *inner = view.getSource().getDefiningOp();
  if (!isa_and_present<Subsumed...>(inner))
    return replaceViewOfSplat(view, rewriter);
  Value origin = inner->getOperand(0);
  if (view.getType().getEncoding() && origin.getType() != view.getType())
    return failure();
  rewriter.modifyOpInPlace(view, [&] { view.getSourceMutable().assign(origin); });
  return success();
}

LogicalResult IotaOp::verify() { return verifyShape(*this, "result", *this, getSize(getType())); }

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  if (isa_and_present<IntegerAttr, FloatAttr>(adaptor.getSource()))
    return SplatElementsAttr::get(getType(), adaptor.getSource());
  return {};
}

LogicalResult UnsplatOp::verify() {
  if (getSize(getSource().getType()) != 1)
    return emitOpError("source must have one element");
  return success();
}

OpFoldResult UnsplatOp::fold(FoldAdaptor adaptor) {
  if (auto uniform = dyn_cast_if_present<SplatElementsAttr>(adaptor.getSource()))
    return uniform.getSplatValue<Attribute>();
  auto splat = getSource().getDefiningOp<SplatOp>();
  return splat ? splat.getSource() : Value();
}

LogicalResult BroadcastOp::verify() {
  if (failed(verifySameRank(*this, getSource(), *this)))
    return failure();
  for (auto [from, to] : llvm::zip(getShape(getSource().getType()), getShape(getType())))
    if (from != 1 && from != to)
      return emitOpError() << "cannot broadcast an axis of size " << from << " to " << to;
  return success();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) { return foldView(*this, adaptor.getSource()); }

LogicalResult BroadcastOp::canonicalize(BroadcastOp op, PatternRewriter &rewriter) {
  return skipInnerView<BroadcastOp>(op, rewriter);
}

LogicalResult ExpandDimsOp::verify() {
  SmallVector<int64_t> shape(getShape(getSource().getType()));
  if (failed(verifyAxis(*this, getAxis(), shape.size() + 1)))
    return failure();
  shape.insert(shape.begin() + getAxis(), 1);
  return verifyShape(*this, "result", *this, shape);
}

OpFoldResult ExpandDimsOp::fold(FoldAdaptor adaptor) {
  if (auto reshape = getSource().getDefiningOp<ReshapeOp>())
    return ifOfType(reshape.getSource(), getType());
  return foldView(*this, adaptor.getSource());
}

LogicalResult ExpandDimsOp::canonicalize(ExpandDimsOp op, PatternRewriter &rewriter) {
  return replaceViewOfSplat(op, rewriter);
}

LogicalResult ReshapeOp::verify() {
  if (getSize(getSource().getType()) != getSize(getType()))
    return emitOpError("must keep the number of elements");
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) { return foldView(*this, adaptor.getSource()); }

LogicalResult ReshapeOp::canonicalize(ReshapeOp op, PatternRewriter &rewriter) {
  return skipInnerView<ReshapeOp, ExpandDimsOp>(op, rewriter);
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> shape = getShape(getSource().getType());
  auto order = llvm::to_vector_of<int64_t>(getOrder());
  auto axes = llvm::seq<int64_t>(shape.size());
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end()))
    return emitOpError("order must name each axis once");
  return verifyShape(*this, "result", *this, applyPermutation(shape, order));
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  return foldView(*this, adaptor.getSource(), /*typeDecides=*/llvm::is_sorted(getOrder()));
}

LogicalResult TransposeOp::canonicalize(TransposeOp op, PatternRewriter &rewriter) {
  auto inner = op.getSource().getDefiningOp<TransposeOp>();
  if (!inner)
    return replaceViewOfSplat(op, rewriter);
  auto order = applyPermutation(inner.getOrder(), llvm::to_vector_of<int64_t>(op.getOrder()));
  bool cancels = llvm::is_sorted(order) && inner.getSource().getType() == op.getType();
  if (op.getType().getEncoding() && !cancels)
    return failure();
  rewriter.replaceOpWithNewOp<TransposeOp>(op, op.getType(), inner.getSource(), order);
  return success();
}

LogicalResult SliceOp::verify() {
  if (failed(verifySameRank(*this, getSource(), *this)) ||
      failed(verifyAxis(*this, getAxis(), getType().getRank())))
    return failure();
  int64_t size = getType().getDimSize(getAxis());
  if (getStart() + size > getSource().getType().getDimSize(getAxis()))
    return emitOpError("reaches outside its source");
  return verifyShape(*this, "result", *this, resized(getSource(), getAxis(), size));
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  auto concat = getSource().getDefiningOp<ConcatOp>();
  if (concat && concat.getAxis() == getAxis()) {
    if (getStart() == 0 && concat.getLhs().getType() == getType())
      return concat.getLhs();
    if (getStart() == concat.getLhs().getType().getDimSize(getAxis()))
      return ifOfType(concat.getRhs(), getType());
  }
  return foldView(*this, adaptor.getSource());
}

LogicalResult SliceOp::canonicalize(SliceOp op, PatternRewriter &rewriter) {
  return replaceViewOfSplat(op, rewriter);
}

LogicalResult ConcatOp::verify() {
  RankedTensorType lhs = getLhs().getType(), rhs = getRhs().getType();
  if (failed(verifySameRank(*this, getLhs(), getRhs())) ||
      failed(verifyAxis(*this, getAxis(), lhs.getRank())))
    return failure();
  int64_t added = rhs.getDimSize(getAxis()), total = lhs.getDimSize(getAxis()) + added;
  if (failed(verifyShape(*this, "rhs", getRhs(), resized(getLhs(), getAxis(), added))))
    return failure();
  return verifyShape(*this, "result", *this, resized(getLhs(), getAxis(), total));
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  auto head = getLhs().getDefiningOp<SliceOp>(), tail = getRhs().getDefiningOp<SliceOp>();
  if (!head || !tail || head.getSource() != tail.getSource() || head.getAxis() != getAxis() ||
      tail.getAxis() != getAxis() || head.getStart() != 0 ||
      tail.getStart() != head.getType().getDimSize(getAxis()))
    return {};
  return ifOfType(head.getSource(), getType());
}

LogicalResult GatherOp::verify() {
  if (failed(verifySameRank(*this, getSource(), getIndices())) ||
      failed(verifyAxis(*this, getAxis(), getType().getRank())))
    return failure();
  return verifyShape(*this, "indices", getIndices(),
                     resized(getSource(), getAxis(), getType().getDimSize(getAxis())));
}

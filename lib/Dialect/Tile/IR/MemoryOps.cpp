// Verifiers, folders, canonicalizers and effects of the ops in MemoryOps.td.
#include "Verification.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace tegula::tile;

static bool isAlways(Value mask) { return mask && matchPattern(mask, m_One()); }
static bool isNever(Value mask) { return mask && matchPattern(mask, m_Zero()); }

template <typename Access>
static LogicalResult dropTrueMask(Access access, PatternRewriter &rewriter) {
  if (!isAlways(access.getMask()))
    return failure();
  rewriter.modifyOpInPlace(access, [&] { access.getMaskMutable().clear(); });
  return success();
}

LogicalResult OffsetOp::verify() { return verifyOperandShapes(*this, *this); }

OpFoldResult OffsetOp::fold(FoldAdaptor) {
  return matchPattern(getOffset(), m_Zero()) ? getPointer() : Value();
}

OpFoldResult PointerCastOp::fold(FoldAdaptor) {
  if (getSource().getType() == getType())
    return getSource();
  auto inner = getSource().getDefiningOp<PointerCastOp>();
  return inner && inner.getSource().getType() == getType() ? inner.getSource() : Value();
}

LogicalResult HintOp::verify() {
  size_t entries = std::max<size_t>(getShape(getType()).size(), 1);
  for (auto promise : {getMultiple(), getContiguous(), getConstant()})
    if (promise && (promise->size() != entries || *llvm::min_element(*promise) < 1))
      return emitOpError("each hint must have one positive entry per axis");
  return success();
}

/// A hint adds nothing to a constant.
OpFoldResult HintOp::fold(FoldAdaptor adaptor) { return adaptor.getSource(); }

LogicalResult LoadOp::verify() {
  if (getFill() && !getMask())
    return emitOpError("has a fill but no mask");
  return success();
}

LogicalResult LoadOp::canonicalize(LoadOp op, PatternRewriter &rewriter) {
  Value fill = op.getFill();
  if (isNever(op.getMask())) {
    if (!fill && isa<PointerType>(getElementTypeOrSelf(op.getType())))
      return failure();
    if (!fill)
      fill = arith::ConstantOp::create(rewriter, op.getLoc(), rewriter.getZeroAttr(op.getType()));
    rewriter.replaceOp(op, fill);
    return success();
  }
  if (fill && (isAlways(op.getMask()) || matchPattern(fill, m_Zero()) ||
               matchPattern(fill, m_PosZeroFloat()))) {
    rewriter.modifyOpInPlace(op, [&] { op.getFillMutable().clear(); });
    return success();
  }
  return dropTrueMask(op, rewriter);
}

void LoadOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), &getPointerMutable());
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult StoreOp::canonicalize(StoreOp op, PatternRewriter &rewriter) {
  if (!isNever(op.getMask()))
    return dropTrueMask(op, rewriter);
  rewriter.eraseOp(op);
  return success();
}

LogicalResult AtomicOp::verify() {
  Type element = getElementTypeOrSelf(getType());
  if (llvm::is_contained({AtomicKind::Xchg, AtomicKind::Load, AtomicKind::Store}, getKind()) ||
      element.isInteger() ||
      (getKind() == AtomicKind::Add && element.isFloat() && !isFloat8(element)))
    return success();
  return emitOpError() << "cannot " << stringifyAtomicKind(getKind()) << " " << element;
}

LogicalResult AtomicOp::canonicalize(AtomicOp op, PatternRewriter &rewriter) {
  return dropTrueMask(op, rewriter);
}

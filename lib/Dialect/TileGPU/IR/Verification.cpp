#include "tegula/Dialect/TileGPU/Verification.h"

#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static LogicalResult verifyEach(func::FuncOp kernel,
                                function_ref<LogicalResult(Operation *)> rule) {
  auto visit = [&](Operation *op) {
    return op == kernel ? WalkResult::advance() : WalkResult(rule(op));
  };
  return failure(kernel.walk<WalkOrder::PreOrder>(visit).wasInterrupted());
}

static LogicalResult verifySetting(Operation *op, NamedAttribute attribute) {
  auto number = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!isa<func::FuncOp>(op) || !number || !number.getValue().isSignedIntN(32))
    return op->emitOpError() << "has " << attribute.getName()
                             << ", which must be an integer of at most 32 bits on a function";
  if (attribute.getName() == setting::capability.name &&
      !Target::lookup(static_cast<int>(setting::capability.get(op))))
    return op->emitOpError("needs the capability 80, 86, 89 or 90");
  return success();
}

LogicalResult TileGPUDialect::verifyOperationAttribute(Operation *op, NamedAttribute named) {
  using namespace setting;
  StringRef name = named.getName();
  Attribute value = named.getValue();
  auto require = [&](bool isValid, StringRef description) -> LogicalResult {
    if (isValid)
      return success();
    return op->emitOpError() << "has " << named.getName() << ", which must be " << description;
  };
  if (name == configName)
    return require(isa<func::FuncOp>(op) && isa<KernelConfigAttr>(value),
                   "a #tgpu.config on a function");
  if (name == attribute::blocks.name)
    return require(isa<func::FuncOp>(op) && isa<ArrayAttr>(value) &&
                       cast<ArrayAttr>(value).size() == 3,
                   "three host expressions on a function");
  if (name == attribute::tileLoop.name)
    return require(isa<scf::ForOp>(op) && isa<mlir::UnitAttr>(value), "a unit on an scf.for");
  if (name == attribute::chunkCount.name)
    return require(isa<scf::ForOp>(op), "on an scf.for");
  if (name == attribute::sharedOffset.name) {
    auto offset = dyn_cast<IntegerAttr>(value);
    return require(offset && offset.getType().isSignlessInteger(32) && offset.getInt() >= 0,
                   "a non-negative i32");
  }
  for (const Setting &known : {capability, warpsHint, stagesHint, cooperative, dependentLaunch,
                               fixedOrder, fuseMultiplyAdd, checkUniformity, maxRegisters,
                               aliasGuards, tmaBaseArgument, clusterSize, sharedBytes})
    if (name == known.name)
      return verifySetting(op, named);
  return success();
}

static bool isSupported(Operation *op) {
  return isa_and_present<tile::TileDialect, TileGPUDialect, arith::ArithDialect, math::MathDialect>(
             op->getDialect()) ||
         isa<scf::ForOp, scf::IfOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp, func::ReturnOp>(
             op);
}

LogicalResult tgpu::verifyKernel(func::FuncOp kernel) {
  if (!kernel.getBody().hasOneBlock() || kernel.getNumResults() ||
      !llvm::all_of(kernel.getArgumentTypes(), tile::isScalar))
    return kernel.emitOpError("must have one block, take scalars and return nothing");
  if (KernelConfig config = getConfig(kernel);
      config.threads * config.programsPerCTA > Target::maxThreads)
    return kernel.emitOpError("has more than 1024 threads per CTA");
  return verifyEach(kernel, [](Operation *op) -> LogicalResult {
    if (!isSupported(op))
      return op->emitOpError("is not supported in a kernel");
    for (Type type : op->getResultTypes()) {
      bool isValue = tile::isScalar(getElementTypeOrSelf(type)) &&
                     (!isa<ShapedType>(type) || tile::hasTileShape(type));
      if (!isValue && !isa<MemDescType>(type) && !isa<ChannelOp>(op))
        return op->emitOpError() << "returns " << type << ", which is not a scalar, tile or buffer";
    }
    return success();
  });
}

static bool isValidLayout(Attribute encoding, const PaddedShape &shape, Operation *op) {
  auto layout = dyn_cast_or_null<LayoutAttr>(encoding);
  return layout && LinearMap{Bits(layout.getThreads())}.getSupport() <= shape.getMask() &&
         (isa<arith::ConstantOp>(op) ||
          layout.getThreads().size() == llvm::Log2_32(getNumThreads(op)));
}

LogicalResult tgpu::verifyLayouts(func::FuncOp kernel) {
  return verifyEach(kernel, [](Operation *op) -> LogicalResult {
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (auto type = dyn_cast<RankedTensorType>(value.getType());
          type && !isValidLayout(type.getEncoding(), getPaddedShape(value), op))
        return op->emitOpError("has a tile without a layout that fits it and its threads");
    if (auto copy = dyn_cast<AsyncCopyOp>(op);
        copy && copy.getCoalescedAttr() &&
        !isValidLayout(copy.getCoalescedAttr(), Access(op).getPaddedShape(), op))
      return op->emitOpError("is coalesced in a layout that does not fit it and its threads");
    return success();
  });
}

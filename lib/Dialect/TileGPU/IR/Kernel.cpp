#include "tegula/Dialect/TileGPU/Kernel.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

func::FuncOp tgpu::getKernel(Operation *op) {
  auto kernel = dyn_cast<func::FuncOp>(op);
  return kernel ? kernel : op->getParentOfType<func::FuncOp>();
}

int64_t Setting::get(Operation *op) const {
  auto value = getKernel(op)->getAttrOfType<IntegerAttr>(name);
  return value ? value.getValue().getSExtValue() : fallback;
}

void Setting::set(func::FuncOp kernel, int64_t value) const {
  kernel->setAttr(name, Builder(kernel).getI64IntegerAttr(value));
}

Target tgpu::getTarget(Operation *op) {
  return Target::lookup(static_cast<int>(setting::capability.get(op)))
      .value_or(*Target::lookup(setting::capability.fallback));
}

bool tgpu::isInProducer(Operation *op) {
  auto parent = op->getParentOfType<WarpSpecializeOp>();
  return parent && !parent.getConsumer().isAncestor(op->getParentRegion());
}

unsigned tgpu::getNumThreads(Operation *op) {
  if (isInProducer(op))
    return warpgroupSize;
  return getConfig(op).threads;
}

unsigned tgpu::getRegisterLimit(Operation *op) {
  int64_t limit = setting::maxRegisters.get(op);
  return limit > 0 ? std::min<int64_t>(limit, Target::maxRegistersPerThread)
                   : Target::maxRegistersPerThread;
}

bool tgpu::isThreadDependent(tile::InlinePtxOp op) {
  // Special registers, warp-level instructions and reads of memory.
  static constexpr StringLiteral tokens[] = {
      "%tid", "%ntid",  "%ctaid",       "%nctaid", "%cluster", "%lane",      "%warp", "%smid",
      "%pm",  "%clock", "%globaltimer", ".sync",   "bar.red",  "activemask", "ld.",   "atom."};
  return !op.getPure() ||
         llvm::any_of(tokens, [&](StringRef token) { return op.getText().contains(token); });
}

bool tgpu::dependsOnThreads(func::FuncOp kernel) {
  return kernel
      .walk([](tile::InlinePtxOp op) { return WalkResult(failure(isThreadDependent(op))); })
      .wasInterrupted();
}

bool tgpu::dependsOnMapping(func::FuncOp kernel) {
  // To wait for another program, a kernel must read a value that the other one changes.
  auto result = kernel.walk([](Operation *op) {
    bool observes = isa<AtomicOp>(op) || (isa<LoadOp>(op) && cast<LoadOp>(op).getIsVolatile());
    return observes && !op->use_empty() ? WalkResult::interrupt() : WalkResult::advance();
  });
  return result.wasInterrupted() || setting::cooperative.get(kernel) || dependsOnThreads(kernel);
}

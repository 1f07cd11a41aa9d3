// Assigns the hardware resources that the emitter needs to know, once the IR is final:
//
//   tgpu.warp_specialize producer {...} consumer {...}
//
// becomes
//
//   tgpu.warp_specialize attributes {barriers = [2, 1], registers = [40, 232]} producer {...} ...
//
// and the kernel gets its cluster size and its registers at launch. See assign-resources.mlir.
#include "tegula/CostModel/Scheduling.h"
#include "tegula/Dialect/TileGPU/Passes.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_ASSIGNRESOURCES
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

// Barrier 0 synchronizes the whole CTA.
static void assignBarriers(WarpSpecializeOp op) {
  int32_t next = 2;
  SmallVector<int32_t> barriers;
  for ([[maybe_unused]] Region &producer : op.getProducers())
    barriers.push_back(next++);
  barriers.push_back(1);
  op.setBarriers(barriers);
  if (op.walk([](OrderBarrierWaitOp) { return WalkResult::interrupt(); }).wasInterrupted())
    op.setOrderBarrier(next);
}

static unsigned getProducerRegisters(Region &producer) {
  unsigned mmaCount = 0;
  Operation *op = producer.getParentOp();
  op->walk([&](MmaOp) { ++mmaCount; });
  if (WarpSpecializeOp::isSingleLane(producer))
    return threshold::tmaProducerRegisters;
  return mmaCount == 1 && getNumThreads(op) > warpgroupSize ? threshold::gemmProducerRegisters
                                                            : threshold::tileProducerRegisters;
}

// A CTA starts with equal registers for all threads, and the producers give most of theirs up.
static void assignRegisters(WarpSpecializeOp op) {
  unsigned consumerThreads = getNumThreads(op), limit = getRegisterLimit(op);
  unsigned threads = consumerThreads + op.getProducers().size() * warpgroupSize;
  unsigned initial = llvm::alignDown(Target::registersPerSM / threads / getConfig(op).ctasPerSM,
                                     Target::registerGranularity);
  setting::maxRegisters.set(getKernel(op), std::min(initial, limit));
  SmallVector<int32_t> registers;
  unsigned remaining = initial * threads;
  for (Region &producer : op.getProducers()) {
    registers.push_back(static_cast<int32_t>(std::min(getProducerRegisters(producer), initial)));
    remaining -= registers.back() * warpgroupSize;
  }
  unsigned consumer =
      llvm::alignDown(std::min(remaining / consumerThreads, limit), Target::registerGranularity);
  registers.push_back(static_cast<int32_t>(consumer));
  if (consumer > initial)
    op.setRegisters(registers);
}

namespace {
struct AssignResources : tgpu::impl::AssignResourcesBase<AssignResources> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    // Issuing a TMA load can take longer than a small tile's MMA, so channels get different warps.
    unsigned tmaCount = 0, otherCount = 0, clusterSize = getConfig(kernel).splitK;
    for (ChannelOp channel : kernel.getOps<ChannelOp>()) {
      if (channel.hasMbarriers())
        channel.setWarp(channel.getKind() == CopyKind::Tma ? tmaCount++ : otherCount++);
      if (channel.getMulticast())
        clusterSize = 2;
    }
    if (clusterSize > 1)
      setting::clusterSize.set(kernel, clusterSize);
    for (WarpSpecializeOp op : kernel.getOps<WarpSpecializeOp>()) {
      assignBarriers(op);
      assignRegisters(op);
    }
  }
};
} // namespace

// Software pipelining of global loads. A load becomes an asynchronous copy into a channel, which
// runs ahead of the wait that replaces the load:
//
//   for i:                      c = channel(3 stages)
//     use(load(i))       =>     copy(c, 0);  copy(c, 1)
//                               for i:  copy(c, i + 2);  use(wait(c))
//
// With `warp_specialize`, producer partitions issue the copies instead, and run ahead as far as the
// channels' buffers allow. Channels.h lists the parts.
//
// Preconditions: accesses are structured, dots are MMAs, and tiles have no layouts yet. The pass
// carries out the kernel's KernelConfig. See pipeline.mlir.
#include "Channels.h"
#include "Schedule.h"

#include "tegula/Dialect/TileGPU/DeadCode.h"
#include "tegula/Dialect/TileGPU/Passes.h"
#include "tegula/Dialect/TileGPU/Planner.h"
#include "tegula/Dialect/TileGPU/TileBuilder.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_PIPELINE
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool tryWarpSpecialization(func::FuncOp kernel, bool expand) {
  if (StringRef reason = assignProducers(kernel); !reason.empty()) {
    emitMissedOptimization(kernel.getLoc()) << "warps are not specialized: " << reason;
    KernelConfig config = getConfig(kernel);
    config.warpSpecialize = config.persistent = config.multicast = 0;
    config.tmaStore = config.overlapMma = config.pingPong = 0;
    config.ctasPerSM = 1;
    setConfig(kernel, config);
    return false;
  }
  mapGridAroundChannels(kernel, getConfig(kernel).persistent);
  if (!expand)
    return true;
  partitionWarps(kernel);
  for (WarpSpecializeOp op : kernel.getOps<WarpSpecializeOp>())
    for (Region &producer : op.getProducers())
      pipelineLoops(producer, expand);
  return true;
}

static void pipelineWithoutProducers(func::FuncOp kernel, bool expand) {
  pipelineLoops(kernel.getBody(), expand);
  pipelineChains(kernel);
  auto channels = llvm::filter_to_vector(kernel.getOps<ChannelOp>(),
                                         [](ChannelOp channel) { return channel.hasMbarriers(); });
  if (channels.empty())
    return;
  mapGridAroundChannels(kernel, /*isPersistent=*/false);
  // No thread may use an mbarrier before its initialization.
  TileBuilder::after(channels.back()).create<tile::BarrierOp>();
}

namespace {
struct Pipeline : tgpu::impl::PipelineBase<Pipeline> {
  using PipelineBase::PipelineBase;

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (kernel.getOps<WarpSpecializeOp>().empty()) {
      planRemainingFields(kernel);
      if (!getConfig(kernel).warpSpecialize || !tryWarpSpecialization(kernel, expand))
        pipelineWithoutProducers(kernel, expand);
    }
    eraseDeadCode(kernel.front());
  }
};
} // namespace

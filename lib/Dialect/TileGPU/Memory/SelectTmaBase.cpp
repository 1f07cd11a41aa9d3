// A tensor map here describes only the strides of a tile, and its coordinates reach any address
// from its base (Conversion/Tma.cpp). The base must still be mapped memory, so all tensor maps of a
// kernel use one pointer argument that a guard shows to be valid:
//
//   func @kernel(%n, %x)                  func @kernel(%n, %x) {tgpu.tma_base_argument = 1}
//     %channel = channel tma 2      =>      %channel = channel tma 2
//     async_copy %channel, %x               async_copy %channel, %x
//
// Precondition: every access that uses TMA has passed `checkTmaLegality`, which implies that such
// an argument exists. See select-tma-base.mlir.
#include "tegula/Analysis/Tma.h"
#include "tegula/Dialect/TileGPU/Passes.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_SELECTTMABASE
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

static bool mayUseTma(Operation *op) {
  if (auto channel = dyn_cast<ChannelOp>(op))
    return channel.getKind() == CopyKind::Tma;
  auto store = dyn_cast<StoreOp>(op);
  return store && store.getTmaBytes();
}

namespace {
struct SelectTmaBase : tgpu::impl::SelectTmaBaseBase<SelectTmaBase> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!kernel.walk([](Operation *op) { return WalkResult(failure(mayUseTma(op))); })
             .wasInterrupted())
      return;
    std::optional<unsigned> index = findTmaBaseArgument(kernel);
    if (!index) {
      kernel.emitOpError("uses TMA, but no pointer argument is known to be valid memory");
      return signalPassFailure();
    }
    setting::tmaBaseArgument.set(kernel, *index);
  }
};
} // namespace

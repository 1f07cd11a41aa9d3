// Records on each access the layout in which its vectors are widest and adjacent lanes access
// adjacent vectors. For 128 threads and 1,024 contiguous `f32` elements:
//
//   tgpu.load ... {vectorSize = 4}    =>    ... coalesced = #tgpu.layout<4, 8, 16, 32, 64, 128,
//   256>
//
// This is a preference: `tgpu-assign-layouts` weighs it against the cost of a conversion.
//
// Precondition: accesses are structured, and the kernel is planned. See coalesce.mlir.
#include "tegula/Dialect/TileGPU/Passes.h"

namespace tegula::tgpu {
#define GEN_PASS_DEF_COALESCE
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

using namespace mlir;
using namespace tegula;
using namespace tegula::tgpu;

namespace {
struct Coalesce : tgpu::impl::CoalesceBase<Coalesce> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!isAccess(op))
        return;
      Access access(op);
      PaddedShape shape = access.getPaddedShape();
      if (shape.getRank() == 0)
        return;
      // Shorter vectors are better than idle threads, down to the four bytes that a copy needs.
      unsigned threads = getNumThreads(op),
               minVectorSize = std::max(4 / access.getElementBytes(), 1u);
      unsigned vectorSize =
          std::min(access.vectorSize, std::max((shape.getMask() + 1) / threads, minVectorSize));
      Layout layout = getBlockedLayout(shape, threads, access.axis, vectorSize);
      cast<AccessOpInterface>(op).setCoalescedAttr(
          LayoutAttr::get(op->getContext(), layout.threads.bases));
    });
  }
};
} // namespace

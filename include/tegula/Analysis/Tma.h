// Which accesses the Tensor Memory Accelerator (TMA) can perform.
#ifndef TEGULA_ANALYSIS_TMA_H
#define TEGULA_ANALYSIS_TMA_H

#include "tegula/Dialect/TileGPU/Access.h"

namespace tegula::tgpu {

/// Why TMA cannot perform a load or a store; empty if it can, under the guards that this adds.
llvm::StringRef checkTmaLegality(mlir::Operation *op);

/// The index of a pointer argument that can be the base address of all tensor maps, because a
/// guard shows that it points into its allocation.
std::optional<unsigned> findTmaBaseArgument(mlir::func::FuncOp kernel);

/// A store through TMA. Each warp writes its part of the tile to its own buffers, and starts the
/// transfer without synchronizing with other warps.
struct WarpStore {
  /// None unless each warp has boxes that are large enough, and `maxBytes` of shared memory hold a
  /// box for each warp.
  static std::optional<WarpStore> plan(const Access &access, const Layout &layout,
                                       unsigned maxBytes);

  /// The `boxDim` of the tensor map: what one instruction transfers.
  PaddedShape box;
  unsigned swizzleBytes = 0, boxBytes = 0;
  /// The register bits that select a box.
  uint32_t boxBits = 0;
  /// The number of boxes that each warp can buffer.
  unsigned bufferCount = 0;
};

/// None unless `op` is a store that has a layout and uses TMA.
std::optional<WarpStore> getWarpStore(mlir::Operation *op);

} // namespace tegula::tgpu

#endif // TEGULA_ANALYSIS_TMA_H

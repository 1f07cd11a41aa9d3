// The passes from Tile IR to finished GPU IR; Passes.td describes each.
#ifndef TEGULA_DIALECT_TILEGPU_PASSES_H
#define TEGULA_DIALECT_TILEGPU_PASSES_H

#include "tegula/Dialect/TileGPU/Access.h"
#include "tegula/Dialect/TileGPU/DeadCode.h"
#include "tegula/Dialect/TileGPU/Kernel.h"

#include "mlir/Pass/Pass.h"

namespace tegula::tgpu {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "tegula/Dialect/TileGPU/Passes.h.inc"
} // namespace tegula::tgpu

#endif // TEGULA_DIALECT_TILEGPU_PASSES_H

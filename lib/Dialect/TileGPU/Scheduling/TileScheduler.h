// The tile scheduler, which the pipeliner runs itself before it partitions warps.
#ifndef TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_TILESCHEDULER_H
#define TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_TILESCHEDULER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula::tgpu {

/// Chooses the CUDA grid and lowers program ids. If `persistent`, and the programs can be balanced,
/// the resident CTAs loop over them.
void scheduleTiles(mlir::func::FuncOp kernel, bool persistent);

} // namespace tegula::tgpu

#endif // TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_TILESCHEDULER_H

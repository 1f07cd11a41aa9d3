// The parts of tgpu-pipeline. Channels.cpp decides which loads may become asynchronous copies, and
// rewrites them in sequential form, in which each copy is directly followed by its wait. One of
// three clients then moves the copies ahead: producer partitions, a loop's modulo schedule, or the
// schedule of an unrolled chain.
#ifndef TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_CHANNELS_H
#define TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_CHANNELS_H

#include "tegula/Dialect/TileGPU/Access.h"

namespace tegula {
class AliasAnalysis;
class BackwardSlice;
} // namespace tegula

namespace tegula::tgpu {

// Channels.cpp.
MemDescType getBufferType(LoadOp load);
ChannelOp createChannel(mlir::OpBuilder &builder, mlir::Location loc, MemDescType buffer,
                        CopyKind kind, unsigned stageCount);
/// The bytes of the buffers that `kernel` still allocates once `loads` go through channels.
unsigned getUnpipelinedBytes(mlir::func::FuncOp kernel, llvm::ArrayRef<LoadOp> loads);

/// Why the ops in `slice` cannot run ahead of the rest of `scope`; empty if they can.
llvm::StringRef checkSliceLegality(const BackwardSlice &slice, mlir::Operation *scope,
                                   AliasAnalysis &aliasing);
/// Those of `candidates` that may be copied ahead of the rest of `scope`. Emits a remark for the
/// others.
llvm::SmallVector<LoadOp> selectAsyncLoads(llvm::ArrayRef<LoadOp> candidates,
                                           mlir::Operation *scope, AliasAnalysis &aliasing);

/// Replaces `op`, a load or a `tgpu.local_alloc`, with an op that fills the next buffer of
/// `channel`, a wait for that buffer and, if needed, its release. Returns the op that fills it.
mlir::Operation *replaceWithChannel(mlir::Operation *op, ChannelOp channel);

/// Decides the CUDA grid, and moves the channels with mbarriers in front of the loops that this
/// creates, so that they are initialized once.
void mapGridAroundChannels(mlir::func::FuncOp kernel, bool isPersistent);

// AssignProducers.cpp.
/// Routes the loads of `kernel` through channels, and gives each copy a producer's partition.
/// Returns why it cannot, in which case the IR is unchanged.
llvm::StringRef assignProducers(mlir::func::FuncOp kernel);

// PartitionWarps.cpp.
/// Splits `kernel` into the partitions that its ops' schedules name.
void partitionWarps(mlir::func::FuncOp kernel);

// PipelineLoads.cpp.
/// Starts the loads of the loops in `region` early, on the threads that use them.
void pipelineLoops(mlir::Region &region, bool expand);

// PipelineChains.cpp.
/// The same for the unrolled chains of dots in `kernel`.
void pipelineChains(mlir::func::FuncOp kernel);

} // namespace tegula::tgpu

#endif // TEGULA_LIB_DIALECT_TILEGPU_SCHEDULING_CHANNELS_H
